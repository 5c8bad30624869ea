package store

import "github.com/cairnmq/cairnmq/internal/base/message"

// traits are what a tally needs to know of a message, beside its size.
type traits byte

const (
	isPersistent traits = 1 << iota
	isDeadLetter
)

func (l *Lane) traitsOf(m message.Message) (t traits) {
	if l.persists(m) {
		t = isPersistent
	}
	if m.DeadLettered() {
		t |= isDeadLetter
	}
	return t
}

// tally counts messages, their body bytes, and the dead letters among them.
type tally struct {
	count, bytes, letters                               int64
	persistentCount, persistentBytes, persistentLetters int64
}

func (t *tally) add(sign, bodySize int64, of traits) {
	t.count += sign
	t.bytes += sign * bodySize
	if of&isPersistent != 0 {
		t.persistentCount += sign
		t.persistentBytes += sign * bodySize
	}
	if of&isDeadLetter != 0 {
		t.letters += sign
		if of&isPersistent != 0 {
			t.persistentLetters += sign
		}
	}
}

func (t tally) plus(u tally) tally {
	return tally{t.count + u.count, t.bytes + u.bytes, t.letters + u.letters,
		t.persistentCount + u.persistentCount, t.persistentBytes + u.persistentBytes, t.persistentLetters + u.persistentLetters}
}
