package schedule

import (
	"fmt"
	"strconv"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// ID names a waiting message. It holds the due time, so finding one needs no index.
type ID store.Moment

func (id ID) String() string { return fmt.Sprintf("%016x%016x", id.Due, id.ID) }

// Time returns when the message is due, unless it is Parked.
func (id ID) Time() time.Time { return time.Unix(0, id.Due) }

// Parked reports whether the id is that of a paused series whose time has passed. Those come after all other messages.
func (id ID) Parked() bool { return id.Due >= parkedByBroker }

// ParseID reads what ID.String returned.
func ParseID(text string) (ID, error) {
	if len(text) == 32 {
		due, dueErr := strconv.ParseUint(text[:16], 16, 63)
		serial, serialErr := strconv.ParseUint(text[16:], 16, 63)
		if dueErr == nil && serialErr == nil {
			return ID{Due: int64(due), ID: serial}, nil
		}
	}
	return ID{}, fault.Precondition.Errorf("%q is not the id of a scheduled message", text)
}

// Waiting is a scheduled message.
type Waiting struct {
	ID      ID
	Message message.Message
	// Exchange is where its routing goes on when it is due.
	Exchange string
	// Name is empty unless it has one, and Series is nil unless it also recurs.
	Name   string
	Series *Series

	note string
	// label is nil without a name. A series that changes and keeps its time also keeps its id, and gets the next revision.
	label    *store.Label
	revision uint32
}

// DueAt returns when the message is due. For a series that is the nominal time of its next run, even while it is paused.
func (w Waiting) DueAt() time.Time {
	if w.Series != nil {
		return time.Unix(0, w.Series.Next)
	}
	return w.ID.Time()
}

func waiting(t *store.Timed) (w Waiting, err error) {
	w = Waiting{ID: ID(t.Moment), Message: t.Message, note: t.Note, label: t.Label, revision: t.Attempts}
	w.Exchange = exchangeIn(t.Note)
	if t.Label == nil {
		return w, nil
	}
	key := t.Label.Name
	if key == "" || len(key) <= int(key[0]) {
		return w, errDamaged
	}
	w.Name = key[1:][:key[0]]
	w.Series, err = decodeSeries(t.Label.State)
	return w, err
}

func (w *Waiting) timed() store.Timed {
	entry := store.Entry{Message: w.Message, Deadline: store.Never}
	return store.Timed{Moment: store.Moment(w.ID), Entry: entry, Attempts: w.revision, Note: w.note, Label: w.label}
}

// Slot is a name at an exchange and a routing key. At most one message waits in each.
// The name comes first, so that the stored slots of one name are together.
type Slot string

// SlotOf returns the slot of a name, of at most 255 bytes, for a message at the exchange that it was published to.
func SlotOf(name string, m message.Message) Slot {
	exchange := m.Exchange()
	return Slot(lengthOf(name) + name + lengthOf(exchange) + exchange + m.FullKey())
}

func lengthOf(short string) string { return string([]byte{byte(len(short))}) }
