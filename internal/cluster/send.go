package cluster

import (
	"bufio"
	"context"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/cairnmq/cairnmq/store/kv"
)

// Raft takes a silent leader for a dead one, so nothing may delay a heartbeat. Two things would: a
// large entry ahead of it on the wire, and a slow sync on Raft's goroutine. Against the first, each
// node has two links to each other, one for entries and one for all else. Against the second, a
// sender repeats its last heartbeat while Raft's goroutine is busy, for up to maxBusy.
//
// A link that the network has silently cut still takes writes for minutes. So the receiver sends its
// health back along each link several times a second, and the sender dials again when that stops.

const (
	senderBacklog = 512
	linkBuffer    = 64 << 10
	redialPause   = 2 * tick
	healthPause   = 4 * tick
)

// route is one of the two links to a node. Entries have their own, so that no heartbeat waits behind a large one.
type route struct {
	to      uint64
	entries bool
}

// sender serves one route. It drops what it cannot send, and Raft sends that again.
type sender struct {
	messages chan *raftpb.Message
	stop     context.CancelFunc
	// beat is the last heartbeat, or answer to one, under this leader. It is repeated while
	// Raft's goroutine is held up, as by a large commit. To Raft that is a harmless duplicate.
	beat atomic.Pointer[raftpb.Message]
	// usedIn is the tick in which it was last given a message. It belongs to Raft's goroutine.
	usedIn int
}

// health goes back along every link, several times in each period of silence.
type health struct {
	LowOnDisk bool `json:"low_on_disk,omitempty"`
	// Committed is the last entry that the node knows to be committed.
	Committed uint64     `json:"committed,omitempty"`
	Resources *Resources `json:"resources,omitempty"`
}

func (n *Node) ownHealth() health {
	return health{n.lowOnDisk.Load(), n.view.Load().committed, n.resources.Load()}
}

func (c *core) locate(id uint64) (member, bool) {
	if m, listed := c.roster.byID(id); listed {
		return m, true
	}
	m, known := c.contacts[id]
	return m, known
}

func (c *core) send(m *raftpb.Message) {
	to, known := c.locate(m.GetTo())
	via := route{to.ID, m.GetType() == raftpb.MsgApp}
	switch {
	case !known:
		return
	case m.GetType() == raftpb.MsgSnap:
		applied := c.applier.drained()
		c.running.Go(func() { c.sendCheckpoint(to, m.GetTerm(), applied) })
		return
	case c.senders[via] == nil:
		c.senders[via] = c.startSender(to)
	}
	if m.GetType() == raftpb.MsgHeartbeat {
		m.Index = new(c.progress()[to.ID].Match) // for checkHeartbeat; Raft does not use the field
	}
	if m.GetType() == raftpb.MsgHeartbeat || m.GetType() == raftpb.MsgHeartbeatResp {
		c.senders[via].beat.Store(m)
	}
	// Raft repeats a probe at each heartbeat until it is answered, which with entries in it could flood the link.
	if len(m.Entries) > 0 && c.probing(to.ID) {
		m.Entries = nil
	}
	c.senders[via].usedIn = c.ticks
	select {
	case c.senders[via].messages <- m:
	default:
	}
}

// canWait reports whether a message would only tell a follower of a commit. Raft sends that at once, and is answered,
// which doubles the traffic of a flow of small commits. No client waits for a follower to apply anything, so
// the news may as well go with the next entry or heartbeat.
//
// An append without entries is also how Raft gets a follower going again after a loss. That follows
// a silence on the link, and so is not held back.
func (c *core) canWait(m *raftpb.Message) bool {
	s := c.senders[route{m.GetTo(), true}]
	return m.GetType() == raftpb.MsgApp && len(m.Entries) == 0 && s != nil && s.usedIn == c.ticks && !c.probing(m.GetTo())
}

// probing reports whether the leader has yet to learn where a node's log ends.
func (c *core) probing(node uint64) (probing bool) {
	c.raw.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		probing = probing || id == node && p.State == tracker.StateProbe
	})
	return probing
}

// dismissSenders stops the senders to nodes that are not members. If there is more to send, send starts a new one.
func (c *core) dismissSenders() {
	for via, s := range c.senders {
		if _, listed := c.roster.byID(via.to); !listed {
			s.stop()
			delete(c.senders, via)
		}
	}
}

func (c *core) startSender(to member) *sender {
	ctx, stop := context.WithCancel(c.life)
	s := &sender{messages: make(chan *raftpb.Message, senderBacklog), stop: stop}
	c.running.Go(func() { s.run(ctx, c.Node, to) })
	return s
}

func (s *sender) run(ctx context.Context, n *Node, to member) {
	var lastComplaint string
	for {
		var first *raftpb.Message
		select {
		case first = <-s.messages:
		case <-ctx.Done():
			return
		}
		l, _, err := n.call(ctx, to, request{Purpose: toSend})
		if err == nil {
			lastComplaint = ""
			linked, broken := context.WithCancel(ctx)
			go func() {
				defer broken()
				n.watchHealth(l, to)
			}()
			s.pump(linked, n, l, first)
			_ = l.Close()
		} else if err.Error() != lastComplaint && ctx.Err() == nil {
			lastComplaint = err.Error()
			n.config.Log.Warn().Str("node", to.Name).Err(err).Msg("cannot send to a node")
		}
		n.do(func(c *core) { c.raw.ReportUnreachable(to.ID) })
		// After a link that worked, the peer has most likely restarted, and is called again at once.
		if err != nil && n.pause(redialPause) {
			for range len(s.messages) {
				<-s.messages
			}
		}
	}
}

// watchHealth reads a node's health, and closes the link when that stops: it leads nowhere, though the writes to it may succeed.
func (n *Node) watchHealth(l link, from member) {
	defer func() { _ = l.Close() }()
	for l.SetReadDeadline(time.Now().Add(2*silence)) == nil {
		var v health
		if readJSON(l, &v) != nil {
			return
		}
		n.do(func(c *core) { c.health[from.ID] = v })
	}
}

// pump returns when the link fails.
func (s *sender) pump(ctx context.Context, n *Node, l link, m *raftpb.Message) {
	beats := time.NewTicker(heartbeatTicks * tick)
	defer beats.Stop()
	out := bufio.NewWriterSize(l, linkBuffer)
	for {
		if writeMessage(out, m) != nil || len(s.messages) == 0 && out.Flush() != nil {
			return
		}
		m = nil
		for m == nil {
			select {
			case m = <-s.messages:
			case <-beats.C:
				if n.heldUp() {
					m = s.beat.Load()
				}
			case <-ctx.Done():
				return
			}
		}
	}
}

// heldUp reports whether Raft's goroutine has missed a tick over its work, and may still finish it.
func (n *Node) heldUp() bool {
	since := n.busySince.Load()
	return since != nil && time.Since(*since) > tick && time.Since(*since) < maxBusy
}

// receive steps Raft with what another node's sender sends.
func (n *Node) receive(l link, from member, reads kv.Format) error {
	if !l.accept() {
		return nil
	}
	n.do(func(c *core) { c.contacts[from.ID], c.formats[from.ID] = from, reads })
	go func() {
		for writeJSON(l, n.ownHealth()) == nil {
			if !n.pause(healthPause) {
				return
			}
		}
	}()
	in := bufio.NewReaderSize(l, linkBuffer)
	for {
		m, err := readMessage(in)
		if err != nil || m.GetFrom() != from.ID || m.GetType() == raftpb.MsgSnap {
			return nil
		}
		n.do(func(c *core) { c.step(m) })
	}
}
