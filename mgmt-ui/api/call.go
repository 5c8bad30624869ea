package api

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strconv"

	"github.com/gorilla/mux"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/task"
	"github.com/cairnmq/cairnmq/internal/front/httplogin"
)

// call is one request, with who made it.
type call struct {
	*API
	writer  http.ResponseWriter
	request *http.Request
	query   url.Values
	user    access.User
	// vhost is the one in the path, or empty.
	vhost string
	// reserved is the memory that it holds.
	reserved    reservation
	takesNoRoom bool
	// parts are the answers of shards that are being read.
	parts []part
}

func (a *API) newCall(w http.ResponseWriter, r *http.Request) *call {
	c := &call{API: a, writer: w, request: r, query: r.URL.Query(), reserved: reservation{of: a.memory}}
	c.vhost = c.path("vhost")
	if c.partFor() != nil {
		c.reserved.of = a.partsMemory
	}
	return c
}

// path returns a variable of the route, or "" if it has none of that name.
func (c *call) path(variable string) string { return unescape(mux.Vars(c.request)[variable]) }

// pathAllows reports whether a variable of the route has the given value. A route without that variable allows any.
func (c *call) pathAllows(variable, value string) bool {
	return c.path(variable) == "" || c.path(variable) == value
}

// isFromPage reports whether the request comes from a script in a web page, by the header that those send.
func (c *call) isFromPage() bool { return c.request.Header.Get("X-Requested-With") != "" }

func (c *call) isSet(parameter string) bool { return c.query.Get(parameter) == "true" }

func (c *call) number(parameter string, absent, lowest, highest int) (int, error) {
	text := c.query.Get(parameter)
	if text == "" {
		return absent, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < lowest || n > highest {
		return 0, invalid("%s is %.40q, and must be a whole number from %d to %d", parameter, text, lowest, highest)
	}
	return n, nil
}

func (a *API) handler(r route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		c := a.newCall(w, request)
		if r.audience == anyone {
			c.treatAsStranger()
		}
		defer c.reserved.refund()
		defer c.closeParts()
		var reply any
		err := c.admit(r.audience)
		if err == nil {
			c.remarkOnSamples(r)
			reply, err = c.serveInCluster(r)
		}
		if err != nil {
			c.fail(err)
			return
		}
		if _, changed := reply.(bodiless); changed && r.method != http.MethodGet {
			c.logChange().Msg("management request")
		}
		c.answer(reply)
	})
}

// logChange begins the line that says who has changed what.
func (c *call) logChange() *zerolog.Event {
	return c.options.Log.Info().Str("user", c.user.Name).Str("method", c.request.Method).Str("path", c.request.URL.RawPath)
}

// bodiless is a reply that has only a status.
type bodiless interface{ status() int }

type (
	done    struct{}
	created struct{}
	// begun answers a request for work that goes on in the background.
	begun struct{}
	// stored answers a PUT, and is true if the object is new.
	stored bool
)

func (done) status() int    { return http.StatusNoContent }
func (begun) status() int   { return http.StatusAccepted }
func (created) status() int { return http.StatusCreated }

func (isNew stored) status() int {
	if isNew {
		return http.StatusCreated
	}
	return http.StatusNoContent
}

func (c *call) answer(reply any) {
	switch reply := reply.(type) {
	case bodiless:
		c.writer.WriteHeader(reply.status())
	case archive:
		c.sendBackup(reply)
	case passedOn:
		reply.writeTo(c.writer)
	case addedShards:
		c.send(http.StatusCreated, reply, c.columns())
	case events:
		c.sendEvents(reply)
	case mayBeTask:
		if outcome, task := reply.parts(); task != nil {
			c.send(http.StatusAccepted, task, c.columns())
		} else {
			c.send(http.StatusOK, outcome, c.columns())
		}
	case cancellation:
		if reply.statusOnly {
			c.answer(done{})
		} else {
			c.send(http.StatusOK, reply, c.columns())
		}
	case health:
		c.send(reply.httpStatus(), reply, nil)
	default:
		c.send(http.StatusOK, reply, c.columns())
	}
}

func (c *call) send(status int, body any, wanted columns) {
	c.writer.Header().Set("Content-Type", "application/json")
	c.writer.WriteHeader(status)
	var bulk task.Bulk
	defer bulk.End()
	w := newJSONWriter(bulk.Writer(c.reserved.limitTime(c.writer)))
	w.bulk = &bulk
	w.write(reflect.ValueOf(body), wanted)
	w.raw("\n")
	if err := w.flush(); err != nil {
		c.options.Log.Debug().Err(err).Msg("a management reply was cut short")
		panic(http.ErrAbortHandler) // or the answer would seem to have ended well
	}
}

// refusal is an error as the client gets it.
type refusal struct {
	status int
	Name   string `json:"error"`
	Reason string `json:"reason"`
}

func (r refusal) Error() string { return r.Reason }

var errNotFound = refusal{http.StatusNotFound, "Object Not Found", "Not Found"}

func invalid(format string, args ...any) error { return fault.Precondition.Errorf(format, args...) }

func (c *call) refusalFor(err error) (r refusal) {
	switch method := c.request.Method; {
	case errors.As(err, &r):
		return r
	case errors.Is(err, fault.NotFound) && (method == http.MethodPut || method == http.MethodPost):
		return refusal{http.StatusNotFound, "not_found", err.Error()}
	case errors.Is(err, fault.NotFound):
		return errNotFound
	case errors.Is(err, fault.AccessRefused):
		return refusal{http.StatusUnauthorized, "not_authorised", err.Error()}
	case errors.Is(err, fault.Unavailable):
		return refusal{http.StatusServiceUnavailable, "unavailable", err.Error()}
	case errors.Is(err, fault.Conflict):
		return refusal{http.StatusConflict, "conflict", err.Error()}
	case errors.Is(err, fault.Precondition), errors.Is(err, fault.Locked), errors.Is(err, fault.Unsupported):
		return refusal{http.StatusBadRequest, "bad_request", err.Error()}
	}
	if c.request.Context().Err() == nil {
		c.options.Log.Error().Err(err).Str("path", c.request.URL.RawPath).Msg("a management request failed")
	}
	return refusal{http.StatusInternalServerError, "internal_error", "The request failed; the broker's log has the cause"}
}

// routeOf returns the path with its variables left open, since one of them may be a password.
func routeOf(r *http.Request) (template string) {
	if route := mux.CurrentRoute(r); route != nil {
		template, _ = route.GetPathTemplate() // every route has one
	}
	return template
}

func (c *call) fail(err error) {
	r := c.refusalFor(err)
	if errors.Is(err, fault.AccessRefused) {
		c.broker.AuditRefusal(c.caller(), c.vhost, fmt.Errorf("%s %s: %w", c.request.Method, routeOf(c.request), err))
	}
	// The challenge would make a browser show its own login dialog over the web UI's.
	if r.status == http.StatusUnauthorized && !c.isFromPage() {
		c.writer.Header().Set("WWW-Authenticate", httplogin.Challenge)
	}
	if r.Name == outOfMemory {
		c.writer.Header().Set("Retry-After", "1")
	}
	c.send(r.status, r, nil)
}
