package api

// The web UI logs in at a provider by an authorization code, with PKCE. The broker redeems the code, and gives the
// browser the same cookie as for a password. So no script ever has the token, and the page calls no other site.

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
)

const (
	// attemptCookie has the state and the verifier of a login that is under way, so the broker keeps nothing for a stranger.
	attemptCookie = "cairnmq_oauth"
	attemptLife   = 10 * time.Minute
)

// Provider is where browsers log in.
type Provider interface {
	LoginURL(redirectURL, state, verifier string) (string, error)
	Redeem(ctx context.Context, redirectURL, code, verifier string) (token string, _ error)
}

var errNoProvider = refusal{http.StatusNotFound, "not_found", "The broker was started without --oauth-client-id"}

// redirect is a reply that sends a browser on.
type redirect struct{}

func (redirect) status() int { return http.StatusSeeOther }

func (c *call) redirectTo(location string) (redirect, error) {
	c.writer.Header().Set("Location", location)
	c.writer.Header().Set("Referrer-Policy", "no-referrer")
	return redirect{}, nil
}

// backToUI gives the page a word for why the login failed. The audit trail has the rest, which may be a stranger's text.
func (c *call) backToUI(word string, why error) (redirect, error) {
	if why == nil {
		return c.redirectTo("../../")
	}
	c.broker.AuditRefusal(c.caller(), "", fmt.Errorf("a login at the provider failed: %w", why))
	return c.redirectTo("../../#/?login=" + word)
}

func (c *call) callbackURL() string {
	scheme := "http"
	if c.request.TLS != nil {
		scheme = "https"
	}
	return cmp.Or(c.options.PublicURL, scheme+"://"+c.request.Host) + "/api/oauth/callback"
}

// setAttempt makes a cookie that is lax, since the browser must send it as it comes back from the provider's site.
func (c *call) setAttempt(value string, life time.Duration) {
	http.SetCookie(c.writer, &http.Cookie{
		Name: attemptCookie, Value: value, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: c.isSecure(),
	})
}

func (c *call) isSecure() bool { return strings.HasPrefix(c.callbackURL(), "https:") }

func beginProviderLogin(c *call) (redirect, error) {
	if c.options.Provider == nil {
		return redirect{}, errNoProvider
	}
	state, verifier := rand.Text(), rand.Text()+rand.Text()
	location, err := c.options.Provider.LoginURL(c.callbackURL(), state, verifier)
	if err != nil {
		return c.backToUI("failed", err)
	}
	c.setAttempt(state+"."+verifier, attemptLife)
	return c.redirectTo(location)
}

func finishProviderLogin(c *call) (redirect, error) {
	if c.options.Provider == nil {
		return redirect{}, errNoProvider
	}
	holder, err := c.redeemCode()
	if err != nil {
		return c.backToUI("failed", err)
	}
	c.user = holder
	if err := requireTag(holder, access.Management); err != nil {
		return c.backToUI("untagged", err)
	}
	c.replaceCookie(c.logins.open(holder), loginLife)
	return c.backToUI("", nil)
}

func (c *call) redeemCode() (nobody access.User, _ error) {
	attempt, err := c.request.Cookie(attemptCookie)
	if err != nil {
		return nobody, errors.New("this browser has begun no login, or took too long")
	}
	c.setAttempt("", -attemptLife)
	state, verifier, _ := strings.Cut(attempt.Value, ".")
	if state == "" || state != c.query.Get("state") {
		return nobody, errors.New("the answer is for another login")
	} else if refused := c.query.Get("error"); refused != "" {
		return nobody, fmt.Errorf("the provider says %.100q", refused)
	}
	token, err := c.options.Provider.Redeem(c.request.Context(), c.callbackURL(), c.query.Get("code"), verifier)
	if err != nil {
		return nobody, err
	}
	return c.broker.LoginByToken(c.request.Context(), token)
}
