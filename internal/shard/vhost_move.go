package shard

import "github.com/cairnmq/cairnmq/store"

// This file has what a vhost needs to leave a running shard, and to arrive in one.

// Close is Shard.BeginStop for one vhost. Its work in the background goes on.
// One goroutine at a time may call this and Reopen.
func (v *VHost) Close() {
	if !v.Closed() {
		close(*v.closing.Load())
	}
}

// Reopen undoes Close.
func (v *VHost) Reopen() {
	if v.closing.Load() == nil || v.Closed() {
		v.closing.Store(new(make(chan struct{})))
	}
}

// Closed reports whether Close is in force.
func (v *VHost) Closed() bool {
	select {
	case <-*v.closing.Load():
		return true
	default:
		return false
	}
}

// stopping reports whether clients are being disconnected through no fault of theirs.
func (v *VHost) stopping() bool { return v.shard.stopping.Load() || v.Closed() }

// Load runs a function that restores vhosts while others are being served, and so has to pause. The vhosts
// start out closed, and none of their tasks runs before the end: a dead letter might find its route missing.
func (c *Change) Load(restore func() error) error {
	c.loading = true
	if err := restore(); err != nil {
		return err
	}
	for _, v := range c.loaded {
		v.tasks.Release()
	}
	c.loading, c.loaded = false, nil
	return nil
}

func (c *Change) noteNew(v *VHost) {
	if c.loading {
		v.Close()
		v.tasks.Hold()
		c.loaded = append(c.loaded, v)
	}
}

// Suspend stops the vhost's work in the background, until resume is called. The caller must not hold the gate.
func (v *VHost) Suspend() (resume func()) {
	v.tasks.Hold()
	return v.tasks.Release
}

// HandOver collects, in slices, what the queues of a vhost have only in memory. The vhost must be suspended, and have no clients.
func (c *Change) HandOver(v *VHost, h *store.Handover) {
	pause := func() {
		if c.shard.store.Full() {
			c.work = max(c.work, c.shard.gate.budget-StepCost)
		}
		c.Pace(StepCost)
	}
	for _, q := range v.AllQueues() {
		if engine, isQueue := q.engine.(*queueEngine); isQueue {
			engine.HandOver(h, pause)
		}
	}
}
