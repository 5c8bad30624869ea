package server

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/store"
)

// A single node runs one Server for the life of the process. A node of a cluster runs one only
// while it leads, because the broker's memory is right only as long as no other node writes to
// the store. So each term as leader, which package cluster calls an office, gets a new Server
// that recovers from the replica as after a restart, and the end of the term drops it whole:
//
//	follower ──elected──▶ recover and serve ──deposed, resigning or stopping──▶ stop the Server
//	    ▲                                                                              │
//	    └──────────────────────────────────────────────────────────────────────────────┘
//
// The ports stay open throughout, or clients would be turned away with no reason given. They
// belong to the Member, which hands each connection to the Server of the moment or relays it
// to the leader (see relay.go). The alarm, the certificates and the other parts of process
// outlast a term too. Nothing that points into a broker may, its shares of memory included.

// Member is a node of a cluster. While it leads it runs a Server, and otherwise it relays its clients to the leader's.
type Member struct {
	*process
	config    Config
	node      *cluster.Node
	listeners []listener
	refuser   *refuser
	// imported is set once this process has imported the definitions. It matters only
	// in a cluster that is being upgraded, which cannot store that it has imported them.
	imported bool
	// joined is closed once node is set.
	joined chan struct{}
	// broker is the running Server's, and nil while there is none. Whoever uses it holds inOffice shared.
	inOffice sync.RWMutex
	broker   *broker.Broker
	// handoffs are the running Server's listeners by protocol, and nil while there is none.
	handoffs atomic.Pointer[map[string]*handoffListener]

	stopping   context.Context
	beginStop  context.CancelFunc
	failed     chan struct{}
	failure    error // set before failed is closed
	background sync.WaitGroup
	accepting  sync.WaitGroup
	routing    sync.WaitGroup
}

// Join opens the data folder and listens. The cluster forms, or takes the node in, meanwhile.
func Join(config Config) (_ *Member, err error) {
	m := &Member{config: config, failed: make(chan struct{}), joined: make(chan struct{})}
	m.stopping, m.beginStop = context.WithCancel(context.Background())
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
		Folder: config.storeOptions().Folder(), Callers: config.descriptors().callers, AcceptorFor: m.relayedHandoff, Answer: m.answer, Log: config.Log,
	})
	if err != nil {
		closeAll(m.listeners)
		return nil, err
	}
	close(m.joined)
	m.background.Go(func() { m.reportResources(m.stopping) })
	disk := &diskWatch{spare: m.node.Replica.Spare, limit: config.DiskFreeLimit, log: config.Log, tell: m.noteDisk}
	disk.check()
	m.background.Go(func() { disk.run(m.stopping.Done()) })
	m.refuser = newRefuser(m.certificates, &leaderless{Member: m, passwords: access.NewVerifier()}, config.Log)
	m.background.Go(m.serveOffices)
	for _, l := range m.listeners {
		m.accepting.Go(func() {
			socket.Accept(l, config.Log, func(conn net.Conn) { m.routing.Go(func() { m.route(l, socket.SlotOf(conn)) }) })
		})
		l.announce(config.Log)
	}
	return m, nil
}

// noteDisk blocks publishers while any running node is low on disk, since each must store all that they send.
func (m *Member) noteDisk(low bool) {
	m.node.SetLowOnDisk(low)
	nodes := m.node.Nodes()
	other := slices.IndexFunc(nodes, func(n cluster.Status) bool { return n.LowOnDisk && !n.Leader })
	if m.alarm.Set(alarm.Disk, low || other >= 0) && other >= 0 {
		m.log.Warn().Str("node", nodes[other].Name).Msg("another node's disk space is low: publishers are blocked")
	}
}

// serveOffices runs a Server for each office that the node gets.
func (m *Member) serveOffices() {
	for {
		select {
		case office := <-m.node.Offices():
			m.failure = m.serve(office)
			if m.failure != nil {
				close(m.failed)
				return
			}
		case <-m.node.Failed():
			close(m.failed)
			return
		case <-m.stopping.Done():
			return
		}
	}
}

// serve runs a Server until the office ends. An error means that the node cannot go on.
func (m *Member) serve(office *cluster.Office) error {
	config, handoffs := m.config, map[string]*handoffListener{}
	config.node, config.office = m.node, office
	if m.imported {
		config.DefinitionsFile = ""
	}
	s, err := m.start(config, func() (listeners []listener, _ error) {
		for _, l := range m.listeners {
			handoffs[l.protocol] = newHandoffListener(l.Addr())
			listeners = append(listeners, listener{handoffs[l.protocol], l.protocol})
		}
		return listeners, nil
	})
	if err == nil {
		m.imported = true
		m.handoffs.Store(&handoffs)
		m.offerBroker(s.broker)
		m.log.Info().Msg("serving clients as the leader")
		s.watching.Go(func() { m.raiseFormat(s.broker) })
		select {
		case <-office.Ended():
			s.broker.Fail(cluster.ErrDeposed) // the replica is now another leader's to change
		case <-office.Resigning():
		case <-s.Failed():
		case <-m.stopping.Done():
		}
		m.handoffs.Store(nil)
		m.offerBroker(nil)
		err = s.Stop()
		m.log.Info().Msg("no longer serving clients")
	}
	select {
	case <-office.Ended():
		return nil // a Server that is deposed fails its writes, which is no fault of this node
	default:
	}
	// A node that is stopping hands over the lead by itself.
	if err == nil && m.stopping.Err() == nil {
		office.Vacate()
	}
	return err
}

// Failed is closed if the node cannot go on. Stop then returns why.
func (m *Member) Failed() <-chan struct{} { return m.failed }

// Stop closes the clients, hands over the lead if this node has it, and closes the data folder.
func (m *Member) Stop() error {
	closeAll(m.listeners)
	m.accepting.Wait()
	m.beginStop()
	m.background.Wait()
	m.refuser.stop()
	err := m.node.Stop()
	m.routing.Wait() // the end of the process would reset the clients that are still being closed
	return cmp.Or(err, m.failure)
}

// Recover makes the folder of a cluster's last node that of a single node.
func Recover(dataDir string) error {
	return cluster.Recover(store.Options{Dir: dataDir, MemTableSize: maxMemTable, OpenFiles: store.MinOpenFiles, Log: zerolog.Nop()}.Folder())
}
