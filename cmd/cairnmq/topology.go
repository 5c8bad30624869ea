package main

import (
	"context"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type named struct {
	Name string `arg:"" help:"Its name."`
}

type scopeFlags struct {
	AllVHosts bool `name:"all-vhosts" help:"List those of every vhost that the user can see."`
}

func (f scopeFlags) widen(console *admin.Console) *admin.Console {
	if f.AllVHosts {
		console.VHost = ""
	}
	return console
}

type filterFlags struct {
	scopeFlags
	Name string `placeholder:"TEXT" help:"Only names that contain this."`
}

type argumentFlags struct {
	Arguments admin.Fields `name:"arg" mapsep:"none" placeholder:"NAME=VALUE" help:"An argument; repeat for more. A value is JSON if it can be, and else text."`
}

type queuesCommand struct {
	vhostFlags
	List    listQueues   `cmd:"" default:"withargs" help:"List queues (the default)."`
	Show    showQueue    `cmd:"" help:"Show one queue: what holds it back, its settings, and the keys with most waiting."`
	Declare declareQueue `cmd:"" help:"Create a durable queue."`
	Set     setQueue     `cmd:"" help:"Change a queue's SQS attributes and tags."`
	Delete  deleteQueue  `cmd:"" help:"Delete a queue with its messages."`
	Purge   purgeQueue   `cmd:"" help:"Delete a queue's messages."`
	Pause   pauseQueue   `cmd:"" help:"Stop a queue's deliveries. Publishing goes on."`
	Resume  resumeQueue  `cmd:"" help:"Let a paused queue deliver again."`
}

type listQueues struct{ filterFlags }

func (c *listQueues) Run(ctx context.Context, console *admin.Console) error {
	return c.widen(console).ListQueues(ctx, c.Name)
}

type showQueue struct{ named }

func (c *showQueue) Run(ctx context.Context, console *admin.Console) error {
	return console.ShowQueue(ctx, c.Name)
}

type declareQueue struct {
	named
	Type       string `placeholder:"TYPE" help:"classic, quorum or stream (default: the vhost's)."`
	AutoDelete bool   `help:"Delete it when its last consumer leaves."`
	argumentFlags
}

func (c *declareQueue) Run(ctx context.Context, console *admin.Console) error {
	return console.DeclareQueue(ctx, admin.Declaration{Name: c.Name, Type: c.Type, AutoDelete: c.AutoDelete, Arguments: c.Arguments})
}

type setQueue struct {
	named
	Attributes map[string]string `name:"attribute" mapsep:"none" placeholder:"NAME=VALUE" help:"An attribute, as SQS has it; repeat for more."`
	Tags       map[string]string `name:"tag" mapsep:"none" placeholder:"KEY=VALUE" help:"A tag; repeat for more."`
	Untag      []string          `sep:"none" placeholder:"KEY" help:"A tag to remove; repeat for more."`
}

func (c *setQueue) Run(ctx context.Context, console *admin.Console) error {
	return console.SetQueueAttributes(ctx, c.Name, admin.AttributeChange{Attributes: c.Attributes, Tags: c.Tags, Untag: c.Untag})
}

type deleteQueue struct {
	named
	IfEmpty  bool `help:"Fail if it has messages."`
	IfUnused bool `help:"Fail if it has consumers."`
}

func (c *deleteQueue) Run(ctx context.Context, console *admin.Console) error {
	return console.DeleteQueue(ctx, c.Name, c.IfEmpty, c.IfUnused)
}

type purgeQueue struct{ named }

func (c *purgeQueue) Run(ctx context.Context, console *admin.Console) error {
	return console.PurgeQueue(ctx, c.Name)
}

type pauseQueue struct{ named }

func (c *pauseQueue) Run(ctx context.Context, console *admin.Console) error {
	return console.PauseQueue(ctx, c.Name)
}

type resumeQueue struct{ named }

func (c *resumeQueue) Run(ctx context.Context, console *admin.Console) error {
	return console.ResumeQueue(ctx, c.Name)
}

type exchangesCommand struct {
	vhostFlags
	List    listExchanges   `cmd:"" default:"withargs" help:"List exchanges (the default)."`
	Declare declareExchange `cmd:"" help:"Create a durable exchange."`
	Delete  deleteExchange  `cmd:"" help:"Delete an exchange with its bindings."`
}

type listExchanges struct{ filterFlags }

func (c *listExchanges) Run(ctx context.Context, console *admin.Console) error {
	return c.widen(console).ListExchanges(ctx, c.Name)
}

type declareExchange struct {
	named
	Type       string `default:"direct" placeholder:"TYPE" help:"direct (the default), fanout, topic, headers, x-consistent-hash or x-delayed-message."`
	AutoDelete bool   `help:"Delete it when its last binding goes."`
	Internal   bool   `help:"Take messages from other exchanges only."`
	argumentFlags
}

func (c *declareExchange) Run(ctx context.Context, console *admin.Console) error {
	return console.DeclareExchange(ctx, admin.Declaration{
		Name: c.Name, Type: c.Type, AutoDelete: c.AutoDelete, Internal: c.Internal, Arguments: c.Arguments,
	})
}

type deleteExchange struct {
	named
	IfUnused bool `help:"Fail if it is the source of a binding."`
}

func (c *deleteExchange) Run(ctx context.Context, console *admin.Console) error {
	return console.DeleteExchange(ctx, c.Name, c.IfUnused)
}

type bindingsCommand struct {
	vhostFlags
	List    listBindings   `cmd:"" default:"withargs" help:"List bindings (the default)."`
	Declare declareBinding `cmd:"" help:"Bind a queue or an exchange to an exchange."`
	Delete  deleteBinding  `cmd:"" help:"Delete the binding that has this key and these arguments."`
}

type listBindings struct{ scopeFlags }

func (c *listBindings) Run(ctx context.Context, console *admin.Console) error {
	return c.widen(console).ListBindings(ctx)
}

type bindingFlags struct {
	Source      string `arg:"" help:"Exchange that messages come from."`
	Destination string `arg:"" help:"Queue that they go to."`
	Key         string `arg:"" optional:"" help:"Binding key."`
	ToExchange  bool   `help:"The destination is an exchange."`
	argumentFlags
}

func (f bindingFlags) binding() admin.Binding {
	return admin.Binding{Source: f.Source, Destination: f.Destination, Key: f.Key, ToExchange: f.ToExchange, Arguments: f.Arguments}
}

type declareBinding struct{ bindingFlags }

func (c *declareBinding) Run(ctx context.Context, console *admin.Console) error {
	return console.Bind(ctx, c.binding())
}

type deleteBinding struct{ bindingFlags }

func (c *deleteBinding) Run(ctx context.Context, console *admin.Console) error {
	return console.Unbind(ctx, c.binding())
}
