// Package httplogin checks the logins of HTTP requests, in one way for all that the listener serves.
package httplogin

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
)

// Challenge is the WWW-Authenticate header of a refusal.
const Challenge = `Basic realm="CairnMQ", charset="UTF-8"`

// Check returns the user if the password is right and the user may come from where the request does.
// It may wait long for a hash. If the request's context has ended, false says nothing about the password.
func Check(b *broker.Broker, log zerolog.Logger, r *http.Request, name, password string) (access.User, bool) {
	user, err := front.Login(r.Context(), b, name, password, Origin(r))
	if errors.Is(err, front.ErrLoginRefused) {
		// The name of an unknown user stays out of the log: it may be a password in the wrong field.
		log.Warn().Str("user", user.Name).Str("peer", r.RemoteAddr).Msg("HTTP login refused")
	}
	if err != nil {
		return access.User{}, false
	}
	return user, true
}

// Origin is local only if the Host is too: by DNS rebinding, any web page can
// make a browser on this machine connect to loopback, but under the page's own name.
func Origin(r *http.Request) access.Origin {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // what does not parse stays zero, which is not loopback
	host := (&url.URL{Host: r.Host}).Hostname()
	named, _ := netip.ParseAddr(host)
	return access.Origin{
		Address: peer.Addr().Unmap(),
		Local:   peer.Addr().IsLoopback() && (named.IsLoopback() || strings.EqualFold(host, "localhost")),
	}
}
