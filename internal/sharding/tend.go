package sharding

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/cluster"
)

// This file is the Keeper's round: it compares the map with what the nodes report, and takes the next step.

const (
	// A shard that has not formed after formPatience is taken out again.
	formPatience = time.Minute
	// A step is undone if a node that it needs has been down for downPatience.
	downPatience = 30 * time.Second
	// A node is given leads only when it has been running for steadyAfter, so that one which keeps failing gets none.
	steadyAfter = 10 * time.Second
	// balancePause lets the leads that were passed on show in the reports.
	balancePause = 5 * time.Second
)

// tender is what the rounds remember. A new Keeper starts these clocks again.
type tender struct {
	*Keeper
	// since has when each node was first seen as it is now, in one run or down.
	since map[string]sighting
	// forming has when each such shard was first seen, by serial.
	forming    map[uint64]time.Time
	balancedAt time.Time
}

type sighting struct {
	run uint64
	at  time.Time
}

func (k *Keeper) keepTending() {
	t := &tender{Keeper: k, since: map[string]sighting{}, forming: map[uint64]time.Time{}}
	for m, wait := (*cluster.Map)(nil), tendPause; k.rest(wait, m); {
		m, wait = k.node.Map(), idlePause
		if isChanging(&m.Layout) {
			wait = tendPause
		}
		peers := k.node.Peers(m)
		for _, p := range peers {
			if last, ever := t.since[p.Name]; !ever || last.run != p.Run {
				t.since[p.Name] = sighting{p.Run, time.Now()}
			}
		}
		t.tendLayout(m, peers)
		if time.Since(t.balancedAt) > balancePause {
			t.balance(m)
			t.balancedAt = time.Now()
		}
	}
}

func isChanging(l *cluster.Layout) bool {
	return l.Rebalancing || slices.ContainsFunc(l.Nodes, func(n cluster.MapNode) bool { return n.Leaving }) ||
		slices.ContainsFunc(l.Shards, func(s cluster.Shard) bool { return s.Founder != nil || s.Step != nil })
}

func roomOf(peers []cluster.Peer) room {
	r := room{}
	for _, p := range peers {
		if p.Running {
			r.add(p.Name, p.Resources, !p.LowOnDisk)
		}
	}
	return r
}

func (t *tender) tendLayout(m *cluster.Map, peers []cluster.Peer) {
	if !t.editing.TryLock() {
		return
	}
	defer t.editing.Unlock()
	if m != t.node.Map() {
		return
	}
	l, statuses := m.Clone(), t.node.Shards(m)
	changed := t.tendForming(&l, statuses)
	if !changed && !slices.ContainsFunc(l.Shards, func(s cluster.Shard) bool { return s.Founder != nil }) {
		changed = t.tendSteps(&l, statuses, peers)
	}
	if changed {
		_ = t.setLayout(l) // it fails only if the broker is stopping
	}
}

// tendForming opens the shards that have formed and have a catalog.
func (t *tender) tendForming(l *cluster.Layout, statuses []cluster.ShardStatus) (changed bool) {
	for _, s := range statuses {
		if s.Founder == nil {
			delete(t.forming, s.Serial)
			continue
		}
		t.forming[s.Serial] = cmp.Or(t.forming[s.Serial], time.Now())
		if hasCatalog, _ := t.hasVersion(s.Shard, s.Serial); s.Settled && hasCatalog {
			formed, _ := l.Shard(s.ID)
			formed.Founder, changed = nil, true
		} else if time.Since(t.forming[s.Serial]) > formPatience {
			t.log.Error().Int("shard", s.ID).Strs("nodes", s.Nodes).Msg("a new shard has not formed, and is taken out again")
			l.Shards, changed = slices.DeleteFunc(l.Shards, func(other cluster.Shard) bool { return other.ID == s.ID }), true
		}
	}
	return changed
}

