package broker

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/store"
)

// holdings are what one shard has as of one commit, sorted by where it belongs.
type holdings struct {
	*store.Snapshot
	// version is that of its catalog, which isPartial if the shard had only begun to apply that.
	version   uint64
	isPartial bool
	// common is the catalog without its placements, and the marks of imports. trail is the audit trail.
	common, trail []store.Definition
	placements    map[string]Placement
	// vhosts are those that are placed in this shard.
	vhosts map[string]*vhostHoldings
	// vhostIDs has all vhosts of the cluster.
	vhostIDs map[string]uint64
}

type vhostHoldings struct {
	definitions []store.Definition
	// owners are the ids that may have messages or other records.
	owners []uint64
}

func openHoldings(s *store.Store, shard int) (*holdings, error) {
	snapshot, err := s.Snapshot()
	if err != nil {
		return nil, err
	}
	h := &holdings{Snapshot: snapshot, placements: map[string]Placement{}, vhosts: map[string]*vhostHoldings{}, vhostIDs: map[string]uint64{}}
	if err := snapshot.Definitions(h.add); err != nil {
		snapshot.Close()
		return nil, err
	}
	// The rest is of vhosts that have been deleted or have left, and are still being emptied.
	maps.DeleteFunc(h.vhosts, func(name string, _ *vhostHoldings) bool {
		return h.vhostIDs[name] == 0 || h.placements[name].Shard != shard
	})
	return h, nil
}

func (h *holdings) add(definition store.Definition) {
	d := stored.Fields{Table: definition.Fields}
	switch r := decodeRecord(d); {
	case d.Kind() == kindCatalog:
		h.version, h.isPartial = uint64(d.Integer("version")), d.Flag("partial")
	case d.Kind() == kindAudit:
		h.trail = append(h.trail, definition)
	case Kind(d.Kind()) == KindPlacement:
		h.placements[d.Text("vhost")] = r.(Placement)
	case isOfShards(d.Kind()):
	case r == nil || r.key().livesWithVHost():
		v := h.of(d.Text("vhost"))
		v.definitions = append(v.definitions, definition)
		if d.Kind() == kindQueue || d.Kind() == mqttsession.KindSession {
			v.owners = append(v.owners, definition.ID)
		}
	default:
		h.common = append(h.common, definition)
		if vhost, isVHost := r.(VHost); isVHost {
			v := h.of(vhost.Name)
			v.owners, h.vhostIDs[vhost.Name] = append(v.owners, definition.ID), definition.ID
		}
	}
}

func (h *holdings) of(vhost string) *vhostHoldings {
	if h.vhosts[vhost] == nil {
		h.vhosts[vhost] = &vhostHoldings{}
	}
	return h.vhosts[vhost]
}

// extract writes some definitions, and all of some vhosts.
func (h *holdings) extract(w io.Writer, definitions []store.Definition, vhosts []string) error {
	var owners []uint64
	for _, name := range vhosts {
		definitions, owners = append(definitions, h.vhosts[name].definitions...), append(owners, h.vhosts[name].owners...)
	}
	return h.Extract(w, definitions, owners)
}

// BackupPart writes this shard's part of a cluster's backup. It calls begun once the moment that it is of has passed.
func (b *Broker) BackupPart(w io.Writer, begun func()) error {
	h, err := openHoldings(b.shard.Store(), b.catalog.shard)
	if err != nil {
		return err
	}
	defer h.Close()
	begun()
	if b.catalog.shard != 0 {
		h.common = nil
	}
	return h.extract(w, append(h.common, h.trail...), slices.Sorted(maps.Keys(h.vhosts)))
}

// JoinBackup writes a backup from the parts of all shards. They must have had the same vhosts, in the same places.
func JoinBackup(w io.Writer, parts ...io.Reader) error { return store.JoinExtracts(w, parts...) }

// JoinShards writes a backup from the folders that one node has of some shards, by number. They may be of different
// ages, so the newest whole catalog counts. It returns the vhosts whose contents none of them has.
func JoinShards(w io.Writer, folders map[int]store.Options) (empty []string, err error) {
	var all []*holdings
	for shard, folder := range folders {
		s, _, err := store.Open(folder)
		if err != nil {
			return nil, err
		}
		defer func() { _ = s.Close() }() // nothing has been changed
		h, err := openHoldings(s, shard)
		if err != nil {
			return nil, err
		}
		defer h.Close()
		all = append(all, h)
	}
	slices.SortFunc(all, func(a, b *holdings) int { return cmp.Compare(b.version, a.version) })

	newest := max(slices.IndexFunc(all, func(h *holdings) bool { return !h.isPartial }), 0)
	wanted := maps.Clone(all[newest].vhostIDs)
	var parts []io.Reader
	var writers sync.WaitGroup
	defer writers.Wait()
	for i, h := range all {
		var vhosts []string
		for name := range h.vhosts {
			if wanted[name] == h.vhostIDs[name] {
				vhosts = append(vhosts, name)
				delete(wanted, name)
			}
		}
		definitions := h.trail
		if i == newest {
			definitions = append(h.common, h.trail...)
		}
		part, writer := io.Pipe()
		defer func() { _ = part.Close() }()
		writers.Go(func() { writer.CloseWithError(h.extract(writer, definitions, vhosts)) })
		parts = append(parts, part)
	}
	return slices.Sorted(maps.Keys(wanted)), JoinBackup(w, parts...)
}
