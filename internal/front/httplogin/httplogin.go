// Package httplogin checks the logins of HTTP requests, in one way for all that the listener serves.
package httplogin

import (
	"context"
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

// Credentials returns a request's Basic login, or else its bearer token as a password without a name.
// A bearer token that the broker could not check counts as none, since a proxy may add one of its own.
func Credentials(r *http.Request, isToken func(string) bool) (name, password string, given bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if strings.EqualFold(scheme, "Bearer") && isToken(token) {
		return "", token, true
	}
	return r.BasicAuth()
}

// Caller returns who makes a request.
func Caller(r *http.Request, protocol string, user access.User) broker.Caller {
	return broker.Caller{User: user, Protocol: protocol, Address: r.RemoteAddr}
}

// WhileValid returns a context that also ends when a user's token expires, for a request that waits.
func WhileValid(ctx context.Context, b *broker.Broker, user access.User) (context.Context, context.CancelFunc) {
	if user.Token == nil {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, user.Token.Expiry.Sub(b.Now()))
}

// Check returns the user if the password is right and the user may come from where the request does, or if it is a valid token.
// It may wait long for a hash. If the request's context has ended, false says nothing about the password.
func Check(b *broker.Broker, log zerolog.Logger, r *http.Request, protocol, name, password string) (access.User, bool) {
	user, err := front.Login(r.Context(), b, Caller(r, protocol, access.User{}), name, password, Origin(r))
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
