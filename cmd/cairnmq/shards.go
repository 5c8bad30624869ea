package main

import (
	"context"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type shardsCommand struct {
	nodeFlags
	List   listShards  `cmd:"" default:"withargs" help:"List the shards, with their nodes, leaders and vhosts (the default)."`
	Add    addShards   `cmd:"" help:"Add shards, on the nodes that have the fewest."`
	Remove removeShard `cmd:"" help:"Remove a shard that has no vhosts."`
}

type listShards struct{}

func (*listShards) Run(ctx context.Context, console *admin.Console) error {
	return console.ListShards(ctx)
}

type addShards struct {
	Count    int `default:"1" placeholder:"N" help:"How many (default: ${default})."`
	Replicas int `default:"3" placeholder:"N" help:"On how many nodes each is: 3 or 5 (default: ${default})."`
}

func (c *addShards) Run(ctx context.Context, console *admin.Console) error {
	return console.AddShards(ctx, c.Count, c.Replicas)
}

type removeShard struct {
	ID int `arg:"" help:"The shard's number."`
}

func (c *removeShard) Run(ctx context.Context, console *admin.Console) error {
	return console.RemoveShard(ctx, c.ID)
}

type rebalanceCommand struct {
	nodeFlags
	DryRun bool `help:"Only show the plan."`
}

func (c *rebalanceCommand) Run(ctx context.Context, console *admin.Console) error {
	return console.Rebalance(ctx, c.DryRun)
}
