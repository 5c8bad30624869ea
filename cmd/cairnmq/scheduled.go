package main

import (
	"context"
	"errors"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type scheduledCommand struct {
	vhostFlags
	List       listScheduled    `cmd:"" default:"withargs" help:"List scheduled messages by due time (the default)."`
	Show       showScheduled    `cmd:"" help:"Show one, with its next runs if it recurs."`
	Cancel     cancelScheduled  `cmd:"" help:"Make sure that one, or all that match, are never delivered."`
	Release    releaseScheduled `cmd:"" help:"Route one now."`
	Reschedule reschedule       `cmd:"" help:"Give one, or the next run of a series, another time."`
	Pause      pauseSeries      `cmd:"" help:"Stop the runs of a series."`
	Resume     resumeSeries     `cmd:"" help:"Undo pause."`
	Run        runSeries        `cmd:"" help:"Run a series once now, and keep its next run."`
}

// scheduledFlags has the fields of admin.Scheduled, in their order.
type scheduledFlags struct {
	Exchange   *string `group:"Filters" placeholder:"NAME" help:"Only those that wait at this exchange."`
	MessageID  *string `group:"Filters" placeholder:"ID" help:"Only those that have this message_id."`
	Name       *string `group:"Filters" placeholder:"NAME" help:"Only those of this name."`
	RoutingKey *string `group:"Filters" placeholder:"KEY" help:"Only those that have this routing key. At the default exchange, a queue's name."`
	Recurring  *bool   `group:"Filters" negatable:"" help:"Only those that recur, or only those that do not."`
}

type listScheduled struct {
	scheduledFlags
	limitFlags
}

func (c *listScheduled) Run(ctx context.Context, console *admin.Console) error {
	return console.ListScheduled(ctx, admin.Scheduled(c.scheduledFlags), c.Limit)
}

type oneScheduled struct {
	ID string `arg:"" optional:"" help:"Its id, as the list shows it. Or give filters, such as --name."`
	scheduledFlags
}

func (f oneScheduled) which() admin.OneScheduled {
	return admin.OneScheduled{ID: f.ID, Filter: admin.Scheduled(f.scheduledFlags)}
}

type cancelScheduled struct{ oneScheduled }

func (c *cancelScheduled) Run(ctx context.Context, console *admin.Console) error {
	switch {
	case c.ID == "":
		return console.CancelMatching(ctx, c.which().Filter)
	case c.scheduledFlags == scheduledFlags{}:
		return console.Cancel(ctx, c.ID)
	}
	return errors.New("give either an id alone, or filters such as --name or --message-id")
}

type reschedule struct {
	oneScheduled
	At    moment         `placeholder:"TIME" help:"Its new time, such as 2030-01-31T09:00:00Z."`
	Delay *time.Duration `placeholder:"DURATION" help:"Or how long from now, such as 90s or 24h."`
}

func (c *reschedule) Run(ctx context.Context, console *admin.Console) error {
	return console.Reschedule(ctx, c.which(), c.At.Time, c.Delay)
}

type (
	showScheduled    struct{ oneScheduled }
	releaseScheduled struct{ oneScheduled }
	pauseSeries      struct{ oneScheduled }
	resumeSeries     struct{ oneScheduled }
	runSeries        struct{ oneScheduled }
)

func (c *showScheduled) Run(ctx context.Context, console *admin.Console) error {
	return console.ShowScheduled(ctx, c.which())
}

func (c *releaseScheduled) Run(ctx context.Context, console *admin.Console) error {
	return console.Release(ctx, c.which())
}

func (c *pauseSeries) Run(ctx context.Context, console *admin.Console) error {
	return console.Pause(ctx, c.which())
}

func (c *resumeSeries) Run(ctx context.Context, console *admin.Console) error {
	return console.Resume(ctx, c.which())
}

func (c *runSeries) Run(ctx context.Context, console *admin.Console) error {
	return console.Run(ctx, c.which())
}
