package server

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/front/amqp"
	"github.com/cairnmq/cairnmq/internal/front/mqtt"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/front/sqs"
)

const (
	refusalTimeout = 2 * time.Second
	maxRefusals    = 1024
)

// refuser tells clients, each in its own protocol, why a node of a cluster cannot serve them.
type refuser struct {
	certificates *certificates
	lobby        socket.Lobby
	http         *httpServer
	httpClients  *handoffListener
	ownMetrics   http.Handler
	// log is sparing, since refused clients call again at once.
	log    zerolog.Logger
	reason atomic.Pointer[string] // the latest
}

func newRefuser(certificates *certificates, ownMetrics http.Handler, log zerolog.Logger) *refuser {
	r := &refuser{certificates: certificates, ownMetrics: ownMetrics, lobby: socket.Lobby{Capacity: maxRefusals}, httpClients: newHandoffListener(&net.TCPAddr{})}
	r.log = log.Sample(&zerolog.BurstSampler{Burst: 3, Period: time.Minute})
	r.http = newHTTPServer(r, log)
	r.http.admitThrough(&r.lobby)
	// A connection that was kept alive would stay with the refuser, even once there is a leader to relay it to.
	r.http.server.SetKeepAlivesEnabled(false)
	go r.http.serve(r.httpClients)
	return r
}

func (r *refuser) stop() {
	_ = r.httpClients.Close()
	r.http.stop()
}

func (r *refuser) refuse(stopping context.Context, l listener, conn net.Conn, why error) {
	r.log.Warn().Stringer("peer", conn.RemoteAddr()).Str("protocol", l.protocol).Str("reason", why.Error()).Msg("a client was refused")
	socket.SlotOf(conn).Dismiss()
	if l.isSecure() {
		conn = tls.Server(conn, r.certificates.serverConfig(l.alpn()))
	}
	r.reason.Store(new(why.Error()))
	if l.isHTTP() {
		r.httpClients.handOff(conn)
		return
	}
	r.lobby.Enter(conn)
	defer r.lobby.Leave(conn)
	_ = conn.SetDeadline(time.Now().Add(refusalTimeout))
	tell := amqp.Refuse
	if strings.HasPrefix(l.protocol, "mqtt") {
		tell = mqtt.Refuse
	}
	if err := tell(conn, why.Error()); errors.Is(err, os.ErrDeadlineExceeded) {
		_ = conn.Close()
		return
	}
	socket.StartClose(stopping, conn).Finish(nil)
}

// ServeHTTP answers with the members that a health check, the management API and the long poll each have
// in a failure, so that any of their clients can read the reason. SQS has a format of its own.
func (r *refuser) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	reason := *r.reason.Load()
	if sqs.Matches(request) {
		sqs.Unavailable(w, request, reason)
		return
	}
	if strings.TrimSuffix(request.URL.Path, "/") == ownMetricsPath {
		r.ownMetrics.ServeHTTP(w, request)
		return
	}
	w.Header().Set("Connection", "close")
	if request.URL.Path == "/healthz" {
		writeVerdict(w, nil)
	} else {
		writeVerdict(w, errors.New(reason))
	}
}

// writeVerdict answers that all is well, or with 503 why it is not.
func writeVerdict(w http.ResponseWriter, failure error) {
	status, body := http.StatusOK, map[string]string{"status": "ok"}
	if failure != nil {
		reason := failure.Error()
		status, body = http.StatusServiceUnavailable, map[string]string{
			"status": "failed", "error": "unavailable", "reason": reason, "code": "unavailable", "message": reason,
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
