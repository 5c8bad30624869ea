package shard

import "github.com/cairnmq/cairnmq/internal/base/task"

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
		held := v.held
		v.held = nil
		for _, t := range held {
			t.Release()
			c.Pace(1)
		}
	}
	c.loading, c.loaded = false, nil
	return nil
}

func (c *Change) noteNew(v *VHost) {
	if c.loading {
		v.Close()
		v.held, c.loaded = []*task.Task{}, append(c.loaded, v)
	}
}

// newTask needs the gate exclusively.
func (v *VHost) newTask(in task.Pool, run func()) *task.Task {
	t := v.shard.tasks.NewTaskIn(in, run)
	if v.held != nil {
		t.Hold()
		v.held = append(v.held, t)
	}
	return t
}
