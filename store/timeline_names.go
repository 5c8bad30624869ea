package store

import (
	"encoding/binary"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store/kv"
)

// A timeline's message is stored under its due time, so it cannot be found by anything else. One
// that has a label therefore has a second record, under the label's name, which says where it is:
//
//	x  owner, name   --->   t  series, due time, id
//
// That record has all that is needed to remove the message, so a replacement costs one read, however
// large the body is. Both change in one epoch. Memory has neither, so the owner must itself see to it
// that what it has read of a name is still true when it changes that name.

// These are set in the stored attempts of a message that has a label, and of one that is New.
const (
	labelled = 1 << 32
	isNew    = 1 << 33
)

// Label is what a named message is stored with.
type Label struct {
	// Name is unique within the timeline.
	Name string
	// State is the owner's.
	State string
}

// Named describes the message that has a name. It does not refer to the message's memory.
type Named struct {
	Moment
	// Attempts, Note and State are those of the Timed.
	Attempts    uint32
	Note, State string

	size      int
	messageID string
}

// Named describes a message that has a label.
func (t *Timed) Named() Named {
	id := strings.Clone(t.Message.Properties().Get(message.MessageID))
	return Named{t.Moment, t.Attempts, t.Note, t.Label.State, t.Message.Size(), id}
}

func (s Series) nameKey(name string) []byte {
	key := binary.BigEndian.AppendUint64(append(make([]byte, 0, ownerKeySize+len(name)), kindTimedName), s.Owner)
	return append(key, name...)
}

func (n *Named) encode() []byte {
	value := appendNumbers(make([]byte, 0, 128), uint64(n.Due), n.ID, uint64(n.Attempts), uint64(n.size))
	return append(appendText(appendText(value, n.messageID), n.Note), n.State...)
}

func decodeNamed(value string) (n Named, _ error) {
	d := decoder{rest: value}
	n.Due, n.ID, n.Attempts, n.size = int64(d.number()), d.number(), uint32(d.number()), int(d.number())
	n.messageID, n.Note = d.text(), d.text()
	n.State = d.rest
	return n, d.err
}

func (t *Timed) storedAttempts() uint64 {
	if t.New {
		return isNew | uint64(t.Attempts)
	}
	return uint64(t.Attempts)
}

// tailSize returns the bytes that appendTail appends.
func (t *Timed) tailSize() int {
	if t.Label == nil {
		return numberSize(t.storedAttempts()) + len(t.Note)
	}
	name, state := len(t.Label.Name), len(t.Label.State)
	return numberSize(labelled) + numberSize(uint64(name)) + name + numberSize(uint64(state)) + state + len(t.Note)
}

// appendTail appends what follows the entry in a stored message.
func (t *Timed) appendTail(dst []byte) []byte {
	if t.Label == nil {
		return append(binary.AppendUvarint(dst, t.storedAttempts()), t.Note...)
	}
	dst = binary.AppendUvarint(dst, labelled|uint64(t.Attempts))
	return append(appendText(appendText(dst, t.Label.Name), t.Label.State), t.Note...)
}

func (t *Timed) readTail(d *decoder) {
	attempts := d.number()
	if attempts&labelled != 0 {
		t.Label = &Label{Name: d.text(), State: d.text()}
	}
	t.Attempts, t.New, t.Note = uint32(attempts), attempts&isNew != 0, d.rest
}

// PutNamed stores a message that has a label, and returns its description. Unless it is nil, old is the
// message that has the name now, which is removed. The new one may take its moment, or else needs a new one.
func (t *Timeline) PutNamed(timed Timed, old *Named) Named {
	if old != nil {
		t.unlist(old)
		if old.Moment != timed.Moment {
			t.remove(old.Moment, old.size)
		}
	}
	t.Add(timed)
	named := timed.Named()
	key, value := t.series.nameKey(timed.Label.Name), named.encode()
	t.relabelled.Put(key, value)
	if named.messageID != "" {
		t.relabelled.Put(t.series.indexKey(named.messageID, named.Moment), nil)
	}
	t.store.addPending(2 * (len(key) + len(value)))
	return named
}

// RemoveNamed deletes the message that has a name.
func (t *Timeline) RemoveNamed(name string, old *Named) {
	t.unlist(old)
	t.remove(old.Moment, old.size)
	t.relabelled.Delete(t.series.nameKey(name), len(old.Note)+len(old.State))
}

func (t *Timeline) unlist(old *Named) {
	if old.messageID != "" {
		t.relabelled.Delete(t.series.indexKey(old.messageID, old.Moment), 0)
	}
	t.recount(old.Note, -1)
}

// GetNamed describes the message that has a name, or returns nil. Like Get it reads what is committed.
func (t *Timeline) GetNamed(name string) (*Named, error) {
	value, err := t.store.db.Get(t.series.nameKey(name))
	if value == "" {
		return nil, err
	}
	named, err := decodeNamed(value)
	return &named, err
}

// ScanNamed visits, in order of name, where the messages are whose names have a prefix, until visit reports false.
func (t *Timeline) ScanNamed(prefix string, visit func(Moment) bool) error {
	from := t.series.nameKey(prefix)
	return t.store.db.Scan(from, kv.AfterPrefix(from), func(_, value []byte) error {
		named, err := decodeNamed(string(value))
		if err == nil && !visit(named.Moment) {
			return kv.ErrStop
		}
		return err
	})
}
