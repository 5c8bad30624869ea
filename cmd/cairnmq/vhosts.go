package main

import (
	"context"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type vhostsCommand struct {
	brokerFlags
	List      listVHosts     `cmd:"" default:"withargs" help:"List vhosts (the default)."`
	Protect   protectVHost   `cmd:"" help:"Make the broker refuse to delete a vhost."`
	Unprotect unprotectVHost `cmd:"" help:"Let a vhost be deleted again."`
}

func (c *vhostsCommand) ProvideConsole() (*admin.Console, error) { return c.console("") }

type listVHosts struct{}

func (*listVHosts) Run(ctx context.Context, console *admin.Console) error {
	return console.ListVHosts(ctx)
}

type protectVHost struct{ named }

func (c *protectVHost) Run(ctx context.Context, console *admin.Console) error {
	return console.ProtectVHost(ctx, c.Name)
}

type unprotectVHost struct{ named }

func (c *unprotectVHost) Run(ctx context.Context, console *admin.Console) error {
	return console.UnprotectVHost(ctx, c.Name)
}
