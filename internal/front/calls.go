package front

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/cairnmq/cairnmq/internal/base/budget"
)

const (
	// callWeight is about what a call takes while it waits: its goroutines, its buffers and its request.
	callWeight = 24 << 10
	// copiesOfPayload is how often a request or a reply is in memory at once: encoded, decoded and as messages.
	copiesOfPayload = 3
	// Up to smallPayload bytes, what a call reads and writes is charged but not refused.
	smallPayload = 16 << 10
)

// ErrBusy matches the refusal of a call for want of memory. The same call may succeed later.
var ErrBusy = errors.New("try again later")

// Calls bounds the memory of a protocol of requests and replies: requests that are being
// read, calls that wait, and replies that are being written. Past the limit it refuses at once.
//
// Many calls and large payloads are limited apart, so that one client's upload does not lock out everybody's
// small calls. A call may have a payload of any size while the others leave room, so no message is too large for it.
type Calls struct {
	Share *budget.Share
	// large is the part of the share that the large payloads take.
	large atomic.Int64
}

// Call is the memory of one call. It belongs to one goroutine.
type Call struct {
	calls   *Calls
	settles bool
	// payload is what it has read and will write. charged is all that it has added to the share, and large a part of that.
	payload, charged, large int64
}

// Begin charges a call, which End must refund. A call that settles messages frees memory, and would
// have them delivered again if it were refused, so it is admitted until the share is twice full.
func (c *Calls) Begin(settles bool) (*Call, error) {
	// The rest is left for the management API, which has the same share.
	limit := c.Share.Limit * 3 / 4
	if settles {
		limit = c.Share.Limit * 2
	}
	if limit > 0 && c.Share.Used()-c.large.Load() >= limit {
		return nil, c.refusal()
	}
	call := &Call{calls: c, settles: settles}
	call.charge(callWeight)
	return call, nil
}

func (c *Calls) refusal() error {
	return fmt.Errorf("%s take all their %d bytes of memory: %w, make fewer at once, or raise --memory-limit", c.Share.Name, c.Share.Limit, ErrBusy)
}

func (c *Call) charge(bytes int64) {
	c.charged += bytes
	c.calls.Share.Charge(bytes)
}

// Grow charges for so many more bytes of the request or the reply. After an error the call must end.
func (c *Call) Grow(bytes int64) error {
	share, weight := c.calls.Share, copiesOfPayload*bytes
	c.payload += bytes
	if c.settles || c.payload <= smallPayload {
		c.charge(weight)
		return nil
	}
	c.large += weight
	c.calls.large.Add(weight)
	c.charge(weight)
	if share.Limit > 0 && share.Used()-c.charged >= share.Limit {
		// At once, or calls that grow side by side would all find the share full.
		c.refundLarge()
		return c.calls.refusal()
	}
	return nil
}

// GrowTo is Grow for a request whose whole size has become known, as when it has been decompressed.
func (c *Call) GrowTo(bytes int64) error {
	if bytes <= c.payload {
		return nil
	}
	return c.Grow(bytes - c.payload)
}

func (c *Call) refundLarge() {
	if c.large > 0 {
		c.charge(-c.large)
		c.calls.large.Add(-c.large)
		c.large = 0
	}
}

// End refunds the call, once its reply has been written.
func (c *Call) End() {
	c.refundLarge()
	c.charge(-c.charged)
}

// Reader charges a request's body as it arrives, and fails with the call's refusal.
func (c *Call) Reader(body io.Reader) io.Reader { return chargedReader{body, c} }

type chargedReader struct {
	body io.Reader
	call *Call
}

func (r chargedReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if n == 0 {
		return 0, err
	}
	if refusal := r.call.Grow(int64(n)); refusal != nil {
		return 0, refusal
	}
	return n, err
}
