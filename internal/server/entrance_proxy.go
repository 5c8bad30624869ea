package server

import (
	"cmp"
	"context"
	"errors"
	stdlog "log"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"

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
	// This node sees no login, so the connection has its place only while a request is under way.
	admit := (*socket.Slot).AdmitRequest
	if poll.Matches(r) || sqs.Matches(r) {
		admit = (*socket.Slot).AdmitCall
	}
	if err := cmp.Or(admit(socket.SlotIn(r.Context()), r.Context()), job.body.keepIfSmall(r.ContentLength, memory)); err != nil {
		return err
	}
	f := &forwarding{envelope: sharding.EnvelopeFor(r)}
	f.envelope.Shard, f.envelope.VHost = shard, job.vhost
	r = job.body.attach(r)
	// By this header the proxy would offer an upgrade, which no link takes, or drop a header that chose the shard.
	if r.Header["Connection"] != nil {
		r.Header = r.Header.Clone()
		r.Header.Del("Connection")
	}
	e.proxy.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), forwardingKey{}, f)))
	if f.err != nil && !job.body.abandon() {
		return errors.New(f.err.Error()) // a part of the body is gone, so it cannot be sent again
	}
	return f.err
}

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
