package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/store/kv"
)

// A node must find the leader of a shard of which it has no replica, and so hears nothing from Raft. In a
// cluster with a map, each node therefore reports to every other, several times a second and at any change:
// how it is, which map it has, and the state of each shard that it leads. A node whose reports stop counts as down.

const (
	maxReport   = 1 << 20
	reportPause = 8 * tick
)

type report struct {
	Run        uint64     `json:"run"`
	MapVersion uint64     `json:"map"`
	Reads      kv.Format  `json:"reads"`
	LowOnDisk  bool       `json:"low_on_disk,omitempty"`
	Resources  *Resources `json:"resources,omitempty"`
	Leads      []lead     `json:"leads,omitempty"`
}

// lead is a group as its leader sees it.
type lead struct {
	Serial   uint64 `json:"serial"`
	Term     uint64 `json:"term"`
	InOffice bool   `json:"in_office,omitempty"`
	Spare    bool   `json:"spare,omitempty"`
	// Plan and IDs are from the roster that has been committed.
	Plan     uint64    `json:"plan"`
	IDs      []uint64  `json:"ids"`
	Replicas []Replica `json:"replicas"`

	node string
}

// Replica is one node's copy of a shard, as the shard's leader sees it.
type Replica struct {
	Node   string `json:"node"`
	Role   string `json:"role"`
	InStep bool   `json:"in_step,omitempty"`
	Lag    uint64 `json:"lag,omitempty"`
}

type peers struct {
	mu sync.Mutex
	// heard has the last report of each node, until its link breaks or it falls silent.
	heard     map[string]heardReport
	reporters map[member]*reporter
	// leaders is by serial. It is replaced as a whole, under mu.
	leaders atomic.Pointer[map[uint64]leadership]
	// servedIn has the last tick in which each shard was known to be served, by serial.
	servedIn map[uint64]int64
}

type heardReport struct {
	*report
	tick int64
	// link tells the reports of one link from those of the next.
	link *tls.Conn
}

// reporter keeps the link to one node.
type reporter struct {
	stop context.CancelFunc
	soon chan struct{}
}

// leadership is one node's time as the leader of a shard, as far as this node knows.
type leadership struct {
	lead
	life context.Context
	end  context.CancelFunc
}

// ownCondition is ownReport without the leads.
func (n *Node) ownCondition() *report {
	return &report{Run: n.run, MapVersion: n.mapVersion(), Reads: n.reads(), LowOnDisk: n.lowOnDisk.Load(), Resources: n.resources.Load()}
}

func (n *Node) ownReport() *report {
	r := n.ownCondition()
	for _, g := range n.Groups() {
		v := g.view.Load()
		if !v.leading {
			continue
		}
		led := lead{Serial: g.serial, Term: v.term, InOffice: v.inOffice, Spare: v.spare, Plan: v.roster.Plan}
		for _, m := range v.roster.Members {
			led.IDs = append(led.IDs, m.ID)
		}
		for _, s := range v.nodes {
			led.Replicas = append(led.Replicas, Replica{s.Name, s.Role, s.InStep, s.Lag})
		}
		r.Leads = append(r.Leads, led)
	}
	return r
}

// reportTo starts and stops reporters, so that there is one for each other node of a map.
func (n *Node) reportTo(m *Map) {
	n.peers.mu.Lock()
	defer n.peers.mu.Unlock()
	before := n.peers.reporters
	n.peers.reporters = map[member]*reporter{}
	for _, name := range m.Names() {
		to := m.member(name)
		r := before[to]
		delete(before, to)
		if name == n.config.Name {
			continue
		}
		if r == nil {
			ctx, stop := context.WithCancel(n.life)
			r = &reporter{stop, make(chan struct{}, 1)}
			n.running.Go(func() { n.keepReporting(ctx, to, r.soon) })
		}
		n.peers.reporters[to] = r
	}
	for _, gone := range before {
		gone.stop()
	}
}

func (n *Node) reportSoon() {
	n.chooseLeaders()
	n.peers.mu.Lock()
	defer n.peers.mu.Unlock()
	for _, r := range n.peers.reporters {
		signal(r.soon)
	}
}

