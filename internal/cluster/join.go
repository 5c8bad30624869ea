package cluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cairnmq/cairnmq/store/kv"
)

// A node with an empty folder cannot tell by itself whether the cluster is new, or it has lost its
// disk. If it guessed "new" and founded a cluster, there would be two. So it greets all the nodes that
// it was told of, and decide looks at their answers. If one leads, the node joins that cluster. Only
// if all of them answer, and none belongs to a cluster, does one of them found it, alone. The others
// then join as any later node does: as learners, which get their votes once they have caught up.

const joinPause = 4 * tick

// greeting is what a node tells of itself to one that belongs to no cluster.
type greeting struct {
	Cluster string `json:"cluster,omitempty"`
	HasData bool   `json:"has_data,omitempty"`
	Leading bool   `json:"leading,omitempty"`
	// Leader is the one that it follows, which the caller may not know of.
	Leader member `json:"leader,omitzero"`
	// Names are those of its --cluster, or of the members if it leads.
	Names []string `json:"names"`
	// HasMap says that Names are the nodes of the cluster's map. Any node that has one can let a newcomer in.
	HasMap bool `json:"has_map,omitempty"`
	// Reads is as in a request.
	Reads kv.Format `json:"reads,omitempty"`
}

func (n *Node) names() []string { return slices.Sorted(maps.Keys(n.config.Addresses)) }

func (n *Node) greeting() (g greeting, err error) {
	g.Reads = n.reads()
	g.HasData, err = n.Replica.HasData()
	if n.identity.Load() != nil {
		g.Cluster = n.identity.Load().Cluster
	}
	v := n.view.Load()
	g.Leading = v.leading
	if !g.Leading {
		g.Names, g.Leader = n.names(), member{Name: v.leader.Name, Address: n.addressOf(v.leader)}
	}
	for _, node := range v.nodes {
		g.Names = append(g.Names, node.Name)
	}
	if m := n.Map(); m != nil {
		g.Names, g.HasMap = m.Names(), true
	}
	return g, err
}

func (n *Node) greet(l link) error {
	g, err := n.greeting()
	if err == nil {
		_ = writeJSON(l, reply{Greeting: g}) // the caller asks again
	}
	return err
}

// callAll returns the answers of nodes, in their order.
func (n *Node) callAll(names []string, addresses roster, purpose string) ([]greeting, []error) {
	greetings, failures := make([]greeting, len(names)), make([]error, len(names))
	var calls sync.WaitGroup
	for i, name := range names {
		calls.Go(func() {
			if name == n.config.Name {
				greetings[i], failures[i] = n.greeting()
				return
			}
			known, _ := addresses.byName(name)
			l, answer, err := n.call(n.life, member{Name: name, Address: known.Address}, request{Purpose: purpose})
			greetings[i], failures[i] = answer.Greeting, err
			if err == nil {
				_ = l.Close()
			}
		})
	}
	calls.Wait()
	return greetings, failures
}

// greetAll greets the nodes that this one knows of, and then any other leader that they name. It returns whom it asked, that one too.
func (n *Node) greetAll(known roster) (_ roster, names []string, _ []greeting, _ []error) {
	names = n.names()
	for _, m := range known.Members {
		if !slices.Contains(names, m.Name) {
			names = append(names, m.Name)
		}
	}
	greetings, failures := n.callAll(names, known, toGreet)
	if i := slices.IndexFunc(greetings, func(g greeting) bool { return g.Leader.Name != "" && !slices.Contains(names, g.Leader.Name) }); i >= 0 {
		leader := greetings[i].Leader
		known = known.with(leader)
		more, failed := n.callAll([]string{leader.Name}, known, toGreet)
		return known, append(names, leader.Name), append(greetings, more...), append(failures, failed...)
	}
	return known, names, greetings, failures
}

// enter returns once the node has an identity: it has founded a cluster, or found one that expects it.
func (n *Node) enter() error {
	for n.identity.Load() == nil {
		_, names, greetings, failures := n.greetAll(roster{})
		next, obstacle, err := decide(n.config.Name, names, greetings, failures)
		n.setObstacle(obstacle)
		switch {
		case err != nil:
			return err
		case next.found:
			return n.found(formatReadByAll(greetings))
		case next.join != "":
			n.config.Log.Info().Msg("joining the cluster")
			return n.become(identity{Cluster: next.join, Name: n.config.Name, ID: newID()})
		case !n.pause(joinPause):
			return errStopped
		}
	}
	return nil
}

// joinStep is what a node that belongs to no cluster does next. The zero value is to wait.
type joinStep struct {
	found bool
	join  string
}

