package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
)

const (
	// backlogWindows is how many windows a publisher at QoS 1 may be ahead of its subscriber.
	backlogWindows = 10
	// lossTime is the silence after which missing messages of QoS 0 count as lost.
	lossTime = 2 * time.Second
)

// mqttFlow is the way of one publisher's messages, numbered from 0, to the subscribers of one topic.
//
// A publisher that sent as fast as it could would only measure how fast the
// broker drops or queues. So it keeps a window: at QoS 1 of messages without a
// PUBACK, and at QoS 0, which has none, of those that no subscriber has had yet.
type mqttFlow struct {
	qos         byte
	window      uint64
	topic       []byte
	payload     payload
	publisher   *MQTTClient
	subscribers []*subscriber

	// Invariant: sent counts a message before it is written, so whatever
	// comes back from the broker can be checked against it.
	sent     atomic.Uint64
	finished atomic.Bool // sent is final
	acked    atomic.Uint64
	furthest atomic.Uint64 // one more than the highest number that any subscriber has had
	roomMade chan struct{}
}

type subscriber struct {
	*MQTTClient
	verifier
	lastAt   time.Duration
	latency  histogram
	received atomic.Uint64 // latency.count, as of the last read
}

func packetID(seq uint64) uint16 { return uint16(seq%maxPacketID) + 1 }

// windowEnd returns the number of the first message that may not be sent yet.
func (f *mqttFlow) windowEnd() uint64 {
	if f.qos == 0 {
		return f.furthest.Load() + f.window
	}
	return min(f.acked.Load()+f.window, f.furthest.Load()+backlogWindows*f.window)
}

func (f *mqttFlow) wakePublisher() {
	select {
	case f.roomMade <- struct{}{}:
	default:
	}
}

func (f *mqttFlow) publish(ctx context.Context, duration time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	defer f.finished.Store(true)
	var batch []byte
	for {
		batch = batch[:0]
		seq, end, now := f.sent.Load(), f.windowEnd(), clock()
		for ; seq < end; seq++ {
			start := packet.Outgoing{Topic: f.topic, QoS: f.qos, ID: packetID(seq), PayloadSize: f.payload.size}
			batch = append(appendStamp(start.AppendTo(batch), seq, now), f.payload.filler(seq)...)
		}
		f.sent.Store(seq)
		f.publisher.send(batch)
		select {
		case <-f.roomMade:
		case <-ctx.Done():
			return nil
		}
	}
}

// readAcks expects them in the order of the messages, as MQTT requires.
func (f *mqttFlow) readAcks(context.Context) error {
	var acked uint64
	endBatch := func() {
		f.acked.Store(acked)
		f.wakePublisher()
	}
	for ; ; acked++ {
		header, body, err := f.publisher.next(endBatch)
		if err != nil {
			return fmt.Errorf("publisher: %w", err)
		}
		if want := packetID(acked); header.Type != packet.TypePubAck || len(body) != 2 || binary.BigEndian.Uint16(body) != want {
			return fmt.Errorf("publisher: in place of PUBACK %d came a packet of type %d: %x", want, header.Type, body)
		}
	}
}

func (f *mqttFlow) listen(s *subscriber) task {
	endBatch := func() {
		s.sendAcks()
		s.received.Store(s.latency.count)
		if s.latency.count > 0 {
			f.advanceTo(s.last + 1)
		}
	}
	return func(context.Context) error {
		for {
			p, err := s.receive(endBatch)
			if err == nil {
				err = f.check(s, &p)
			}
			if err != nil {
				return fmt.Errorf("subscriber: %w", err)
			}
		}
	}
}

func (f *mqttFlow) advanceTo(reached uint64) {
	for known := f.furthest.Load(); known < reached; known = f.furthest.Load() {
		if f.furthest.CompareAndSwap(known, reached) {
			f.wakePublisher()
		}
	}
}

func (f *mqttFlow) check(s *subscriber, p *packet.Publish) error {
	if p.QoS != f.qos || !bytes.Equal(p.Topic, f.topic) {
		return fmt.Errorf("a message was %w: it came on %q at QoS %d", errMisrouted, p.Topic, p.QoS)
	}
	latency, err := s.check(p.Payload, s.readAt, f.sent.Load())
	if err != nil {
		return err
	}
	s.lastAt = s.readAt
	s.latency.record(latency)
	return nil
}

func (f *mqttFlow) status() status {
	finished := f.finished.Load() // before sent, which is final only then
	s := status{sent: f.sent.Load(), confirmed: f.acked.Load(), patience: stallTimeout}
	for _, subscriber := range f.subscribers {
		s.received += subscriber.received.Load()
	}
	s.done = finished && s.received == s.sent*uint64(len(f.subscribers)) && (f.qos == 0 || s.confirmed == s.sent)
	if finished && f.qos == 0 {
		s.patience = lossTime
	}
	return s
}
