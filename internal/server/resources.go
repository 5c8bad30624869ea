package server

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/server/memory"
	"github.com/cairnmq/cairnmq/internal/sharding"
	"github.com/cairnmq/cairnmq/store"
	"github.com/cairnmq/cairnmq/store/kv"
)

// This file divides a node's memory, file descriptors and alarms among its shards.

const (
	// The write buffers of the replicas of shards other than 0 take a quarter of the memory limit between them.
	shardsMemoryShare = 4
	// A replica has three write buffers, and a cache that is as large as one.
	buffersPerReplica = 4
	minMemTable       = 512 << 10
	// descriptorsPerPeer are for the links that a cluster with a map has beside those of shard 0.
	descriptorsPerPeer = 8
)

// shardFolder sizes one more replica. Pebble's buffers cannot shrink once it is open, so each leaves most of what is free to later ones.
func (m *Member) shardFolder(replicas int) (_ kv.Options, release func()) {
	const takenPart = 6
	m.mu.Lock()
	defer m.mu.Unlock()
	pool := m.config.MemoryLimit / shardsMemoryShare
	options := m.config.storeOptions()
	options.MemTableSize = min(max(min((pool-m.shardMemory)/takenPart, pool/int64(max(replicas, 1)))/buffersPerReplica, minMemTable), maxMemTable)
	options.OpenFiles = store.MinOpenFiles
	take := func(sign int64) {
		m.shardMemory += sign * buffersPerReplica * options.MemTableSize
		m.heapLimit.Add(-sign * options.OffHeap())
		m.sockets.SetAside(int(sign) * sharding.DescriptorsPerReplica)
	}
	take(1)
	return options.Folder(), func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		take(-1)
	}
}

// noteDisk blocks a shard's publishers while any running node that has a replica of it is low on disk, since each must store all that they send.
func (m *Member) noteDisk(low bool) {
	m.node.SetLowOnDisk(low)
	nodes := m.node.Nodes()
	other := slices.IndexFunc(nodes, func(n cluster.Status) bool { return n.LowOnDisk && !n.Leader })
	if m.alarm.Set(alarm.Disk, low || other >= 0) && other >= 0 {
		m.log.Warn().Str("node", nodes[other].Name).Msg("another node's disk space is low: publishers are blocked")
	}
	var terms []*term
	for _, s := range m.runningServers() {
		if s.broker.Shard() != 0 {
			terms = append(terms, s.term)
		}
	}
	m.raiseAlarm(terms...)
}

// raiseAlarm brings the alarms of shards other than 0 into line with this node's memory, and with their nodes' disks.
func (m *Member) raiseAlarm(terms ...*term) {
	if len(terms) == 0 {
		return
	}
	current := m.node.Map()
	low := slices.DeleteFunc(m.node.Peers(current), func(p cluster.Peer) bool { return !p.LowOnDisk })
	for _, t := range terms {
		t.alarm.Set(alarm.Memory, m.alarm.ShortOf(alarm.Memory))
		i := slices.IndexFunc(low, func(p cluster.Peer) bool { return slices.Contains(current.ShardsOn(p.Name), t.group.Shard()) })
		if t.alarm.Set(alarm.Disk, i >= 0) && i >= 0 {
			m.log.Warn().Int("shard", t.group.Shard()).Str("node", low[i].Name).Msg("disk space is low on a node of a shard: its publishers are blocked")
		}
	}
}

// reportResources tells the other nodes of this one's, until it stops.
func (m *Member) reportResources(ctx context.Context) {
	ticker := time.NewTicker(resourcesPause)
	defer ticker.Stop()
	for started, setAside := time.Now(), 0; ctx.Err() == nil; {
		if current := m.node.Map(); current != nil {
			forPeers := descriptorsPerPeer * len(current.Nodes)
			m.sockets.SetAside(forPeers - setAside)
			setAside = forPeers
		}
		d := m.descriptors(m.config)
		r := cluster.Resources{
			UptimeMillis: time.Since(started).Milliseconds(), Processors: min(runtime.GOMAXPROCS(0), runtime.NumCPU()),
			MemoryUsed: memory.Used(), MemoryLimit: m.config.MemoryLimit, MemoryAlarm: m.alarm.ShortOf(alarm.Memory), DiskFreeLimit: m.config.DiskFreeLimit,
			Descriptors: d.Open, DescriptorLimit: d.Limit, Sockets: d.Clients, SocketLimit: d.MaxClients,
		}
		r.DiskUsed, r.DiskFree = m.node.Replica.FolderUsage()
		m.node.SetResources(r)
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}
