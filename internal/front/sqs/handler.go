// Package sqs serves the JSON protocol of Amazon SQS. It logs callers in, checks arguments and converts
// messages. Attributes, visibility timeouts, order and rights are the broker's.
//
// actions.go lists the actions. mapping.go says what a message of SQS is to the other protocols, and the reverse.
package sqs

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/sigv4"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	targetHeader, targetPrefix = "X-Amz-Target", "AmazonSQS."
	requestIDHeader            = "X-Amzn-Requestid"
	contentType                = "application/x-amz-json-1.0"
)

// Options configures the service.
type Options struct {
	Broker *broker.Broker
	// MaxMessageSize is the broker's limit. It counts where it is below a queue's.
	MaxMessageSize int64
	// PublicURL, unless it is empty, starts each queue's URL in place of the request's scheme and host.
	PublicURL string
	// AnonymousUser, unless it is empty, is the user of calls that are signed with made-up keys.
	AnonymousUser string
	Alarm         *alarm.Alarm
	Log           zerolog.Logger
	// Count is told of each call. Both texts are from fixed sets, whatever the caller sent.
	Count func(action, result string)
}

type handler struct {
	Options
	signatures *sigv4.Checker
	memory     front.Calls
	others     http.Handler
}

// NewHandler serves the requests that [Matches], and passes all others on.
func NewHandler(options Options, others http.Handler) http.Handler {
	return &handler{
		Options: options, others: others, memory: front.Calls{Share: &options.Broker.Shares().Calls},
		signatures: &sigv4.Checker{Broker: options.Broker, Log: options.Log, AnonymousUser: options.AnonymousUser},
	}
}

// Matches reports whether a request is in the JSON protocol, or in the Query protocol, which is refused in its own format.
func Matches(r *http.Request) bool { return isJSON(r) || isQuery(r) }

func isJSON(r *http.Request) bool {
	return r.Method == http.MethodPost && r.Header.Get(targetHeader) != ""
}

// Settles reports whether a request that [Matches] deletes messages, or changes their timeouts.
func Settles(r *http.Request) bool {
	_, name, _ := strings.Cut(r.Header.Get(targetHeader), ".")
	return actions[name].settles
}

// Unavailable answers a request that [Matches] when there is no broker to serve it. SDKs then try again.
func Unavailable(w http.ResponseWriter, r *http.Request, reason string) {
	if isJSON(r) {
		serviceUnavailable.errorf("%s", reason).write(w)
	} else {
		refuseQuery(w, r)
	}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case isJSON(r):
		h.serveJSON(w, r)
	case isQuery(r):
		h.Count(unknownAction, invalidAction.code)
		refuseQuery(w, r)
	default:
		h.others.ServeHTTP(w, r)
	}
}

func (h *handler) serveJSON(w http.ResponseWriter, r *http.Request) {
	target := r.Header.Get(targetHeader)
	name, isSQS := strings.CutPrefix(target, targetPrefix)
	asked, known := actions[name]
	var err error
	if isSQS && known {
		err = h.serve(w, r, asked)
	} else {
		name, err = unknownAction, invalidAction.errorf("%.100q is not an action of SQS, which is the only service here.", target)
	}
	if err == nil {
		h.Count(name, "ok")
		return
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		err = asked.tooLarge()
	}
	refused := h.refusalOf(err)
	h.Count(name, refused.code)
	refused.write(w)
}

// serve writes the reply, unless it returns an error.
func (h *handler) serve(w http.ResponseWriter, r *http.Request, asked action) error {
	if r.ContentLength > asked.sizeLimit() {
		return asked.tooLarge()
	}
	// The checker may replace the body, which net/http does not allow on the request that it has passed.
	r = r.WithContext(r.Context())
	r.Body = http.MaxBytesReader(w, r.Body, asked.sizeLimit())
	claim, err := h.signatures.Begin(r)
	if err != nil {
		return err
	}
	if asked.sends {
		if blocked := front.AdmitPublisher(h.Alarm); blocked != nil {
			return serviceUnavailable.errorf("%v", blocked)
		}
	}
	memory, err := h.memory.Begin(asked.settles)
	if err != nil {
		return err
	}
	defer memory.End()
	c := &call{handler: h, request: r, memory: memory, region: claim.Region}
	body, err := c.readBody()
	if err != nil {
		return err
	}
	if err := c.logIn(claim, body); err != nil {
		return err
	}
	request := asked.newRequest()
	if err := decode(body, request); err != nil {
		return err
	}
	reply, err := request.run(c)
	if errors.Is(err, fault.AccessRefused) {
		h.Broker.AuditRefusal(c.caller, c.vhost, err)
	}
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, reply)
	return nil
}

// maxPooledReply keeps the rare large reply from staying in memory.
const maxPooledReply = 64 << 10

var replyBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func writeJSON(w http.ResponseWriter, status int, reply any) {
	buffer := replyBuffers.Get().(*bytes.Buffer)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false) // which would make a body of XML several times as long
	_ = encoder.Encode(reply)    // replies have only types that can be encoded
	writeReply(w, status, contentType, bytes.TrimSuffix(buffer.Bytes(), []byte("\n")))
	if buffer.Cap() <= maxPooledReply {
		buffer.Reset()
		replyBuffers.Put(buffer)
	}
}

// writeReply gives the reply a request id, unless it has one.
func writeReply(w http.ResponseWriter, status int, contentType string, body []byte) {
	header := w.Header()
	if header.Get(requestIDHeader) == "" {
		header.Set(requestIDHeader, newID())
	}
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body) // this fails only if the caller has gone
}

// newID returns a random UUID.
func newID() string { return queue.DerivedID(rand.Uint64(), rand.Uint64()) }
