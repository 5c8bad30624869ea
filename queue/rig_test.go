package queue_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

var startOfTests = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()

// rig does for queues what the broker does, on one goroutine: it holds the gate,
// advances them, runs their reads and collects their dead letters. It has a disk
// in memory and a clock that the test moves. It never sheds unless it is told to.
type rig struct {
	t     testing.TB
	disk  store.FS
	store *store.Store
	// memoryLimit is what the shares are divided from.
	memoryLimit int64
	now         int64

	queues []*rigQueue
	// peak is the most that the share for messages has held after any Advance.
	peak int64
	// woken is set when the store wakes some queue.
	woken atomic.Bool
}

type rigQueue struct {
	*queue.Queue
	id       uint64
	spec     queue.Spec
	settings queue.Settings
	effects  queue.Effects
	dead     []queue.DeadLetter
	sent     []sentMessage
	handles  map[string]queue.Handle
}

func newRig(t testing.TB, memoryLimit int64) *rig {
	if testing.Short() {
		t.Skip("-short is for the race detector, under which a disk in memory is slow, and the rig has one goroutine")
	}
	r := &rig{t: t, disk: store.NewMemoryFS(), memoryLimit: memoryLimit, now: startOfTests}
	r.open()
	t.Cleanup(func() { r.must(r.store.Close()) })
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) open() {
	s, recovered, err := store.Open(store.Options{
		Dir: "data", FS: r.disk, Shares: budget.Divide(r.memoryLimit), MemTableSize: 4 << 20, Log: zerolog.Nop(),
	})
	r.must(err)
	r.store, r.peak = s, 0
	for _, q := range r.queues {
		for s.LastID() < q.id { // The broker would have stored the queue's definition, and with it the id.
			s.NewID()
		}
		q.Queue = queue.New(s, q.id, true, q.settings, recovered, r, r.now)
	}
}

// Committed makes the rig the owner of all its queues.
func (r *rig) Committed() { r.woken.Store(true) }

// restart closes the store and opens it again. Unless it is clean, the queues
// are not told, so they know no more of their deliveries than after a crash.
func (r *rig) restart(clean bool) {
	for _, q := range r.queues {
		if clean {
			r.change(q, q.EndDeliveries)
		}
	}
	r.must(r.store.Close())
	r.open()
}

func (r *rig) declare(arguments ...message.Field) *rigQueue {
	spec := queue.Spec{Name: "q", Durable: true, Arguments: message.NewTable(arguments...)}
	r.must(spec.Check("/"))
	q := &rigQueue{id: r.store.NewID(), spec: spec, settings: spec.Settings(message.Table{})}
	q.Queue = queue.New(r.store, q.id, true, q.settings, nil, r, r.now)
	r.queues = append(r.queues, q)
	return q
}

// change is one hold of the gate.
func (r *rig) change(q *rigQueue, change func()) {
	r.store.Gate.RLock()
	defer r.store.Gate.RUnlock()
	change()
	for {
		q.effects.Sinks = q.effects.Sinks[:0]
		q.Advance(r.now, &q.effects)
		r.peak = max(r.peak, r.store.Resident())
		if !q.effects.DeadLetters {
			return
		}
		q.dead = q.TakeDeadLetters(q.dead, 64)
	}
}

// work is one run of a queue in the background. It reports whether there was something to do.
func (r *rig) work(q *rigQueue) bool {
	r.store.Gate.RLock()
	read := q.StartRead(r.now)
	r.store.Gate.RUnlock()
	if read != nil {
		r.must(read.Run())
	}
	r.change(q, func() {
		if read != nil {
			r.must(read.Finish(r.now))
		}
	})
	return read != nil || q.effects.Unfinished
}

// rest returns when the queues have done all that is due, and that is on disk.
func (r *rig) rest() {
	for busy := true; busy; {
		r.must(r.store.Sync())
		busy = false
		for _, q := range r.queues {
			for r.work(q) {
				busy = true
			}
		}
		// The second commit starts only when the first has woken all its waiters.
		r.must(r.store.Sync())
		r.must(r.store.Sync())
		if r.woken.Swap(false) {
			busy = true
		}
	}
}

// shed leaves every message on disk alone.
func (r *rig) shed() {
	for range 2 {
		for _, q := range r.queues {
			r.change(q, func() { q.Shed() })
		}
		r.must(r.store.Sync())
	}
}

// wait moves the clock, and stops at each time that a queue has asked to be woken at.
func (r *rig) wait(d time.Duration) {
	r.rest()
	for until := r.now + int64(d); r.now < until; {
		r.now = until
		for _, q := range r.queues {
			r.now = min(r.now, q.effects.WakeAt)
		}
		r.rest()
	}
}

func (r *rig) publish(q *rigQueue, properties message.Properties, body string) (accepted bool) {
	r.change(q, func() {
		accepted = q.Enqueue(queue.Arrival{Message: message.New("", "q", properties, body)}, r.now, &q.effects) == queue.Admitted
	})
	return accepted
}

// get takes the next message, and reports false if there is none.
func (r *rig) get(q *rigQueue, autoAck bool) (delivery queue.Delivery, found bool) {
	for {
		var progress queue.Progress
		r.change(q, func() { delivery, progress = q.Get(r.now, autoAck) })
		if progress != queue.AwaitDisk {
			return delivery, progress == queue.GoOn
		}
		r.must(r.store.Sync())
		r.work(q)
	}
}

// browse returns the ready messages, in order.
func (r *rig) browse(q *rigQueue) (all []queue.Seen) {
	r.walk(q, queue.Walk{}, func(_ *queue.Iterator, run []queue.Seen) { all = append(all, run...) })
	return all
}

// sink is a queue.Sink that is a function.
type sink func(queue.Delivery) bool

func (s sink) Deliver(d queue.Delivery) bool { return s(d) }
func (sink) Flush()                          {}
func (sink) Cancelled()                      {}

var persistent = message.Properties{}.WithPersistence()

func withPriority(priority int) message.Properties {
	return persistent.WithOctet(message.Priority, byte(priority))
}

func number(name string, value int64) message.Field {
	return message.Field{Name: name, Value: message.Int(value)}
}
