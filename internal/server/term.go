package server

import (
	"maps"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

// term is what a Server has while its node leads a shard.
type term struct {
	member *Member
	group  *cluster.Group
	office *cluster.Office
	shares *budget.Shares
	// alarm is for a shard other than 0, whose publishers only its own nodes' disks can block.
	alarm alarm.Alarm
	// handoffs are the Server's listeners by protocol. They are for a cluster without a map.
	handoffs map[string]*handoffListener
}

// serveShard is serveOffices for a replica that the node has opened by itself.
func (m *Member) serveShard(g *cluster.Group) {
	<-m.joined
	m.mu.Lock()
	isStopping := m.stopping.Err() != nil
	if !isStopping {
		m.background.Add(1)
		defer m.background.Done()
	}
	m.mu.Unlock()
	if !isStopping {
		m.serveOffices(g)
	}
}

// serveOffices runs a Server for each office that the node gets in a group.
func (m *Member) serveOffices(g *cluster.Group) {
	for {
		select {
		case office := <-g.Offices():
			if err := m.serve(g, office); err != nil {
				m.fail(err)
				return
			}
		case <-g.Ended():
			return
		case <-m.stopping.Done():
			return
		}
	}
}

// serve runs a Server until the office ends. An error means that the node cannot go on.
func (m *Member) serve(g *cluster.Group, office *cluster.Office) error {
	shares, leave := m.shares.Part()
	defer leave()
	config, t := m.config, &term{member: m, group: g, office: office, shares: shares, handoffs: map[string]*handoffListener{}}
	config.term = t
	if g.Shard() != 0 {
		config.Log = config.Log.With().Int("shard", g.Shard()).Logger()
		m.raiseAlarm(t)
	} else if m.imported {
		config.DefinitionsFile = ""
	}
	s, err := m.start(config, func() (listeners []listener, _ error) {
		for _, l := range m.listeners {
			t.handoffs[l.protocol] = newHandoffListener(l.Addr())
			listeners = append(listeners, listener{t.handoffs[l.protocol], l.protocol})
		}
		return listeners, nil
	})
	if err == nil {
		err = m.keepServing(s, config)
	}
	select {
	case <-office.Ended():
		return nil // a Server that is deposed fails its writes, which is no fault of this node
	case <-g.Ended():
		return nil
	default:
	}
	// A node that is stopping hands over the lead by itself.
	if err == nil && m.stopping.Err() == nil {
		office.Vacate()
	}
	return err
}

func (m *Member) keepServing(s *Server, config Config) error {
	g, office := s.term.group, s.term.office
	m.setServer(g.Serial(), s)
	config.Log.Info().Msg("serving clients as the leader")
	if g.Shard() == 0 {
		s.watching.Go(func() { m.raiseFormat(s.broker) })
		if _, isSharded := s.broker.Layout(); isSharded && config.DefinitionsFile != "" {
			s.watching.Go(func() { s.importAcrossShards(config) })
		} else {
			m.imported = true
		}
	}
	select {
	case <-office.Ended():
		s.broker.Fail(cluster.ErrDeposed) // the replica is now another leader's to change
	case <-office.Resigning():
	case <-s.Failed():
	case <-m.stopping.Done():
	}
	m.setServer(g.Serial(), nil)
	err := s.Stop()
	config.Log.Info().Msg("no longer serving clients")
	return err
}

// setServer offers one to clients, or with nil takes it back. The messages' share of memory is divided among those that run.
func (m *Member) setServer(serial uint64, s *Server) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.servers, serial)
	if s != nil {
		m.servers[serial] = s
	}
	for _, running := range m.servers {
		running.broker.SetPagingBudget(m.shares.Messages.Limit / int64(len(m.servers)))
	}
}

func (m *Member) runningServers() []*Server {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.servers))
}

// serverOf returns the one that this node runs for a shard, or a fault.Unavailable.
func (m *Member) serverOf(shard int) (*Server, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var s *Server
	if current := m.node.Map(); current == nil && shard == 0 {
		s = m.servers[0]
	} else if current != nil {
		if found, exists := current.Shard(shard); exists {
			s = m.servers[found.Serial]
		}
	}
	if s == nil {
		return nil, fault.Unavailable.Errorf("node %s is not serving shard %d", m.config.Node, shard)
	}
	return s, nil
}

// shovelDialer returns nil on a single node.
func (t *term) shovelDialer() func(vhost, user string) (net.Conn, error) {
	if t == nil {
		return nil
	}
	m := t.member
	return func(vhost, user string) (conn net.Conn, _ error) {
		if m.node.Map() == nil {
			return nil, fault.Unavailable.Errorf("node %s has no map of the shards yet", m.config.Node)
		}
		// A connection is known by its addresses, so each gets a loopback address and a port of its own.
		host := [4]byte{127, byte(rand.Uint()), byte(rand.Uint()), 1}
		client := cluster.Client{
			Protocol: "amqp", VHost: vhost, Reception: &socket.Reception{CertifiedName: user},
			Remote: netip.AddrPortFrom(netip.AddrFrom4(host), uint16(1+rand.N(math.MaxUint16))), Local: netip.AddrPortFrom(netip.IPv4Unspecified(), 0),
		}
		err := m.peers.Persist(m.stopping, func() (_ int, err error) {
			client.Shard, err = m.shardOf(vhost), m.checkNotMoving(vhost)
			if err == nil {
				conn, err = m.node.Dial(client)
			}
			if err != nil {
				err = sharding.NotBegun(err)
			}
			return client.Shard, err
		})
		return conn, err
	}
}
