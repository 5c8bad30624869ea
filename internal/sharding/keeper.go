package sharding

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/cluster"
)

// tendPause is the time between two looks at how the cluster is doing, and idlePause that while nothing is under way.
const tendPause, idlePause = 100 * time.Millisecond, time.Second

// Keeper runs on the leader of shard 0. In a cluster without a map it does nothing until it is asked for a shard.
type Keeper struct {
	broker *broker.Broker
	peers  *Peers
	node   *cluster.Node
	log    zerolog.Logger

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	// editing is held by whoever reads the layout in order to change it.
	editing sync.Mutex
	// switching is held while a vhost passes from one shard to another. Who holds it shared finds each vhost in one shard.
	switching sync.RWMutex
	// copied is the bytes of the move that is under way.
	copied atomic.Int64

	spread spread
}

// StartKeeper returns one that works in the background until Stop.
func StartKeeper(b *broker.Broker, p *Peers, log zerolog.Logger) *Keeper {
	k := &Keeper{broker: b, peers: p, node: p.Node, log: log}
	k.spread.shards, k.spread.news = map[uint64]*follower{}, make(chan struct{})
	k.life, k.end = context.WithCancel(context.Background())
	k.publish()
	k.running.Go(k.run)
	return k
}

// Stop returns when nothing is running. What was under way is taken up by the next Keeper.
func (k *Keeper) Stop() {
	k.spread.mu.Lock()
	k.end()
	k.spread.mu.Unlock()
	k.running.Wait()
}

func (k *Keeper) run() {
	for isTending := false; ; k.publish() {
		if !isTending && k.node.Map() != nil {
			isTending = true
			k.running.Go(k.keepMoving)
			k.running.Go(k.keepTending)
		}
		select {
		case <-k.broker.CatalogChanged():
		case <-k.life.Done():
			return
		}
	}
}

// pause reports false if a context ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// rest returns after a time, or as soon as there is a newer map than one. It reports false if the Keeper has stopped.
func (k *Keeper) rest(d time.Duration, seen *cluster.Map) bool {
	for timeout := time.After(d); ; {
		_, news := k.hasVersion(cluster.Shard{}, 0)
		if k.node.Map() != seen {
			return k.life.Err() == nil
		}
		select {
		case <-news:
		case <-timeout:
			return true
		case <-k.life.Done():
			return false
		}
	}
}

// publish gives this node the map that shard 0 has committed, and has the catalog passed on.
func (k *Keeper) publish() {
	version, mapVersion, err := k.broker.CatalogVersions()
	if err != nil || version == 0 {
		return // the broker is stopping, or has no layout
	}
	if m := k.node.Map(); m == nil || m.Version < mapVersion {
		routes, err := k.broker.Routes()
		if err != nil {
			return
		}
		k.node.Publish(mapOf(routes))
	}
	if m := k.node.Map(); m != nil {
		k.offer(version, m)
	}
}

func mapOf(routes broker.Routes) *cluster.Map {
	m := &cluster.Map{Version: routes.Version, Layout: decodeLayout(routes.Layout), VHosts: map[string]cluster.Home{}, Keys: routes.Keys, ColonUsers: routes.ColonUsers}
	for _, p := range routes.Placements {
		home := cluster.Home{Shard: p.Shard}
		if p.IsMoving() {
			home.MovingTo = &p.To
		}
		m.VHosts[p.VHost] = home
	}
	return m
}

func decodeLayout(stored broker.Layout) (l cluster.Layout) {
	_ = json.Unmarshal([]byte(stored.Value), &l) // setLayout has written it
	return l
}

// layout returns a copy of the stored one. The caller holds editing.
func (k *Keeper) layout() (_ cluster.Layout, exists bool) {
	stored, exists := k.broker.Layout()
	return decodeLayout(stored), exists
}

// setLayout needs the caller to hold editing.
func (k *Keeper) setLayout(l cluster.Layout) error {
	slices.SortFunc(l.Nodes, func(a, b cluster.MapNode) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(l.Shards, func(a, b cluster.Shard) int { return a.ID - b.ID })
	text, _ := json.Marshal(l) // it has only texts and numbers
	defer k.publish()
	return k.broker.SetLayout(broker.Layout{Value: string(text), Open: openShards(&l)})
}

// Steady keeps every vhost in the shard that has it, until release is called. Moves wait meanwhile, so that must be soon.
func (k *Keeper) Steady() (release func()) {
	k.switching.RLock()
	return sync.OnceFunc(k.switching.RUnlock)
}

// Backup opens one of all shards. Nobody may add or delete a vhost until it returns. The parts stay open until the context ends.
func (k *Keeper) Backup(ctx context.Context) (write func(io.Writer) error, _ error) {
	defer k.Steady()()
	if err := k.Spread(ctx); err != nil {
		return nil, err
	}
	parts, failures := Each(k.peers.Shards(), func(shard int) (io.ReadCloser, error) { return backupCall.Open(ctx, k.peers, shard, struct{}{}) })
	var readers []io.Reader
	for _, part := range parts {
		if part != nil {
			readers = append(readers, part)
			context.AfterFunc(ctx, func() { _ = part.Close() })
		}
	}
	return func(w io.Writer) error { return broker.JoinBackup(w, readers...) }, JoinFailures(failures)
}

// JoinFailures returns one fault.Unavailable with the texts of all that are not nil, or nil.
func JoinFailures(failures []error) error {
	var texts []string
	for _, err := range failures {
		if err != nil {
			texts = append(texts, err.Error())
		}
	}
	if len(texts) == 0 {
		return nil
	}
	return fault.Unavailable.Errorf("%s", strings.Join(texts, "; "))
}
