package cluster

import (
	"bufio"
	"context"
	"runtime"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// A link that the network has silently cut still takes writes for minutes. So the receiver sends its
// health back along each link several times a second, and the sender dials again when that stops.

const (
	// senderBacklog is in messages, for one group.
	senderBacklog = 512
	sharedBacklog = 8 * senderBacklog
	linkBuffer    = 64 << 10
	redialPause   = 2 * tick
	healthPause   = 4 * tick
	// beatLinger is how long a heartbeat waits for those of other groups, so that idle groups share one write.
	beatLinger = 2 * time.Millisecond
)

// sender keeps one link to a node. It drops what it cannot send, and Raft sends that again.
type sender struct {
	node *Node
	// to has the id 0 if the link is shared. The purpose is then toShare, and else toSend.
	to       member
	purpose  string
	messages chan *raftpb.Message
	// urgent gets a signal with each message that is no heartbeat. It is nil unless the link is shared.
	urgent chan struct{}
	life   context.Context
	stop   context.CancelFunc
}

// health goes back along every link, several times in each period of silence.
type health struct {
	LowOnDisk bool `json:"low_on_disk,omitempty"`
	// Committed is the last entry of shard 0 that the node knows to be committed.
	Committed uint64     `json:"committed,omitempty"`
	Resources *Resources `json:"resources,omitempty"`
}

func (n *Node) ownHealth() health {
	return health{n.lowOnDisk.Load(), n.view.Load().committed, n.resources.Load()}
}

// sharedSenders are those of all shards but 0.
type sharedSenders struct {
	mu  sync.Mutex
	all map[sharedRoute]*sender
}

type sharedRoute struct {
	to      member
	entries bool
}

func (n *Node) sharedSender(to member, entries bool) *sender {
	n.shared.mu.Lock()
	defer n.shared.mu.Unlock()
	key := sharedRoute{member{Name: to.Name, Address: to.Address}, entries}
	if n.shared.all[key] == nil {
		n.shared.all[key] = n.startSender(key.to, toShare, sharedBacklog)
	}
	return n.shared.all[key]
}

// dismissSharedSenders stops those to nodes that have left the map.
func (n *Node) dismissSharedSenders(m *Map) {
	n.shared.mu.Lock()
	defer n.shared.mu.Unlock()
	for key, s := range n.shared.all {
		if _, listed := m.Node(key.to.Name); !listed {
			s.stop()
			delete(n.shared.all, key)
		}
	}
}

func (n *Node) startSender(to member, purpose string, backlog int) *sender {
	s := &sender{node: n, to: to, purpose: purpose, messages: make(chan *raftpb.Message, backlog)}
	if purpose == toShare {
		s.urgent = make(chan struct{}, 1)
	}
	s.life, s.stop = context.WithCancel(n.life)
	n.running.Go(s.run)
	return s
}

func (s *sender) post(m *raftpb.Message) {
	select {
	case s.messages <- m:
	default:
	}
	if !isBeat(m) {
		signal(s.urgent)
	}
}

func (s *sender) run() {
	n, lastComplaint := s.node, ""
	for {
		var first *raftpb.Message
		select {
		case first = <-s.messages:
		case <-s.life.Done():
			return
		}
		l, _, err := n.call(s.life, s.to, request{Purpose: s.purpose})
		if err == nil {
			lastComplaint = ""
			linked, broken := context.WithCancel(s.life)
			go func() {
				defer broken()
				s.watchHealth(l)
			}()
			s.pump(linked, l, first)
			_ = l.Close()
		} else if err.Error() != lastComplaint && s.life.Err() == nil {
			lastComplaint = err.Error()
			n.config.Log.Warn().Str("node", s.to.Name).Err(err).Msg("cannot send to a node")
		}
		s.reportUnreachable()
		// After a link that worked, the peer has most likely restarted, and is called again at once.
		if err != nil && n.pause(redialPause) {
			for range len(s.messages) {
				<-s.messages
			}
		}
	}
}

func (s *sender) reportUnreachable() {
	if s.purpose == toSend {
		s.node.do(func(c *core) { c.raw.ReportUnreachable(s.to.ID) })
		return
	}
	for _, g := range s.node.Groups()[1:] {
		g.offer(func(c *core) { c.reportUnreachable(s.to.Name) })
	}
}

// watchHealth reads a node's health, and closes the link when that stops: it leads nowhere, though the writes to it may succeed.
func (s *sender) watchHealth(l link) {
	defer func() { _ = l.Close() }()
	for l.SetReadDeadline(time.Now().Add(2*silence)) == nil {
		var v health
		if readJSON(l, &v) != nil {
			return
		}
		if s.purpose == toSend {
			s.node.do(func(c *core) { c.health[s.to.ID] = v })
		}
	}
}

// pump returns when the link fails.
func (s *sender) pump(ctx context.Context, l link, m *raftpb.Message) {
	out := bufio.NewWriterSize(l, linkBuffer)
	for isUrgent := false; writeMessage(out, m) == nil; {
		isUrgent = isUrgent || !isBeat(m)
		if len(s.messages) == 0 && s.purpose == toShare {
			s.awaitOthers(isUrgent)
		}
		if len(s.messages) == 0 {
			isUrgent = false
			if out.Flush() != nil {
				return
			}
		}
		select {
		case m = <-s.messages:
		case <-ctx.Done():
			return
		}
	}
}

// awaitOthers gives other groups a moment to add their messages to the same write.
func (s *sender) awaitOthers(isUrgent bool) {
	if isUrgent {
		runtime.Gosched()
		return
	}
	select {
	case <-s.urgent:
	case <-time.After(beatLinger):
	}
}

// receive steps Raft with what another node's sender sends.
func (n *Node) receive(l link, r request) error {
	if !l.accept() {
		return nil
	}
	deliver, tell, pause := n.deliverShared, func() health { return health{} }, silence/2
	if r.Purpose == toSend {
		deliver, tell, pause = n.deliverToShardZero, n.ownHealth, healthPause
		n.do(func(c *core) { c.contacts[r.From.ID], c.formats[r.From.ID] = r.From, r.Reads })
	}
	go func() {
		for writeJSON(l, tell()) == nil {
			// The reports of all links fall on the same moments, which wakes an idle node less often.
			if !n.pause(time.Until(time.Now().Truncate(pause).Add(pause))) {
				return
			}
		}
	}()
	in := bufio.NewReaderSize(l, linkBuffer)
	for {
		m, err := readMessage(in)
		if err != nil || m.GetType() == raftpb.MsgSnap || !deliver(m, &r) {
			return nil
		}
	}
}

// deliverToShardZero reports false if the link is for other ids than the message, as after a replica has been retired.
func (n *Node) deliverToShardZero(m *raftpb.Message, link *request) bool {
	n.do(func(c *core) {
		if m.GetFrom() == link.From.ID && m.GetTo() == c.id {
			c.step(m)
		}
	})
	return m.GetFrom() == link.From.ID
}

func (n *Node) deliverShared(m *raftpb.Message, link *request) bool {
	if g := n.groupWithID(m.GetTo()); g != nil {
		g.offer(func(c *core) {
			c.contacts[m.GetFrom()] = member{ID: m.GetFrom(), Name: link.From.Name, Address: link.From.Address}
			c.formats[m.GetFrom()] = link.Reads
			c.step(m)
		})
	}
	return true
}
