package main

import (
	"context"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type groupsCommand struct {
	vhostFlags
	List   listGroups  `cmd:"" default:"withargs" help:"List a stream's groups, with their lag (the default)."`
	Move   moveGroup   `cmd:"" help:"Replay or skip: set a group's position, also while it runs."`
	Delete deleteGroup `cmd:"" help:"Forget a group that has no members."`
}

type listGroups struct {
	Stream string `arg:"" help:"The stream's name."`
}

func (c *listGroups) Run(ctx context.Context, console *admin.Console) error {
	return console.ListGroups(ctx, c.Stream)
}

type namedGroup struct {
	Stream string `arg:"" help:"The stream's name."`
	Group  string `arg:"" help:"The group's name."`
}

type moveGroup struct {
	namedGroup
	Offset    string `arg:"" help:"first, next, a number, or an RFC 3339 time."`
	Partition *int   `placeholder:"N" help:"Only this partition."`
}

func (c *moveGroup) Run(ctx context.Context, console *admin.Console) error {
	return console.MoveGroup(ctx, c.Stream, c.Group, c.Offset, c.Partition)
}

type deleteGroup struct{ namedGroup }

func (c *deleteGroup) Run(ctx context.Context, console *admin.Console) error {
	return console.DeleteGroup(ctx, c.Stream, c.Group)
}
