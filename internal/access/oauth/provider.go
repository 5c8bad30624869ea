package oauth

// This file has all calls to the provider.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"
)

const (
	callTimeout   = 5 * time.Second
	maxAnswerSize = 1 << 20
)

func newClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableKeepAlives = true // calls are rare, and each open socket is one less for a client
	transport.MaxConnsPerHost = 4
	return &http.Client{Transport: transport, Timeout: callTimeout, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		const mostRedirects = 5
		if len(earlier) > mostRedirects {
			return errors.New("too many redirects")
		}
		return checkURL(next.URL.String())
	}}
}

// checkURL refuses plain HTTP over a network, where anybody on the way could put in a key of their own.
func checkURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil {
		return errors.New("expected a URL such as https://login.example/realms/shop")
	}
	address, _ := netip.ParseAddr(u.Hostname())
	if isLocal := address.IsLoopback() || u.Hostname() == "localhost"; u.Scheme != "https" && (u.Scheme != "http" || !isLocal) {
		return fmt.Errorf("%s needs https, since it is not on this machine", u.Host)
	}
	return nil
}

func (p *Provider) get(address string, into any) error {
	if err := checkURL(address); err != nil {
		return err
	}
	response, err := p.client.Get(address)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %d", address, response.StatusCode)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswerSize)).Decode(into); err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	return nil
}

type endpoints struct {
	Keys          string `json:"jwks_uri"`
	Authorization string `json:"authorization_endpoint"`
	Token         string `json:"token_endpoint"`
}

type endpointCache = atomic.Pointer[endpoints]

func (p *Provider) discover() (*endpoints, error) {
	found := new(endpoints)
	if err := p.get(strings.TrimSuffix(p.config.Issuer, "/")+"/.well-known/openid-configuration", found); err != nil {
		return nil, err
	}
	p.endpoints.Store(found)
	return found, nil
}

func (p *Provider) fetchKeys() (keys []jose.JSONWebKey, _ error) {
	address := p.config.KeysURL
	if address == "" {
		found, err := p.discover()
		if err != nil {
			return nil, err
		}
		address = found.Keys
	}
	var set struct{ Keys []json.RawMessage }
	if err := p.get(address, &set); err != nil {
		return nil, err
	}
	for _, text := range set.Keys {
		// A set may also have keys for encryption, and of kinds that the library does not know.
		if key := new(jose.JSONWebKey); key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, *key)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s has no public key for signatures", address)
	}
	return keys, nil
}

// OffersLogin reports whether a browser can log in at the provider.
func (p *Provider) OffersLogin() bool { return p.config.ClientID != "" }

func (p *Provider) clientConfig(redirectURL string) (_ *oauth2.Config, err error) {
	found := p.endpoints.Load()
	if found == nil {
		found, err = p.discover()
	}
	if err != nil {
		return nil, err
	}
	return &oauth2.Config{
		ClientID: p.config.ClientID, Scopes: p.config.ClientScopes, RedirectURL: redirectURL,
		Endpoint: oauth2.Endpoint{AuthURL: found.Authorization, TokenURL: found.Token, AuthStyle: oauth2.AuthStyleInParams},
	}, errors.Join(checkURL(found.Authorization), checkURL(found.Token))
}

// LoginURL returns where a browser gets an authorization code. Only whoever has the verifier can redeem that.
func (p *Provider) LoginURL(redirectURL, state, verifier string) (string, error) {
	config, err := p.clientConfig(redirectURL)
	if err != nil {
		return "", err
	}
	// Some providers issue a JWT only if they are told whom it is for. The others ignore the parameter.
	return config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("audience", p.config.Audience)), nil
}

// Redeem returns the access token for a code. It has yet to be verified.
func (p *Provider) Redeem(ctx context.Context, redirectURL, code, verifier string) (string, error) {
	config, err := p.clientConfig(redirectURL)
	if err != nil {
		return "", err
	}
	token, err := config.Exchange(context.WithValue(ctx, oauth2.HTTPClient, p.redeemer), code, oauth2.VerifierOption(verifier))
	if err != nil {
		return "", err
	}
	return token.AccessToken, nil
}
