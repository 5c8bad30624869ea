// Package api serves RabbitMQ's management API, and the routes that go beyond
// it. It decides who may log in, what a user's tags allow and which vhosts a
// user sees; rights to queues and exchanges are the broker's to check.
//
// A route is one line in routes.go, which names its path, who may call it, and
// its handler. A handler takes a call, and returns a reply or an error; it never
// writes. The OpenAPI document is derived from the handlers' types. A request goes:
//
//	admit (access.go) → read the body (body.go) → handler → write the reply (json_writer.go)
//
// A handler that holds much memory reserves it first (reserve.go), and one that
// lists things returns a listing (listing.go), which is made as it is written.
//
// In a cluster with shards, each has an API. reach.go says which of them answers a route.
package api

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/mux"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

// Listener is a bound HOST:PORT. Its Protocol is amqp, amqp/ssl, mqtt, mqtt/ssl, http or https.
type Listener struct{ Protocol, Address string }

// Options configures an API.
type Options struct {
	Broker        *broker.Broker
	Version, Node string
	// ClusterName holds until one is set. Empty stands for Node.
	ClusterName string
	// Peers is nil on a single node, and Keeper unless the broker is a cluster's shard 0.
	Peers          *sharding.Peers
	Keeper         *sharding.Keeper
	Listeners      []Listener
	Alarm          *alarm.Alarm
	MemoryLimit    int64
	DiskFreeLimit  int64
	MaxMessageSize int64
	// Memory returns the resident memory of the process, and the live data in it, which the alarm goes by.
	Memory func() (resident, live int64)
	// Descriptors, unless nil, returns how many file descriptors are in use.
	Descriptors func() socket.Descriptors
	// CertificateExpiry, unless nil, returns when the TLS certificate in use runs out.
	CertificateExpiry func() time.Time
	// Metrics and NodeMetrics are served at /metrics and /metrics/node, to a monitoring user unless PublicMetrics.
	Metrics, NodeMetrics http.Handler
	PublicMetrics        bool
	Shovels              Shovels
	// TakesTokens says that the broker does. Provider is nil unless browsers can get one, and come back to PublicURL, if that is set.
	TakesTokens bool
	Provider    Provider
	PublicURL   string
	// UI, unless nil, gets every path that is not the API's, with no login.
	UI  http.Handler
	Log zerolog.Logger
}

// API is the handler of a whole HTTP listener.
type API struct {
	options Options
	broker  *broker.Broker
	routes  []route
	router  *mux.Router
	origins http.CrossOriginProtection
	logins  *logins
	sampler *sampler
	memory  *callMemory
	// partsMemory is for the parts of gathered answers. The call that gathers them may need the overdraft of memory to read one.
	partsMemory *callMemory
	// strangers is the memory of calls that need no login.
	strangers *callMemory
	closed    atomic.Bool
	// editing is held by a call that reads a record and then replaces it, so that no other call changes it in between.
	editing sync.Mutex
}

// New returns an API, which samples the broker until Close.
func New(options Options) *API {
	a := newAPI(options)
	a.sampler.start()
	return a
}

func newAPI(options Options) *API {
	a := &API{
		options: options, broker: options.Broker, routes: routes(), router: mux.NewRouter().UseEncodedPath().SkipClean(true),
		logins: newLogins(options.Broker), sampler: newSampler(options.Broker), memory: newCallMemory(&options.Broker.Shares().Calls),
		partsMemory: newCallMemory(&options.Broker.Shares().Calls), strangers: newCallMemory(&budget.Share{Limit: strangerBytes}),
	}
	for _, r := range a.routes {
		a.router.Handle(r.path, a.handler(r)).Methods(r.methods()...)
	}
	for path, metrics := range map[string]http.Handler{"/metrics": options.Metrics, "/metrics/node": options.NodeMetrics} {
		if metrics != nil {
			a.router.Handle(path, a.forMonitors(metrics)).Methods(http.MethodGet, http.MethodHead)
		}
	}
	a.router.NotFoundHandler = http.HandlerFunc(a.serveUnknown)
	a.router.MethodNotAllowedHandler = a.refusing(refusal{http.StatusMethodNotAllowed, "method_not_allowed", "The route does not take this method"})
	return a
}

// Close stops the sampler.
func (a *API) Close() {
	a.closed.Store(true)
	a.sampler.stop()
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if a.options.UI != nil && !isAPIPath(r.URL.Path) {
		a.options.UI.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	if err := a.origins.Check(r); err != nil {
		a.refusing(refusal{http.StatusForbidden, "forbidden", err.Error()}).ServeHTTP(w, r)
		return
	}
	a.router.ServeHTTP(w, withCanonicalPath(r))
}

func isAPIPath(path string) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return first == "api" || first == "metrics" || first == "healthz" || first == "readyz"
}

// withCanonicalPath drops a trailing slash and escapes each segment anew: net/url
// forgets the raw path, and so every %2F, if a client left one odd character unescaped.
func withCanonicalPath(r *http.Request) *http.Request {
	segments := strings.Split(strings.TrimSuffix(cmp.Or(r.URL.RawPath, r.URL.EscapedPath()), "/"), "/")
	for i, segment := range segments {
		segments[i] = url.PathEscape(unescape(segment))
	}
	if len(segments) > 5 && segments[2] == "exchanges" {
		segments[4] = cmp.Or(segments[4], defaultExchange)
	}
	if vhost := r.Header.Get("X-Vhost"); vhost != "" && len(segments) == 3 {
		segments = narrowTo(url.PathEscape(vhost), segments)
	}
	r = r.Clone(r.Context())
	r.URL.RawPath = strings.Join(segments, "/")
	r.URL.Path = unescape(r.URL.RawPath)
	return r
}

// narrowTo turns the path of a list into that of one vhost's, which is what RabbitMQ's header X-Vhost asks for.
func narrowTo(vhost string, segments []string) []string {
	switch segments[2] {
	case "queues", "exchanges", "bindings", "consumers", "policies", "operator-policies", "vhost-limits", "definitions", "shovels":
		return append(segments, vhost)
	case "connections", "channels":
		return slices.Insert(segments, 2, "vhosts", vhost)
	case "all-configuration":
		return append(segments[:2], "definitions", vhost)
	default:
		return segments
	}
}

func unescape(path string) string {
	text, _ := url.PathUnescape(path) // net/http has refused a path with a bad escape
	return text
}

func (a *API) refusing(why refusal) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { a.newCall(w, r).fail(why) })
}

func (a *API) forMonitors(metrics http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c := a.newCall(w, r); !a.options.PublicMetrics {
			if err := c.admit(monitor); err != nil {
				c.fail(err)
				return
			}
		}
		if !sharding.EnvelopeIn(r.Context()).LoginOnly {
			metrics.ServeHTTP(w, r)
		}
	})
}
