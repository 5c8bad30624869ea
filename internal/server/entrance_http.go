package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/httplogin"
	"github.com/cairnmq/cairnmq/internal/front/mqtt"
	"github.com/cairnmq/cairnmq/internal/front/poll"
	"github.com/cairnmq/cairnmq/internal/front/sigv4"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/front/sqs"
	"github.com/cairnmq/cairnmq/internal/sharding"
	"github.com/cairnmq/cairnmq/mgmt-ui/api"
)

// lateBody is how long a call may take to send a small body before its login is checked.
const lateBody = 250 * time.Millisecond

// errand is a client's request on its way to a shard.
type errand struct {
	// vhost is empty unless the shard must be serving one. shard is asked at each attempt.
	vhost string
	shard func() int
	body  replayableBody
}

func (e *entrance) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch strings.TrimSuffix(r.URL.Path, "/") {
	case "/healthz":
		writeVerdict(w, nil)
	case "/readyz":
		writeVerdict(w, e.checkReady(r.URL.Query()))
	case ownMetricsPath:
		e.serveOwnMetrics(w, r)
	case "/ws":
		if conn := mqtt.Upgrade(w, r, e.config.WebSocketOrigins, e.log); conn != nil {
			e.routing.Go(func() { e.pass("mqtt", conn) })
		}
	default:
		if err := e.dispatch(w, r); err != nil {
			refuseRequest(w, r, err)
		}
	}
}

// checkReady passes while any shard can be reached.
func (e *entrance) checkReady(query url.Values) error {
	if _, found := e.peers.Any(false); !found {
		_, _, why := e.node.Leader(0)
		return fmt.Errorf("no shard can be reached: %w", why)
	}
	if query.Has("caught-up") && query.Get("caught-up") != "false" {
		return e.peers.CheckOwnReplicas()
	}
	return nil
}

func refuseRequest(w http.ResponseWriter, r *http.Request, why error) {
	switch {
	case poll.Matches(r):
		poll.Unavailable(w, r, why)
	case sqs.Matches(r):
		sqs.Unavailable(w, r, why.Error())
	default:
		writeVerdict(w, why)
	}
}

// dispatch has answered the request unless it returns an error.
func (e *entrance) dispatch(w http.ResponseWriter, r *http.Request) error {
	// Operators must get through when waiting calls have taken the share, and so must acks.
	memory, err := e.memory.Begin(!poll.Matches(r) && !sqs.Matches(r) || poll.Settles(r) || sqs.Settles(r))
	if err != nil {
		return err
	}
	defer memory.End()
	job, err := e.address(w, r, memory)
	if err != nil {
		return err
	}
	return e.peers.Persist(r.Context(), func() (int, error) {
		shard := job.shard()
		if !e.leads(shard) {
			return shard, e.forward(w, r, job, shard, memory)
		}
		memory.End() // the Server charges for the request itself
		if err := e.serveHere(w, job.body.attach(r), shard, job.vhost); err != nil {
			return shard, sharding.NotBegun(err)
		}
		return shard, nil
	})
}

// address finds a request's vhost. Only the long poll has that in its body.
func (e *entrance) address(w http.ResponseWriter, r *http.Request, memory *front.Call) (job *errand, err error) {
	job = &errand{body: replayableBody{rest: r.Body}}
	job.shard = func() int { return e.shardOf(job.vhost) }
	switch {
	case poll.Matches(r):
		err = e.addressPoll(w, r, job, memory)
	case sqs.Matches(r):
		// A key that is unknown is refused by any shard, or else is the anonymous user's.
		job.vhost = cmp.Or(e.node.Map().Keys[sigv4.KeyID(r)], broker.DefaultVHost)
	default:
		var reach api.Reach
		reach, job.vhost = api.ReachOf(r)
		if reach == api.FirstShard {
			job.shard = func() int { return 0 }
		}
	}
	return job, err
}

// addressPoll has to read the body before any shard has seen the login. So that a stranger
// cannot make the node hold memory, it has the login checked first if the body is large or late.
func (e *entrance) addressPoll(w http.ResponseWriter, r *http.Request, job *errand, memory *front.Call) (err error) {
	isAdmitted := sync.OnceValues(func() (bool, error) {
		name, password, _ := httplogin.Credentials(r, func(text string) bool { return e.tokens != nil && e.tokens.IsToken(text) })
		return httpLoginCall.OnAny(r.Context(), e.peers, httpLogin{[]byte(name), []byte(password), r.RemoteAddr, httplogin.Origin(r)})
	})
	refused, refuse := context.WithCancel(context.Background())
	defer refuse()
	stopInterrupting := interruptAfter(refused, w)
	late := time.AfterFunc(lateBody, func() {
		if admitted, _ := isAdmitted(); !admitted {
			refuse()
		}
	})
	err = job.body.readAhead(poll.SmallRequest, memory)
	late.Stop()
	stopInterrupting()
	if err != nil {
		return err
	}
	largest := int64(poll.SmallRequest)
	if job.body.rest != nil || r.Header.Get("Content-Encoding")+r.Header.Get("Grpc-Encoding") != "" {
		// The shard that gets a stranger's call refuses it unread.
		if admitted, err := isAdmitted(); err != nil || !admitted {
			return err
		}
		largest = poll.LargestRequest(e.config.MaxMessageSize)
	}
	if err := job.body.readAhead(largest, memory); err != nil {
		return err
	}
	job.vhost, err = poll.VHostOf(r.Header, job.body.kept, func(plain io.Reader) io.Reader { return memory.Reader(io.LimitReader(plain, largest)) })
	return err
}

// serveHere has this node's Server answer a request. With an error it has not begun to.
func (m *Member) serveHere(w http.ResponseWriter, r *http.Request, shard int, vhost string) error {
	s, err := m.serverOf(shard)
	if err != nil {
		return err
	}
	handler := s.handler
	if sharding.EnvelopeIn(r.Context()).Call != "" {
		handler = s.calls
	}
	if vhost != "" {
		ctx, leave, err := s.broker.Visit(r.Context(), vhost)
		if err != nil {
			return err
		}
		defer leave()
		r = r.WithContext(ctx)
	}
	if !s.http.lend(w, r, handler) {
		return fmt.Errorf("node %s has stopped serving shard %d", m.config.Node, shard)
	}
	return nil
}

// serveLinked answers a request that a node has sent.
func (e *entrance) serveLinked(w http.ResponseWriter, r *http.Request) {
	r, err := sharding.Open(r)
	if err == nil {
		envelope := sharding.EnvelopeIn(r.Context())
		err = e.serveHere(w, r, envelope.Shard, envelope.VHost)
	}
	if err != nil {
		sharding.Misdirect(w, err)
	}
}

// serveUnrouted answers a request on a connection that was given to shard 0 as a whole, before the cluster had a map.
func (s *Server) serveUnrouted(w http.ResponseWriter, r *http.Request) {
	m := s.term.member
	if m.node.Map() == nil {
		// It may still be under way when a vhost is first moved.
		ctx, leave, _ := s.broker.Visit(r.Context(), "") // only a named vhost can be refused
		defer leave()
		defer interruptAfter(ctx, w)()
		s.handler.ServeHTTP(w, r.WithContext(ctx))
		return
	}
	if r.URL.Path != "/ws" {
		w.Header().Set("Connection", "close")
	}
	// The node that has relayed the connection is the one that these are about.
	if path := r.URL.Path; socket.SlotIn(r.Context()).RelayedBy() != 0 && (path == "/readyz" || path == ownMetricsPath) {
		s.handler.ServeHTTP(w, r)
	} else {
		m.entrance.ServeHTTP(w, r)
	}
}
