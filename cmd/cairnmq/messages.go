package main

import (
	"context"
	"errors"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type routingFlags struct {
	Key      string       `arg:"" help:"Routing key. On the default exchange, a queue's name."`
	Exchange string       `placeholder:"NAME" help:"Exchange to start from (default: amq.default)."`
	Headers  admin.Fields `name:"header" mapsep:"none" placeholder:"NAME=VALUE" help:"A header; repeat for more. A value is JSON if it can be, and else text."`
}

type publishCommand struct {
	vhostFlags
	routingFlags
	Body        *string       `arg:"" optional:"" help:"The body (default: standard input)."`
	Delay       time.Duration `placeholder:"DURATION" help:"Route it only after this long, such as 90s or 24h."`
	TTL         time.Duration `placeholder:"DURATION" help:"Let it expire after this long in a queue."`
	MessageID   string        `placeholder:"ID" help:"Its message_id, by which a scheduled message can be cancelled, and a repeat is known."`
	ContentType string        `placeholder:"TYPE" help:"Its content_type."`
	Priority    uint8         `placeholder:"N" help:"Its priority."`
}

func (c *publishCommand) Run(ctx context.Context, console *admin.Console) error {
	return console.Publish(ctx, admin.Publishing{
		Exchange: c.Exchange, Key: c.Key, Body: c.Body, Headers: c.Headers, Delay: c.Delay, TTL: c.TTL,
		MessageID: c.MessageID, ContentType: c.ContentType, Priority: c.Priority,
	})
}

type explainCommand struct {
	vhostFlags
	routingFlags
}

func (c *explainCommand) Run(ctx context.Context, console *admin.Console) error {
	return console.Explain(ctx, c.Exchange, c.Key, c.Headers)
}

type limitFlags struct {
	Limit uint `default:"20" placeholder:"N" help:"Most messages to show, or 0 for all (default: ${default})."`
}

type peekCommand struct {
	vhostFlags
	Queue string `arg:"" help:"Queue to look into."`
	limitFlags
}

func (c *peekCommand) Run(ctx context.Context, console *admin.Console) error {
	return console.Peek(ctx, c.Queue, c.Limit)
}

type tailCommand struct {
	vhostFlags
	Exchange string `arg:"" help:"Exchange to watch."`
	Pattern  string `arg:"" optional:"" help:"Only routing keys that match this topic pattern, such as 'order.*'."`
	Limit    uint   `placeholder:"N" help:"Stop after so many (default: at Ctrl-C)."`
}

func (c *tailCommand) Run(ctx context.Context, console *admin.Console) error {
	return console.Tail(ctx, c.Exchange, c.Pattern, c.Limit)
}

type replayCommand struct {
	vhostFlags
	Queue  string   `arg:"" help:"Queue that holds the dead letters."`
	IDs    []string `arg:"" name:"id" optional:"" help:"Only these, as peek shows them."`
	Limit  *uint    `placeholder:"N" help:"Only so many, oldest first."`
	Reason string   `placeholder:"REASON" help:"Only those that last died of this: rejected, expired, maxlen or delivery_limit."`
}

func (c *replayCommand) Run(ctx context.Context, console *admin.Console) error {
	return console.Replay(ctx, c.Queue, admin.Replay{Limit: c.Limit, IDs: c.IDs, Reason: c.Reason})
}

type scheduledCommand struct {
	vhostFlags
	List    listScheduled    `cmd:"" default:"withargs" help:"List scheduled messages by due time (the default)."`
	Cancel  cancelScheduled  `cmd:"" help:"Make sure that a scheduled message is never delivered."`
	Release releaseScheduled `cmd:"" help:"Route a scheduled message now."`
}

type scheduledFlags struct {
	MessageID string `placeholder:"ID" help:"Those that have this message_id."`
	Exchange  string `placeholder:"NAME" help:"Only those that wait at this exchange."`
}

func (f scheduledFlags) which() admin.Scheduled {
	return admin.Scheduled{Exchange: f.Exchange, MessageID: f.MessageID}
}

type listScheduled struct {
	scheduledFlags
	limitFlags
}

func (c *listScheduled) Run(ctx context.Context, console *admin.Console) error {
	return console.ListScheduled(ctx, c.which(), c.Limit)
}

type cancelScheduled struct {
	ID string `arg:"" optional:"" help:"Its id, as the list shows it."`
	scheduledFlags
}

func (c *cancelScheduled) Run(ctx context.Context, console *admin.Console) error {
	switch {
	case c.ID != "" && c.scheduledFlags == scheduledFlags{}:
		return console.Cancel(ctx, c.ID)
	case c.ID == "" && c.MessageID != "":
		return console.CancelMatching(ctx, c.which())
	}
	return errors.New("give either an id alone, or --message-id")
}

type releaseScheduled struct {
	ID string `arg:"" help:"Its id, as the list shows it."`
}

func (c *releaseScheduled) Run(ctx context.Context, console *admin.Console) error {
	return console.Release(ctx, c.ID)
}
