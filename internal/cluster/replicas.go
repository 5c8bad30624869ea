package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/store/kv"
)

// This file keeps a node's replicas in line with the map. It opens one for each shard that the node is
// to have, and has it ask the shard's leader to let it in. It removes one only when the leader reports
// that the group has let it go, or when the shard is gone. follow.go is the leader's side.
//
// A replica that is removed and later made again has a new Raft id, since it has forgotten its votes.

var errRemoved = errors.New("the replica has been removed")

type replicas struct {
	// all has shard 0's group first. It is replaced as a whole, under mu.
	all atomic.Pointer[[]*Group]
	mu  sync.Mutex
	// tending is held by whoever opens or closes one. It guards release, which is by serial.
	tending sync.Mutex
	release map[uint64]func()
	changed chan struct{}
}

// Groups returns this node's, with that of shard 0 first. The caller must not change the slice.
func (n *Node) Groups() []*Group {
	if all := n.replicas.all.Load(); all != nil {
		return *all
	}
	return []*Group{n.Group}
}

func (n *Node) setGroups(all []*Group) {
	n.replicas.mu.Lock()
	defer n.replicas.mu.Unlock()
	n.replicas.all.Store(&all)
}

func (n *Node) groupWithSerial(serial uint64) *Group {
	for _, g := range n.Groups() {
		if g.serial == serial {
			return g
		}
	}
	return nil
}

func (n *Node) groupWithID(id uint64) *Group {
	for _, g := range n.Groups()[1:] {
		if g.identity.Load().ID == id {
			return g
		}
	}
	return nil
}

// useGroup keeps a group's folder open until release is called. It returns nil if the node has no such group.
func (n *Node) useGroup(serial uint64) (_ *Group, release func()) {
	n.replicas.mu.Lock()
	defer n.replicas.mu.Unlock()
	g := n.groupWithSerial(serial)
	if g == nil || g.life.Err() != nil {
		return nil, nil
	}
	g.running.Add(1)
	return g, g.running.Done
}

// WithReplica runs a function on one of this node's replicas that has data, and reports false if there is none.
func (n *Node) WithReplica(use func(*kv.Replica)) bool {
	for _, candidate := range n.Groups() {
		if g, release := n.useGroup(candidate.serial); g != nil {
			hasData, _ := g.Replica.HasData() // one that cannot be read is of no use either
			if hasData {
				use(g.Replica)
			}
			release()
			if hasData {
				return true
			}
		}
	}
	return false
}

// logSize is for each of the node's replicas.
func (n *Node) logSize() int64 { return n.config.LogSize / int64(len(n.Groups())) }

func folderName(shard int, serial uint64) string { return fmt.Sprintf("%d-%d", shard, serial) }

func parseFolderName(name string) (shard int, serial uint64, valid bool) {
	_, err := fmt.Sscanf(name, "%d-%d", &shard, &serial)
	return shard, serial, err == nil && name == folderName(shard, serial)
}

// keepReplicas returns when the node stops, or cannot open or remove a replica.
func (n *Node) keepReplicas() error {
	var tidied *Map
	for {
		if m := n.Map(); m != nil {
			if err := n.tendReplicas(m, m != tidied); err != nil {
				return err
			}
			tidied = m
		}
		select {
		case <-n.replicas.changed:
		case <-time.After(joinPause):
		case <-n.life.Done():
			return context.Cause(n.life)
		}
	}
}

func (n *Node) tendReplicas(m *Map, isNew bool) error {
	n.replicas.tending.Lock()
	defer n.replicas.tending.Unlock()
	if isNew {
		n.reportTo(m)
		n.dismissSharedSenders(m)
		if err := n.openStored(m); err != nil {
			return err
		}
	}
	for _, g := range n.Groups() {
		var err error
		switch shard, exists := m.withSerial(g.serial); {
		case exists && slices.Contains(shard.Nodes, n.config.Name):
			n.askToJoin(g, m)
		case exists && !n.isReleased(g, shard):
		case g.serial == 0:
			err = g.ask((*core).retire)
		default:
			err = n.removeReplica(g)
		}
		if err != nil {
			return err
		}
	}
	for _, shard := range m.Shards {
		if slices.Contains(shard.Nodes, n.config.Name) && n.groupWithSerial(shard.Serial) == nil {
			if err := n.openReplica(m, shard); err != nil {
				return err
			}
		}
	}
	return nil
}

