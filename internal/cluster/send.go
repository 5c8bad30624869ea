package cluster

import (
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// Raft takes a silent leader for a dead one, so nothing may delay a heartbeat. Two things would: a
// large entry ahead of it on the wire, and a slow sync on Raft's goroutine. Against the first, there
// are two links to each other node, one for entries and one for all else. Against the second, the
// node repeats a group's last heartbeats while its goroutine is busy, for up to maxBusy.
//
// Shard 0 has a pair of links of its own, as in the first release. All other shards share a second pair. A
// message needs no mark of its shard, since every replica has a random id, and a message says whom it is for.
//
// This file is a group's side of that, and sender.go has the links.

// route is one of the two ways to a replica. Entries have their own, so that no heartbeat waits behind a large one.
type route struct {
	to      uint64
	entries bool
}

type usedRoute struct {
	*sender
	// usedIn is the tick in which it was last given a message.
	usedIn int
}

// beat is a heartbeat, or an answer to one. To Raft a repeat of it is a harmless duplicate.
type beat struct {
	via     *sender
	message *raftpb.Message
}

func isBeat(m *raftpb.Message) bool {
	return m.GetType() == raftpb.MsgHeartbeat || m.GetType() == raftpb.MsgHeartbeatResp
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
	if !known {
		return
	}
	if m.GetType() == raftpb.MsgSnap {
		applied := c.applier.drained()
		c.running.Go(func() { c.sendCheckpoint(to, m.GetTerm(), applied) })
		return
	}
	via := c.routeTo(to, m.GetType() == raftpb.MsgApp)
	if m.GetType() == raftpb.MsgHeartbeat {
		m.Index = new(c.progressOf(to.ID).Match) // for checkHeartbeat; Raft does not use the field
	}
	if isBeat(m) {
		c.beats.Store(to.ID, beat{via.sender, m})
	}
	// Raft repeats a probe at each heartbeat until it is answered, which with entries in it could flood the link.
	if len(m.Entries) > 0 && c.probing(to.ID) {
		m.Entries = nil
	}
	via.usedIn = c.ticks
	via.post(m)
}

func (c *core) routeTo(to member, entries bool) *usedRoute {
	key := route{to.ID, entries}
	switch via := c.routes[key]; {
	case via != nil && via.life.Err() == nil:
	case c.serial == 0:
		c.routes[key] = &usedRoute{sender: c.node.startSender(to, toSend, senderBacklog)}
	default:
		c.routes[key] = &usedRoute{sender: c.node.sharedSender(to, entries)}
	}
	return c.routes[key]
}

// canWait reports whether a message would only tell a follower of a commit. Raft sends that at once, and is answered,
// which doubles the traffic of a flow of small commits. No client waits for a follower to apply anything, so
// the news may as well go with the next entry or heartbeat.
//
// An append without entries is also how Raft gets a follower going again after a loss. That follows
// a silence on the link, and so is not held back.
func (c *core) canWait(m *raftpb.Message) bool {
	via := c.routes[route{m.GetTo(), true}]
	return m.GetType() == raftpb.MsgApp && len(m.Entries) == 0 && via != nil && via.usedIn == c.ticks && !c.probing(m.GetTo())
}

func (c *core) progressOf(node uint64) (found tracker.Progress) {
	c.raw.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if id == node {
			found = p
		}
	})
	return found
}

// probing reports whether the leader has yet to learn where a node's log ends.
func (c *core) probing(node uint64) bool { return c.progressOf(node).State == tracker.StateProbe }

// dismissSenders gives up the routes to nodes that are not members. If there is more to send, send makes a new one.
func (c *core) dismissSenders() {
	for key, via := range c.routes {
		if _, listed := c.roster.byID(key.to); listed {
			continue
		}
		if c.serial == 0 {
			via.stop()
		}
		delete(c.routes, key)
		c.beats.Delete(key.to)
	}
}

// repeatBeats stands in for Raft's goroutine if that has missed a tick over its work, and may still finish it.
func (g *Group) repeatBeats() {
	if since := g.busySince.Load(); since == nil || time.Since(*since) <= tick || time.Since(*since) >= maxBusy {
		return
	}
	for _, last := range g.beats.Range {
		last.(beat).via.post(last.(beat).message)
	}
}

// reportUnreachable is for all replicas on a node whose link has failed.
func (c *core) reportUnreachable(name string) {
	for _, m := range c.roster.Members {
		if m.Name == name && m.ID != 0 {
			c.raw.ReportUnreachable(m.ID)
		}
	}
}