// decide has a cluster form only if every listed node answers, none belongs to one, and at most one has
// data. That one, or else the first, founds it. So a node that has lost its folder can never start a second.
func decide(self string, names []string, greetings []greeting, failures []error) (_ joinStep, obstacle, fatal error) {
	var seeds []string
	for i, g := range greetings {
		if g.HasData && g.Cluster == "" {
			seeds = append(seeds, names[i])
		}
	}
	if i := slices.IndexFunc(greetings, func(g greeting) bool { return g.Leading || g.HasMap }); i >= 0 {
		switch {
		case slices.Contains(seeds, self):
			return joinStep{}, nil, errors.New("this node has data of its own, which joining the cluster would destroy: start it on an empty folder")
		case !slices.Contains(greetings[i].Names, self):
			return joinStep{}, notAMember(self), nil
		}
		return joinStep{join: greetings[i].Cluster}, nil, nil
	}
	for i, g := range greetings {
		if g.Cluster != "" {
			return joinStep{}, fmt.Errorf("this node is new, and node %s belongs to a cluster that has no leader", names[i]), nil
		}
	}
	for i, g := range greetings {
		if failures[i] != nil {
			return joinStep{}, fmt.Errorf("the cluster forms when all its nodes answer: %w", failures[i]), nil
		} else if !slices.Equal(g.Names, names) {
			return joinStep{}, fmt.Errorf("node %s has other nodes in --cluster: %s", names[i], strings.Join(g.Names, ", ")), nil
		}
	}
	switch {
	case len(names) != 3 && len(names) != 5:
		return joinStep{}, nil, fmt.Errorf("a new cluster has three or five nodes, and --cluster lists %d", len(names))
	case len(seeds) > 1:
		return joinStep{}, fmt.Errorf("nodes %s have data, and only one can seed a cluster: empty the others' folders", strings.Join(seeds, " and ")), nil
	}
	return joinStep{found: self == append(seeds, names[0])[0]}, nil, nil
}

func notAMember(name string) error {
	return fmt.Errorf(`node %s is not a member of the cluster: "cairnmq cluster add" makes it one`, name)
}

func (n *Node) found(format kv.Format) error {
	self := identity{Cluster: rand.Text(), Name: n.config.Name, ID: newID(), First: &roster{Founding: true}, FirstFormat: format}
	for _, name := range n.names() {
		m := member{Name: name, Address: n.config.Addresses[name]}
		if name == self.Name {
			m.ID, m.Voter = self.ID, true
		}
		self.First.Members = append(self.First.Members, m)
	}
	n.config.Log.Info().Msg("founding a cluster")
	return n.become(self)
}

// setObstacle records, and logs once, what keeps the node out. Nil is nothing.
func (n *Node) setObstacle(obstacle error) {
	if obstacle == nil {
		n.obstacle.Store(nil)
	} else if last := n.obstacle.Swap(&obstacle); (last == nil || (*last).Error() != obstacle.Error()) && n.life.Err() == nil {
		n.config.Log.Warn().Err(obstacle).Msg("waiting to join the cluster")
	}
}

// stayMember asks to join whenever no leader speaks to this node. That is how a new node
// gets in, and how one that was removed, or is of another cluster, learns why it is left alone.
func (n *Node) stayMember() {
	// ignored counts the times in a row that the leader has said yes, and not called.
	for running, ignored := true, 0; running; running = n.pause(joinPause) {
		v := n.view.Load()
		if n.isLed() || n.Map() != nil { // with a map, keepReplicas does the asking
			ignored = 0
			n.setObstacle(nil)
			continue
		}
		var obstacle error
		if v.inDoubt {
			obstacle = errInDoubt
		}
		known, names, greetings, _ := n.greetAll(v.roster)
		if i := slices.IndexFunc(greetings, func(g greeting) bool { return g.Leading }); i >= 0 {
			_, failures := n.callAll(names[i:i+1], known, toJoin)
			if why, refused := errors.AsType[refusal](failures[0]); refused && why.Error() != errBusy.Error() {
				obstacle = why
			} else if failures[0] == nil {
				ignored++
				if ignored > int(silence/joinPause) {
					obstacle = fmt.Errorf("the leader, node %s, does not reach this node: check the address that it has for %s, and the network", names[i], n.config.Name)
				}
			}
		}
		n.setObstacle(obstacle)
	}
}

// isLed reports whether a leader speaks to this replica, or has done so a moment ago.
func (g *Group) isLed() bool {
	v := g.view.Load()
	return v.leader.ID != 0 || v.listed && g.Leaderless() < silence
}

func (g *Group) answerJoin(l link, joiner member) error {
	err := g.ask(func(c *core) error {
		if !c.settled() {
			return errBusy
		}
		return c.admit(joiner)
	})
	if err == nil {
		l.accept()
	}
	return err
}
