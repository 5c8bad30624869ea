package shard

// The gate is one reader-writer lock, and it is what makes operations survive a crash whole.
// Whoever changes messages in memory holds it shared. The committer takes it exclusively to
// seal an epoch, so an epoch holds all of what was done in one hold, or none of it.
//
// The price is that one long hold stops everybody. The committer waits for that hold to
// end, and all who come later wait behind the committer:
//
//	client A   |------------- a long hold -------------|
//	committer        waits to seal . . . . . . . . . . .|seal|
//	client B             waits to publish . . . . . . . . . .|--|
//
// So the lock is not handed out. There are three kinds of hold, and each keeps itself short:
//
//   - View looks, and is for work that does not grow, or that comes in slices.
//   - A Batch holds the gate shared, to publish and to settle.
//   - A Change holds it exclusively, to alter the topology. Routing so needs no other lock.
//
// A Batch and a Change count their work against a budget. When it is spent they let go of
// the gate, and what cannot be left undone goes to a stored list, for the background. What
// may block is never done inside: they collect writes to sockets and to the log as effects,
// and do them afterwards. Reading the disk and matching a pattern come before the hold.

import (
	"sync"
	"sync/atomic"
	"time"
)

// DefaultBudget is the work that one hold may do. The unit is one operation on
// one queue, such as adding a message, which takes less than a microsecond.
const DefaultBudget = 4096

type gate struct {
	lock *sync.RWMutex
	// budget and onPause change only with the lock held exclusively.
	budget  int
	onPause func()

	opened   time.Time
	longest  recentMax
	heaviest atomic.Int64
}

// A hold is known by when it began.
type hold time.Duration

func (g *gate) enterShared() hold {
	g.lock.RLock()
	return hold(time.Since(g.opened))
}

func (g *gate) leaveShared(h hold, work int) {
	g.lock.RUnlock()
	g.note(h, work)
}

func (g *gate) enterExclusive() hold {
	g.lock.Lock()
	return hold(time.Since(g.opened))
}

func (g *gate) leaveExclusive(h hold, work int) {
	g.lock.Unlock()
	g.note(h, work)
}

func (g *gate) note(h hold, work int) {
	end := time.Since(g.opened)
	g.longest.note(end, end-time.Duration(h))
	raise(&g.heaviest, int64(work))
}

func (g *gate) noteSeal(took time.Duration) { g.longest.note(time.Since(g.opened), took) }

// raise sets a number to another if that is higher. It seldom writes, so many cores can share it.
func raise(highest *atomic.Int64, value int64) {
	for old := highest.Load(); old < value; old = highest.Load() {
		if highest.CompareAndSwap(old, value) {
			return
		}
	}
}

// recentMax keeps the longest duration of each of the last few periods. A slot has its period's
// number in the high bits, so a value from a later period replaces any from an earlier one.
type recentMax [3]atomic.Int64

const (
	maxPeriod    = 30 * time.Second
	durationBits = 32 // of microseconds
	durationMask = 1<<durationBits - 1
)

func (r *recentMax) note(now, d time.Duration) {
	period := int64(max(now, 0) / maxPeriod) // the clock of a test may be before the start
	raise(&r[period%int64(len(r))], period<<durationBits|min(d.Microseconds(), durationMask))
}

func (r *recentMax) get(now time.Duration) (longest time.Duration) {
	for i := range r {
		if slot := r[i].Load(); int64(now/maxPeriod)-slot>>durationBits < int64(len(r)) {
			longest = max(longest, time.Duration(slot&durationMask)*time.Microsecond)
		}
	}
	return longest
}

// View runs a function inside the gate, so that the topology stands still. The function must be quick.
func (s *Shard) View(look func()) {
	defer s.gate.leaveShared(s.gate.enterShared(), 0)
	look()
}

// LongestHold returns the longest hold of the gate in the last 60 to 90 seconds.
func (s *Shard) LongestHold() time.Duration { return s.gate.longest.get(time.Since(s.gate.opened)) }

// HeaviestHold returns the most work that one hold has done since the last call, for tests.
func (s *Shard) HeaviestHold() int { return int(s.gate.heaviest.Swap(0)) }

// SetBudget is for tests, which reach the end of a budget sooner with a small one.
// Unless it is nil, onPause runs whenever a Change has let go of the gate between two slices.
func (s *Shard) SetBudget(work int, onPause func()) {
	defer s.gate.leaveExclusive(s.gate.enterExclusive(), 0)
	s.gate.budget, s.gate.onPause = work, onPause
	s.store.SetSlice(max(work/4, StepCost))
}
