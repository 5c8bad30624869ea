package sharding

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/cluster"
)

// This file passes the catalog on. Each shard has a goroutine that sends it what it lacks, and tries
// again for as long as that fails. So a shard that is away holds up no other.

const (
	// spreadPatience is how long a change waits for a shard that has a leader, and mapPatience for a node to fetch the map.
	spreadPatience, mapPatience = 10 * time.Second, time.Second
)

type spread struct {
	mu      sync.Mutex
	version uint64
	// shards are by serial.
	shards map[uint64]*follower
	// news is closed and replaced when the version rises, or a shard has answered.
	news chan struct{}
}

type follower struct {
	stop context.CancelFunc
	has  uint64
}

func (s *spread) announceLocked() {
	close(s.news)
	s.news = make(chan struct{})
}

// offer has a version sent to all shards of a map.
func (k *Keeper) offer(version uint64, m *cluster.Map) {
	s := &k.spread
	s.mu.Lock()
	defer s.mu.Unlock()
	if k.life.Err() != nil || m != k.node.Map() {
		return // whoever has published the newer map comes here too
	}
	before := s.shards
	s.version, s.shards = max(s.version, version), map[uint64]*follower{}
	for _, shard := range m.Shards[1:] {
		f := before[shard.Serial]
		delete(before, shard.Serial)
		if f == nil {
			ctx, stop := context.WithCancel(k.life)
			f = &follower{stop: stop}
			k.running.Go(func() { k.keepFollowing(ctx, shard.ID, f) })
		}
		s.shards[shard.Serial] = f
	}
	for _, gone := range before {
		gone.stop()
	}
	s.announceLocked()
}

func (k *Keeper) keepFollowing(ctx context.Context, shard int, f *follower) {
	s := &k.spread
	for isKnown := false; ctx.Err() == nil; {
		s.mu.Lock()
		has, wanted, news := f.has, s.version, s.news
		s.mu.Unlock()
		if has >= wanted {
			select {
			case <-news:
			case <-ctx.Done():
			}
			continue
		}
		// An empty update only asks which version the shard has.
		var update broker.CatalogUpdate
		var err error
		if isKnown {
			update, err = k.broker.CatalogSince(has)
		}
		if err == nil {
			has, err = followCall.On(ctx, k.peers, shard, update)
		}
		isKnown = err == nil
		if err != nil {
			pause(ctx, tendPause)
			continue
		}
		s.mu.Lock()
		f.has = has
		s.announceLocked()
		s.mu.Unlock()
	}
}

// hasVersion also returns a channel that is closed when the answer may have changed.
func (k *Keeper) hasVersion(shard cluster.Shard, version uint64) (bool, <-chan struct{}) {
	s := &k.spread
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.shards[shard.Serial]
	return shard.ID == 0 || f != nil && f.has >= version, s.news
}

// Spread returns when every shard has the catalog as it is now. Otherwise its error names the shards
// that lack it, which get it as soon as they can. It also gives the nodes a moment to fetch the map.
func (k *Keeper) Spread(ctx context.Context) error {
	if k.node.Map() == nil {
		return nil
	}
	err := k.spreadTo(ctx, k.peers.Shards())
	m := k.node.Map()
	isBehind := func(p cluster.Peer) bool { return p.Running && p.MapVersion < m.Version }
	for start := time.Now(); slices.ContainsFunc(k.node.Peers(m), isBehind) && time.Since(start) < mapPatience; {
		if !pause(ctx, time.Millisecond) {
			break
		}
	}
	return err
}

func (k *Keeper) spreadTo(ctx context.Context, ids []int) error {
	version, _, err := k.broker.CatalogVersions()
	if err != nil {
		return fault.Unavailable.Errorf("shard 0 has lost its leader")
	}
	k.publish()
	ctx, cancel := context.WithTimeout(ctx, spreadPatience)
	defer cancel()
	defer context.AfterFunc(k.life, cancel)()
	_, failures := Each(ids, func(id int) (none struct{}, _ error) {
		for {
			shard, exists := k.node.Map().Shard(id)
			if !exists {
				return none, nil
			}
			has, news := k.hasVersion(*shard, version)
			if has {
				return none, nil
			} else if ctx.Err() != nil || k.node.Unserved(id) > ElectionPatience {
				return none, fmt.Errorf("shard %d cannot be reached", id)
			}
			select {
			case <-news:
			case <-time.After(tendPause):
			}
		}
	})
	return JoinFailures(failures)
}
