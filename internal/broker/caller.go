package broker

import (
	"context"
	"errors"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// Caller is a user who has logged in, and how and from where. What a Caller without a protocol does is not audited.
type Caller struct {
	User              access.User
	Protocol, Address string
}

// TokenVerifier checks bearer tokens.
type TokenVerifier interface {
	// IsToken tells a token from a password, by its form.
	IsToken(text string) bool
	Verify(ctx context.Context, text string, now time.Time) (holder access.User, _ error)
}

// TakesTokens reports whether a client may log in with one.
func (b *Broker) TakesTokens() bool { return b.tokens != nil }

// IsToken reports whether a client's password is to be checked as a token.
func (b *Broker) IsToken(password string) bool { return b.tokens != nil && b.tokens.IsToken(password) }

// LoginByToken returns the holder of a valid token. It may wait for the provider's keys.
func (b *Broker) LoginByToken(ctx context.Context, token string) (access.User, error) {
	if b.tokens == nil {
		return access.User{}, errors.New("the broker takes no tokens: it was started without --oauth-audience")
	}
	holder, err := b.tokens.Verify(ctx, token, b.Now())
	if err == nil {
		_, holder.Token.NameIsTaken = b.User(holder.Name)
	}
	return holder, err
}

// PrincipalOf is Principal for a user who may be a token's holder.
func (b *Broker) PrincipalOf(user access.User, vhost string) *access.Principal {
	if user.Token != nil {
		return access.TokenPrincipal(user, vhost)
	}
	return b.Principal(user.Name, vhost)
}

// watchExpiry has an attached session's client disconnected when its token runs out.
func (s *Session) watchExpiry() {
	token := s.actor.Account().Principal().Token()
	if token == nil {
		return
	}
	if s.expiry == nil {
		s.expiry = s.broker.NewTask(func() {
			// A renewal may have come since the task was woken.
			if current := s.actor.Account().Principal().Token(); s.broker.Now().Before(current.Expiry) {
				s.expiry.WakeAt(unixNano(current.Expiry))
			} else {
				s.client.Disconnect("the token has expired")
			}
		})
	}
	s.expiry.WakeAt(unixNano(token.Expiry))
}

// unixNano keeps a time that is centuries away from overflowing.
func unixNano(t time.Time) int64 {
	const latest = 1 << 33 // seconds, in the year 2242
	return time.Unix(min(t.Unix(), latest), int64(t.Nanosecond())).UnixNano()
}

// Renew gives an attached session the rights and the expiry of a new token with the same
// subject. A session of a stored user needs none, since passwords do not run out, and ignores it.
func (s *Session) Renew(ctx context.Context, token string) error {
	account := s.actor.Account()
	if account.Principal().Token() == nil {
		return nil
	}
	holder, err := s.broker.LoginByToken(ctx, token)
	if err != nil {
		return fault.AccessRefused.Errorf("%v", err)
	}
	renewed := access.TokenPrincipal(holder, s.vhost.plane.Name())
	if err := renewed.Admit(); err != nil {
		return err
	}
	before := account.Principal().Token()
	if !account.Renew(renewed) {
		return fault.AccessRefused.Errorf("the token has another subject than the one that opened the connection")
	}
	s.watchExpiry()
	// Finding barred consumers goes over all of the vhost's queues, and most renewals change no right.
	if before.SameScopes(holder.Token) {
		return nil
	}
	return s.vhost.plane.CancelBarredConsumers()
}
