package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/store"
)

// The catalog is the records that every shard of a cluster needs: the users, their rights, keys and limits,
// the global parameters, and the vhosts with their placements. Shard 0 owns it. Every other shard has a
// copy, in its own store and under the same ids, and so checks logins and rights with no help.
//
// Each change on shard 0 gives the catalog a higher version, in the same commit. A shard that has some
// version is sent what has changed since, or the whole catalog if that is no longer known. Only committed
// versions are sent, and a shard never goes back to a lower one. So a message that comes late, as from a
// node that no longer leads shard 0, does no harm.
//
// This file is shard 0's side, and catalog_follow.go that of the others.

const (
	kindCatalog = "catalog"
	// maxCatalogChanges are remembered, for shards that are a little behind.
	maxCatalogChanges = 4096
)

// catalog is guarded by Broker.administering.
type catalog struct {
	cluster string
	shard   int
	// id is that of the definition which has the fields up to isPartial. It is 0 in a cluster without a Layout.
	id      uint64
	version uint64
	// mapVersion is the last version that changed what a node routes its clients by.
	mapVersion uint64
	// isPartial is set while a shard has only begun to apply that version.
	isPartial bool

	// changes are all since the version knownSince, oldest first.
	changes    []catalogChange
	knownSince uint64
	// changed holds a signal until somebody takes it.
	changed chan struct{}
}

type catalogChange struct {
	version uint64
	identified
	isDeletion bool
}

// CatalogUpdate takes a shard to a version of the catalog.
type CatalogUpdate struct {
	Version uint64
	// Since is the version that a shard must have. It is 0 if the records are the whole catalog.
	Since uint64
	// Records are by id, and encoded. One that is empty has been deleted.
	Records map[uint64][]byte
}

func (k *catalog) store(c *shard.Change) {
	if k.id == 0 {
		k.id = c.NewID()
	}
	c.Define(k.id, stored.New(kindCatalog, stored.Text("cluster", k.cluster), stored.Integer("version", int64(k.version)),
		stored.Integer("map_version", int64(k.mapVersion)), stored.Flag("partial", k.isPartial)))
}

// isOfShards reports whether a kind of definition has a meaning only in the cluster that stored it.
func isOfShards(kind string) bool {
	return kind == kindCatalog || slices.Contains([]Kind{KindPlacement, KindArrival, KindLayout}, Kind(kind))
}

// restoreCatalog takes the catalog's own definition out of those that a start has found. If the folder was made
// from a shard of another cluster, as by a repair, it also takes out all that is about shards, and returns their ids.
func (b *Broker) restoreCatalog(definitions []store.Definition) (rest []store.Definition, foreign []uint64) {
	k := &b.catalog
	for _, definition := range definitions {
		if d := (stored.Fields{Table: definition.Fields}); d.Kind() == kindCatalog && d.Text("cluster") == k.cluster {
			k.id, k.version, k.mapVersion, k.isPartial = definition.ID, uint64(d.Integer("version")), uint64(d.Integer("map_version")), d.Flag("partial")
			k.knownSince = k.version
		}
	}
	return slices.DeleteFunc(definitions, func(d store.Definition) bool {
		isForeign := k.id == 0 && isOfShards(stored.Fields{Table: d.Fields}.Kind())
		if isForeign {
			foreign = append(foreign, d.ID)
		}
		return isForeign || d.ID == k.id
	}), foreign
}

// noteInCatalog must be called in the hold that stores or deletes the records.
func (b *Broker) noteInCatalog(c *shard.Change, records []identified, areDeleted bool) {
	k := &b.catalog
	isLayout := len(records) == 1 && records[0].key().Kind == KindLayout
	if k.shard != 0 || !isLayout && (k.id == 0 || !slices.ContainsFunc(records, func(r identified) bool { return r.key().isInCatalog() })) {
		return
	}
	k.version = c.NewID()
	if k.id == 0 {
		k.knownSince = k.version
	}
	for _, r := range records {
		if r.key().isInCatalog() {
			k.changes = append(k.changes, catalogChange{k.version, r, areDeleted})
		}
		if isLayout || r.key().isInMap() {
			k.mapVersion = k.version
		}
	}
	if excess := len(k.changes) - maxCatalogChanges; excess > 0 {
		k.knownSince, k.changes = k.changes[excess-1].version, slices.Clone(k.changes[excess:])
	}
	k.store(c)
	select {
	case k.changed <- struct{}{}:
	default:
	}
}

// CatalogChanged gets a signal after each change of the catalog or of the layout. It is for one reader.
func (b *Broker) CatalogChanged() <-chan struct{} { return b.catalog.changed }

// whileCommitted runs a function while memory has no record that the disk lacks.
func (b *Broker) whileCommitted(read func()) error {
	b.administering.Lock()
	defer b.administering.Unlock()
	// A change holds that lock until it is committed, unless the store fails first.
	if err := b.shard.Store().Err(); err != nil {
		return err
	}
	read()
	return nil
}

// CatalogVersions returns the present one, and the last that changed the map. Both are 0 without a Layout.
func (b *Broker) CatalogVersions() (version, mapVersion uint64, err error) {
	err = b.whileCommitted(func() { version, mapVersion = b.catalog.version, b.catalog.mapVersion })
	return version, mapVersion, err
}

// CatalogSince returns the update for a shard that has a version, or with 0 none.
func (b *Broker) CatalogSince(version uint64) (u CatalogUpdate, _ error) {
	var changes []catalogChange
	err := b.whileCommitted(func() {
		k := &b.catalog
		u.Version = k.version
		if version >= k.knownSince {
			first, _ := slices.BinarySearchFunc(k.changes, version+1, func(c catalogChange, v uint64) int { return cmp.Compare(c.version, v) })
			u.Since, changes = version, slices.Clone(k.changes[first:])
			return
		}
		for key, r := range b.records {
			if key.isInCatalog() {
				changes = append(changes, catalogChange{identified: r})
			}
		}
	})
	u.Records = make(map[uint64][]byte, len(changes))
	for _, change := range changes {
		u.Records[change.id] = nil
		if !change.isDeletion {
			u.Records[change.id] = []byte(encodeRecord(change.record).Encoded())
		}
	}
	return u, err
}

// Routes is what a node needs to take a client to its shard, as of one version of the catalog.
type Routes struct {
	Version    uint64
	Layout     Layout
	Placements []Placement
	// Keys has the vhost of each access key.
	Keys map[string]string
	// ColonUsers have names that MQTT would otherwise take for a vhost and a user.
	ColonUsers []string
}

func (k Key) isInMap() bool {
	return k.Kind == KindVHost || k.Kind == KindPlacement || k.Kind == KindAccessKey || k.Kind == KindUser && strings.Contains(k.User, ":")
}

// Routes returns those that are committed.
func (b *Broker) Routes() (r Routes, _ error) {
	err := b.whileCommitted(func() {
		r = Routes{Version: b.catalog.mapVersion, Placements: b.Placements(), Keys: map[string]string{}}
		r.Layout, _ = b.Layout()
		for key := range b.records {
			if key.Kind == KindAccessKey {
				r.Keys[key.Name] = key.VHost
			} else if key.Kind == KindUser && key.isInMap() {
				r.ColonUsers = append(r.ColonUsers, key.User)
			}
		}
	})
	return r, err
}
