package main

import (
	"cmp"
	"context"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type shovelsCommand struct {
	vhostFlags
	List   listShovels  `cmd:"" default:"withargs" help:"List shovels, with their states (the default)."`
	Set    setShovel    `cmd:"" help:"Create or replace a shovel, and start it."`
	Start  startShovel  `cmd:"" help:"Start a shovel that is stopped or has failed."`
	Stop   stopShovel   `cmd:"" help:"Stop a shovel, and keep it."`
	Delete deleteShovel `cmd:"" help:"Stop a shovel, and forget it."`
}

type listShovels struct{ scopeFlags }

func (c *listShovels) Run(ctx context.Context, console *admin.Console) error {
	return c.widen(console).ListShovels(ctx)
}

type setShovel struct {
	named
	SrcURI       string       `name:"src-uri" env:"CAIRNMQ_SRC_URI" placeholder:"URI" help:"The source's broker (default: this vhost). The variable keeps a password out of process lists."`
	SrcQueue     string       `placeholder:"NAME" help:"The queue to take messages from."`
	DestURI      string       `name:"dest-uri" env:"CAIRNMQ_DEST_URI" placeholder:"URI" help:"The target's broker (default: this vhost)."`
	DestQueue    string       `placeholder:"NAME" help:"The queue to put them in."`
	DestExchange string       `placeholder:"NAME" help:"Or the exchange to publish them to."`
	Keys         admin.Fields `name:"key" mapsep:"none" placeholder:"KEY=VALUE" help:"Any other key of RabbitMQ's, such as src-delete-after=queue-length; repeat for more."`
}

func (c *setShovel) Run(ctx context.Context, console *admin.Console) error {
	here := admin.LocalURI(console.VHost)
	return console.SetShovel(ctx, c.Name, map[string]string{
		"src-uri": cmp.Or(c.SrcURI, here), "src-queue": c.SrcQueue, "dest-uri": cmp.Or(c.DestURI, here), "dest-queue": c.DestQueue, "dest-exchange": c.DestExchange,
	}, c.Keys)
}

type startShovel struct{ named }

func (c *startShovel) Run(ctx context.Context, console *admin.Console) error {
	return console.StartShovel(ctx, c.Name)
}

type stopShovel struct{ named }

func (c *stopShovel) Run(ctx context.Context, console *admin.Console) error {
	return console.StopShovel(ctx, c.Name)
}

type deleteShovel struct{ named }

func (c *deleteShovel) Run(ctx context.Context, console *admin.Console) error {
	return console.DeleteShovel(ctx, c.Name)
}

type migrateCommand struct {
	brokerFlags
	From             string `required:"" placeholder:"URL" help:"RabbitMQ's management API, with an administrator: http://USER:PASSWORD@HOST:15672."`
	FromPasswordFile string `placeholder:"FILE" help:"File that holds that user's password, which keeps it out of process lists."`
	FromCACert       string `name:"from-ca-cert" placeholder:"FILE" help:"Authorities to trust for that API in place of the system's, in PEM."`
	FromAMQP         string `name:"from-amqp" placeholder:"URL" help:"RabbitMQ's AMQP listener as the broker reaches it (default: the same host, at the port that RabbitMQ names)."`
	DryRun           bool   `xor:"mode" help:"List what would not carry over, and change nothing."`
	Follow           bool   `xor:"mode" help:"Go on moving what is published to RabbitMQ, until an interrupt."`
}

func (c *migrateCommand) Run(ctx context.Context) error {
	console, err := c.console("")
	if err != nil {
		return err
	}
	return console.Migrate(ctx, admin.Migration{
		From: c.From, PasswordFile: c.FromPasswordFile, CAFile: c.FromCACert, AMQP: c.FromAMQP, DryRun: c.DryRun, Follow: c.Follow,
	})
}
