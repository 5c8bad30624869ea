package queue

import (
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/heap"
	"github.com/cairnmq/cairnmq/internal/base/shrink"
	"github.com/cairnmq/cairnmq/store"
)

// Order, concurrency, a key's rate and fairness are one question: which key may
// go next? A schedule answers it. It moves no message. Whoever changes a key calls
// reconsider, which puts that key where it now belongs:
//
//	runnable   its next message may go; the top one does
//	timed      it waits for its rate, or is idle and remembered only for that
//	nowhere    it waits for an ack or a retry, or has nothing ready
//	forgotten  it is no different from a key that was never seen
//
// In a fair queue, a runnable key whose next message is not yet committed steps aside, into
// unstored, until the next commit. Otherwise one trickle of new messages would hold up all backlogs.

// schedule is the keys of one queue.
type schedule struct {
	settings *jobSettings
	// inRetry returns how many messages of a key wait for a retry. Those need no key in memory.
	inRetry func(name string) int64
	now     int64

	byName    shrink.Map[string, *key]
	nameBytes int64
	turns     uint64

	runnable, timed, unstored heap.Heap[*key]
	// outdated are the keys that have not been reconsidered since the settings changed.
	outdated []*key

	// out has the messages that each key has out, if the settings have runs. outCount is their number.
	out      shrink.Map[*key, []outMessage]
	outCount int
}

func newSchedule(settings *jobSettings, inRetry func(string) int64, now int64) schedule {
	newHeap := func() heap.Heap[*key] {
		return heap.New(func(a, b *key) bool { return a.rank.before(b.rank) }, func(k *key) *heap.Position { return &k.position })
	}
	return schedule{settings: settings, inRetry: inRetry, now: now, runnable: newHeap(), timed: newHeap(), unstored: newHeap()}
}

// key returns the key of a name, which it makes if need be. The caller must reconsider it.
func (s *schedule) key(name string) *key {
	k := s.byName.Get(name)
	if k == nil {
		s.turns++
		k = newKey(strings.Clone(name), s.turns)
		s.byName.Put(k.name, k)
		s.nameBytes += int64(len(name))
	}
	return k
}

// why returns what a key's next message waits for.
func (s *schedule) why(k *key, next candidate) Wait {
	limit := s.settings.keyConcurrency
	switch {
	case k.name == "":
		return WaitsForTurn
	case limit > 0 && k.out >= limit && !s.leadsItsRun(k, next):
		return WaitsForAck
	// Messages that were out together have no order among them, so one does not wait for another's retry.
	case limit > 0 && !next.hasBeenOut() && s.inRetry(k.name) > 0:
		return WaitsForRetry
	case k.bucket.readyAt(s.settings.keyRate, s.now) > s.now:
		return WaitsForRate
	default:
		return WaitsForTurn
	}
}

func (s *schedule) reconsider(k *key) {
	next := k.next()
	if !next.exists() {
		s.rest(k)
		return
	}
	switch s.why(k, next) {
	case WaitsForTurn:
		if k.givesWayUntil != 0 && next.hasBeenOut() {
			next.rank = rank{next.rank.level &^ dueRetryBit, k.givesWayUntil}
		}
		if s.settings.keyFair {
			next.rank.number = k.turn
			// Retries go first, as in any queue, unless one key could have so many that it would hold up the others.
			if s.settings.keyConcurrency == 0 {
				next.rank.level &^= dueRetryBit
			}
		}
		k.moveTo(&s.runnable, next.rank)
	case WaitsForRate:
		k.waitedForRate = true
		k.moveTo(&s.timed, rank{number: uint64(k.bucket.readyAt(s.settings.keyRate, s.now))})
	default:
		k.moveTo(nil, rank{})
	}
}

// rest is reconsider for a key that has nothing ready.
func (s *schedule) rest(k *key) {
	k.waitedForRate = false
	switch fullAt := k.bucket.fullAt(s.settings.keyRate, s.now); {
	case k.out > 0 || len(k.lines) > 0:
		k.moveTo(nil, rank{})
	case fullAt > s.now:
		k.moveTo(&s.timed, rank{number: uint64(fullAt)})
	default:
		k.moveTo(nil, rank{})
		s.byName.Delete(k.name)
		s.nameBytes -= int64(len(k.name))
	}
}

// outdateAll follows a change of the settings. No key may be served until reconsiderOutdated is done.
func (s *schedule) outdateAll() {
	s.outdated = make([]*key, 0, s.byName.Len())
	for _, k := range s.byName.All() {
		s.outdated = append(s.outdated, k)
	}
}

// reconsiderOutdated takes on up to so many keys, and reports whether none is left.
func (s *schedule) reconsiderOutdated(most int) (done bool) {
	if len(s.outdated) == 0 {
		return true
	}
	count := max(min(most, len(s.outdated)), 0)
	for _, k := range s.outdated[:count] {
		if s.byName.Get(k.name) == k { // or else it has been forgotten since
			k.bucket.limitTo(s.settings.keyRate, s.now)
			s.reconsider(k)
		}
	}
	s.outdated = s.outdated[count:]
	if len(s.outdated) == 0 {
		s.outdated = nil
	}
	return s.outdated == nil
}

// served notes that a key's message is being delivered. The caller must reconsider the key.
func (s *schedule) served(k *key) {
	if k.name != "" {
		k.bucket.take(s.settings.keyRate, s.now, k.waitedForRate)
	}
	k.givesWayUntil = 0
	s.sendToBack(k)
}

func (s *schedule) sendToBack(k *key) {
	s.turns++
	k.turn = s.turns
}

// nextTime returns when a timed key is next due, or store.Never.
func (s *schedule) nextTime() int64 {
	if s.timed.Len() == 0 {
		return store.Never
	}
	return int64(s.timed.First().rank.number)
}

// hasTimedDue reports whether the first timed key is to be reconsidered: its time has come, or the clock has stepped back.
func (s *schedule) hasTimedDue() bool {
	return s.timed.Len() > 0 && (s.nextTime() <= s.now || s.settings.keyRate.isImplausible(s.nextTime(), s.now))
}
