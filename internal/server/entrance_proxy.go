package server

import (
	"context"
	"errors"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/poll"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/front/sqs"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

// This file sends a client's request on to another node, and copies the answer back.

// forwarding is what the proxy's functions need of one attempt. It travels in the request's context.
type forwarding struct {
	envelope sharding.Envelope
	err      error
}

type forwardingKey struct{}

func forwardingOf(r *http.Request) *forwarding {
	return r.Context().Value(forwardingKey{}).(*forwarding)
}

// forward has answered the request unless it returns an error.
func (e *entrance) forward(w http.ResponseWriter, r *http.Request, job *errand, shard int, memory *front.Call) error {
	if _, _, err := e.node.Leader(shard); err != nil {
		return sharding.NotBegun(err)
	}
	// This node sees no login, so it counts the connection as one that has had it.
	slot, admit := socket.SlotIn(r.Context()), (*socket.Slot).Admit
	if !poll.Matches(r) && !sqs.Matches(r) {
		admit = func(s *socket.Slot) error { return s.AdmitRequest(r.Context()) }
	}
	if err := admit(slot); err != nil {
		return err
	}
	if 0 <= r.ContentLength && r.ContentLength <= replayableBody {
		if err := job.readUpTo(replayableBody, memory); err != nil {
			return err
		}
	}
	f := &forwarding{envelope: sharding.EnvelopeFor(r)}
	f.envelope.Shard, f.envelope.VHost = shard, job.vhost
	var rest *watchedReader
	sent := *job
	if job.rest != nil {
		rest = &watchedReader{Reader: job.rest}
		sent.rest = rest
	}
	r = sent.attach(r)
	e.proxy.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), forwardingKey{}, f)))
	if f.err != nil && rest != nil && rest.close() {
		return errors.New(f.err.Error()) // a part of the body is gone, so it cannot be sent again
	}
	return f.err
}

// watchedReader knows whether it has been read.
type watchedReader struct {
	io.Reader
	state atomic.Int32
}

const unread, read, closed = 0, 1, 2

func (w *watchedReader) Read(p []byte) (int, error) {
	w.state.CompareAndSwap(unread, read)
	if w.state.Load() == closed {
		return 0, net.ErrClosed
	}
	return w.Reader.Read(p)
}

// close keeps a request that has failed from reading on.
func (w *watchedReader) close() (wasRead bool) { return w.state.Swap(closed) == read }

func (e *entrance) newProxy() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		// A signature covers the request as the client wrote it.
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.RawQuery = p.In.URL.RawQuery
			if path, _, _ := strings.Cut(p.In.RequestURI, "?"); strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
				p.Out.URL.Opaque = path
			}
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, given := p.In.Header[name]; given {
					p.Out.Header[name] = values
				}
			}
		},
		Transport:    roundTripper(func(r *http.Request) (*http.Response, error) { return e.peers.Send(forwardingOf(r).envelope, r) }),
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, err error) { forwardingOf(r).err = err },
		ErrorLog:     stdlog.New(errorLog{e.sparing}, "", 0),
		BufferPool:   &copyBuffers{},
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (send roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return send(r) }

type copyBuffers struct{ pool sync.Pool }

type copyBuffer [16 << 10]byte

func (b *copyBuffers) Get() []byte {
	if buffer, kept := b.pool.Get().(*copyBuffer); kept {
		return buffer[:]
	}
	return new(copyBuffer)[:]
}

func (b *copyBuffers) Put(buffer []byte) { b.pool.Put((*copyBuffer)(buffer)) }
