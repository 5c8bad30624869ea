package main

import (
	"context"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type definitionsCommand struct {
	brokerFlags
	// This flag has no variable, since one that was set for other commands would narrow an export to one vhost unnoticed.
	VHost  string            `name:"vhost" placeholder:"NAME" help:"Only this vhost's queues, exchanges, bindings and policies."`
	Export exportDefinitions `cmd:"" help:"Write the definitions as JSON."`
	Import importDefinitions `cmd:"" help:"Apply definitions from CairnMQ or RabbitMQ, in one step."`
}

func (c *definitionsCommand) ProvideConsole() (*admin.Console, error) { return c.console(c.VHost) }

type exportDefinitions struct {
	File string `arg:"" optional:"" default:"-" help:"File to write (default: standard output)."`
}

func (c *exportDefinitions) Run(ctx context.Context, console *admin.Console) error {
	return console.Export(ctx, c.File)
}

type importDefinitions struct {
	File         string `arg:"" help:"File to read, a folder of them, or - for standard input."`
	DryRun       bool   `help:"Show the import's warnings or its error, and change nothing."`
	StartShovels bool   `help:"Start its shovels, which are otherwise stored stopped."`
}

func (c *importDefinitions) Run(ctx context.Context, console *admin.Console) error {
	return console.Import(ctx, c.File, c.DryRun, c.StartShovels)
}
