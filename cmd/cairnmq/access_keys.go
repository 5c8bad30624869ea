package main

import (
	"context"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type accessKeysCommand struct {
	List   listAccessKeys  `cmd:"" default:"withargs" help:"List the keys in every vhost, without their secrets (the default)."`
	Add    addAccessKey    `cmd:"" help:"Make a key that acts as a user in --vhost. Its secret is shown only now."`
	Delete deleteAccessKey `cmd:"" help:"Delete a key."`
}

type listAccessKeys struct {
	Name string `arg:"" optional:"" help:"List only this user's."`
}

func (c *listAccessKeys) Run(ctx context.Context, console *admin.Console) error {
	return console.ListAccessKeys(ctx, c.Name)
}

type addAccessKey struct {
	Name string `arg:"" help:"The user's name."`
}

func (c *addAccessKey) Run(ctx context.Context, console *admin.Console) error {
	return console.AddAccessKey(ctx, c.Name)
}

type deleteAccessKey struct {
	Name string `arg:"" help:"The user's name."`
	ID   string `arg:"" help:"The key's id."`
}

func (c *deleteAccessKey) Run(ctx context.Context, console *admin.Console) error {
	return console.DeleteAccessKey(ctx, c.Name, c.ID)
}
