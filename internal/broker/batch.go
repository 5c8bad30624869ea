package broker

import (
	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/queue"
)

// batchOperations is how many operations Pace allows in one hold of the gate.
const batchOperations = 4096

// Batch is a run of publishes and settlements under one hold of the gate and one
// reading of the clock. It survives a crash whole or not at all. The first
// operation opens it; End advances each queue that it touched, once. While it is
// open the caller must not block. A Batch is reused, by one goroutine at a time.
type Batch struct {
	vhost   *vhost
	session *Session // nil in the background

	open       bool
	now        int64
	operations int
	touched    []*Queue

	effects queue.Effects
	router  exchange.Router[*Queue]
	keys    []string
	rights  writeRights
	traffic traffic
	taps    binding.Matches[*Tap]
	// publisher is the id of the MQTT client whose message is being routed, or "".
	publisher string
}

func (v *vhost) newBatch() *Batch { return &Batch{vhost: v} }

// NewBatch returns a Batch that acts for the session.
func (s *Session) NewBatch() *Batch { return &Batch{vhost: s.vhost, session: s} }

func (b *Batch) enter() {
	if !b.open {
		b.vhost.store.Gate.RLock()
		b.open, b.now, b.operations = true, b.vhost.now(), 0
	}
}

// lock locks a queue that is about to change, and sees to it that it is advanced.
func (b *Batch) lock(q *Queue) {
	b.enter()
	b.operations++
	q.mu.Lock()
	if !q.promised {
		q.promised = true
		b.touched = append(b.touched, q)
	}
}

// Pace ends the batch if it has grown long, and waits if the disk is behind.
// Call it between operations that need not be atomic.
func (b *Batch) Pace() error {
	if b.operations < batchOperations && !b.vhost.store.Full() {
		return nil
	}
	b.End()
	return b.vhost.store.WaitForRoom()
}

// Epoch returns the epoch that holds what an open batch does.
func (b *Batch) Epoch() Epoch { return b.vhost.store.Epoch() }

// Commit ends the batch, and returns once all that it did is on disk.
func (b *Batch) Commit() error {
	epoch := b.Epoch()
	b.End()
	return b.vhost.Wait(epoch)
}

// End delivers what the batch has made ready, and leaves the gate.
func (b *Batch) End() {
	if !b.open {
		return
	}
	b.finish()
	b.vhost.store.Gate.RUnlock()
	b.flush()
}

// finish is the part of End that is inside the gate, and flush the rest.
func (b *Batch) finish() {
	// Dead letters add their destinations to the list as it is walked.
	for i := 0; i < len(b.touched); i++ {
		b.advance(b.touched[i])
	}
	b.touched = emptied(b.touched)
	b.flushTraffic()
	b.open, b.operations = false, 0
}

func (b *Batch) flush() {
	for _, sink := range b.effects.Sinks {
		sink.Flush()
	}
	b.effects.Sinks = emptied(b.effects.Sinks)
	clear(b.keys[:cap(b.keys)])
	b.vhost.shedIfNeeded()
}

func (b *Batch) advance(q *Queue) {
	effects := &b.effects
	q.mu.Lock()
	q.promised = false
	q.worker.Advance(b.now, effects)
	if effects.Resident > 0 && q.resident == nil {
		b.vhost.shedder.track(q)
	}
	q.mu.Unlock()
	q.task.WakeAt(effects.WakeAt)
	if unfinished := effects.Unfinished; effects.DeadLetters && !b.bury(q) || unfinished {
		q.task.Wake()
	}
}

// emptied returns a slice for reuse that keeps nothing alive.
func emptied[T any](used []T) []T {
	const maxKept = 256
	if cap(used) > maxKept {
		return nil
	}
	clear(used)
	return used[:0]
}