// tendSteps ends the step that is under way, or begins the next. There is one at a time.
func (t *tender) tendSteps(l *cluster.Layout, statuses []cluster.ShardStatus, peers []cluster.Peer) (changed bool) {
	for i, s := range statuses {
		if s.Step == nil {
			continue
		}
		switch obstacle := t.obstacleTo(l, s); {
		case s.Settled:
			t.log.Info().Int("shard", s.ID).Str("from", s.Step.From).Str("to", s.Step.To).Msg("a replica has moved")
		case obstacle != "":
			t.log.Warn().Int("shard", s.ID).Str("from", s.Step.From).Str("to", s.Step.To).Str("cause", obstacle).Msg("a replica stays where it was")
			take(l, cluster.Step{Shard: s.ID, From: s.Step.To, To: s.Step.From})
		default:
			return false
		}
		l.Shards[i].Step = nil
		return true
	}
	if i := slices.IndexFunc(l.Nodes, func(n cluster.MapNode) bool { return n.Leaving && len(l.ShardsOn(n.Name)) == 0 }); i >= 0 {
		l.Nodes = slices.Delete(l.Nodes, i, i+1)
		return true
	}

	// While a node is down, only a node that is leaving gives up replicas.
	isWanted := l.Rebalancing
	l.Rebalancing = isWanted && downNode(peers) == ""
	isBalancing := l.Rebalancing
	step, err := nextStep(l, roomOf(peers))
	l.Rebalancing = isWanted
	if step != nil {
		take(l, *step).Step = step
		return true
	} else if isBalancing && err == nil {
		l.Rebalancing = false
		return true
	}
	return false
}

// obstacleTo returns why a shard's step should be undone, or "". One that cannot end would hold up all later ones.
func (t *tender) obstacleTo(l *cluster.Layout, s cluster.ShardStatus) string {
	if t.node.Unserved(s.ID) > downPatience && !s.Serving {
		return "the shard has no leader"
	}
	for _, name := range s.Nodes {
		node, _ := l.Node(name)
		isNew, isDown := name == s.Step.To, t.since[name].run == 0
		switch hasVote := replicaOn(s, name).Role == cluster.Voter; {
		case isNew && node.Leaving:
			return "node " + name + " is being removed"
		// The old replica goes only when all the others vote.
		case s.Serving && !hasVote && isDown && time.Since(t.since[name].at) > downPatience:
			return "node " + name + " is down"
		}
	}
	return ""
}

// downNode returns the name of one that is neither running nor leaving, or "".
func downNode(peers []cluster.Peer) string {
	for _, p := range peers {
		if !p.Leaving && (!p.Running || p.Resources == nil) {
			return p.Name
		}
	}
	return ""
}

// balance spreads the leads. It leaves alone the two shards of a vhost that is moving, whose copy would start again.
func (t *tender) balance(m *cluster.Map) {
	isBusy := map[int]bool{}
	for _, home := range m.VHosts {
		if home.MovingTo != nil {
			isBusy[home.Shard], isBusy[*home.MovingTo] = true, true
		}
	}
	statuses := t.node.Shards(m)
	for _, s := range statuses {
		// A lead that is changing hands, or a shard that is about to have another node, would upset the counts.
		if s.Founder != nil || s.Step != nil || !s.Serving && t.node.Unserved(s.ID) < steadyAfter {
			return
		}
	}
	mayLead := func(name string) bool {
		node, listed := m.Node(name)
		return listed && !node.Leaving && t.since[name].run != 0 && time.Since(t.since[name].at) > steadyAfter
	}
	planned := planLeaders(statuses, mayLead, func(id int) bool { return !isBusy[id] })
	transfer := func(id int) (struct{}, error) {
		t.log.Info().Int("shard", id).Str("to", planned[id]).Msg("passing on the lead of a shard, to spread the leads evenly")
		return transferCall.On(t.life, t.peers, id, planned[id])
	}
	// After a refusal, the next round tries again.
	_, _ = Each(slices.DeleteFunc(slices.Collect(maps.Keys(planned)), func(id int) bool { return id == 0 }), transfer)
	if planned[0] != "" {
		_, _ = transfer(0)
	}
}
