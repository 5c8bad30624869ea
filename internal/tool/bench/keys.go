package bench

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

const (
	busyKeys = 100_000

	// The marks stand where a message's key and id go. Each is as long as what replaces it.
	keyMark = "KKKKKKKK"
	idMark  = "IIIIIIIIIIIIIIII"
)

var errOverLimit = errors.New("over a limit")

// keyOf gives messages their keys as if at random, so that some find their key out and have to wait.
func keyOf(seq, keys uint64) uint64 {
	const oddConstant = 0x9e3779b97f4a7c15
	mixed := seq * oddConstant
	return (mixed ^ mixed>>32) * oddConstant >> 32 % keys
}

// keyOrder checks a queue with a concurrency of 1 for each key, which has one consumer.
type keyOrder struct {
	last []keyDelivery // by key
	// acked is the delivery tag up to which acks have been sent.
	acked uint64
}

type keyDelivery struct{ seq, tag uint64 }

func (o *keyOrder) check(seq, tag uint64) error {
	last := &o.last[keyOf(seq, uint64(len(o.last)))]
	switch {
	case seq < last.seq:
		return fmt.Errorf("message %d was %w: it came after message %d of its key", seq, errReordered, last.seq)
	case last.tag > o.acked:
		return fmt.Errorf("message %d was %w: it came before the ack of message %d of its key", seq, errOverLimit, last.seq)
	}
	*last = keyDelivery{seq, tag}
	return nil
}

// keyed returns the durable workload with keys, and with an id of its own for each message if the properties have idMark.
func (r *run) keyed(properties message.Properties, arguments ...message.Field) flow {
	f := durable.toQueue(r.topology.queue(append(arguments, field("x-key-concurrency", message.Int(1)))...))
	f.keys = cmp.Or(r.Scale, busyKeys)
	f.properties = properties.WithHeaders(message.NewTable(field("x-partition-key", message.String(keyMark)))).WithPersistence()
	f.placeholder = f.properties.Encoded()
	keyAt, idAt := strings.Index(f.placeholder, keyMark), strings.Index(f.placeholder, idMark)
	f.vary = func(encoded []byte, seq uint64) time.Duration {
		putDigits(encoded[keyAt:][:len(keyMark)], keyOf(seq, f.keys))
		if idAt >= 0 {
			putDigits(encoded[idAt:][:len(idMark)], seq)
		}
		return 0
	}
	return f
}

func measureKeys(r *run) (Result, error) { return r.stream(r.keyed(message.Properties{})) }

func withID(id string) message.Properties {
	return message.Properties{}.WithText(message.MessageID, id)
}

// measureDeduplicated has no repeat in the measured part. So it sends some afterwards, to see that the window is there.
func measureDeduplicated(r *run) (Result, error) {
	const repeats = 1000
	f := r.keyed(withID(idMark), field("x-deduplication-window", message.Int((r.Duration+time.Hour).Milliseconds())))
	result, err := r.stream(f)
	if err != nil {
		return result, err
	}
	r.hangUp()
	c, err := r.broker.Dial(r.ctx)
	if err != nil {
		return result, err
	}
	defer c.Close()
	c.Confirm()
	id := []byte(idMark)
	for seq := uint64(0); seq < result.Messages; seq += result.Messages/repeats + 1 {
		putDigits(id, seq)
		c.Publish(Message{Key: f.key, Properties: withID(string(id)).WithPersistence()})
	}
	if err := c.Wait(); err != nil {
		return result, err
	}
	queued, err := c.Ready(f.key)
	if err == nil && queued > 0 {
		err = fmt.Errorf("%d messages were %w: their ids were in the window", queued, errRepeated)
	}
	return result, err
}
