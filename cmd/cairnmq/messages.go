package main

import (
	"context"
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
	At          moment        `placeholder:"TIME" help:"Route it only at this time, such as 2030-01-31T09:00:00Z."`
	TTL         time.Duration `placeholder:"DURATION" help:"Let it expire after this long in a queue."`
	MessageID   string        `placeholder:"ID" help:"Its message_id, by which a scheduled message can be cancelled, and a repeat is known."`
	ContentType string        `placeholder:"TYPE" help:"Its content_type."`
	Priority    uint8         `placeholder:"N" help:"Its priority."`

	Name   *string        `group:"Names and recurrence" placeholder:"NAME" help:"Replace the scheduled message of this name, for the same exchange and key."`
	Keep   bool           `group:"Names and recurrence" help:"If one of that name is scheduled, keep it and drop this one."`
	Cron   *string        `group:"Names and recurrence" placeholder:"EXPRESSION" help:"Repeat it at these times, such as '30 2 * * *' or @daily."`
	Every  *time.Duration `group:"Names and recurrence" placeholder:"DURATION" help:"Repeat it this often, 1s or more."`
	Zone   *string        `group:"Names and recurrence" placeholder:"ZONE" help:"Time zone of --cron, such as Europe/Berlin (default: UTC)."`
	Until  moment         `group:"Names and recurrence" placeholder:"TIME" help:"Stop repeating after this time."`
	Missed *string        `group:"Names and recurrence" placeholder:"WHICH" help:"Runs to make up for after downtime or a pause: latest (the default), all or skip."`
}

func (c *publishCommand) Run(ctx context.Context, console *admin.Console) error {
	return console.Publish(ctx, admin.Publishing{
		Exchange: c.Exchange, Key: c.Key, Body: c.Body, Headers: c.Headers, Delay: c.Delay, TTL: c.TTL,
		MessageID: c.MessageID, ContentType: c.ContentType, Priority: c.Priority, At: c.At.Time,
		Schedule: admin.Schedule{Name: c.Name, Keep: c.Keep, Cron: c.Cron, Every: c.Every, Zone: c.Zone, Until: c.Until.Time, Missed: c.Missed},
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

type tailCommand struct {
	vhostFlags
	Exchange string `arg:"" help:"Exchange to watch."`
	Pattern  string `arg:"" optional:"" help:"Only routing keys that match this topic pattern, such as 'order.*'."`
	Limit    uint   `placeholder:"N" help:"Stop after so many (default: at Ctrl-C)."`
}

func (c *tailCommand) Run(ctx context.Context, console *admin.Console) error {
	return console.Tail(ctx, c.Exchange, c.Pattern, c.Limit)
}
