package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"time"
)

// Ids and secrets are as long as Amazon's, which some tools insist on. The prefix
// tells a person whose key it is, and keeps scanners from taking it for one of Amazon's.
const (
	keyPrefix              = "CMQ"
	idLength, secretLength = 20, 40
)

// Key lets whoever has its secret act as a user in one vhost, by signing requests.
// Unlike a password the secret is kept as it is, since a hash of it could not check a signature.
type Key struct {
	ID, Secret  string
	User, VHost string
	CreatedAt   time.Time
}

// NewKey returns a key with a random id and secret. Both are capitals and digits, so they can stand in a URL.
func NewKey(user, vhost string, now time.Time) Key {
	return Key{
		ID: (keyPrefix + rand.Text())[:idLength], Secret: (rand.Text() + rand.Text())[:secretLength],
		User: user, VHost: vhost, CreatedAt: now.Truncate(time.Second).UTC(),
	}
}

// Key returns an access key by its id.
func (d *Directory) Key(id string) (Key, bool) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	k, found := d.keys[id]
	return k, found
}

// PutKey adds an access key.
func (e *Edit) PutKey(k Key) { e.keys[k.ID] = &k }

// DeleteKey removes an access key.
func (e *Edit) DeleteKey(id string) { e.keys[id] = nil }

func (d *Directory) setKey(id string, k *Key) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if k == nil {
		delete(d.keys, id)
	} else {
		d.keys[id] = *k
	}
}

// The ways in which Authenticate fails.
var (
	ErrRefused = errors.New("login refused")
	// ErrUnchecked says nothing about the credential: too many logins ahead of it have failed, or the context has ended.
	ErrUnchecked = errors.New("login not checked")
)

// Authenticate runs the check of a request that names an access key, under the limits that logins by password have.
// The id need not be that of any key. Its failures slow down only the same id from the same address,
// so a program that still has an old key does not hold up those that have the new one.
func (d *Directory) Authenticate(ctx context.Context, id string, origin Origin, check func() bool) error {
	checked := false
	good := d.verifier.attempt(ctx, caller{name: sha256.Sum256([]byte(id)), isKey: true, address: origin.Address}, func(*line) bool {
		checked = true
		return check()
	})
	switch {
	case good:
		return nil
	case checked:
		return ErrRefused
	default:
		return ErrUnchecked
	}
}
