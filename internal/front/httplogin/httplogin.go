// Package httplogin checks the logins of HTTP requests, in one way for all that the listener serves.
package httplogin

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// Challenge is the WWW-Authenticate header of a refusal.
const Challenge = `Basic realm="CairnMQ", charset="UTF-8"`

// Check returns the user if the password is right and the user may come from where the request does.
func Check(b *broker.Broker, log zerolog.Logger, r *http.Request, name, password string) (access.User, bool) {
	user, ok := b.Login(r.Context(), name, password, Origin(r))
	if !ok {
		// The name of an unknown user stays out of the log: it may be a password in the wrong field.
		log.Warn().Str("user", user.Name).Str("peer", r.RemoteAddr).Msg("HTTP login refused")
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
