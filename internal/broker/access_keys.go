package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/store"
)

// maxAccessKeys is for one user, in all vhosts together.
const maxAccessKeys = 100

// accessKey is access.Key as a record. Its key names its user and its vhost, so it is deleted with either.
type accessKey access.Key

func (k accessKey) key() Key     { return Key{KindAccessKey, k.VHost, k.User, k.ID} }
func (k accessKey) check() error { return checkNamed(k.ID) }

// addTo adds nothing. Definitions have no place for an access key, so that no export can carry a secret.
func (accessKey) addTo(*Definitions) {}

func (k accessKey) fields() []message.Field {
	return []message.Field{stored.Text("secret", k.Secret), stored.Integer("created_at", k.CreatedAt.Unix())}
}

func decodeAccessKey(d stored.Fields) accessKey {
	return accessKey{
		ID: d.Text("name"), Secret: d.Text("secret"), User: d.Text("user"), VHost: d.Text("vhost"),
		CreatedAt: time.Unix(d.Integer("created_at"), 0).UTC(),
	}
}

// AddAccessKey makes a key for a user in a vhost, and returns once it is on disk.
func (a Administration) AddAccessKey(user, vhost string) (access.Key, error) {
	b := a.broker
	b.administering.Lock()
	defer b.administering.Unlock()
	if err := b.checkNewAccessKey(user, vhost); err != nil {
		return access.Key{}, err
	}
	made, id := access.NewKey(user, vhost, b.Now()), b.shard.Store().NewID()
	u := &update{
		broker: b, by: a.by, records: []identified{{id, accessKey(made)}},
		definitions: []store.Definition{{ID: id, Fields: encodeRecord(accessKey(made))}},
	}
	u.noteRecord(accessKey(made))
	if err := u.compileRecords(); err != nil {
		return access.Key{}, err
	}
	if err := b.shard.Change(u.install); err != nil {
		return access.Key{}, err
	}
	return made, nil
}

// checkNewAccessKey needs the caller to hold administering.
func (b *Broker) checkNewAccessKey(user, vhost string) error {
	for _, needed := range []Key{{Kind: KindUser, User: user}, {Kind: KindVHost, VHost: vhost}} {
		if b.records[needed].id == 0 {
			return fault.NotFound.Errorf("there is no %v", needed)
		}
	}
	held := 0
	for key := range b.records {
		if key.Kind == KindAccessKey && key.User == user {
			held++
		}
	}
	if held >= maxAccessKeys {
		return fault.Precondition.Errorf("user '%s' has %d access keys, which is the most: delete one first", user, held)
	}
	// A node with the first release could not start on a record of this kind.
	return b.checkOffered([]string{"access keys"})
}

// DeleteAccessKey removes one of a user's keys. No request is admitted by it afterwards.
func (a Administration) DeleteAccessKey(user, id string) error {
	found, _ := a.broker.directory.Key(id)
	return a.Delete(Key{KindAccessKey, found.VHost, user, id})
}

// AccessKeys returns all keys without their secrets, in order of creation.
func (b *Broker) AccessKeys() []access.Key {
	var found []identified
	b.mu.RLock()
	for key, r := range b.records {
		if key.Kind == KindAccessKey {
			found = append(found, r)
		}
	}
	b.mu.RUnlock()
	slices.SortFunc(found, func(a, b identified) int { return cmp.Compare(a.id, b.id) })
	keys := make([]access.Key, len(found))
	for i, r := range found {
		keys[i] = access.Key(r.record.(accessKey))
		keys[i].Secret = ""
	}
	return keys
}

// AccessKey returns a key with its secret, for checking a signature.
func (b *Broker) AccessKey(id string) (access.Key, bool) { return b.directory.Key(id) }

// Authenticate runs the check of a signed request under the limits on failed logins. A refusal takes its time.
func (b *Broker) Authenticate(ctx context.Context, keyID string, origin access.Origin, check func() bool) error {
	return b.directory.Authenticate(ctx, keyID, origin, check)
}
