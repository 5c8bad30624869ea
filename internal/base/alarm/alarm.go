// Package alarm holds publishers back while the broker is short of something.
package alarm

import (
	"strings"
	"sync"
	"sync/atomic"
)

// Resource is what can run short.
type Resource uint32

// The resources.
const (
	Memory Resource = 1 << iota
	Disk
)

// Alarm is raised while any resource is short. The zero Alarm is clear.
type Alarm struct {
	mu      sync.Mutex
	short   atomic.Uint32
	cleared atomic.Pointer[chan struct{}]
}

// Raised returns nil if the alarm is clear, or else a channel that is closed when it clears.
func (a *Alarm) Raised() <-chan struct{} {
	if cleared := a.cleared.Load(); cleared != nil {
		return *cleared
	}
	return nil
}

// ShortOf reports whether the alarm is raised for a resource.
func (a *Alarm) ShortOf(r Resource) bool { return Resource(a.short.Load())&r != 0 }

// Reason is in RabbitMQ's words: "low on memory", "low on disk", or both.
func (a *Alarm) Reason() string {
	var names []string
	if a.ShortOf(Disk) {
		names = append(names, "disk")
	}
	if a.ShortOf(Memory) || len(names) == 0 { // it may have cleared since the caller looked
		names = append(names, "memory")
	}
	return "low on " + strings.Join(names, " & ")
}

// Set says whether a resource is short, and reports whether that is news.
func (a *Alarm) Set(r Resource, short bool) (changed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ShortOf(r) == short {
		return false
	}
	before := a.short.Load()
	a.short.Store(before ^ uint32(r))
	if before == 0 {
		a.cleared.Store(new(make(chan struct{})))
	} else if before == uint32(r) {
		close(*a.cleared.Swap(nil))
	}
	return true
}
