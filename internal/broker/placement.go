package broker

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/shard"
)

// This file has the records that say which shard of a cluster has which vhost. Only shard 0 changes them.

// Placement says where a vhost is. One that has no such record is in shard 0.
type Placement struct {
	VHost string
	Shard int
	// Move is 0, or else the number of the move that is taking it to the shard To. No two moves have the same.
	Move uint64
	To   int
}

// IsMoving reports whether the vhost is closed, to be copied to another shard.
func (p Placement) IsMoving() bool { return p.Move != 0 }

// Layout is the cluster's nodes and shards. It exists from the time when shard 0 is no longer all that there is.
type Layout struct {
	// Value is only kept by the broker.
	Value string
	// Open are the shards that take vhosts.
	Open []int
}

// arrival says that the store has staged all of a vhost, for a move.
type arrival struct {
	vhost string
	move  uint64
}

func (p Placement) key() Key { return Key{Kind: KindPlacement, VHost: p.VHost} }
func (Layout) key() Key      { return Key{Kind: KindLayout} }
func (a arrival) key() Key   { return Key{Kind: KindArrival, VHost: a.vhost} }

func (Placement) check() error { return nil }
func (Layout) check() error    { return nil }
func (arrival) check() error   { return nil }

// None of them is exported, since they mean nothing in another cluster.
func (Placement) addTo(*Definitions) {}
func (Layout) addTo(*Definitions)    {}
func (arrival) addTo(*Definitions)   {}

func (p Placement) fields() []message.Field {
	return []message.Field{stored.Integer("shard", int64(p.Shard)), stored.Integer("move", int64(p.Move)), stored.Integer("to", int64(p.To))}
}

func (l Layout) fields() []message.Field {
	var open uint64
	for _, id := range l.Open {
		open |= 1 << id
	}
	return []message.Field{stored.Text("value", l.Value), stored.Integer("open", int64(open))}
}

func (a arrival) fields() []message.Field {
	return []message.Field{stored.Integer("move", int64(a.move))}
}

func decodeShardRecord(kind Kind, d stored.Fields) record {
	switch kind {
	case KindPlacement:
		return Placement{d.Text("vhost"), int(d.Integer("shard")), uint64(d.Integer("move")), int(d.Integer("to"))}
	case KindArrival:
		return arrival{d.Text("vhost"), uint64(d.Integer("move"))}
	}
	l := Layout{Value: d.Text("value")}
	for open := uint64(d.Integer("open")); open != 0; open &= open - 1 {
		l.Open = append(l.Open, bits.TrailingZeros64(open))
	}
	return l
}

func errElsewhere(vhost string) error {
	return fault.Unavailable.Errorf("vhost '%s' is moving to another shard, or has just moved: try again", vhost)
}

// Shard returns the number of this one.
func (b *Broker) Shard() int { return b.catalog.shard }

// NewSerial returns a number that is higher than any id which a shard that has been removed gave out, and unlike any other serial.
func (b *Broker) NewSerial() uint64 { return b.shard.Store().NewID() }

// Layout returns the cluster's, on shard 0.
func (b *Broker) Layout() (_ Layout, exists bool) { return lookup[Layout](b, Key{Kind: KindLayout}) }

// SetLayout refuses to close a shard that has a vhost, or is about to get one.
func (b *Broker) SetLayout(l Layout) error {
	b.administering.Lock()
	defer b.administering.Unlock()
	for _, p := range b.Placements() {
		for _, id := range []int{p.Shard, p.To} {
			if !slices.Contains(l.Open, id) {
				return fault.Precondition.Errorf("shard %d is not empty: move or delete its vhosts first, such as '%s'", id, p.VHost)
			}
		}
	}
	return b.shard.Change(func(c *shard.Change) error {
		b.putRecord(c, b.identify(l))
		return nil
	})
}

// identify gives a record the id of the one that it replaces, or a new one. The caller holds administering.
func (b *Broker) identify(r record) identified {
	if id := b.records[r.key()].id; id != 0 {
		return identified{id, r}
	}
	return identified{b.shard.Store().NewID(), r}
}

// putRecord stores one that gives no rights, and that no queue is governed by.
func (b *Broker) putRecord(c *shard.Change, r identified) {
	c.Define(r.id, encodeRecord(r.record))
	b.noteInCatalog(c, []identified{r}, false)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.records[r.key()] = r
}

func (b *Broker) placementLocked(vhost string) Placement {
	p, _ := b.records[Key{Kind: KindPlacement, VHost: vhost}].record.(Placement)
	p.VHost = vhost
	return p
}

// Placement returns that of a vhost, if it exists.
func (b *Broker) Placement(vhost string) (_ Placement, exists bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.placementLocked(vhost), b.records[Key{Kind: KindVHost, VHost: vhost}].id != 0
}

// Placements returns one for each vhost of the cluster, in order of name.
func (b *Broker) Placements() (all []Placement) {
	b.mu.RLock()
	for key := range b.records {
		if key.Kind == KindVHost {
			all = append(all, b.placementLocked(key.VHost))
		}
	}
	b.mu.RUnlock()
	slices.SortFunc(all, func(a, b Placement) int { return cmp.Compare(a.VHost, b.VHost) })
	return all
}

// PlaceNew gives each new vhost that lacks a placement one in the shard with the fewest. Apply does so by itself.
func (b *Broker) PlaceNew(d Definitions) Definitions {
	layout, isSharded := b.Layout()
	if !isSharded || len(d.VHosts) == 0 {
		return d
	}
	counts, isPlaced := map[int]int{}, map[string]bool{}
	for _, p := range append(b.Placements(), d.Placements...) {
		counts[p.Shard]++
		isPlaced[p.VHost] = true
	}
	d.Placements = slices.Clone(d.Placements)
	for _, v := range d.VHosts {
		if !isPlaced[v.Name] {
			emptiest := slices.MinFunc(layout.Open, func(a, b int) int { return counts[a] - counts[b] })
			d.Placements = append(d.Placements, Placement{VHost: v.Name, Shard: emptiest})
			counts[emptiest]++
			isPlaced[v.Name] = true
		}
	}
	return d
}

func (b *Broker) checkNewPlacement(p Placement) error {
	if now, exists := b.Placement(p.VHost); exists && now != p {
		return fault.Precondition.Errorf("it is in shard %d already, and only a move changes that", now.Shard)
	}
	if p.Shard == b.catalog.shard {
		return nil
	}
	return b.checkOpen(p.Shard)
}

func (b *Broker) checkOpen(id int) error {
	if layout, _ := b.Layout(); id != 0 && !slices.Contains(layout.Open, id) {
		return fault.Precondition.Errorf("there is no shard %d", id)
	}
	return nil
}

// livesWithVHost reports whether a record is only in the shard of its vhost, and moves with that.
func (k Key) livesWithVHost() bool {
	switch k.Kind {
	case KindPolicy, KindOperatorPolicy, KindShovel, KindUpstream:
		return true
	default:
		return k.Kind == KindLimit && k.VHost != ""
	}
}

// isInCatalog reports whether every shard has a copy of a record.
func (k Key) isInCatalog() bool {
	return !k.livesWithVHost() && k.Kind != KindImport && k.Kind != KindLayout && k.Kind != KindArrival
}

// ShardOf returns a function that tells where a vhost will be once some definitions are applied. For an unknown one it gives 0.
func (b *Broker) ShardOf(d Definitions) func(vhost string) int {
	planned := map[string]int{}
	for _, p := range append(b.Placements(), d.Placements...) {
		planned[p.VHost] = p.Shard
	}
	return func(vhost string) int { return planned[vhost] }
}
