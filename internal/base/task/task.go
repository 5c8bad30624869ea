// Package task runs background work on a few goroutines and one timer, however
// many things there are to do it for. A Task at rest costs no goroutine.
package task

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/heap"
)

const (
	never = math.MaxInt64

	// Deadlines that come thick and fast are served together, once each minSleep.
	minSleep = time.Millisecond
	// Deadlines are wall-clock and sleeps are not, so a step of the clock is noticed within maxSleep.
	maxSleep = time.Second
)

// Pool is a set of workers. Tasks wait for a worker only behind others of the same pool.
type Pool int

const (
	// General is for the work of queues, sessions and connections.
	General Pool = iota
	// Punctual is for the few tasks whose lateness users see: those that release scheduled messages.
	Punctual
	// Housekeeping is for work that waits for commits on its way, and that may be late.
	Housekeeping
	poolCount
)

// pool is the state of a Pool: its tasks that wait for a worker, in order, and how many workers run.
type pool struct {
	ready   []*Task
	workers int
}

// Runner runs Tasks.
type Runner struct {
	now func() int64
	// maxWorkers is for each pool.
	maxWorkers int

	mu      sync.Mutex
	idle    sync.Cond
	pools   [poolCount]pool
	timed   heap.Heap[*Task]
	timer   *time.Timer
	workers int // of all pools
	runs    uint64
	stopped bool
}

// NewRunner returns a Runner on a clock that tells Unix nanoseconds.
func NewRunner(now func() int64) *Runner {
	r := &Runner{
		now: now,
		// Tasks wait for the disk, so there are more workers than cores.
		maxWorkers: 2*runtime.GOMAXPROCS(0) + 2,
		timed: heap.New(
			func(a, b *Task) bool { return a.due.Load() < b.due.Load() },
			func(t *Task) *heap.Position { return &t.position }),
	}
	r.idle.L = &r.mu
	r.timer = time.AfterFunc(maxSleep, r.wakeDue)
	return r
}

// Task is a function that runs when woken, and never twice at once.
type Task struct {
	runner *Runner
	pool   *pool
	group  *Group // or nil
	run    func()

	due      atomic.Int64
	position heap.Position
	woken    bool
	running  bool
}

// NewTask returns a Task at rest, in the General pool.
func (r *Runner) NewTask(run func()) *Task { return r.NewTaskIn(General, run) }

// NewTaskIn returns a Task at rest.
func (r *Runner) NewTaskIn(in Pool, run func()) *Task {
	t := &Task{runner: r, pool: &r.pools[in], run: run}
	t.due.Store(never)
	return t
}

// Wake has the task start a run after this call. It does not block.
func (t *Task) Wake() {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	t.runner.wakeLocked(t)
}

// WakeAt wakes the task at that time, unless it is set to wake sooner. Only the
// earliest time is kept, so each run asks again for the next that it needs.
func (t *Task) WakeAt(due int64) {
	if due >= t.due.Load() {
		return
	}
	r := t.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	t.due.Store(min(due, t.due.Load()))
	r.timed.Put(t)
	if r.timed.First() == t {
		r.armLocked()
	}
}

// Cancel forgets the time that the task was to wake at.
func (t *Task) Cancel() {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	t.runner.cancelLocked(t)
}

func (r *Runner) cancelLocked(t *Task) {
	r.timed.Remove(t)
	t.due.Store(never)
}

func (r *Runner) armLocked() {
	if r.timed.Len() > 0 && !r.stopped {
		r.timer.Reset(min(max(time.Duration(r.timed.First().due.Load()-r.now()), minSleep), maxSleep))
	}
}

func (r *Runner) wakeDue() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for now := r.now(); r.timed.Len() > 0 && r.timed.First().due.Load() <= now; {
		t := r.timed.First()
		r.cancelLocked(t)
		r.wakeLocked(t)
	}
	r.armLocked()
}

func (r *Runner) wakeLocked(t *Task) {
	if t.woken || r.stopped {
		return
	}
	t.woken = true
	if t.running {
		return
	}
	t.pool.ready = append(t.pool.ready, t)
	if t.pool.workers < r.maxWorkers {
		t.pool.workers++
		r.workers++
		go r.work(t.pool)
	}
}

func (r *Runner) work(p *pool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(p.ready) > 0 && !r.stopped {
		t := p.ready[0]
		p.ready[0], p.ready = nil, p.ready[1:]
		if !t.group.admitLocked(t) {
			continue
		}
		t.woken, t.running = false, true
		r.mu.Unlock()
		t.run()
		r.mu.Lock()
		r.runs++
		t.running = false
		t.group.leaveLocked()
		if t.woken {
			p.ready = append(p.ready, t)
		}
	}
	p.workers--
	r.workers--
	if r.workers == 0 {
		r.idle.Broadcast()
	}
}

// Drain wakes what is due, waits until no task is running, and returns how many
// runs there have ever been.
func (r *Runner) Drain() uint64 {
	r.wakeDue()
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.workers > 0 {
		r.idle.Wait()
	}
	return r.runs
}

// NextDue returns the earliest time that a task is to wake at, or math.MaxInt64.
func (r *Runner) NextDue() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timed.Len() == 0 {
		return never
	}
	return r.timed.First().due.Load()
}

// Stop waits for the running tasks, and starts no more.
func (r *Runner) Stop() {
	r.mu.Lock()
	r.stopped = true
	r.timer.Stop()
	r.mu.Unlock()
	r.Drain()
}