func (n *Node) keepReporting(ctx context.Context, to member, soon <-chan struct{}) {
	for ctx.Err() == nil {
		if l, _, err := n.call(ctx, to, request{Purpose: toReport}); err == nil {
			n.sendReports(ctx, l, to, soon)
			_ = l.Close()
		}
		n.pause(redialPause)
	}
}

// sendReports returns when the link fails. Each report is answered with the version of the other's map.
func (n *Node) sendReports(ctx context.Context, l link, to member, soon <-chan struct{}) {
	ticker := time.NewTicker(reportPause)
	defer ticker.Stop()
	for ctx.Err() == nil && l.SetDeadline(time.Now().Add(2*silence)) == nil {
		var version uint64
		if writeJSON(l, n.ownReport()) != nil || readJSON(l, &version) != nil {
			return
		}
		n.noteMapVersion(version, to)
		select {
		case <-ticker.C:
		case <-soon:
		case <-ctx.Done():
		}
	}
}

func (n *Node) receiveReports(l link, from member) error {
	if !l.accept() {
		return nil
	}
	defer n.changeHeard(func(heard map[string]heardReport) {
		if heard[from.Name].link == l.Conn {
			delete(heard, from.Name)
		}
	})
	var r *report
	for last := []byte(nil); l.SetDeadline(time.Now().Add(4*silence)) == nil; {
		text, err := readFrame(l, maxReport)
		// Many say the same as the one before.
		if err == nil && (r == nil || !bytes.Equal(text, last)) {
			r, last = &report{}, text
			err = json.Unmarshal(text, r)
		}
		if err != nil || writeJSON(l, n.mapVersion()) != nil {
			break
		}
		n.changeHeard(func(heard map[string]heardReport) { heard[from.Name] = heardReport{r, n.ticks.Load(), l.Conn} })
		n.noteMapVersion(r.MapVersion, from)
	}
	return nil
}

func (n *Node) changeHeard(change func(map[string]heardReport)) {
	defer n.chooseLeaders()
	n.peers.mu.Lock()
	defer n.peers.mu.Unlock()
	change(n.peers.heard)
}

// reportsLocked returns those of the map's nodes that are running, beside this one's own.
func (n *Node) reportsLocked(m *Map, own *report) map[string]*report {
	all := map[string]*report{n.config.Name: own}
	for _, node := range m.Nodes {
		if heard, ever := n.peers.heard[node.Name]; ever && n.ticks.Load()-heard.tick < int64(silence/tick) {
			all[node.Name] = heard.report
		}
	}
	return all
}

// chooseLeaders goes by the highest term, since a leader that is cut off takes a moment to learn of it.
func (n *Node) chooseLeaders() {
	m := n.Map()
	if m == nil {
		return
	}
	n.peers.mu.Lock()
	defer n.peers.mu.Unlock()
	chosen := make(map[uint64]leadership, len(m.Shards))
	for name, r := range n.reportsLocked(m, n.ownReport()) {
		for _, led := range r.Leads {
			led.node = name
			if led.Term > chosen[led.Serial].Term {
				chosen[led.Serial] = leadership{lead: led}
			}
		}
	}
	if before := n.peers.leaders.Load(); before != nil {
		for serial, old := range *before {
			if now := chosen[serial]; now.node == old.node && now.Term == old.Term {
				chosen[serial] = leadership{now.lead, old.life, old.end}
			} else {
				// A leader that hands over has just told its clients why, which they may not have read yet.
				time.AfterFunc(relayGrace, old.end)
			}
		}
	}
	for serial, now := range chosen {
		if now.InOffice {
			n.peers.servedIn[serial] = n.ticks.Load()
		}
		if now.life == nil {
			now.life, now.end = context.WithCancel(n.life)
			chosen[serial] = now
		}
	}
	n.peers.leaders.Store(&chosen)
}

const relayGrace = 2 * tick

func (n *Node) leadOf(serial uint64) (led leadership, found bool) {
	if all := n.peers.leaders.Load(); all != nil {
		led, found = (*all)[serial]
	}
	return led, found
}
