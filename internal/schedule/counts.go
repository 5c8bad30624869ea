package schedule

import (
	"strings"

	"github.com/cairnmq/cairnmq/store"
)

// The timeline counts its messages by their notes, and a start reads those counts and no message. So
// all that has to be counted is in the note. The simplest, and the only one in the first format, is the
// name of the exchange. Any other is the byte 255, which no name has, a byte of traits, and a text.
//
// At the default exchange that text is the routing key, so that each queue has a count. But clients
// choose the keys, and each takes memory. So a key that names no queue is counted only while there
// are few, and no new key is once the share is full. The note then has the exchange, as elsewhere.

const noteMark = "\xff"

// The traits. They are stored.
const (
	countedByKey = 1 << iota
	hasName
	recurs
	isPaused
)

// spareNotes is how many notes a vhost may have before it stops counting for queues that do not exist yet.
const spareNotes = 1024

// traitSets are those that a message can have, besides countedByKey.
var traitSets = [...]byte{0, hasName, hasName | recurs, hasName | recurs | isPaused}

func traitsIn(note string) byte {
	if len(note) < 2 || note[0] != noteMark[0] {
		return 0
	}
	return note[1]
}

func exchangeIn(note string) string {
	switch {
	case len(note) < 2 || note[0] != noteMark[0]:
		return note
	case note[1]&countedByKey != 0:
		return ""
	default:
		return note[2:]
	}
}

func noteOf(traits byte, text string) string { return noteMark + string([]byte{traits}) + text }

// noteForLocked returns the note for a message. If hasQueue, its routing key names a queue.
func (s *Schedule) noteForLocked(w *Waiting, hasQueue bool) string {
	var traits byte
	switch {
	case w.Series != nil && w.Series.Paused != NotPaused:
		traits = hasName | recurs | isPaused
	case w.Series != nil:
		traits = hasName | recurs
	case w.Name != "":
		traits = hasName
	case w.Exchange != "" || s.store.Format() < store.JobsFormat:
		return w.Exchange
	}
	if w.Exchange == "" {
		note := noteOf(traits|countedByKey, w.Message.Key())
		notes, _ := s.timeline.Notes()
		if traitsIn(w.note)&countedByKey != 0 || (hasQueue || notes < spareNotes) && !s.memory.Full() || s.timeline.CountOf(note) > 0 {
			return note
		}
	}
	return noteOf(traits, w.Exchange)
}

// Census counts some of the waiting messages. Each kind is among the one before it.
type Census struct{ Named, Series, Paused int64 }

// Add includes another vhost's.
func (c *Census) Add(other Census) {
	c.Named += other.Named
	c.Series += other.Series
	c.Paused += other.Paused
}

// countLocked follows each change of the timeline's count of a note.
func (s *Schedule) countLocked(note string, by int64) {
	exchange := exchangeIn(note)
	count := s.byExchange[exchange]
	if count == nil {
		count = new(int64)
		s.byExchange[strings.Clone(exchange)] = count // not a slice of a message, which it would keep alive
	}
	*count += by
	if *count == 0 {
		delete(s.byExchange, exchange)
	}
	traits := traitsIn(note)
	if traits&hasName != 0 {
		s.census.Named += by
	}
	if traits&recurs != 0 {
		s.census.Series += by
	}
	if traits&isPaused != 0 {
		s.census.Paused += by
	}
	s.chargeLocked()
}

func (s *Schedule) chargeLocked() {
	_, bytes := s.timeline.Notes()
	s.memory.Set(bytes + s.old.bytes)
}

// Counts returns how many messages wait at each exchange.
func (s *Schedule) Counts() map[string]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := make(map[string]int64, len(s.byExchange))
	for exchange, count := range s.byExchange {
		counts[exchange] = *count
	}
	return counts
}

// Census returns how many messages have names, recur, and are paused.
func (s *Schedule) Census() Census {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.census
}

// CountFor returns how many messages wait for a queue at the default exchange.
func (s *Schedule) CountFor(queue string) (count int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byExchange[""] == nil {
		return 0
	}
	if old := s.old.byQueue.Get(queue); old != nil {
		count = *old
	}
	for _, traits := range traitSets {
		count += s.timeline.CountOf(noteOf(traits|countedByKey, queue))
	}
	return count
}
