package kv

import (
	"sync"
	"time"
)

// Pebble stops all writes when its write buffers are full, until one has been flushed. On a
// busy disk that takes a tenth of a second, and every publisher waits for it. Work that is in
// no hurry therefore pauses before it comes to that, and leaves the last buffer to the others.

// flushLag measures how far writing has run ahead of the flush that is under way.
type flushLag struct {
	mu sync.Mutex
	// flushed is closed when that flush ends, and is nil while there is none.
	flushed chan struct{}
	written int64
}

func (l *flushLag) begin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flushed, l.written = make(chan struct{}), 0
}

func (l *flushLag) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.flushed != nil {
		close(l.flushed)
		l.flushed = nil
	}
}

func (l *flushLag) add(bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.written += int64(bytes)
}

// Congested returns nil unless much more writing would soon stall. The channel is closed when bulk work may go on.
func (d *DB) Congested() <-chan struct{} {
	if d.throttle.crowded.Load() {
		rested := make(chan struct{})
		time.AfterFunc(bulkPause, func() { close(rested) })
		return rested
	}
	l := &d.flushLag
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.written < d.memTableSize*3/4 {
		return nil
	}
	return l.flushed
}
