package server

import (
	"context"
	"errors"
	stdlog "log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/front/socket"
)

const (
	headerTimeout = 10 * time.Second
	// transferTimeout is for a request to arrive, and for each write of an answer.
	// The work between them has no limit: a replay may take long.
	transferTimeout = 2 * time.Minute
	idleTimeout     = 2 * time.Minute
	maxHeaderBytes  = 64 << 10
	// maxStreams is for one HTTP/2 connection. Each parked Receive holds one.
	maxStreams = 1000
	// stopGrace is how long a stop lets requests go on before it cancels them.
	stopGrace = 3 * time.Second
)

type httpServer struct {
	server  *http.Server
	handler http.Handler
	log     zerolog.Logger
	life    context.Context
	cancel  context.CancelFunc
	// open lets stop wait for the handlers, which http.Server.Close does not do.
	// Each request holds it shared, and stop locks it and never unlocks it.
	open sync.RWMutex
}

func newHTTPServer(handler http.Handler, log zerolog.Logger) *httpServer {
	ctx, cancel := context.WithCancel(context.Background())
	h := &httpServer{handler: handler, log: log, life: ctx, cancel: cancel}
	h.server = &http.Server{
		Handler: h, BaseContext: func(net.Listener) context.Context { return ctx }, ConnContext: socket.WithSlot,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: transferTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes, ErrorLog: stdlog.New(errorLog{log}, "", 0),
		Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxConcurrentStreams: maxStreams},
	}
	h.server.Protocols.SetHTTP1(true)
	h.server.Protocols.SetHTTP2(true)
	h.server.Protocols.SetUnencryptedHTTP2(true)
	return h
}

// admitThrough keeps a connection in the lobby until the headers of its first request have come.
func (h *httpServer) admitThrough(lobby *socket.Lobby) {
	h.server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			lobby.Enter(conn)
		} else {
			lobby.Leave(conn)
		}
	}
}

// serve returns when the listener is closed.
func (h *httpServer) serve(l net.Listener) {
	if err := h.server.Serve(l); !errors.Is(err, net.ErrClosed) && !errors.Is(err, http.ErrServerClosed) {
		h.log.Error().Err(err).Stringer("address", l.Addr()).Msg("an HTTP listener failed")
	}
}

func (h *httpServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !h.open.TryRLock() {
		http.Error(w, "the broker is stopping", http.StatusServiceUnavailable)
		return
	}
	defer h.open.RUnlock()
	if socket.SlotIn(r.Context()).ManagementOnly() {
		w.Header().Set("Connection", "close") // the relaying node has few descriptors for these, and cannot see that one is idle
	}
	timed := timedWriter{w}
	h.handler.ServeHTTP(timed, r)
	timed.renewDeadline() // for what is still buffered
}

// stop returns when no handler runs, and none will.
func (h *httpServer) stop() {
	grace, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	_ = h.server.Shutdown(grace) // what outlasts the grace is cut off next
	// The requests that were lent to it are not the server's, and get what is left of the grace.
	locked := make(chan struct{})
	go func() {
		h.open.Lock()
		close(locked)
	}()
	select {
	case <-locked:
	case <-grace.Done():
	}
	h.cancel()
	_ = h.server.Close()
	<-locked
}

// lend serves a request that came to another server, so that stop waits for it too. It reports false once that has begun.
func (h *httpServer) lend(w http.ResponseWriter, r *http.Request, handler http.Handler) (served bool) {
	if !h.open.TryRLock() {
		return false
	}
	defer h.open.RUnlock()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(h.life, cancel)()
	defer interruptAfter(ctx, w)()
	handler.ServeHTTP(w, r.WithContext(ctx))
	return true
}

// interruptAfter cuts off a request that is still reading or writing a moment after its context has ended. A slow
// client would otherwise hold up a stop, or the move of a vhost. The handler must call the result before it returns.
func interruptAfter(ctx context.Context, w http.ResponseWriter) (stop func()) {
	const moment = time.Second
	returned, ended := make(chan struct{}), make(chan struct{})
	forget := context.AfterFunc(ctx, func() {
		defer close(ended)
		for control := http.NewResponseController(w); ; {
			select {
			case <-returned:
				return
			case <-time.After(moment):
				_, _ = control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now()) // these fail only on a closed connection
			}
		}
	})
	return func() {
		close(returned)
		if !forget() {
			<-ended
		}
	}
}

// timedWriter stands in for http.Server's WriteTimeout, which would count the handler's work too.
type timedWriter struct{ http.ResponseWriter }

func (w timedWriter) Write(p []byte) (int, error) {
	w.renewDeadline()
	return w.ResponseWriter.Write(p)
}

// Flush is for gRPC's streams, whose handlers look for an http.Flusher and do not unwrap.
func (w timedWriter) Flush() {
	w.renewDeadline()
	_ = http.NewResponseController(w.ResponseWriter).Flush() // the next write reports a failure
}

func (w timedWriter) renewDeadline() {
	// This fails only on a closed connection, where the write fails too.
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(transferTimeout))
}

func (w timedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// errorLog puts net/http's complaints in a field, since they may quote a client.
type errorLog struct{ log zerolog.Logger }

func (l errorLog) Write(line []byte) (int, error) {
	l.log.Warn().Str("reason", strings.TrimSpace(string(line))).Msg("an HTTP connection failed")
	return len(line), nil
}
