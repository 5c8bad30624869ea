package main

import (
	"context"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type policiesCommand struct {
	vhostFlags
	Operator bool         `help:"Operator policies, which bound what the others and clients may set."`
	List     listPolicies `cmd:"" default:"withargs" help:"List policies (the default)."`
	Set      setPolicy    `cmd:"" help:"Create a policy, or replace all of one."`
	Delete   deletePolicy `cmd:"" help:"Delete a policy."`
}

type listPolicies struct{ scopeFlags }

func (c *listPolicies) Run(ctx context.Context, console *admin.Console, parent *policiesCommand) error {
	return c.widen(console).ListPolicies(ctx, parent.Operator)
}

type setPolicy struct {
	named
	Definition admin.Fields `arg:"" mapsep:"none" placeholder:"KEY=VALUE" help:"Its settings, such as max-length=1000. A value is JSON if it can be, and else text."`
	Pattern    string       `required:"" placeholder:"REGEXP" help:"The names that it applies to."`
	ApplyTo    string       `default:"all" enum:"all,queues,classic_queues,quorum_queues,streams,exchanges" help:"What it applies to: ${enum}."`
	Priority   int64        `placeholder:"N" help:"Of the policies that match a name, the highest holds (default: 0)."`
}

func (c *setPolicy) Run(ctx context.Context, console *admin.Console, parent *policiesCommand) error {
	return console.SetPolicy(ctx, admin.Policy{
		Name: c.Name, Pattern: c.Pattern, ApplyTo: c.ApplyTo, Priority: c.Priority, Definition: c.Definition, Operator: parent.Operator,
	})
}

type deletePolicy struct{ named }

func (c *deletePolicy) Run(ctx context.Context, console *admin.Console, parent *policiesCommand) error {
	return console.DeletePolicy(ctx, c.Name, parent.Operator)
}
