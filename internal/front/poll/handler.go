// Package poll serves cairnmq.v1.QueueService, the long poll, as gRPC and as JSON.
// It logs callers in, checks arguments and converts messages. Waiting, leases and
// rights to queues and exchanges are the broker's.
package poll

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/httplogin"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	pb "github.com/cairnmq/cairnmq/proto/cairnmq/v1"
)

// smallRequest bounds every request but a Send. It has room for the most receipts.
const smallRequest = 128 << 10

// protocolName is for the audit trail.
const protocolName = "poll"

// Options configures the service.
type Options struct {
	Broker         *broker.Broker
	MaxMessageSize int64
	// SendBudget bounds what a Send of several messages adds to the broker, all copies counted.
	SendBudget int64
	Alarm      *alarm.Alarm
	Log        zerolog.Logger
}

// largeRequest bounds a Send. It has room for the largest message in base64.
func (o Options) largeRequest() int64 { return 2*o.MaxMessageSize + 1<<20 }

type handler struct {
	Options
	calls    *http.ServeMux
	memory   front.Calls
	others   http.Handler
	origins  http.CrossOriginProtection
	refusals *connect.ErrorWriter
}

// NewHandler serves the service and its reflection, and passes every other path on.
func NewHandler(options Options, others http.Handler) http.Handler {
	calls, small := http.NewServeMux(), handlerOptions(smallRequest)
	_, large := pb.NewQueueServiceHandler(service{options}, handlerOptions(options.largeRequest()))
	calls.Handle(pb.QueueServiceSendProcedure, large)
	calls.Handle(pb.NewQueueServiceHandler(service{options}, small))
	reflector := grpcreflect.NewStaticReflector(pb.QueueServiceName)
	calls.Handle(grpcreflect.NewHandlerV1(reflector, small))
	calls.Handle(grpcreflect.NewHandlerV1Alpha(reflector, small))
	return &handler{
		Options: options, calls: calls, others: others, refusals: connect.NewErrorWriter(),
		memory: front.Calls{Share: &options.Broker.Shares().Calls},
	}
}

func handlerOptions(requestLimit int64) connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithReadMaxBytes(int(requestLimit)),
		// Many clients ask for gzip unbidden, and it would cost more than the rest of a call.
		connect.WithCompressMinBytes(math.MaxInt),
		connect.WithCodec(binaryCodec{}), connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")),
	)
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !Matches(r) && !strings.HasPrefix(r.URL.Path, "/grpc.reflection.") {
		h.others.ServeHTTP(w, r)
		return
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	who, err := h.admit(r)
	if err != nil {
		if connect.CodeOf(err) == connect.CodeUnauthenticated {
			w.Header().Set("WWW-Authenticate", httplogin.Challenge)
		}
		_ = h.refusals.Write(w, r, err) // this fails only if the caller has gone
		return
	}
	defer who.memory.End()
	valid, cancel := httplogin.WhileValid(r.Context(), h.Broker, who.User)
	defer cancel()
	r = r.WithContext(context.WithValue(valid, callerKey{}, who))
	// Connect reads a request that is too large to its end, to tell its size.
	r.Body = http.MaxBytesReader(w, chargedBody{r.Body, who.memory.Reader(r.Body)}, 2*h.largeRequest())
	h.calls.ServeHTTP(w, r)
}

// caller is what the handler tells the service of a call, in its context.
type caller struct {
	broker.Caller
	memory *front.Call
}

type callerKey struct{}

func callerIn(ctx context.Context) caller { return ctx.Value(callerKey{}).(caller) }

// chargedBody gives the refusal of a request that is being read its code.
type chargedBody struct {
	io.Closer
	charged io.Reader
}

func (b chargedBody) Read(p []byte) (int, error) {
	n, err := b.charged.Read(p)
	if errors.Is(err, front.ErrBusy) {
		return n, exhausted(err)
	}
	return n, err
}

// settling are the calls that end or extend leases.
var settling = map[string]bool{
	pb.QueueServiceAckProcedure: true, pb.QueueServiceRejectProcedure: true, pb.QueueServiceChangeInvisibleDurationProcedure: true,
}

// admit runs before any of the body is read.
func (h *handler) admit(r *http.Request) (caller, error) {
	if err := h.origins.Check(r); err != nil {
		return caller{}, connect.NewError(connect.CodePermissionDenied, err)
	}
	user, err := h.logIn(r)
	if err != nil {
		return caller{}, err
	}
	// The connection keeps its place between calls, so that a client which has received can also ack.
	if err := socket.SlotIn(r.Context()).Admit(); err != nil {
		return caller{}, connect.NewError(connect.CodeUnavailable, err)
	}
	if r.URL.Path == pb.QueueServiceSendProcedure {
		if blocked := front.AdmitPublisher(h.Alarm); blocked != nil {
			return caller{}, connect.NewError(connect.CodeUnavailable, blocked)
		}
	}
	memory, err := h.memory.Begin(settling[r.URL.Path])
	if err != nil {
		return caller{}, exhausted(err)
	}
	return caller{httplogin.Caller(r, protocolName, user), memory}, nil
}

func (h *handler) logIn(r *http.Request) (nobody access.User, _ error) {
	name, password, given := httplogin.Credentials(r, h.Broker.IsToken)
	if !given {
		return nobody, connect.NewError(connect.CodeUnauthenticated, errors.New("the call needs Basic authentication"))
	}
	user, admitted := httplogin.Check(h.Broker, h.Log, r, protocolName, name, password)
	switch {
	case admitted:
		return user, nil
	case r.Context().Err() != nil:
		return nobody, connect.NewError(connect.CodeUnavailable, errors.New("the call ended before its login was checked"))
	default:
		return nobody, connect.NewError(connect.CodeUnauthenticated, errors.New("login failed"))
	}
}
