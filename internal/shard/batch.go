package shard

import (
	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/queue"
)

// Batch is a run of publishes and settlements under one shared hold of the gate and one
// reading of the clock. It survives a crash whole or not at all.
//
// The first operation opens it. Operations only add to queues or settle in them, and note
// which they touched. End then advances each of those once, which delivers, expires and
// dead-letters. So a thousand publishes cost one round of deliveries, and one write to each socket.
//
// While a Batch is open its caller must not block. It is reused, by one goroutine at a time.
type Batch struct {
	vhost *VHost
	actor *Actor // nil in the background

	open    bool
	hold    hold
	now     int64
	work    int
	touched []*Driver
	// unstored are the dead letters that no queue has, and that must be routed or postponed in this hold.
	unstored []unstoredLetter

	effects queue.Effects
	// flushPutOff is set while the effects include those of the hold before this one.
	flushPutOff bool

	router  exchange.Router[*Endpoint]
	keys    []string
	rights  access.WriteCache
	traffic traffic
	taps    binding.Matches[*Tap]
	lookups lookups
	// publisher is that of the message that is being dispatched.
	publisher string
}

// NewBatch returns a Batch for background work. It has no rights, so it cannot publish.
func (v *VHost) NewBatch() *Batch { return &Batch{vhost: v} }

// NewBatch returns a Batch that acts with the actor's rights.
func (a *Actor) NewBatch() *Batch { return &Batch{vhost: a.vhost, actor: a} }

// Enter opens the batch, unless it is open.
func (b *Batch) Enter() {
	if !b.open {
		s := b.vhost.shard
		b.hold = s.gate.enterShared()
		b.open, b.now = true, s.now()
	}
}

// Now returns the time of an open batch, in Unix nanoseconds.
func (b *Batch) Now() int64 { return b.now }

// Lock locks a Driver whose state is about to change, and sees to it that it is advanced. The caller unlocks it.
func (b *Batch) Lock(d *Driver) {
	b.Enter()
	b.work++
	b.touch(d)
}

// touch is Lock for an open batch that has counted the work already.
func (b *Batch) touch(d *Driver) {
	d.Lock()
	if !d.promised {
		d.promised = true
		b.touched = append(b.touched, d)
	}
}

// Spent reports whether the open batch should start nothing more.
func (b *Batch) Spent() bool {
	s := b.vhost.shard
	return b.open && b.work >= s.gate.budget || s.store.Full()
}

// overdrawn reports whether an open batch must put off the work that follows from its operations,
// such as routing dead letters. That work gets a second budget, since a busy client uses up the first.
func (b *Batch) overdrawn() bool { return b.work >= 2*b.vhost.shard.gate.budget }

// Pace ends the hold if its budget is spent, and waits if the disk is behind.
// Call it between operations that need not be atomic.
func (b *Batch) Pace() error {
	if !b.Spent() {
		return nil
	}
	if b.mayPutOffFlush() {
		b.vhost.shard.gate.leaveShared(b.hold, b.finish())
		b.flushPutOff = true
		b.Enter()
		return nil
	}
	b.End()
	return b.vhost.shard.store.WaitForRoom()
}

// mayPutOffFlush reports whether two holds may share one write to each socket. A wide
// fan-out spends its budget on a few messages, and writing those costs more than routing them.
func (b *Batch) mayPutOffFlush() bool {
	const wide = 256
	return len(b.touched) >= wide && !b.flushPutOff && !b.vhost.shard.store.Full()
}

// Ticket returns the one for what an open batch does.
func (b *Batch) Ticket() Ticket { return b.vhost.shard.openTicket() }

// Commit ends the batch, and returns once all that it did is on disk.
func (b *Batch) Commit() error {
	ticket := b.Ticket()
	b.End()
	return b.vhost.shard.Wait(ticket)
}

// End delivers what the batch has made ready, and leaves the gate.
func (b *Batch) End() {
	if !b.open {
		return
	}
	work := b.finish()
	b.vhost.shard.gate.leaveShared(b.hold, work)
	b.flush()
}

// finish is the part of End that is inside the gate. It returns the work of the whole hold.
func (b *Batch) finish() (work int) {
	b.routeUnstored()
	before := b.work
	// Dead letters add their destinations to the list as it is walked.
	for i := 0; i < len(b.touched); i++ {
		// Only a queue may be put off. An MQTT session stores its packet ids as it advances, and a ticket may promise those.
		// And one wide fan-out may overdraw the batch by itself, which is no reason to put off its deliveries.
		d := b.touched[i]
		if _, isQueue := d.machine.(*queueEngine); isQueue && b.overdrawn() && b.work > before {
			d.advanceLater()
		} else {
			b.advance(d)
		}
	}
	b.touched = emptied(b.touched)
	b.flushTraffic()
	if b.lookups.reader != nil {
		b.lookups.end()
	}
	work = b.work
	b.open, b.work = false, 0
	return work
}

// flush does the effects, outside the gate.
func (b *Batch) flush() {
	for _, sink := range b.effects.Sinks {
		sink.Flush()
	}
	b.effects.Sinks, b.flushPutOff = emptied(b.effects.Sinks), false
	clear(b.keys[:cap(b.keys)])
	b.vhost.shard.shedIfNeeded()
}

// advance has a Driver do what its state and the time call for, and leaves the rest to its task.
func (b *Batch) advance(d *Driver) {
	effects := &b.effects
	effects.Departed, effects.Unused, effects.KeysFull = 0, false, false
	d.Lock()
	d.promised = false
	d.machine.Advance(b.now, effects)
	if effects.Resident > 0 && d.resident == nil {
		b.vhost.shard.shedder.track(d)
	}
	if effects.KeysFull {
		e := d.machine.(*queueEngine)
		e.keysWarning.log(b, e.of, keysFull)
	}
	d.Unlock()
	b.work += effects.Departed
	d.task.WakeAt(effects.WakeAt)
	if effects.Unused {
		b.vhost.shard.reaper.add(d.machine.(*queueEngine).of)
	}
	unfinished := effects.Unfinished
	if effects.DeadLetters && !b.routeDeadLetters(d.machine.(*queueEngine)) {
		unfinished = true
	}
	if unfinished {
		d.task.Wake()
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
