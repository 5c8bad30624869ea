package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cairnmq/cairnmq/internal/base/budget"
)

// A call reserves memory before it takes it: for a request's body, a copy of a list, a page of
// messages. All that it holds is refunded when it ends. The memory comes from the broker's share
// for calls, which the long poll and the buffers of tails use too, so the API takes only a part:
//
//	an eighth   small calls, which large ones therefore cannot crowd out
//	an eighth   large calls and tails; they get more while the whole share is at most half full
//	beyond it   one large call at a time, whatever its size
//
// The last line is the overdraft. Without it, a call that needs more than the share could never
// run, two calls that each hold half of what they need would wait for each other, and a share
// that others have filled would lock operators out. A call that finds no room, and the overdraft
// taken, waits briefly and is then refused. The share's other users do not see the overdraft,
// so an import does not make the long poll refuse its workers.
//
// A call that reserves nothing, such as a health check or a deletion, never waits here.

const (
	// smallCall is the most that a call may hold and count as small.
	smallCall = 256 << 10
	// memoryPatience is how long a call waits for room.
	memoryPatience = 2 * time.Second
	// largeAnswerTimeout is how long a client may take to read the answer to a large call.
	largeAnswerTimeout = 2 * time.Minute
	// onlyCopyFactor lengthens that for an answer whose messages have left their queue, and are lost if it is cut short.
	onlyCopyFactor = 30
	// strangerBytes is a share of its own for the bodies of calls that need no login.
	strangerBytes = 1 << 20
	// maxCopying is how many calls may be copying from the broker at once.
	maxCopying = 2
)

// callMemory is what all calls of one API hold.
type callMemory struct {
	share                   *budget.Share
	patience, answerTimeout time.Duration
	copying                 chan struct{}

	mu sync.Mutex
	// held is the bytes in each pool.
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
	return &callMemory{share: share, patience: memoryPatience, answerTimeout: largeAnswerTimeout, copying: make(chan struct{}, maxCopying)}
}

// reservation is what one call holds. It is all in one pool, and changes pools as it grows or shrinks.
type reservation struct {
	of    *callMemory
	pool  pool
	bytes int64
	// onlyCopy is set if the call's answer has messages that the broker no longer has.
	onlyCopy bool
}

// poolFor finds room for a reservation at a new size, from a first pool to a last. The caller holds mu.
func (r *reservation) poolFor(bytes int64, first, last pool) (_ pool, found bool) {
	m, others := r.of, r.of.held
	others[r.pool] -= r.bytes
	limit, inShare := m.share.Limit, m.share.Used()
	if r.pool != overdraft {
		inShare -= r.bytes
	}
	fits := [poolCount]bool{
		smallPool: bytes <= smallCall && others[smallPool]+bytes <= limit/8,
		largePool: limit == 0 || others[largePool]+bytes <= limit/8 || inShare+bytes <= limit/2,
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
	m.add(r.pool, -r.bytes)
	m.add(p, bytes)
	r.pool, r.bytes = p, bytes
}

func (m *callMemory) add(p pool, bytes int64) {
	m.held[p] += bytes
	if p == overdraft {
		m.share.Overdraw(bytes)
	} else {
		m.share.Charge(bytes)
	}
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

// refund gives back all that the call holds.
func (r *reservation) refund() {
	if r.bytes == 0 {
		return
	}
	r.of.mu.Lock()
	defer r.of.mu.Unlock()
	r.moveTo(smallPool, 0)
}

// limitTime makes the writing of a large call's answer fail after a while. The listener limits only
// each write, so a client that read a little now and then could keep the others' room for ever.
func (r *reservation) limitTime(out io.Writer) io.Writer {
	if r.pool == smallPool {
		return out
	}
	timeout := r.of.answerTimeout
	if r.onlyCopy {
		timeout *= onlyCopyFactor
	}
	return timeLimitedWriter{out, time.Now().Add(timeout)}
}

type timeLimitedWriter struct {
	out      io.Writer
	deadline time.Time
}

func (w timeLimitedWriter) Write(p []byte) (int, error) {
	if !time.Now().Before(w.deadline) {
		return 0, errors.New("the client reads a large answer too slowly")
	}
	return w.out.Write(p)
}

const outOfMemory = "out_of_memory"

func (r *reservation) noRoomFor(bytes int64) error {
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	return refusal{http.StatusServiceUnavailable, outOfMemory, fmt.Sprintf(
		"The call needs %s of memory, and others have taken the room: the share for calls holds %s of %s. Try again, ask for less at once, or raise --memory-limit",
		size(bytes), size(r.of.share.Held()), size(r.of.share.Limit))}
}
