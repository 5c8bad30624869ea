package main

import (
	"context"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type usersCommand struct {
	vhostFlags
	List             listUsers         `cmd:"" default:"withargs" help:"List users (the default)."`
	Add              addUser           `cmd:"" help:"Create a user. The password is asked for, or read from standard input."`
	Delete           deleteUser        `cmd:"" help:"Delete a user, and close that user's connections."`
	SetPassword      setPassword       `cmd:"" help:"Change a password. It is asked for, or read from standard input."`
	SetTags          setTags           `cmd:"" help:"Replace a user's tags."`
	Permissions      listPermissions   `cmd:"" help:"List the permissions in every vhost."`
	SetPermissions   setPermissions    `cmd:"" help:"Let a user into a vhost."`
	ClearPermissions clearPermissions  `cmd:"" help:"Shut a user out of a vhost."`
	Keys             accessKeysCommand `cmd:"" help:"Manage the access keys that SQS clients sign with."`
}

type listUsers struct{}

func (*listUsers) Run(ctx context.Context, console *admin.Console) error {
	return console.ListUsers(ctx)
}

type taggedUser struct {
	named
	Tags []string `arg:"" optional:"" help:"Any of administrator, monitoring, policymaker, management and impersonator."`
}

type addUser struct {
	taggedUser
	NoPassword bool `help:"The user logs in by certificate only."`
}

func (c *addUser) Run(ctx context.Context, console *admin.Console) error {
	return console.AddUser(ctx, c.Name, c.Tags, !c.NoPassword)
}

type deleteUser struct{ named }

func (c *deleteUser) Run(ctx context.Context, console *admin.Console) error {
	return console.DeleteUser(ctx, c.Name)
}

type setPassword struct{ named }

func (c *setPassword) Run(ctx context.Context, console *admin.Console) error {
	return console.SetPassword(ctx, c.Name)
}

type setTags struct{ taggedUser }

func (c *setTags) Run(ctx context.Context, console *admin.Console) error {
	return console.SetTags(ctx, c.Name, c.Tags)
}

type listPermissions struct{}

func (*listPermissions) Run(ctx context.Context, console *admin.Console) error {
	return console.ListPermissions(ctx)
}

type setPermissions struct {
	named
	Configure string `required:"" placeholder:"REGEXP" help:"Names that the user may declare and delete. Empty matches none."`
	Write     string `required:"" placeholder:"REGEXP" help:"Names that the user may publish to."`
	Read      string `required:"" placeholder:"REGEXP" help:"Names that the user may consume from."`
}

func (c *setPermissions) Run(ctx context.Context, console *admin.Console) error {
	return console.SetPermissions(ctx, c.Name, c.Configure, c.Write, c.Read)
}

type clearPermissions struct{ named }

func (c *clearPermissions) Run(ctx context.Context, console *admin.Console) error {
	return console.ClearPermissions(ctx, c.Name)
}
