package socket

import (
	"context"
	"sync"
)

// Roster is the connections of a server, each with its goroutine.
type Roster[C comparable] struct {
	// Stopping ends when Stop begins.
	Stopping context.Context
	stop     context.CancelFunc

	mu      sync.Mutex
	members map[C]struct{}
	running sync.WaitGroup
}

// NewRoster returns an empty Roster.
func NewRoster[C comparable]() *Roster[C] {
	stopping, stop := context.WithCancel(context.Background())
	return &Roster[C]{Stopping: stopping, stop: stop, members: map[C]struct{}{}}
}

// Start runs a connection. It reports false, and does nothing, once Stop has begun.
func (r *Roster[C]) Start(c C, run func(C)) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Stopping.Err() != nil {
		return false
	}
	r.members[c] = struct{}{}
	r.running.Go(func() {
		run(c)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.members, c)
	})
	return true
}

// Stop interrupts every connection, which must not block, and waits until they have ended.
func (r *Roster[C]) Stop(interrupt func(C)) {
	r.mu.Lock()
	r.stop()
	for c := range r.members {
		interrupt(c)
	}
	r.mu.Unlock()
	r.running.Wait()
}
