package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"
)

// ShardStatus is one entry of /api/shards.
type ShardStatus struct {
	ID            int
	Leader, State string
	Nodes, VHosts []string
	Replicas      []struct {
		Role   string
		InStep bool `json:"in_step"`
	}
	Arriving *struct{ VHost string }
}

func (s ShardStatus) isWhole() bool {
	for _, r := range s.Replicas {
		if r.Role != "voter" || !r.InStep {
			return false
		}
	}
	return s.State == "running" && s.Arriving == nil && len(s.Replicas) == len(s.Nodes)
}

// PlannedShards is PlannedCluster with three or five nodes.
func PlannedShards(t *testing.T, nodes int, flags ...string) *Cluster {
	c := PlannedCluster(t, flags...)
	for _, name := range []string{"d", "e"}[:nodes-3] {
		c.Plan(name)
	}
	return c
}

// StartShards starts a cluster with shards 0, 1 and 2.
func StartShards(t *testing.T, nodes int, flags ...string) *Cluster {
	t.Helper()
	c := PlannedShards(t, nodes, flags...)
	c.FormShards()
	return c
}

// FormShards starts the nodes, and adds shards 1 and 2.
func (c *Cluster) FormShards() {
	c.T.Helper()
	c.Start(c.Nodes...)
	c.AwaitWhole()
	c.Insist(c.Nodes[0], "POST /api/shards", `{"count": 2}`)
	c.AwaitWholeShards()
}

// Insist repeats a request until it succeeds, as it may not while a leader changes.
func (c *Cluster) Insist(via *Node, line, body string) {
	c.T.Helper()
	Eventually(c.T, func() error {
		if status, answer := via.AsGuest(c.T).Try(line, body); status >= http.StatusMultipleChoices {
			return fmt.Errorf("%s answers %d %s", line, status, answer)
		}
		return nil
	})
}

// AddVHost makes one in a shard, in which guest has every right.
func (c *Cluster) AddVHost(name string, shard int) {
	c.T.Helper()
	c.Insist(c.Nodes[0], "PUT /api/vhosts/"+url.PathEscape(name), fmt.Sprintf(`{"shard": %d}`, shard))
	c.Insist(c.Nodes[0], "PUT /api/permissions/"+url.PathEscape(name)+"/guest", `{"configure": ".*", "write": ".*", "read": ".*"}`)
}

// AwaitShards returns them once a node's list passes a check.
func (c *Cluster) AwaitShards(via *Node, check func([]ShardStatus) bool) (all []ShardStatus) {
	c.T.Helper()
	Eventually(c.T, func() error {
		all = nil
		_, body, err := via.Fetch("/api/shards")
		if err != nil || json.Unmarshal([]byte(body), &all) != nil || len(all) == 0 || !check(all) {
			return errors.Join(fmt.Errorf("node %s says %s", via.Name, body), err)
		}
		return nil
	})
	return all
}

// AwaitWholeShards returns them once every running node finds each served, with all its replicas, and no move under way.
func (c *Cluster) AwaitWholeShards() (all []ShardStatus) {
	c.T.Helper()
	for _, n := range c.Nodes {
		if n.Process == nil {
			continue
		}
		all = c.AwaitShards(n, func(all []ShardStatus) bool {
			_, health, _ := n.Fetch("/readyz?caught-up=true")
			return health == `{"status":"ok"}`+"\n" && !slices.ContainsFunc(all, func(s ShardStatus) bool { return !s.isWhole() })
		})
	}
	return all
}

func (c *Cluster) Node(name string) *Node {
	return c.Nodes[slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name == name })]
}

// Home returns the shard that has a vhost.
func Home(all []ShardStatus, vhost string) ShardStatus {
	return all[slices.IndexFunc(all, func(s ShardStatus) bool { return slices.Contains(s.VHosts, vhost) })]
}
