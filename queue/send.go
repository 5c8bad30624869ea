package queue

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// MaxDelay is the longest that a new message may wait.
const MaxDelay = message.MaxMillis * time.Millisecond

// Outgoing is a message that is sent to one queue, by SQS's rules.
type Outgoing struct {
	Message message.Message
	// Delay is from 0 to MaxDelay. The queue's applies without HasDelay, and in a FIFO queue also in place of 0.
	Delay    time.Duration
	HasDelay bool
}

// Accepted is what a queue has done with an Outgoing. For a repeat, it names the first message.
type Accepted struct {
	Admission Admission
	// MessageID is the message_id property. A FIFO queue gives one to a message that has none.
	MessageID string
	// Sequence is 0 unless the queue is FIFO.
	Sequence uint64
}

// Send is Enqueue for an Outgoing.
func (q *Queue) Send(o Outgoing, now int64, effects *Effects) Accepted {
	a, delay, fifo := Arrival{Message: o.Message}, noOwnDelay, q.settings.rules.FIFO
	if o.HasDelay && (o.Delay > 0 || !fifo) {
		delay = o.Delay
	}
	if fifo {
		return q.enqueueInOrder(a, delay, true, now, effects)
	}
	return Accepted{Admission: q.enqueueOnce(a, delay, now, effects), MessageID: o.Message.Properties().Get(message.MessageID)}
}

// DerivedID returns a UUID that depends only on some numbers. It has the form of a random one, which every client accepts.
func DerivedID(numbers ...uint64) string {
	input := make([]byte, 0, 32)
	for _, n := range numbers {
		input = binary.BigEndian.AppendUint64(input, n)
	}
	sum := sha256.Sum256(input)
	sum[6], sum[8] = sum[6]&0x0f|0x40, sum[8]&0x3f|0x80 // the version and the variant
	text := hex.EncodeToString(sum[:16])
	return text[:8] + "-" + text[8:12] + "-" + text[12:16] + "-" + text[16:20] + "-" + text[20:]
}
