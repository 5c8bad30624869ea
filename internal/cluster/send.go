package cluster

import (
	"bufio"
	"context"
	"encoding/binary"
	"math"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const (
	senderBacklog = 512
	linkBuffer    = 64 << 10
	redialPause   = 2 * tick
)

// sender has a link of its own to one node. It drops what it cannot send, and Raft sends that again.
type sender struct {
	messages chan *raftpb.Message
	stop     context.CancelFunc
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
	switch {
	case !known:
		return
	case m.GetType() == raftpb.MsgSnap:
		applied := c.applier.drained()
		c.running.Go(func() { c.sendCheckpoint(to, m.GetTerm(), applied) })
		return
	case c.senders[to.ID] == nil:
		c.startSender(to)
	}
	select {
	case c.senders[to.ID].messages <- m:
	default:
	}
}

// dismissSenders ends those to nodes that are no members, which start anew if there is more to send.
func (c *core) dismissSenders() {
	for id, s := range c.senders {
		if _, listed := c.roster.byID(id); !listed {
			s.stop()
			delete(c.senders, id)
		}
	}
}

func (c *core) startSender(to member) {
	ctx, stop := context.WithCancel(c.life)
	s := &sender{make(chan *raftpb.Message, senderBacklog), stop}
	c.senders[to.ID] = s
	c.running.Go(func() { s.run(ctx, c.Node, to) })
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
			s.pump(ctx, l, first)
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

// pump returns when the link fails. The peer sends a byte now and then, so that one which leads
// nowhere is noticed, though the writes to it succeed.
func (s *sender) pump(ctx context.Context, l link, m *raftpb.Message) {
	ctx, broken := context.WithCancel(ctx)
	defer broken()
	go func() {
		defer broken()
		defer func() { _ = l.Close() }()
		for sign := []byte{0}; l.SetReadDeadline(time.Now().Add(2*silence)) == nil; {
			if _, err := l.Read(sign); err != nil {
				return
			}
		}
	}()
	out, frame := bufio.NewWriterSize(l, linkBuffer), make([]byte, 4)
	for {
		var err error
		if frame, err = (proto.MarshalOptions{}).MarshalAppend(frame[:4], m); err != nil {
			return
		}
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
		if _, err = out.Write(frame); err == nil && len(s.messages) == 0 {
			err = out.Flush()
		}
		if err != nil {
			return
		} else if cap(frame) > 2*maxAppend {
			frame = make([]byte, 4)
		}
		select {
		case m = <-s.messages:
		case <-ctx.Done():
			return
		}
	}
}

// receive steps Raft with what another node's sender sends.
func (n *Node) receive(l link, from member) error {
	if !l.accept() {
		return nil
	}
	n.do(func(c *core) { c.contacts[from.ID] = from })
	go func() {
		for n.pause(silence / 3) {
			if _, err := l.Write([]byte{0}); err != nil {
				return
			}
		}
	}()
	in := bufio.NewReaderSize(l, linkBuffer)
	for buffer := []byte(nil); ; {
		m := &raftpb.Message{}
		frame, err := readFrame(in, buffer, math.MaxInt32)
		if err != nil || proto.Unmarshal(frame, m) != nil || m.GetFrom() != from.ID || m.GetType() == raftpb.MsgSnap {
			return nil
		}
		if cap(frame) <= 2*maxAppend {
			buffer = frame
		}
		n.do(func(c *core) { c.step(m) })
	}
}
