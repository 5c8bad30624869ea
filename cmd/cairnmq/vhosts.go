package main

import (
	"context"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type vhostsCommand struct {
	brokerFlags
	List      listVHosts     `cmd:"" default:"withargs" help:"List vhosts (the default)."`
	Add       addVHost       `cmd:"" help:"Create a vhost, in which you get every permission."`
	Delete    deleteVHost    `cmd:"" help:"Delete a vhost, with all of its queues and messages."`
	Move      moveVHost      `cmd:"" help:"Move a vhost to another shard, with all that it has. Its clients are disconnected while it is copied."`
	Protect   protectVHost   `cmd:"" help:"Make the broker refuse to delete a vhost."`
	Unprotect unprotectVHost `cmd:"" help:"Let a vhost be deleted again."`
}

func (c *vhostsCommand) ProvideConsole() (*admin.Console, error) { return c.console("") }

type listVHosts struct{}

func (*listVHosts) Run(ctx context.Context, console *admin.Console) error {
	return console.ListVHosts(ctx)
}

type addVHost struct {
	named
	Description string   `placeholder:"TEXT" help:"What it is for."`
	Tags        []string `placeholder:"TAG" help:"Its tags, with commas between."`
	QueueType   string   `placeholder:"TYPE" help:"For queues that are declared without one: classic (the default), quorum or stream."`
	Shard       *int     `placeholder:"N" help:"The shard of a cluster that gets it (default: the one with the fewest)."`
}

func (c *addVHost) Run(ctx context.Context, console *admin.Console) error {
	return console.AddVHost(ctx, c.Name, admin.VHostSettings{Description: c.Description, Tags: c.Tags, DefaultQueueType: c.QueueType, Shard: c.Shard})
}

type deleteVHost struct{ named }

func (c *deleteVHost) Run(ctx context.Context, console *admin.Console) error {
	return console.DeleteVHost(ctx, c.Name)
}

type moveVHost struct {
	named
	Shard int `required:"" placeholder:"N" help:"The shard that gets it. To name the one that it is leaving gives that move up."`
}

func (c *moveVHost) Run(ctx context.Context, console *admin.Console) error {
	return console.MoveVHost(ctx, c.Name, c.Shard)
}

type protectVHost struct{ named }

func (c *protectVHost) Run(ctx context.Context, console *admin.Console) error {
	return console.ProtectVHost(ctx, c.Name)
}

type unprotectVHost struct{ named }

func (c *unprotectVHost) Run(ctx context.Context, console *admin.Console) error {
	return console.UnprotectVHost(ctx, c.Name)
}