// openStored opens the replicas that an earlier run has left, and removes those of shards that are gone.
func (n *Node) openStored(m *Map) error {
	names, err := n.shardsFolder().List()
	for i := 0; err == nil && i < len(names); i++ {
		_, serial, isReplica := parseFolderName(names[i])
		switch shard, exists := m.withSerial(serial); {
		case isReplica && n.groupWithSerial(serial) != nil:
		case isReplica && exists:
			err = n.openReplica(m, *shard)
		// A map that is older than a shard knows nothing of it.
		case isReplica && serial < m.Version, strings.HasSuffix(names[i], kv.Removed):
			err = n.shardsFolder().RemoveFolder(names[i])
		}
	}
	return err
}

func (n *Node) openReplica(m *Map, shard Shard) (err error) {
	if n.life.Err() != nil {
		return context.Cause(n.life)
	}
	name := folderName(shard.ID, shard.Serial)
	if err := n.shardsFolder().MakeFolder(name); err != nil {
		return err
	}
	g := &Group{node: n, shard: shard.ID, serial: shard.Serial, config: n.config, end: n.end}
	folder, release := n.config.ShardFolder(len(m.ShardsOn(n.config.Name)))
	g.config.Folder, g.config.Log = folder, n.config.Log.With().Int("shard", shard.ID).Logger()
	g.config.Folder.Dir = n.shardsFolder().Path(name)
	if err := g.open(); err != nil {
		return err
	}
	g.raftLog.recentLimit = int(min(recentBytes, folder.MemTableSize))
	g.life, g.cancel = context.WithCancelCause(n.life)

	var c *core
	if g.identity.Load() == nil {
		err = g.become(n.identityIn(m, shard))
	}
	if err == nil {
		c, err = newCore(g)
	}
	if err != nil {
		return errors.Join(err, g.closeFolder())
	}
	c.publishView()
	g.running.Go(func() { _ = c.run() }) // a failure has ended the node
	g.running.Go(g.watchDisks)
	g.running.Go(func() { n.config.Serve(g) })
	n.replicas.release[g.serial] = release
	n.setGroups(append(slices.Clone(n.Groups()), g))
	return nil
}

// identityIn returns that of a new replica, which founds its shard or else waits to be let in.
func (n *Node) identityIn(m *Map, shard Shard) identity {
	self := identity{Cluster: n.Cluster(), Name: n.config.Name, ID: newID()}
	if shard.Founder == nil || *shard.Founder != (Founder{n.config.Name, n.run}) {
		return self
	}
	self.First, self.FirstFormat = &roster{Founding: true, Plan: shard.Plan}, n.reads()
	for _, name := range shard.Nodes {
		one := m.member(name)
		if name == self.Name {
			one.ID, one.Voter = self.ID, true
		}
		self.First.Members = append(self.First.Members, one)
	}
	return self
}

// askToJoin calls a shard's leader, in the background, if that does not speak to this replica.
func (n *Node) askToJoin(g *Group, m *Map) {
	led, found := n.leadOf(g.serial)
	if g.isLed() || !found || g.joining.Swap(true) {
		return
	}
	g.running.Go(func() {
		defer g.joining.Store(false)
		// The leader refuses while it is busy with another change, or has not seen the map yet. The next round asks again.
		if l, _, err := g.call(g.life, m.member(led.node), request{Purpose: toJoin}); err == nil {
			_ = l.Close()
		}
	})
}

// isReleased reports whether a shard's group has let go of a replica that the map no longer wants.
func (n *Node) isReleased(g *Group, shard *Shard) bool {
	led, found := n.leadOf(g.serial)
	isEmpty := g.serial == 0 && len(g.view.Load().roster.Members) == 0
	return found && !isEmpty && led.Plan == shard.Plan && !slices.Contains(led.IDs, g.identity.Load().ID)
}

func (n *Node) removeReplica(g *Group) error {
	n.setGroups(slices.DeleteFunc(slices.Clone(n.Groups()), func(other *Group) bool { return other == g }))
	g.cancel(errRemoved)
	if err := g.close(); err != nil {
		return err
	}
	n.replicas.release[g.serial]()
	delete(n.replicas.release, g.serial)
	g.config.Log.Info().Msg("removing this node's replica of a shard")
	return n.shardsFolder().RemoveFolder(folderName(g.shard, g.serial))
}

// closeReplicas is for a node whose life has ended. It leaves shard 0 open.
func (n *Node) closeReplicas() error {
	n.replicas.tending.Lock()
	defer n.replicas.tending.Unlock()
	others := n.Groups()[1:]
	n.setGroups([]*Group{n.Group})
	failures := make([]error, len(others))
	var closing sync.WaitGroup
	for i, g := range others {
		closing.Go(func() { failures[i] = g.close() })
	}
	closing.Wait()
	return errors.Join(failures...)
}
