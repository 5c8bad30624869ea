// Package schedule holds the messages of one vhost that wait for their time, and
// reads the headers that ask for it. It reads no clock and routes nothing: its
// caller tells the time, and routes what is taken out.
package schedule

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// ID names a waiting message. It holds the due time, so finding one needs no index.
type ID store.Moment

func (id ID) String() string { return fmt.Sprintf("%016x%016x", id.Due, id.ID) }

// Time returns when the message is due.
func (id ID) Time() time.Time { return time.Unix(0, id.Due) }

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
}

func waiting(t store.Timed) Waiting { return Waiting{ID(t.Moment), t.Message, t.Note} }

func (w Waiting) timed() store.Timed {
	return store.Timed{Moment: store.Moment(w.ID), Entry: store.Entry{Message: w.Message, Deadline: store.Never}, Note: w.Exchange}
}

// Schedule is the waiting messages of one vhost. Calls that change it need the gate.
//
// The messages are on disk only, and nothing reads the disk inside the gate. So whoever
// wants to release or cancel one first finds it with a Reader, and then enters the gate
// to Take it. Two callers may find the same message, and Take lets only the first have it.
type Schedule struct {
	store *store.Store

	// mu guards the rest. It is taken after the gate, and is never held while a message is routed.
	mu        sync.Mutex
	timeline  *store.Timeline
	changedIn store.Epoch
	// Invariant: taken has every removal that an open Reader may not see yet. It is nil after Drop.
	taken     map[ID]struct{}
	takenWhen []removal
	// readers counts the open Readers, by the last epoch that each is sure to see.
	readers map[store.Epoch]int
}

type removal struct {
	id    ID
	epoch store.Epoch
}

// New returns the schedule of the vhost with that id. The owner is woken
// whenever a commit lets a release go on.
func New(s *store.Store, id uint64, recovered *store.Recovered, owner store.Waiter) *Schedule {
	timeline := recovered.ClaimTimeline(id, owner)
	if timeline == nil {
		timeline = s.NewTimeline(id, true, owner)
	}
	timeline.IndexByMessageID()
	return &Schedule{store: s, timeline: timeline, taken: map[ID]struct{}{}, readers: map[store.Epoch]int{}}
}

// Add makes a message wait at an exchange. Messages due at one time keep their order.
func (s *Schedule) Add(m message.Message, exchange string, due int64) ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := Waiting{ID{Due: due, ID: s.store.NewID()}, m, exchange}
	s.timeline.Add(w.timed())
	s.changedIn = s.store.Epoch()
	return w.ID
}

// Counts returns how many messages wait at each exchange.
func (s *Schedule) Counts() map[string]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Collect(s.timeline.Counts())
}

// NextDue returns a time before which nothing is due, or store.Never.
func (s *Schedule) NextDue() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.timeline.First().Due
}

// Drop removes every message. Reads under way find nothing that Take would accept.
func (s *Schedule) Drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timeline.Purge()
	s.taken = nil
}

// Holds reports whether a message that an open Reader has found still waits.
func (s *Schedule) Holds(w Waiting) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holdsLocked(w)
}

func (s *Schedule) holdsLocked(w Waiting) bool {
	_, gone := s.taken[w.ID]
	return !gone && s.taken != nil
}

// Take removes a message that an open Reader has found, and reports false if it has gone since.
func (s *Schedule) Take(w Waiting) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.holdsLocked(w) {
		return false
	}
	s.timeline.Remove(new(w.timed()))
	s.changedIn = s.store.Epoch()
	s.taken[w.ID] = struct{}{}
	s.takenWhen = append(s.takenWhen, removal{w.ID, s.changedIn})
	return true
}

// Reader looks at the stored messages.
type Reader struct {
	timeline *store.Timeline
	sees     store.Epoch
	first    store.Moment
}

// Read runs a function on a Reader that sees every change made so far. The caller must not hold the gate.
func (s *Schedule) Read(read func(*Reader) error) error {
	s.mu.Lock()
	reader, changedIn := s.openLocked(), s.changedIn
	s.mu.Unlock()
	defer s.close(reader)
	if err := s.store.Wait(changedIn); err != nil {
		return err
	}
	return read(reader)
}

func (s *Schedule) openLocked() *Reader {
	r := &Reader{timeline: s.timeline, sees: s.store.LastCommitted(), first: s.timeline.First()}
	s.readers[r.sees]++
	return r
}

// close ends a Reader, and forgets the removals that all other Readers see.
func (s *Schedule) close(r *Reader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers[r.sees]--
	if s.readers[r.sees] == 0 {
		delete(s.readers, r.sees)
	}
	seenByAll := slices.Min(slices.AppendSeq([]store.Epoch{s.store.LastCommitted()}, maps.Keys(s.readers)))
	for len(s.takenWhen) > 0 && s.takenWhen[0].epoch <= seenByAll {
		delete(s.taken, s.takenWhen[0].id)
		s.takenWhen = s.takenWhen[1:]
	}
}

// Get returns one message, if it is stored.
func (r *Reader) Get(id ID) (w Waiting, found bool, err error) {
	timed, found, err := r.timeline.Get(store.Moment(id))
	return waiting(timed), found, err
}

// Scan visits the messages after an id in due order, until visit reports false.
// If messageID is not empty, it visits only those that have it.
func (r *Reader) Scan(after ID, messageID string, visit func(Waiting) bool) error {
	from := store.Moment(after).Next()
	if from.Due < r.first.Due {
		from = r.first
	}
	visitTimed := func(t store.Timed) bool { return visit(waiting(t)) }
	if messageID != "" {
		return r.timeline.Find(messageID, from, visitTimed)
	}
	return r.timeline.Scan(from, visitTimed)
}
