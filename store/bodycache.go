package store

import (
	"sync"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// minCachedSize is the size from which a shared body goes through the cache. For
// a smaller one the lock would slow a fan-out, so each lane is charged for a
// copy of its own, and may read one.
const minCachedSize = 16 << 10

// bodyCache has the large shared bodies that some chunk holds in memory, so that
// a thousand queues which page in one message get one copy, and are charged for one.
// A body leaves with the last chunk that holds it.
type bodyCache struct {
	share *budget.Share

	mu     sync.Mutex
	bodies map[uint64]cachedBody
}

type cachedBody struct {
	message message.Message
	holders int
}

func (e *Entry) isCached() bool { return e.SharedID != 0 && e.Message.Size() >= minCachedSize }

// find fills in a shared entry's message, if that is in memory.
func (b *bodyCache) find(entry *Entry) bool {
	if entry.SharedID == 0 {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	body, found := b.bodies[entry.SharedID]
	entry.Message = body.message
	return found
}

// hold points an entry to the one copy of its body. It returns the bytes that
// the cache is charged for in the entry's stead, which may be none.
func (b *bodyCache) hold(entry *Entry) (size int) {
	if !entry.isCached() {
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	body, found := b.bodies[entry.SharedID]
	if !found {
		body.message = entry.Message
		b.share.Charge(int64(body.message.Size()))
	}
	body.holders++
	b.bodies[entry.SharedID] = body
	entry.Message = body.message
	return body.message.Size()
}

// drop undoes hold, and returns what that returned.
func (b *bodyCache) drop(entry *Entry) (size int) {
	if !entry.isCached() {
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	body := b.bodies[entry.SharedID]
	body.holders--
	if body.holders > 0 {
		b.bodies[entry.SharedID] = body
	} else {
		delete(b.bodies, entry.SharedID)
		b.share.Refund(int64(body.message.Size()))
	}
	return body.message.Size()
}
