package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"
)

// Claims are those of a token. A nil one is left out.
type Claims = map[string]any

// Provider issues tokens on loopback, and logs any browser in as the holder of Login.
// It signs by hand, so that a mistake in the broker's use of its library cannot cancel itself out.
type Provider struct {
	*httptest.Server
	t *testing.T

	mu    sync.Mutex
	key   *ecdsa.PrivateKey
	keyID string
	login Claims
	// challenges are by the codes that were given out for them.
	challenges map[string]string
}

func NewProvider(t *testing.T) *Provider {
	p := &Provider{t: t, challenges: map[string]string{}}
	p.Rotate()
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	return p
}

func (p *Provider) Flags() []string {
	return []string{"--oauth-issuer", p.URL, "--oauth-audience", "mq", "--oauth-client-id", "ui"}
}

// Rotate replaces the key.
func (p *Provider) Rotate() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(p.t, err)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.key, p.keyID = key, rand.Text()
}

func (p *Provider) LogInAs(claims Claims) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.login = claims
}

func (p *Provider) PublicPEM() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	der, err := x509.MarshalPKIXPublicKey(&p.key.PublicKey)
	Must(p.t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

var URLBase64 = base64.RawURLEncoding.EncodeToString

// Unsigned returns the first two parts of a token. It is for ann and lasts an hour, unless the claims say otherwise.
func (p *Provider) Unsigned(header, claims Claims) string {
	all := Claims{"iss": p.URL, "aud": []string{"mq"}, "sub": "ann", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	first, _ := json.Marshal(header)
	second, _ := json.Marshal(all)
	return URLBase64(first) + "." + URLBase64(second)
}

func (p *Provider) Token(claims Claims) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tokenLocked(claims)
}

func (p *Provider) tokenLocked(claims Claims) string {
	unsigned := p.Unsigned(Claims{"alg": "ES256", "kid": p.keyID}, claims)
	digest := sha256.Sum256([]byte(unsigned))
	r, s, _ := ecdsa.Sign(rand.Reader, p.key, digest[:])
	return unsigned + "." + URLBase64(append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...))
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var answer any
	switch proof := sha256.Sum256([]byte(r.FormValue("code_verifier"))); {
	case r.URL.Path == "/.well-known/openid-configuration":
		answer = Claims{"jwks_uri": p.URL + "/keys", "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token"}
	case r.URL.Path == "/keys":
		point, _ := p.key.PublicKey.Bytes()
		answer = Claims{"keys": []Claims{{"kty": "unknown"}, {"kty": "EC", "crv": "P-256", "kid": p.keyID, "x": URLBase64(point[1:33]), "y": URLBase64(point[33:])}}}
	case r.URL.Path == "/authorize" && r.FormValue("client_id") == "ui" && r.FormValue("code_challenge_method") == "S256":
		code := rand.Text()
		p.challenges[code] = r.FormValue("code_challenge")
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+url.Values{"code": {code}, "state": {r.FormValue("state")}}.Encode(), http.StatusFound)
		return
	case r.URL.Path == "/token" && p.challenges[r.FormValue("code")] == URLBase64(proof[:]):
		delete(p.challenges, r.FormValue("code"))
		answer = Claims{"access_token": p.tokenLocked(p.login), "token_type": "Bearer"}
	default:
		http.Error(w, "refused", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}
