package queue

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// A FIFO queue numbers all that enters it, and answers a repeat as it did the first message, which may
// be long gone. So its window has the number with each id, and the message_id is derived from those two.
//
// The number is in a header, so each queue needs its own copy of a message. At the end of a
// fan-out that is too large for that, a message goes without the header, rather than be refused.

// SequenceHeader has the number that a FIFO queue has given a message. It rises within the queue, with gaps.
const SequenceHeader = "x-sequence-number"

// enqueueInOrder is Enqueue for a FIFO queue. With needsID, a message without a message_id is given one.
func (q *Queue) enqueueInOrder(a Arrival, delay time.Duration, needsID bool, now int64, effects *Effects) (r Accepted) {
	h, digest := q.hashInOrder(a)
	repeats := false
	if h != (store.IDHash{}) {
		r.Sequence, repeats = q.ids.known.FindNumbered(h, q.ids.length, now)
	}
	if !repeats {
		r.Sequence = q.store.NewID()
	}
	properties := a.Message.Properties()
	r.MessageID = properties.Get(message.MessageID)
	if r.MessageID == "" && needsID {
		// Without the salt, a new broker or a restored one would give out the same ids again.
		r.MessageID = DerivedID(q.id, r.Sequence, h.Salt())
		properties = properties.WithText(message.MessageID, r.MessageID)
	}
	switch {
	case repeats:
		r.Admission = Repeat
	case h != (store.IDHash{}) && !a.Insist && q.ids.Full():
		r.Admission = NoRoomForID
	}
	if r.Admission == Admitted && q.mayCopy(a) {
		fields := append(make([]message.Field, 0, 2), sequenceField(r.Sequence))
		if digest.Present() {
			fields = append(fields, message.Field{Name: DeduplicationHeader, Value: digest})
		}
		a.Message, a.SharedID = a.Message.WithProperties(properties.WithHeaders(properties.Headers().With(fields...))), 0
	}
	r.Admission = q.enqueueChecked(a, r.Admission, delay, now, effects)
	if r.Admission == Admitted && h != (store.IDHash{}) {
		q.ids.known.AddNumbered(h, r.Sequence, q.ids.length, now, q.Persists(a.Message))
	}
	return r
}

func sequenceField(sequence uint64) message.Field {
	return message.Field{Name: SequenceHeader, Value: message.Int(int64(sequence))}
}

// hashInOrder returns what a FIFO queue remembers a message by, or the zero hash. If that is its body, it also returns the digest.
func (q *Queue) hashInOrder(a Arrival) (h store.IDHash, digest message.Value) {
	if !a.mayRepeat() {
		return h, digest
	}
	id, found := windowID(a.Message)
	if _, inHeader := headerID(a.Message); !inHeader && q.settings.rules.DeduplicateByContent {
		sum := sha256.Sum256([]byte(a.Message.Body()))
		digest = message.String(hex.EncodeToString(sum[:]))
		id, found = digest, true
	}
	if !found {
		return h, digest
	}
	var group string
	if q.settings.rules.DeduplicateByGroup {
		group = q.settings.keyName(a.Message)
	}
	text, _ := KeyText(id)
	return q.ids.hash(message.Array(message.String(group), message.String(text))), digest
}
