package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	watchPause = 100 * time.Millisecond
	// A command that watches the cluster at work gives up when it has had no answer for watchPatience. The work goes on.
	watchPatience = time.Minute
)

type shard struct {
	ID            int
	Nodes, VHosts []string
	Leader, State string
	Arriving      *struct {
		VHost  string
		Copied uint64 `json:"copied_bytes"`
	}
}

func (c *Console) shards(ctx context.Context) (all []shard, _ error) {
	err := c.call(ctx, route(http.MethodGet, "shards"), &all)
	return all, err
}

// ListShards prints a cluster's.
func (c *Console) ListShards(ctx context.Context) error {
	const mostNames = 5
	return list(c, c.whole(ctx, route(http.MethodGet, "shards")), row{"SHARD", "STATE", "LEADER", "NODES", "VHOSTS"}, func(s shard) row {
		names := strings.Join(s.VHosts[:min(len(s.VHosts), mostNames)], ",")
		if more := len(s.VHosts) - mostNames; more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		return row{s.ID, s.State, s.Leader, strings.Join(s.Nodes, ","), names}
	})
}

// AddShards returns once they take vhosts.
func (c *Console) AddShards(ctx context.Context, count, replicas int) error {
	answer, _, err := c.await(ctx, route(http.MethodPost, "shards").with(object{"count": count, "replicas": replicas}), doing("Waiting for the shards to form"))
	if refusedWith(err, http.StatusNotFound) {
		return errors.New("shards cannot be used until all of the cluster is upgraded: its leader has a release without them")
	}
	var added []shard
	if err := cmp.Or(err, decode(answer, &added)); err != nil {
		return err
	}
	for _, s := range added {
		err = cmp.Or(err, c.say("Added shard %d, on nodes %s.", s.ID, strings.Join(s.Nodes, ", ")))
	}
	return err
}

// RemoveShard removes one that has no vhosts.
func (c *Console) RemoveShard(ctx context.Context, id int) error {
	err := c.change(ctx, route(http.MethodDelete, "shards", strconv.Itoa(id)), "Removed shard %d.", id)
	if refusedWith(err, http.StatusNotFound) {
		return fmt.Errorf("there is no shard %d", id)
	}
	return err
}

// watch calls look until that is done. Requests fail for a moment whenever a leader changes, so it passes over failures.
func watch(ctx context.Context, look func() (isDone bool, _ error)) error {
	for answeredAt := time.Now(); ctx.Err() == nil; time.Sleep(watchPause) {
		switch isDone, err := look(); {
		case isDone:
			return err
		case err == nil:
			answeredAt = time.Now()
		case time.Since(answeredAt) > watchPatience:
			return fmt.Errorf("the cluster goes on with the work, but cannot be watched: %w", err)
		}
	}
	return errors.New("stopped watching: the cluster goes on with the work")
}

// MoveVHost returns once a vhost is open in a shard.
func (c *Console) MoveVHost(ctx context.Context, name string, to int) error {
	if err := c.call(ctx, route(http.MethodPost, "vhosts", name, "move").with(object{"shard": to}), nil); err != nil {
		return err
	}
	const notePause = 2 * time.Second
	notedAt := time.Now()
	err := watch(ctx, func() (bool, error) {
		all, err := c.shards(ctx)
		if err != nil {
			return false, err
		}
		if i := slices.IndexFunc(all, func(s shard) bool { return s.Arriving != nil && s.Arriving.VHost == name }); i >= 0 {
			if time.Since(notedAt) > notePause {
				c.note("Copied %s.", humanize.IBytes(all[i].Arriving.Copied))
				notedAt = time.Now()
			}
			return false, nil
		}
		switch i := slices.IndexFunc(all, func(s shard) bool { return slices.Contains(s.VHosts, name) }); {
		case i < 0:
			return true, fmt.Errorf("vhost '%s' has been deleted", harmless(name))
		case all[i].ID != to:
			return true, fmt.Errorf("the move was given up, and vhost '%s' stays in shard %d: the log of shard 0's leader says why", harmless(name), all[i].ID)
		default:
			return true, nil
		}
	})
	if err != nil {
		return err
	}
	return c.say("Vhost '%s' is in shard %d.", name, to)
}

type step struct {
	Shard    int
	From, To string
}

func (s step) String() string {
	switch {
	case s.To == "":
		return fmt.Sprintf("take shard %d off node %s", s.Shard, s.From)
	case s.From == "":
		return fmt.Sprintf("copy shard %d to node %s", s.Shard, s.To)
	default:
		return fmt.Sprintf("move shard %d from node %s to node %s", s.Shard, s.From, s.To)
	}
}

// Rebalance shows a plan, and unless it is a dry run returns once that has been carried out.
func (c *Console) Rebalance(ctx context.Context, isDry bool) error {
	r := route(http.MethodPost, "rebalance", "replicas")
	if isDry {
		r = route(http.MethodPost, "dry-run", "rebalance", "replicas")
	}
	var plan struct{ Steps []step }
	if err := c.call(ctx, r, &plan); err != nil {
		return err
	} else if len(plan.Steps) == 0 {
		return c.say("The replicas are spread evenly.")
	}
	err := c.say("The plan:")
	for i, s := range plan.Steps {
		err = cmp.Or(err, c.say("%3d. %s", i+1, s.String()))
	}
	if err != nil || isDry {
		return err
	}
	if err := c.followSteps(ctx, func() bool { return true }, func(error) bool { return false }); err != nil {
		return err
	}
	return c.say("The replicas are spread evenly. The leaders follow within a minute.")
}

// followSteps tells of each move of a replica as it begins. It returns when none is left and isDone
// agrees, or at a failure that isOut knows for that of a node which has just been removed.
func (c *Console) followSteps(ctx context.Context, isDone func() bool, isOut func(error) bool) error {
	var last step
	return watch(ctx, func() (bool, error) {
		var left struct{ Steps []step }
		if err := c.call(ctx, route(http.MethodGet, "rebalance", "replicas"), &left); err != nil && isOut(err) {
			return true, nil
		} else if err != nil {
			return refusedWith(err, http.StatusBadRequest), err
		} else if len(left.Steps) == 0 {
			return isDone(), nil
		}
		if left.Steps[0] != last {
			last = left.Steps[0]
			c.note("Now: %s (%d more to come).", last.String(), len(left.Steps)-1)
		}
		return false, nil
	})
}

// ShowRecovery tells what has become of a node's shards.
func (c *Console) ShowRecovery(dir string, empty []string) error {
	err := c.say("%s is now a single node's folder. Serve it alone, or seed a new cluster with it.", dir)
	if len(empty) > 0 {
		err = cmp.Or(err, c.say("These vhosts are empty in it, since the node had no replica of their shards: %s", strings.Join(empty, ", ")))
	}
	return err
}
