// Package oauth checks OAuth 2 access tokens that are JWTs, and reads RabbitMQ's scopes and tags
// from them. It fetches the provider's keys, and knows nothing of protocols or of stored users.
package oauth

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
)

// clockSkew is how far the provider's clock may be ahead. A token gets no such grace at its end.
const clockSkew = time.Minute

// algorithms has only those with a public key. With an HMAC, whoever knows the provider's key could sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// Config says whose tokens are accepted. It needs an Audience, and one or more of the first three.
type Config struct {
	// Issuer, unless empty, is what a token's iss must be. It also leads to the keys, if nothing else does.
	Issuer, KeysURL, KeyFile string
	// Audience must be in a token's aud. With a dot after it, it begins each scope that counts.
	Audience string
	// ScopeClaims have scopes beside the claim scope. Of NameClaims, the first that a token has is its holder's name.
	ScopeClaims, NameClaims []string
	// ClientID, unless empty, is what the web UI is to the provider, and ClientScopes are what it asks for.
	ClientID     string
	ClientScopes []string
	Log          zerolog.Logger
}

// Provider is an authority that issues tokens.
type Provider struct {
	config Config
	// Anybody can have a code redeemed, so that has a client of its own, and cannot hold up a load of keys.
	client, redeemer *http.Client
	keys             keyring
	// endpoints are known once the issuer has been asked.
	endpoints endpointCache
}

// New reads the key file, if there is one. It calls nobody, so a provider that is down does not stop a start.
func New(config Config) (*Provider, error) {
	p := &Provider{config: config, client: newClient(), redeemer: newClient()}
	p.keys.load, p.keys.log = p.fetchKeys, config.Log
	for _, given := range [][2]string{{"--oauth-issuer", config.Issuer}, {"--oauth-jwks-url", config.KeysURL}} {
		// With a key file, an issuer is only a text to compare, unless the web UI is to call it.
		if given[1] == "" || config.KeyFile != "" && config.ClientID == "" {
			continue
		}
		if err := checkURL(given[1]); err != nil {
			return nil, fmt.Errorf("%s: %w", given[0], err)
		}
	}
	if config.KeyFile == "" {
		return p, nil
	}
	p.keys.load = func() ([]jose.JSONWebKey, error) { return readKeyFile(config.KeyFile) }
	keys, err := p.keys.load()
	if err != nil {
		return nil, fmt.Errorf("--oauth-key-file: %w", err)
	}
	p.keys.keys = keys
	return p, nil
}

// IsToken tells a JWT from a password, by its three parts and by a header that names an algorithm.
func (*Provider) IsToken(text string) bool {
	first, rest, _ := strings.Cut(text, ".")
	decoded, err := base64.RawURLEncoding.DecodeString(first)
	var header struct{ Alg string }
	return err == nil && strings.Count(rest, ".") == 1 && json.Unmarshal(decoded, &header) == nil && header.Alg != ""
}

// Verify returns the holder of a token that is valid at a time. Its errors quote nothing of the token.
func (p *Provider) Verify(ctx context.Context, text string, now time.Time) (access.User, error) {
	if len(text) > access.MaxTokenSize {
		return access.User{}, fmt.Errorf("the token has %d bytes, and may have %d", len(text), access.MaxTokenSize)
	}
	token, err := jwt.ParseSigned(text, algorithms)
	if err != nil {
		return access.User{}, errors.New("the token is not a JWT that is signed with RSA, ECDSA or Ed25519")
	}
	var signed bool
	err = p.keys.find(ctx, token.Headers[0], func(key any) bool {
		signed = token.Claims(key) == nil
		return signed
	})
	if !signed {
		return access.User{}, cmp.Or(err, errors.New("the token is signed by none of the provider's keys"))
	}
	var standard jwt.Claims
	var all claims
	if err := token.UnsafeClaimsWithoutVerification(&standard, &all); err != nil { // the signature is checked above
		return access.User{}, errors.New("a standard claim of the token has the wrong type")
	}
	if err := p.checkClaims(standard, now); err != nil {
		return access.User{}, err
	}
	return all.holder(p.config, standard.Expiry.Time())
}

func (p *Provider) checkClaims(c jwt.Claims, now time.Time) error {
	switch {
	case !c.Audience.Contains(p.config.Audience):
		return fmt.Errorf("the token's aud lacks %q", p.config.Audience)
	case p.config.Issuer != "" && strings.TrimSuffix(c.Issuer, "/") != strings.TrimSuffix(p.config.Issuer, "/"):
		return fmt.Errorf("the token's iss is not %q", p.config.Issuer)
	case c.Expiry == nil:
		return errors.New("the token has no exp")
	case !now.Before(c.Expiry.Time()):
		return errors.New("the token has expired")
	case c.NotBefore != nil && now.Add(clockSkew).Before(c.NotBefore.Time()):
		return errors.New("the token is not valid yet")
	}
	return nil
}
