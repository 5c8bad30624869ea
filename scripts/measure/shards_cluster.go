//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const shardedVHosts = 6

// sharded is a cluster whose nodes are named by their places in a list. Vhost i is in shard i, or in the only one.
type sharded struct {
	nodes  []*broker
	shards []shardState
}

type shardState struct {
	Leader, State string
	Nodes         []string
}

// withShards lends a function a cluster whose replicas and leaders are spread evenly.
func (l *launcher) withShards(ctx context.Context, nodes, shards int, use func(*sharded) error) (err error) {
	c := &sharded{}
	c.nodes, _, err = l.startCluster(ctx, nodes)
	defer func() { removeAll(c.nodes) }()
	if err == nil && shards > 1 {
		_, err = c.nodes[0].call(ctx, http.MethodPost, "/api/shards", object{"count": shards - 1})
	}
	if err == nil {
		_, err = c.nodes[0].call(ctx, http.MethodPost, "/api/rebalance/replicas", nil)
	}
	if err == nil {
		err = c.awaitEven(ctx)
	}
	for i := 0; err == nil && i < shardedVHosts; i++ {
		err = c.nodes[0].put(ctx, "/api/vhosts/"+vhostName(i), object{"shard": i % shards})
	}
	if err != nil {
		return err
	}
	return use(c)
}

func vhostName(i int) string { return fmt.Sprint("v", i) }

// awaitEven returns when no replica is left to move, and no node leads two shards more than another.
func (c *sharded) awaitEven(ctx context.Context) error {
	return await(ctx, func() (bool, error) {
		var left struct{ Steps []any }
		steps, stepsErr := c.nodes[0].get(ctx, "/api/rebalance/replicas")
		list, err := c.nodes[0].get(ctx, "/api/shards")
		c.shards = nil
		if errors.Join(stepsErr, err, json.Unmarshal(steps, &left), json.Unmarshal(list, &c.shards)) != nil || len(left.Steps) > 0 {
			return false, nil // requests fail while a leader changes
		}
		leads := make([]int, len(c.nodes))
		for i, s := range c.shards {
			if s.State != "running" {
				return false, nil
			}
			leads[c.leaderOf(i)]++
		}
		return slices.Max(leads)-slices.Min(leads) <= 1, nil
	})
}

func (c *sharded) leaderOf(vhost int) int {
	node, _ := strconv.Atoi(c.shards[vhost%len(c.shards)].Leader) // startCluster has named it
	return node
}

// via returns a node as the clients of one vhost see it.
func (c *sharded) via(node, vhost int) *broker {
	n := c.nodes[node]
	seen := &broker{amqpAddress: n.amqpAddress, httpAddress: n.httpAddress, vhost: vhostName(vhost)}
	seen.amqp, _ = bench.ParseURL(seen.amqpURL()) // start has parsed the rest of it
	return seen
}

// meters starts one for each node. The result stops them.
func (c *sharded) meters() (stop func() ([]*meter, error)) {
	var all []*meter
	var stops []func()
	for _, n := range c.nodes {
		all = append(all, &meter{process: n.process})
		stops = append(stops, all[len(all)-1].start())
	}
	return func() (_ []*meter, failures error) {
		for i, stop := range stops {
			stop()
			failures = errors.Join(failures, all[i].err)
		}
		return all, failures
	}
}
