package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const transferTimeout, transferPause = 15 * time.Second, 50 * time.Millisecond

type member struct {
	Name, Address, Role      string
	Running, Leader, Leaving bool
	Shards, Leads            []int
	Lag                      uint64
	DiskAlarm                bool `json:"disk_free_alarm"`
	Format                   int
	Reads                    int `json:"reads_format"`
}

// describeFormat gives the cluster's format, and what a node reads if that is more. The first release tells neither.
func (m member) describeFormat() string {
	if m.Reads > m.Format {
		return fmt.Sprintf("%d, ready for %d", m.Format, m.Reads)
	}
	return strconv.Itoa(max(m.Format, 1))
}

// ListNodes prints a cluster's nodes as its leader sees them.
func (c *Console) ListNodes(ctx context.Context) error { return c.listNodes(ctx, func(member) {}) }

// listNodes also shows each to a function.
func (c *Console) listNodes(ctx context.Context, visit func(member)) error {
	var documents []json.RawMessage
	err := c.call(ctx, route(http.MethodGet, "nodes"), &documents)
	hasShards := false
	for _, document := range documents {
		if m := new(member); decode(document, m) == nil {
			visit(*m)
			hasShards = hasShards || m.Role == "empty" || slices.ContainsFunc(m.Shards, func(id int) bool { return id != 0 })
		}
	}
	header := row{"NODE", "ADDRESS", "ROLE", "STATE", "LAG", "FORMAT"}
	if hasShards {
		header = append(header, "REPLICAS", "LEADS")
	}
	return list(c, func(yield func([]json.RawMessage, error) bool) { yield(documents, err) }, header, func(m member) row {
		role, state := m.Role, "down"
		if m.Leaving {
			role = "leaving"
		} else if m.Leader && !hasShards {
			role = "leader"
		}
		if m.DiskAlarm {
			state = "low on disk"
		} else if m.Running {
			state = "running"
		}
		return row{m.Name, m.Address, role, state, m.Lag, m.describeFormat(), len(m.Shards), len(m.Leads)}[:len(header)]
	})
}

// AddNode lets a node join.
func (c *Console) AddNode(ctx context.Context, name, address string) error {
	r := route(http.MethodPut, "nodes", name).with(object{"address": address})
	if all, _ := c.shards(ctx); len(all) > 1 { // the first release knows of none
		return c.change(ctx, r, `Added node '%s'. Start it on an empty folder, and then run "cairnmq cluster rebalance" to give it replicas.`, name)
	}
	return c.change(ctx, r, "Added node '%s'. Start it on an empty folder: it votes once it has caught up.", name)
}

// RemoveNode returns once a node has given up its replicas, and is out of the cluster.
func (c *Console) RemoveNode(ctx context.Context, name string) error {
	_, header, err := c.await(ctx, route(http.MethodDelete, "nodes", name), doing("Waiting for the broker"))
	if refusedWith(err, http.StatusNotFound) {
		return fmt.Errorf("the cluster has no node %s", harmless(name))
	} else if err != nil {
		return err
	}
	isGone := func() bool {
		return refusedWith(c.call(ctx, route(http.MethodGet, "nodes", name), nil), http.StatusNotFound)
	}
	// The broker names where to watch, unless it is done.
	if header.Get("Location") != "" {
		isOut := func(err error) bool { return strings.Contains(err.Error(), "node "+name+" is not a member") }
		if err := c.followSteps(ctx, isGone, isOut); err != nil {
			return err
		}
	}
	return c.say("Removed node '%s'.", name)
}

// TransferLead returns once a node leads a shard.
func (c *Console) TransferLead(ctx context.Context, name string, shard int) error {
	r := route(http.MethodPost, "nodes", name, "lead")
	if shard != 0 {
		r = r.where("shard", shard)
	}
	if err := c.call(ctx, r, nil); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(transferPause) {
		// Requests fail while the broker moves.
		if m := new(member); c.call(ctx, route(http.MethodGet, "nodes", name), m) == nil && (shard == 0 && m.Leader || slices.Contains(m.Leads, shard)) {
			return c.say("Node '%s' leads.", name)
		}
	}
	return fmt.Errorf(`node %s has not taken the lead: "cairnmq cluster status" shows whether it lags`, harmless(name))
}
