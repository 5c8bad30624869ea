package oauth

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/rs/zerolog"
)

const (
	// Keys are loaded again at the first login after keyLife, so that one which was withdrawn stops working.
	keyLife = 5 * time.Minute
	// Anybody can send a token with an unknown key. So a load begins at least loadPause after the last one ended.
	loadPause = time.Second
)

var errNoKeys = errors.New("the provider's keys cannot be fetched, and the broker's log says why")

// keyring has the keys of the last load that succeeded. A login whose key is among them never waits for the provider.
type keyring struct {
	load func() ([]jose.JSONWebKey, error)
	log  zerolog.Logger

	mu       sync.Mutex
	keys     []jose.JSONWebKey
	loadedAt time.Time
	failure  error
	// loading is closed when the load that is under way ends, and is nil while there is none.
	loading chan struct{}
}

// find offers a function the keys that a token's header may mean, until it takes one. If it takes none, it is offered those of a new load.
func (r *keyring) find(ctx context.Context, header jose.Header, verifies func(key any) bool) error {
	if r.offer(header, verifies) {
		r.loadUnlessYounger(keyLife)
		return nil
	}
	select {
	case <-r.loadUnlessYounger(0):
	case <-ctx.Done():
		return ctx.Err()
	}
	if r.offer(header, verifies) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure != nil {
		return errNoKeys
	}
	return nil
}

func (r *keyring) offer(header jose.Header, verifies func(key any) bool) bool {
	r.mu.Lock()
	keys := r.keys
	r.mu.Unlock()
	for _, key := range keys {
		isMeant := key.KeyID == "" || header.KeyID == "" || key.KeyID == header.KeyID
		if isMeant && (key.Algorithm == "" || key.Algorithm == header.Algorithm) && verifies(key.Key) {
			return true
		}
	}
	return false
}

// loadUnlessYounger begins a load in the background. It returns the channel of the one under way, or nil if the keys are younger than the age.
func (r *keyring) loadUnlessYounger(age time.Duration) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if since := time.Since(r.loadedAt); r.loading == nil && since >= age {
		r.loading = make(chan struct{})
		time.AfterFunc(loadPause-min(since, loadPause), r.loadNow)
	}
	return r.loading
}

func (r *keyring) loadNow() {
	keys, err := r.load()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.keys = keys
	} else if r.failure == nil || r.failure.Error() != err.Error() {
		r.log.Warn().Err(err).Msg("cannot load the keys for tokens: those that are known stay in use")
	}
	r.failure, r.loadedAt = err, time.Now()
	close(r.loading)
	r.loading = nil
}

// readKeyFile takes several keys, so that an old and a new one can be valid together.
func readKeyFile(path string) (keys []jose.JSONWebKey, _ error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(bytes.TrimPrefix(text, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		key, err := publicKeyIn(block)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		keys = append(keys, jose.JSONWebKey{Key: key})
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no public key in PEM", path)
	}
	return keys, nil
}

func publicKeyIn(block *pem.Block) (any, error) {
	switch block.Type {
	case "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificate.PublicKey, nil
	default:
		return nil, fmt.Errorf("expected a PUBLIC KEY or a CERTIFICATE, and found %q", block.Type)
	}
}
