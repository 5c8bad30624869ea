package api

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

// This file has the routes that change a cluster's nodes and shards.

// inCluster makes a change, and records it.
func (c *call) inCluster(deed broker.Deed, change func(*sharding.Keeper) error) error {
	if c.options.Keeper == nil {
		return invalid("this broker is a single node: it was started without --cluster")
	}
	err := change(c.options.Keeper)
	if err == nil {
		c.broker.Audit(c.caller(), "", deed)
	}
	return err
}

type newNode struct {
	Address string `json:"address" jsonschema:"HOST:PORT, as in --cluster"`
}

func addNode(c *call, body newNode) (done, error) {
	name := c.path("name")
	return done{}, c.inCluster(broker.Deed{Action: "node.add", Object: name}, func(k *sharding.Keeper) error { return k.AddNode(name, body.Address) })
}

// doneOrBegun is true if nothing is left to do.
type doneOrBegun bool

func (isDone doneOrBegun) status() int {
	if isDone {
		return http.StatusNoContent
	}
	return http.StatusAccepted
}

func removeNode(c *call) (doneOrBegun, error) {
	name, isDone := c.path("name"), false
	err := c.inCluster(broker.Deed{Action: "node.remove", Object: name}, func(k *sharding.Keeper) (err error) {
		isDone, err = k.RemoveNode(name)
		return err
	})
	if err == nil && !isDone {
		c.writer.Header().Set("Location", "/api/rebalance/replicas")
	}
	return doneOrBegun(isDone), err
}

func transferLead(c *call) (done, error) {
	shard, err := c.number("shard", 0, 0, cluster.MaxShards-1)
	if err != nil {
		return done{}, err
	}
	deed := broker.Deed{Action: "node.lead", Object: c.path("name"), Detail: fmt.Sprint("shard ", shard)}
	return done{}, c.inCluster(deed, func(k *sharding.Keeper) error { return k.Transfer(c.request.Context(), shard, c.path("name")) })
}

type shardView struct {
	ID       int           `json:"id"`
	Nodes    []string      `json:"nodes" jsonschema:"those that have a replica, or are getting one"`
	Leader   *string       `json:"leader" jsonschema:"null if it has none"`
	VHosts   []string      `json:"vhosts"`
	State    string        `json:"state" jsonschema:"running, forming, changing while a replica moves, or down"`
	Replicas []replicaView `json:"replicas" jsonschema:"as its leader sees them"`
	Arriving *arrivalView  `json:"arriving,omitempty" jsonschema:"a vhost that is moving here"`
}

type replicaView struct {
	Node   string `json:"node"`
	Role   string `json:"role" jsonschema:"voter, learner or expected"`
	InStep bool   `json:"in_step" jsonschema:"whether it runs, and is not catching up"`
	Lag    uint64 `json:"lag"`
}

type arrivalView struct {
	VHost  string `json:"vhost"`
	From   int    `json:"from"`
	Copied int64  `json:"copied_bytes"`
}

// The label sorts as the number does.
func (s shardView) label() label { return label{name: fmt.Sprintf("%02d", s.ID)} }

func (c *call) viewShards() (all []shardView) {
	statuses := []cluster.ShardStatus{sharding.OnlyShard([]cluster.Status{c.singleNode()})}
	if c.options.Peers != nil {
		statuses = c.options.Peers.Statuses()
	}
	keeper := c.options.Keeper
	if keeper != nil {
		defer keeper.Steady()() // so a move shows as ended only when its vhost is open again
	}
	placements := c.broker.Placements()
	for _, s := range statuses {
		view := shardView{ID: s.ID, Nodes: s.Nodes, Leader: orNull(s.Leader), VHosts: []string{}, State: stateOf(s)}
		view.Replicas = convert(s.Replicas, func(r cluster.Replica) replicaView { return replicaView(r) })
		for _, p := range placements {
			if p.Shard == s.ID {
				view.VHosts = append(view.VHosts, p.VHost)
			} else if p.IsMoving() && p.To == s.ID {
				view.Arriving = &arrivalView{VHost: p.VHost, From: p.Shard}
			}
		}
		if view.Arriving != nil && keeper != nil {
			view.Arriving.Copied = keeper.Copied()
		}
		all = append(all, view)
	}
	return all
}

func stateOf(s cluster.ShardStatus) string {
	switch {
	case s.Founder != nil:
		return "forming"
	case !s.Serving:
		return "down"
	case s.Step != nil:
		return "changing"
	default:
		return "running"
	}
}

func shards(c *call) []shardView {
	return keep(c.viewShards(), func(s shardView) bool { return c.pathAllows("id", strconv.Itoa(s.ID)) })
}

type shardsRequest struct {
	Count    *integer `json:"count,omitempty" jsonschema:"1 unless given"`
	Replicas *integer `json:"replicas,omitempty" jsonschema:"3 unless given, or 5"`
}

type addedShards []shardView

func addShards(c *call, given shardsRequest) (addedShards, error) {
	count, replicas := int(*cmp.Or(given.Count, new(integer(1)))), int(*cmp.Or(given.Replicas, new(integer(3))))
	var ids []int
	deed := broker.Deed{Action: "shard.add", Detail: fmt.Sprintf("%d, with %d replicas each", count, replicas)}
	err := c.inCluster(deed, func(k *sharding.Keeper) (err error) {
		ids, err = k.AddShards(c.request.Context(), count, replicas)
		return err
	})
	return keep(c.viewShards(), func(s shardView) bool { return slices.Contains(ids, s.ID) }), err
}

func removeShard(c *call) (done, error) {
	id, err := strconv.Atoi(c.path("id"))
	if err != nil {
		return done{}, errNotFound
	}
	return done{}, c.inCluster(broker.Deed{Action: "shard.remove", Object: c.path("id")}, func(k *sharding.Keeper) error { return k.RemoveShard(id) })
}

type vhostMoveRequest struct {
	Shard integer `json:"shard" required:"true"`
}

func moveVHost(c *call, given vhostMoveRequest) (begun, error) {
	if c.options.Keeper == nil {
		return begun{}, invalid("this broker is a single node: it was started without --cluster")
	}
	return begun{}, c.options.Keeper.Move(c.request.Context(), c.caller(), c.vhost, int(given.Shard))
}

type rebalancePlan struct {
	Steps []replicaStep `json:"steps" jsonschema:"in order, each of which takes a replica from one node to another"`
}

type replicaStep struct {
	Shard int    `json:"shard"`
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
}

func viewSteps(steps []cluster.Step, err error) (rebalancePlan, error) {
	return rebalancePlan{convert(steps, func(s cluster.Step) replicaStep { return replicaStep(s) })}, err
}

// listSteps tells what is left to do, or with isTrial what would be after a rebalance had been asked for.
func listSteps(isTrial bool) func(*call) (rebalancePlan, error) {
	return func(c *call) (rebalancePlan, error) {
		if c.options.Keeper == nil {
			return viewSteps(nil, nil)
		}
		return viewSteps(c.options.Keeper.Steps(isTrial))
	}
}

func rebalanceReplicas(c *call) (rebalancePlan, error) {
	var steps []cluster.Step
	err := c.inCluster(broker.Deed{Action: "cluster.rebalance"}, func(k *sharding.Keeper) (err error) {
		steps, err = k.Rebalance()
		return err
	})
	return viewSteps(steps, err)
}
