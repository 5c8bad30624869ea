package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

// A single node runs one Server for the life of the process. A node of a cluster runs one for each shard
// that it leads, and only while it does, because the broker's memory is right only as long as no other node
// writes to the store. So each term as leader, which package cluster calls an office, gets a new Server
// that recovers from the replica as after a restart, and the end of the term drops it whole:
//
//	follower ──elected──▶ recover and serve ──deposed, resigning or stopping──▶ stop the Server
//	    ▲                                                                              │
//	    └──────────────────────────────────────────────────────────────────────────────┘
//
// The ports stay open throughout, or clients would be turned away with no reason given. They
// belong to the Member, which hands each connection to a Server of the moment or relays it
// to another node (see relay.go). The alarm, the certificates and the other parts of process
// outlast a term too. Nothing that points into a broker may.

// Member is a node of a cluster. It runs a Server for each shard that it leads, and relays the other clients.
type Member struct {
	*process
	config    Config
	node      *cluster.Node
	peers     *sharding.Peers
	listeners []listener
	refuser   *refuser
	entrance  *entrance
	// imported is set once this process has imported the definitions. It matters only
	// in a cluster that is being upgraded, which cannot store that it has imported them.
	imported bool
	// joined is closed once node is set.
	joined chan struct{}

	mu sync.Mutex
	// servers are those that take clients, by the serial of their shard.
	servers map[uint64]*Server
	// shardMemory is what the replicas of shards other than 0 have been given for their write buffers.
	shardMemory int64

	stopping   context.Context
	beginStop  context.CancelFunc
	failed     context.Context
	fail       context.CancelCauseFunc
	background sync.WaitGroup
	accepting  sync.WaitGroup
	routing    sync.WaitGroup
}

// errNodeFailed stands for a failure that the node itself reports when it is stopped.
var errNodeFailed = errors.New("the node has failed")

// Join opens the data folder and listens. The cluster forms, or takes the node in, meanwhile.
func Join(config Config) (_ *Member, err error) {
	m := &Member{config: config, joined: make(chan struct{}), servers: map[uint64]*Server{}}
	m.stopping, m.beginStop = context.WithCancel(context.Background())
	m.failed, m.fail = context.WithCancelCause(context.Background())
	m.process, err = newProcess(config)
	if err != nil {
		return nil, err
	}
	// The file is imported only by a leader. Check it now, so that a bad one stops the start and not each new leader.
	if config.DefinitionsFile != "" {
		if err := tryDefinitions(config); err != nil {
			return nil, fmt.Errorf("--definitions %s: %w", config.DefinitionsFile, err)
		}
	}
	m.listeners, err = m.bind(config)
	if err != nil {
		return nil, err
	}
	m.node, err = cluster.Start(cluster.Config{
		Name: config.Node, Addresses: config.Cluster, Listen: config.ClusterListen, Secret: config.ClusterSecret, LogSize: config.ClusterLogSize,
		Folder: config.storeOptions().Folder(), Callers: config.descriptors().callers, Log: config.Log,
		AcceptorFor: m.acceptorFor, AcceptRequests: m.acceptRequests, Answer: m.answer, ShardFolder: m.shardFolder, Serve: m.serveShard,
	})
	if err != nil {
		closeAll(m.listeners)
		return nil, err
	}
	m.peers = sharding.NewPeers(m.node)
	own := &leaderless{Member: m, passwords: access.NewVerifier()}
	m.refuser, m.entrance = newRefuser(m.certificates, own, config.Log), newEntrance(m, own)
	close(m.joined)

	m.background.Go(func() { m.reportResources(m.stopping) })
	disk := &diskWatch{spare: m.node.Replica.Spare, limit: config.DiskFreeLimit, log: config.Log, tell: m.noteDisk}
	disk.check()
	m.background.Go(func() { disk.run(m.stopping.Done()) })
	m.background.Go(func() {
		m.serveOffices(m.node.Group)
		if m.stopping.Err() == nil {
			m.fail(errNodeFailed)
		}
	})
	for _, l := range m.listeners {
		m.accepting.Go(func() {
			socket.Accept(l, config.Log, func(conn net.Conn) { m.routing.Go(func() { m.route(l, socket.SlotOf(conn)) }) })
		})
		l.announce(config.Log)
	}
	return m, nil
}

// Failed is closed if the node cannot go on. Stop then returns why.
func (m *Member) Failed() <-chan struct{} { return m.failed.Done() }

// Stop closes the clients, hands over the leads that this node has, and closes the data folder.
func (m *Member) Stop() error {
	closeAll(m.listeners)
	m.accepting.Wait()
	m.mu.Lock()
	m.beginStop()
	m.mu.Unlock()
	m.background.Wait()
	m.refuser.stop()
	// The entrance waits for the requests that it has relayed, which must not delay the handovers.
	var entrance sync.WaitGroup
	entrance.Go(m.entrance.stop)
	err := m.node.Stop()
	entrance.Wait()
	m.routing.Wait() // the end of the process would reset the clients that are still being closed
	if failure := context.Cause(m.failed); !errors.Is(failure, errNodeFailed) {
		return cmp.Or(err, failure)
	}
	return err
}
