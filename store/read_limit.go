package store

import "sync"

// readLimit bounds the reads of large messages that are under way, over all lanes.
// Without it, each worker could be loading a message of the largest size at once.
//
// A lane that is refused occupies no worker: its owner is woken when a read ends,
// which needs nothing but the disk. Reads of ordinary pages are never refused, so
// a queue of small messages does not wait behind those of large ones.
type readLimit struct {
	limit int64

	mu      sync.Mutex
	reading int64
	refused []*Lane
}

func isLargeRead(bytes int) bool { return bytes > pageBytes }

// allows reports whether a lane may start a read of about so many bytes.
func (r *readLimit) allows(l *Lane, bytes int) bool {
	if !isLargeRead(bytes) {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.allowsLocked(l, bytes)
}

func (r *readLimit) allowsLocked(l *Lane, bytes int) bool {
	if r.reading == 0 || r.reading+int64(bytes) <= r.limit {
		return true
	}
	if !l.readRefused {
		l.readRefused = true
		r.refused = append(r.refused, l)
	}
	return false
}

// begin is allows, and counts the read until end is called.
func (r *readLimit) begin(l *Lane, bytes int) bool {
	if !isLargeRead(bytes) {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.allowsLocked(l, bytes) {
		return false
	}
	r.reading += int64(bytes)
	return true
}

func (r *readLimit) end(bytes int) {
	if !isLargeRead(bytes) {
		return
	}
	r.mu.Lock()
	r.reading -= int64(bytes)
	refused := r.refused
	r.refused = nil
	for _, l := range refused {
		l.readRefused = false
	}
	r.mu.Unlock()
	for _, l := range refused {
		l.owner.Committed()
	}
}
