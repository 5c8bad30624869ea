// Package sigv4 tells who has made an HTTP request, by its signature in Amazon's Signature Version 4.
// It ends in a user and a vhost. What that user may do there is for the broker to check.
//
// A signature covers the body, so it cannot be checked until all of that has come. The check therefore has two
// steps, between which the front reads the body into memory that it accounts for:
//
//	claim, err := checker.Begin(r)  // refuses whatever can be refused by the headers
//	who, err := claim.Verify(body)
//
// The front admits the connection's socket.Slot only after both. Until a connection has been admitted, Begin
// does not trust it with the front's memory, and does all the work itself: see strangers.go.
package sigv4

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/httplogin"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// Every refusal matches one of these. Its own text names the cause and the way out, and is meant for the caller.
var (
	ErrMissing    = errors.New("no signature")
	ErrIncomplete = errors.New("malformed signature")
	ErrUnknownKey = errors.New("unknown access key")
	ErrMismatch   = errors.New("wrong signature")
	ErrExpired    = errors.New("signature out of date")
	// ErrThrottled says nothing about the signature. The same request may succeed later.
	ErrThrottled = errors.New("too many failed logins")
)

type refusal struct {
	error
	kind error
}

func (r refusal) Unwrap() []error { return []error{r.kind, r.error} }

func refuse(kind error, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), kind}
}

// No refusal quotes an unknown id, which may be a secret in the wrong field.
var (
	errUnknownKey = refuse(ErrUnknownKey, "the access key is not one of this broker's: make one with \"cairnmq users keys add USER\". "+
		"For development, use the key guest with the secret guest, which works from loopback while that user has that password, "+
		"or start the broker with --sqs-anonymous-user NAME, which takes any key")
	errThrottled = refuse(ErrThrottled, "too many requests with this access key from this address have failed: check its secret, and try again later")
)

// Checker checks the requests to one broker. It must not be copied.
type Checker struct {
	Broker *broker.Broker
	Log    zerolog.Logger
	// AnonymousUser, unless empty, is who a request acts as if it names no stored key.
	AnonymousUser string

	signingKeys signingKeys
	strangers   strangers
}

// Identity is who a request acts as. AccessKeyID is empty for the anonymous user.
type Identity struct{ User, VHost, AccessKeyID string }

// Claim is a request whose headers have passed. Region has no character that an ARN could not carry.
type Claim struct {
	Region string

	checker   *Checker
	request   *http.Request
	origin    access.Origin
	signature signature
	key       access.Key
	// identity is set once the request has passed in full.
	identity Identity
}

// guestKey is not stored. It stands for a login as guest with the password guest.
var guestKey = access.Key{ID: access.Guest, Secret: access.Guest, User: access.Guest, VHost: broker.DefaultVHost}

// Begin checks all that does not depend on the body. It may read the body too, and then replaces r.Body,
// so the caller must have limited its size. An error in reading it is wrapped in an ErrIncomplete.
func (c *Checker) Begin(r *http.Request) (*Claim, error) {
	signed, malformed := parse(r)
	key, known := c.Broker.AccessKey(signed.keyID)
	claim := &Claim{Region: signed.region, checker: c, request: r, origin: httplogin.Origin(r), signature: signed, key: key}
	var err error
	switch {
	case !known && c.AnonymousUser != "":
		err = claim.admitAnonymously()
	case malformed != nil:
		err = malformed
	default:
		err = claim.begin()
	}
	if err != nil {
		return nil, err
	}
	return claim, nil
}

func (c *Claim) begin() error {
	// The clock of messages may have been moved by a test, and a client signs by the real one.
	if err := c.signature.checkTime(time.Now()); err != nil {
		return err
	}
	if c.signature.keyID == guestKey.ID {
		if _, good := c.checker.Broker.Login(c.request.Context(), access.Guest, access.Guest, c.origin); !good {
			c.logRefusal(errUnknownKey)
			return errUnknownKey
		}
		c.key = guestKey
	}
	switch {
	case c.key.ID == "":
		return c.conclude(errUnknownKey)
	case !(access.User{Name: c.key.User}).MayLogInFrom(c.origin):
		return c.conclude(refuse(ErrUnknownKey, "the keys of user guest work only from loopback, and with localhost or a loopback address as the host: "+
			"make one for another user with \"cairnmq users keys add USER\", or for development start the broker with --sqs-anonymous-user NAME"))
	case !socket.SlotIn(c.request.Context()).Admitted():
		return c.verifyStranger()
	default:
		return nil
	}
}

// Verify checks the signature against the request's whole body. A refusal takes its time.
func (c *Claim) Verify(body []byte) (Identity, error) {
	if c.identity.User != "" {
		return c.identity, nil
	}
	err := c.conclude(c.compare(sha256.Sum256(body)))
	return c.identity, err
}

// compare returns nil if the signature is right for a body with that digest.
func (c *Claim) compare(body digest) error {
	if !c.signature.agreesWith(body) {
		return refuse(ErrMismatch, "the header X-Amz-Content-Sha256 is not the SHA-256 of the body, which must be signed")
	}
	signingKey, cached := c.checker.signingKeys.find(c.key, c.signature.scope)
	if !hmac.Equal(c.signature.compute(c.request, body, signingKey), c.signature.given[:]) {
		return refuse(ErrMismatch, "the signature does not match the request: check the secret access key, "+
			"and that no proxy changes a signed header; the broker got the host %.100q", c.request.Host)
	}
	if !cached {
		c.checker.signingKeys.keep(c.key, c.signature.scope, signingKey)
	}
	return nil
}

// conclude ends the check with a verdict, which is nil for a right signature. A right signature waits behind the
// earlier failures of its key and address too. Otherwise a guesser could take any slow answer for a no, and hang up.
func (c *Claim) conclude(verdict error) error {
	b, ctx := c.checker.Broker, c.request.Context()
	err := b.Authenticate(ctx, c.signature.keyID, c.origin, func() bool {
		// The body and the wait may have taken minutes, in which the key may have been deleted.
		if _, exists := b.AccessKey(c.key.ID); verdict == nil && !exists && c.key != guestKey {
			verdict = errUnknownKey
		}
		return verdict == nil
	})
	if errors.Is(err, access.ErrUnchecked) {
		return errThrottled
	}
	if verdict != nil {
		c.logRefusal(verdict)
		return verdict
	}
	c.identity = Identity{c.key.User, c.key.VHost, c.key.ID}
	return nil
}

func (c *Claim) logRefusal(why error) {
	c.checker.Log.Warn().Str("user", c.key.User).Str("access_key_id", c.key.ID).Str("peer", c.request.RemoteAddr).Str("reason", why.Error()).
		Msg("SQS login refused")
	_ = front.RefuseLogin(c.checker.Broker, httplogin.Caller(c.request, "sqs", access.User{Name: c.key.User}), why) // the caller has its own error
}
