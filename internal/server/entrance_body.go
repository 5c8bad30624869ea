package server

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/cairnmq/cairnmq/internal/front"
)

// maxReplayed is the largest body that is kept while it is sent on. Only such a request can be sent again.
const maxReplayed = 64 << 10

// replayableBody is a request's body that more than one attempt may read, each from the start.
type replayableBody struct {
	// mu is held over a read of rest, which an attempt that has failed may still be waiting in.
	mu sync.Mutex
	// kept has been read, and rest is nil if that was all.
	kept []byte
	rest io.Reader
	// keeps is set, before the first attempt reads, if what is read of rest is added to kept.
	keeps bool
	// isSpent is set once a read has begun whose bytes are not kept. attempt is the number of the one that may read.
	isSpent atomic.Bool
	attempt atomic.Int64
}

// readAhead reads the body, unless it has more than so many bytes. No attempt may have begun.
func (b *replayableBody) readAhead(limit int64, memory *front.Call) error {
	if b.rest == nil {
		return nil
	}
	buffer := bytes.NewBuffer(b.kept)
	_, err := buffer.ReadFrom(memory.Reader(io.LimitReader(b.rest, limit+1-int64(len(b.kept)))))
	b.kept = buffer.Bytes()
	if int64(len(b.kept)) <= limit {
		b.rest = nil
	}
	return err
}

// keepIfSmall is for a body whose whole length is known, or else given as -1.
func (b *replayableBody) keepIfSmall(length int64, memory *front.Call) error {
	if b.keeps || length <= 0 || length > maxReplayed {
		return nil
	}
	b.keeps = true
	return memory.GrowTo(length)
}

// attach begins an attempt. It returns a copy of the request, with the whole body.
func (b *replayableBody) attach(r *http.Request) *http.Request {
	r = r.WithContext(r.Context())
	if r.ContentLength == 0 {
		r.Body = http.NoBody
	} else {
		r.Body = io.NopCloser(&bodyReader{body: b, attempt: b.attempt.Add(1)})
	}
	return r
}

// abandon ends an attempt, and reports whether there can be another.
func (b *replayableBody) abandon() (isWhole bool) {
	b.attempt.Add(1)
	return !b.isSpent.Load()
}

type bodyReader struct {
	body    *replayableBody
	attempt int64
	offset  int
}

func (r *bodyReader) Read(p []byte) (n int, err error) {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.offset < len(b.kept) {
		n = copy(p, b.kept[r.offset:])
		r.offset += n
		return n, nil
	} else if b.rest == nil {
		return 0, io.EOF
	}
	// This comes before the check, and abandon does the two in the other order. So one sees what the other has done.
	if !b.keeps {
		b.isSpent.Store(true)
	}
	if b.attempt.Load() != r.attempt {
		return 0, net.ErrClosed
	}
	n, err = b.rest.Read(p)
	if b.keeps {
		b.kept, r.offset = append(b.kept, p[:n]...), r.offset+n
	}
	return n, err
}
