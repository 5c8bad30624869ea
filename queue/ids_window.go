package queue

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// DeduplicationHeader has a message's id, as in RabbitMQ's plugin.
const DeduplicationHeader = "x-deduplication-header"

// Admission is what a queue or a stream has done with an Arrival.
type Admission byte

// The admissions.
const (
	// Admitted has the message in the queue, or held for it.
	Admitted Admission = iota
	// Repeat has dropped it, because its id has been seen.
	Repeat
	// NoRoom has refused it for a limit on size.
	NoRoom
	// NoRoomForID has refused it, because its id could not have been remembered.
	NoRoomForID
)

// headerID returns the id in a message's header, and false if that is missing, void or empty.
func headerID(m message.Message) (id message.Value, found bool) {
	id = m.Headers().Get(DeduplicationHeader)
	if text, isText := id.Text(); isText {
		return id, text != ""
	}
	return id, id.Present() && id.Tag() != message.TagVoid
}

// windowID returns the id that a window goes by: that in the header, or else the message_id.
func windowID(m message.Message) (id message.Value, found bool) {
	if id, found = headerID(m); found {
		return id, true
	}
	text := m.Properties().Get(message.MessageID)
	return message.String(text), text != ""
}

// Window drops the repeats of x-deduplication-window, for a queue or a stream.
// It takes memory only while it has ids. Its owner calls Advance after any other call.
type Window struct {
	store  *store.Store
	owner  uint64
	length time.Duration // 0 while it is off
	// known is nil while there are no ids. A queue keeps those of x-message-deduplication in it too.
	known *store.IDs
}

// NewWindow returns an owner's. It claims its part of what was recovered, if that is not nil.
func NewWindow(s *store.Store, owner uint64, length time.Duration, recovered *store.Recovered) Window {
	return Window{store: s, owner: owner, length: length, known: recovered.ClaimIDs(owner)}
}

// SetLength changes the window, also for the ids that are in it. With 0 it forgets them.
func (w *Window) SetLength(length time.Duration, now int64) {
	w.Advance(now) // or a longer window would take back the ids that have just left
	w.length = length
	w.Advance(now)
}

func (w *Window) hash(id message.Value) store.IDHash {
	if w.known == nil {
		w.known = w.store.NewIDs(w.owner)
	}
	return w.known.Hash(id)
}

// Check says whether a message may enter. If it then does, its owner calls Take with the hash.
//
// A message that insists cannot be refused, and its id is remembered beyond the share: that costs less than to let a repeat through.
func (w *Window) Check(a Arrival, now int64) (store.IDHash, Admission) {
	if w.length == 0 || !a.mayRepeat() {
		return store.IDHash{}, Admitted
	}
	id, found := windowID(a.Message)
	if !found {
		return store.IDHash{}, Admitted
	}
	switch h := w.hash(id); {
	case w.known.InWindow(h, w.length, now):
		return h, Repeat
	case !a.Insist && w.known.Full():
		return h, NoRoomForID
	default:
		return h, Admitted
	}
}

// Take remembers the id of a message that has entered. It is stored if the message is.
func (w *Window) Take(h store.IDHash, now int64, stored bool) {
	if h != (store.IDHash{}) {
		w.known.AddToWindow(h, w.length, now, stored)
	}
}

// Advance forgets the ids that have left the window, and returns when it next has to be called, or store.Never.
func (w *Window) Advance(now int64) int64 {
	if w.known == nil {
		return store.Never
	}
	return w.expire(now)
}

func (w *Window) expire(now int64) int64 {
	next := w.known.Expire(w.length, now)
	if w.known.Count() == 0 {
		w.Drop()
	}
	return next
}

// Drop forgets all ids.
func (w *Window) Drop() {
	if w.known != nil {
		w.known.Drop()
		w.known = nil
	}
}

// Count returns how many ids are remembered.
func (w *Window) Count() int64 {
	if w.known == nil {
		return 0
	}
	return w.known.Count()
}

// Full reports whether a message with a new id would be refused.
func (w *Window) Full() bool {
	if w.known == nil {
		return w.store.Shares().IDs.Full()
	}
	return w.known.Full()
}

// TurnAway counts a message that was not admitted, and returns the admission.
func (t *Totals) TurnAway(admission Admission) Admission {
	if admission == Repeat {
		t.Repeats++
	} else {
		t.Refused++
	}
	return admission
}
