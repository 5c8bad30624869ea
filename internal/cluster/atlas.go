package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/store/kv"
)

// Each node keeps the newest map in its folder, so that it can run its shards while shard 0 has no leader.
// A map goes from node to node: whoever hears from a node that has a newer one fetches it from there.

const (
	// ShardsFolder is in a node's data folder. It has the map, and a folder for each replica of a shard but 0.
	ShardsFolder = "shards"
	mapFile      = "map.json"
	maxMap       = 256 << 20
)

type atlas struct {
	current atomic.Pointer[Map]
	// storing is held while a map is put in place, and fetching while one is fetched.
	storing, fetching sync.Mutex
}

// Map returns the newest that this node has. It is nil while the cluster is only shard 0, on all its nodes.
func (n *Node) Map() *Map { return n.atlas.current.Load() }

func (n *Node) mapVersion() uint64 {
	if m := n.Map(); m != nil {
		return m.Version
	}
	return 0
}

func (n *Node) shardsFolder() kv.Folder {
	return kv.FolderAt(n.config.Folder.FS, filepath.Join(n.config.Folder.Dir, ShardsFolder))
}

// loadMap passes over one that is damaged, since the others have copies. No replica is opened or removed without a map.
func (n *Node) loadMap() error {
	text, err := n.shardsFolder().ReadFile(mapFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, kv.ErrMalformed):
		n.config.Log.Warn().Msg("the map of shards is damaged: waiting for another node's")
		return nil
	case err != nil:
		return err
	case n.identity.Load() == nil:
		return fmt.Errorf("it has a folder %s, but not the rest of a node's: empty all of it, and the node will join again", ShardsFolder)
	}
	m := &Map{}
	n.atlas.current.Store(m)
	return json.Unmarshal(text, m)
}

// Publish takes up a map, unless this node has one as new, and has it passed on to the others.
func (n *Node) Publish(m *Map) {
	n.atlas.storing.Lock()
	defer n.atlas.storing.Unlock()
	if m.Version <= n.mapVersion() {
		return
	}
	if err := n.shardsFolder().WriteFile(mapFile, encode(m)); err != nil {
		n.end(fmt.Errorf("cannot store the map of shards: %w", err))
		return
	}
	n.expectLeaders(m)
	n.atlas.current.Store(m)
	signal(n.replicas.changed)
	n.reportSoon()
}

// noteMapVersion fetches a node's map, in the background, if that is newer.
func (n *Node) noteMapVersion(version uint64, of member) {
	if version <= n.mapVersion() || !n.atlas.fetching.TryLock() {
		return
	}
	n.running.Go(func() {
		defer n.atlas.fetching.Unlock()
		if m, err := n.fetchMap(of); err == nil { // or else the next report leads to another try
			n.Publish(m)
		}
	})
}

func (n *Node) fetchMap(from member) (*Map, error) {
	l, _, err := n.call(n.life, member{Name: from.Name, Address: from.Address}, request{Purpose: toFetchMap})
	if err != nil {
		return nil, err
	}
	defer func() { _ = l.Close() }()
	_ = l.SetDeadline(time.Now().Add(answerTimeout)) // on a closed link the read fails too
	text, err := readFrame(l, maxMap)
	if err != nil {
		return nil, err
	}
	m := &Map{}
	return m, json.Unmarshal(text, m)
}

func (n *Node) sendMap(l link) error {
	m := n.Map()
	if m == nil {
		return fmt.Errorf("node %s has no map of shards", n.config.Name)
	}
	if l.accept() {
		_ = writeJSON(patientLink{l}, m) // the caller asks again
	}
	return nil
}
