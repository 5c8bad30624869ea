package broker

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/store"
)

// Follow applies an update of the catalog, on a shard other than 0, and returns once all that follows
// from it is in force and on disk. It returns the version that the shard then has, or 0 for none that is whole.
// If that is not the update's, the update did not fit, and the caller sends another.
func (b *Broker) Follow(u CatalogUpdate) (version uint64, _ error) {
	b.administering.Lock()
	defer b.administering.Unlock()
	k := &b.catalog
	if !k.isPartial {
		version = k.version
	}
	if err := b.shard.Store().Err(); err != nil || u.Version < k.version || u.Version == version || u.Since > version {
		return version, err
	}
	sent, err := decodeCatalog(u)
	if err != nil {
		return version, err
	}
	// The steps may take several commits. Whichever of them a crash leaves, no older version is taken afterwards.
	b.shard.Store().SkipIDs(u.Version)
	k.version, k.isPartial = u.Version, true
	b.shard.Exclusively(k.store)
	if err := b.followDeletions(u); err != nil {
		return 0, err
	}
	if err := b.followRecords(sent); err != nil {
		return 0, err
	}
	err = b.shard.Change(func(c *shard.Change) error {
		k.isPartial = false
		k.store(c)
		return nil
	})
	return u.Version, err
}

// decodeCatalog returns the records that are not deleted, in order of id.
func decodeCatalog(u CatalogUpdate) (sent []identified, _ error) {
	for _, id := range slices.Sorted(maps.Keys(u.Records)) {
		if len(u.Records[id]) == 0 {
			continue
		}
		fields, err := message.ParseTable(u.Records[id])
		r := decodeRecord(stored.Fields{Table: fields})
		if err != nil || r == nil {
			return nil, fmt.Errorf("record %d of the catalog cannot be read: this node may need a newer release", id)
		}
		sent = append(sent, identified{id, r})
	}
	return sent, nil
}

// followDeletions goes by id, so a user or a vhost that was deleted and made again loses what it had.
func (b *Broker) followDeletions(u CatalogUpdate) error {
	var gone []Key
	for key, r := range b.records {
		encoded, isSent := u.Records[r.id]
		// A placement only ever goes with its vhost.
		if key.isInCatalog() && key.Kind != KindPlacement && len(encoded) == 0 && (isSent || u.Since == 0) {
			gone = append(gone, key)
		}
	}
	// Users and vhosts come first, since each takes its other records along in one commit.
	isOwner := func(k Key) bool { return k.Kind == KindUser || k.Kind == KindVHost }
	for _, owners := range []bool{true, false} {
		for _, key := range gone {
			if isOwner(key) != owners || b.records[key].id == 0 {
				continue
			}
			if err := b.remove(Caller{}, key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Broker) followRecords(sent []identified) error {
	u := &update{broker: b}
	var moved []identified
	for _, r := range sent {
		_, vhostIsKnown := b.Placement(r.key().VHost)
		switch had := b.records[r.key()]; {
		case had.id == r.id && encodeRecord(had.record) == encodeRecord(r.record):
		case r.key().Kind == KindPlacement && vhostIsKnown:
			moved = append(moved, r)
		default:
			u.records = append(u.records, r)
			u.definitions = append(u.definitions, store.Definition{ID: r.id, Fields: encodeRecord(r.record)})
		}
	}
	if len(u.records) > 0 {
		if err := u.compileRecords(); err != nil {
			return err
		}
		if err := b.shard.Change(u.install); err != nil {
			return err
		}
		for _, r := range u.records {
			b.followPlacement(r.key().VHost)
		}
		if err := b.enforce(u.keys()); err != nil {
			return err
		}
	}
	// A vhost arrives only now, so that its sessions and series meet the rights that go with it.
	for _, r := range moved {
		if err := b.place(r); err != nil {
			return err
		}
	}
	return nil
}
