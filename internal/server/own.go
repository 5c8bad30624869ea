package server

// Nearly every request is answered by the leader, whichever node was called. But /metrics/node is about the
// node itself. A follower cannot pick it out, since it relays bytes that may be under TLS. So:
//
//	with a leader     the leader checks the login, and asks the follower for its metrics
//	without one       the follower's refuser answers, and checks the login against its own replica
//
// In a cluster with a map, every node reads its requests, and so answers this one itself. It has some shard
// check the login, and falls back on its own replicas.

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/front/httplogin"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/server/metrics"
	"github.com/cairnmq/cairnmq/store/kv"
)

const (
	ownMetricsPath = "/metrics/node"
	// outlineLife spares a node from reading all its definitions at every request, which anybody can send.
	outlineLife    = 5 * time.Second
	resourcesPause = 2 * time.Second
)

// question is what a node is asked over the cluster's port. It has one of its members.
type question struct {
	// MetricsOf is the name of the cluster, for the labels.
	MetricsOf *string        `json:"metrics_of,omitempty"`
	Reset     *passwordReset `json:"reset,omitempty"`
}

func (q question) encode() []byte {
	encoded, _ := json.Marshal(q) // it has only texts and bytes
	return encoded
}

// answer may be called before Join has returned.
func (m *Member) answer(encoded []byte, from string) ([]byte, error) {
	<-m.joined
	var q question
	switch err := json.Unmarshal(encoded, &q); {
	case err == nil && q.MetricsOf != nil:
		return m.ownMetrics(*q.MetricsOf)
	case err == nil && q.Reset != nil:
		return m.resetPassword(*q.Reset, from)
	default:
		return nil, fmt.Errorf("node %s does not know the question: it needs a newer release", m.config.Node)
	}
}

func (m *Member) ownMetrics(clusterName string) ([]byte, error) {
	options := m.nodeMetrics(clusterName)
	options.Standing = m.node.Standing
	return metrics.WithoutBroker(options)
}

// withRelayed serves the metrics of the node that has relayed a request, or else those of this one.
func withRelayed(node *cluster.Node, clusterName func() string, own http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := socket.SlotIn(r.Context()).RelayedBy()
		if id == 0 {
			own.ServeHTTP(w, r)
			return
		}
		text, err := node.Ask(r.Context(), id, question{MetricsOf: new(clusterName())}.encode())
		writeMetrics(w, text, err)
	})
}

func writeMetrics(w http.ResponseWriter, text []byte, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", metrics.TextFormat)
	_, _ = w.Write(text) // this fails only if the caller has gone
}

// leaderless serves a node's own metrics while it reaches no broker.
type leaderless struct {
	*Member
	passwords *access.Verifier

	mu      sync.Mutex
	outline broker.Outline
	readAt  time.Time
}

func (l *leaderless) readOutline() (_ broker.Outline, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.readAt) >= outlineLife {
		l.outline = broker.Outline{ClusterName: defaultClusterName}
		l.node.WithReplica(func(r *kv.Replica) { l.outline, err = broker.ReadOutline(r, defaultClusterName) })
		if err == nil {
			l.readAt = time.Now()
		}
	}
	return l.outline, err
}

func (l *leaderless) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	outline, err := l.readOutline()
	if err != nil {
		l.log.Error().Err(err).Msg("cannot read the users of the replica")
		writeMetrics(w, nil, errors.New("the node cannot read its replica"))
		return
	}
	if !l.config.PublicMetrics && !l.logIn(r, outline).Is(access.Monitoring) {
		w.Header().Set("WWW-Authenticate", httplogin.Challenge)
		http.Error(w, "Login failed", http.StatusUnauthorized)
		return
	}
	if l.node.Map() != nil {
		l.entrance.ownMetrics.ServeHTTP(w, r)
		return
	}
	text, err := l.ownMetrics(outline.ClusterName)
	writeMetrics(w, text, err)
}

// logIn returns the zero user if the login fails.
func (l *leaderless) logIn(r *http.Request, outline broker.Outline) (nobody access.User) {
	isToken := func(text string) bool { return l.tokens != nil && l.tokens.IsToken(text) }
	name, password, given := httplogin.Credentials(r, isToken)
	if isToken(password) {
		holder, _ := l.tokens.Verify(r.Context(), password, time.Now()) // with an error it is nobody
		return holder
	}
	user := outline.Users[name]
	user.Name = name
	if given && l.passwords.Verify(r.Context(), user, password, httplogin.Origin(r)) {
		return user
	}
	return nobody
}
