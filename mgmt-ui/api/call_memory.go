package api

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"
	"unsafe"

	"github.com/dustin/go-humanize"

	"github.com/cairnmq/cairnmq/internal/base/budget"
)

// A call reserves memory before it takes it: for a request's body, a copy of a list, a page of
// messages. All that it holds is refunded when it ends. The memory comes from the broker's share
// for calls, which the long poll and the buffers of tails use too, so the API takes only a part:
//
//	an eighth   small calls, which large ones therefore cannot crowd out
//	a half      large calls and tails, as far as the whole share has room
//	beyond      one large call at a time, whatever its size
//
// The last line is the overdraft. Without it, a call that needs more than the share could never
// run, two calls that each hold half of what they need would wait for each other, and a share
// that others have filled would lock operators out. A call that finds no room, and the overdraft
// taken, waits briefly and is then refused.
//
// A call that reserves nothing, such as a health check or a deletion, never waits here.

const (
	// smallCall is the most that a call may hold and count as small.
	smallCall = 256 << 10
	// memoryPatience is how long a call waits for room.
	memoryPatience = 2 * time.Second
	// maxCopying is how many calls may be copying from the broker at once.
	maxCopying = 2
)

// callMemory is what all calls of one API hold.
type callMemory struct {
	share    *budget.Share
	patience time.Duration
	copying  chan struct{}

	mu sync.Mutex
	// held is the bytes in each pool. Their sum is what the API has charged to the share.
	held [poolCount]int64
	// refunded is closed, and forgotten, when a call gives memory back. It is nil while nobody waits.
	refunded chan struct{}
}

type pool int

const (
	smallPool pool = iota
	largePool
	overdraft
	poolCount
)

func newCallMemory(share *budget.Share) *callMemory {
	return &callMemory{share: share, patience: memoryPatience, copying: make(chan struct{}, maxCopying)}
}

// reservation is what one call holds. It is all in one pool, and changes pools as it grows or shrinks.
type reservation struct {
	of    *callMemory
	pool  pool
	bytes int64
}

// poolFor finds room for a reservation at a new size, from a first pool to a last. The caller holds mu.
func (r *reservation) poolFor(bytes int64, first, last pool) (_ pool, found bool) {
	m, others := r.of, r.of.held
	others[r.pool] -= r.bytes
	limit, inShare := m.share.Limit, m.share.Used()-r.bytes-others[overdraft]
	fits := [poolCount]bool{
		smallPool: bytes <= smallCall && others[smallPool]+bytes <= limit/8,
		largePool: limit == 0 || others[largePool]+bytes <= limit/2 && inShare+bytes <= limit,
		overdraft: others[overdraft] == 0,
	}
	for p := first; p <= last; p++ {
		if fits[p] {
			return p, true
		}
	}
	return r.pool, false
}

// moveTo gives a reservation a pool and a size, whether or not there is room. The caller holds mu.
func (r *reservation) moveTo(p pool, bytes int64) {
	m := r.of
	if m.refunded != nil && (bytes < r.bytes || p != r.pool) {
		close(m.refunded)
		m.refunded = nil
	}
	m.held[r.pool] -= r.bytes
	m.held[p] += bytes
	m.share.Charge(bytes - r.bytes)
	r.pool, r.bytes = p, bytes
}

// tryResize returns nil if the reservation has its new size, and else a channel that is closed when it is worth trying again.
func (r *reservation) tryResize(bytes int64, first, last pool) (retry <-chan struct{}) {
	m := r.of
	m.mu.Lock()
	defer m.mu.Unlock()
	if p, found := r.poolFor(bytes, first, last); found || bytes <= r.bytes {
		r.moveTo(p, bytes)
		return nil
	}
	if m.refunded == nil {
		m.refunded = make(chan struct{})
	}
	return m.refunded
}

// resize waits briefly for room. A caller that already has the memory must use resizeNow, or its wait would go uncounted.
func (r *reservation) resize(ctx context.Context, bytes int64) error {
	retry := r.tryResize(bytes, smallPool, overdraft)
	if retry == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, r.of.patience)
	defer cancel()
	for retry != nil {
		select {
		case <-retry:
			retry = r.tryResize(bytes, smallPool, overdraft)
		case <-ctx.Done():
			return r.noRoomFor(bytes)
		}
	}
	return nil
}

// resizeNow is resize without the wait.
func (r *reservation) resizeNow(bytes int64) error {
	if r.tryResize(bytes, smallPool, overdraft) != nil {
		return r.noRoomFor(bytes)
	}
	return nil
}

// resizeForLong is for a call that may go on for hours. It must take neither the small calls' room nor the overdraft.
func (r *reservation) resizeForLong(bytes int64) error {
	if r.tryResize(bytes, largePool, largePool) != nil {
		return r.noRoomFor(bytes)
	}
	return nil
}

// set counts memory that the call cannot refuse to hold, or gives some back.
func (r *reservation) set(bytes int64) {
	if bytes == r.bytes {
		return
	}
	r.of.mu.Lock()
	defer r.of.mu.Unlock()
	r.moveTo(r.pool, bytes)
}

const outOfMemory = "out_of_memory"

func (r *reservation) noRoomFor(bytes int64) error {
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	return refusal{http.StatusServiceUnavailable, outOfMemory, fmt.Sprintf(
		"The call needs %s of memory, and others have taken the room: the share for calls holds %s of %s. Try again, ask for less at once, or raise --memory-limit",
		size(bytes), size(r.of.share.Used()), size(r.of.share.Limit))}
}

// reserve adds to what the call holds until it ends.
func (c *call) reserve(bytes int64) error {
	return c.reserved.resize(c.request.Context(), c.reserved.bytes+bytes)
}

// snapshot reserves memory for a copy of something that the broker has, whose size is known only once
// it is made. If there is no room, it drops the copy while it waits, and then makes another. Few calls
// copy at once, so there are never many copies that are not counted.
func snapshot[T any](c *call, take func() (T, error), size func(T) int64) (none T, _ error) {
	before := c.reserved.bytes
	attempt := func() (copied T, missing int64, err error) {
		c.memory.copying <- struct{}{}
		defer func() { <-c.memory.copying }()
		copied, err = take()
		if needed := before + size(copied); err == nil && c.reserved.tryResize(needed, smallPool, overdraft) != nil {
			return none, needed, nil
		}
		return copied, 0, err
	}
	for {
		copied, needed, err := attempt()
		if needed == 0 {
			return copied, err
		}
		// With some to spare, or a list that keeps growing would be copied again and again.
		if err := c.reserved.resize(c.request.Context(), needed+needed/8); err != nil {
			return none, err
		}
	}
}

// sizeOf returns the bytes of a slice's own array. What its items point to is mostly the broker's.
func sizeOf[T any](items []T) int64 { return int64(cap(items)) * sizeOfOne[T]() }

func sizeOfOne[T any]() int64 {
	var one T
	return int64(unsafe.Sizeof(one))
}
