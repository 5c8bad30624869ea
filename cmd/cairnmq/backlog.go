package main

import (
	"context"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

// searchFlags has the fields of admin.Filter, in their order.
type searchFlags struct {
	MessageID  *string        `group:"Filters" placeholder:"ID" help:"Only those that have this message_id."`
	RoutingKey *string        `group:"Filters" placeholder:"KEY" help:"Only those that have this routing key."`
	Contains   *string        `group:"Filters" placeholder:"TEXT" help:"Only those whose body contains this."`
	Reason     *string        `group:"Filters" placeholder:"REASON" help:"Only those that last died of this: rejected, expired, maxlen or delivery_limit."`
	Headers    []string       `group:"Filters" name:"header" sep:"none" placeholder:"NAME=VALUE" help:"Only those that have this header; repeat for more."`
	OlderThan  *time.Duration `group:"Filters" placeholder:"DURATION" help:"Only those that entered the queue longer ago than this."`
	NewerThan  *time.Duration `group:"Filters" placeholder:"DURATION" help:"Only those that entered it less long ago than this."`
}

type peekCommand struct {
	vhostFlags
	Queue string  `arg:"" help:"Queue or stream to look into."`
	State *string `placeholder:"STATE" help:"Which messages: ready (the default), retrying, held, stranded or unacked."`
	limitFlags
	searchFlags
	Partition *uint   `group:"Streams" placeholder:"N" help:"Partition to look into."`
	Offset    *uint64 `group:"Streams" placeholder:"N" help:"Start at this offset."`
	Since     moment  `group:"Streams" placeholder:"TIME" help:"Start at this time, such as 2030-01-31T09:00:00Z."`
}

func (c *peekCommand) Run(ctx context.Context, console *admin.Console) error {
	return console.Peek(ctx, admin.Peeking{
		Queue: c.Queue, State: c.State, Filter: admin.Filter(c.searchFlags), Limit: c.Limit,
		Partition: c.Partition, Offset: c.Offset, Since: c.Since.Time,
	})
}

// actionFlags are common to the commands that act on a queue's messages.
type actionFlags struct {
	vhostFlags
	Queue string   `arg:"" help:"Queue that holds the messages."`
	IDs   []string `arg:"" name:"id" optional:"" help:"Only these, as peek shows them."`
	searchFlags
	Limit      *uint `placeholder:"N" help:"Only so many, from the front."`
	Rate       *uint `placeholder:"N" help:"At most so many a second."`
	DryRun     bool  `help:"Count them, and change nothing."`
	Background bool  `help:"Start a task and return. 'cairnmq tasks' shows its progress."`
}

func (f *actionFlags) selection() admin.Selection {
	return admin.Selection{
		Queue: f.Queue, IDs: f.IDs, Filter: admin.Filter(f.searchFlags), Limit: f.Limit, Rate: f.Rate, DryRun: f.DryRun, Background: f.Background,
	}
}

type replayCommand struct {
	actionFlags
	TrustXDeath bool `name:"trust-x-death" help:"Also letters that came from another broker, by their x-death header. A publisher can forge that."`
}

func (c *replayCommand) Run(ctx context.Context, console *admin.Console) error {
	return console.Replay(ctx, c.selection(), c.TrustXDeath)
}

// choiceFlags are for the actions that take every message only with --all.
type choiceFlags struct {
	actionFlags
	All   bool    `help:"Every message in that state, in place of ids or filters."`
	State *string `placeholder:"STATE" help:"Their state: ready, retrying, held or stranded (default: retrying for retry, and else ready)."`
}

func (f *choiceFlags) choice() admin.Selection {
	which := f.selection()
	which.All, which.State = f.All, f.State
	return which
}

type deleteCommand struct{ choiceFlags }

func (c *deleteCommand) Run(ctx context.Context, console *admin.Console) error {
	return console.Delete(ctx, c.choice())
}

type retryCommand struct{ choiceFlags }

func (c *retryCommand) Run(ctx context.Context, console *admin.Console) error {
	return console.Retry(ctx, c.choice())
}

type moveCommand struct {
	To         *string `placeholder:"QUEUE" help:"Queue to move them to."`
	ToExchange *string `placeholder:"NAME" help:"Exchange to publish them to, in place of --to."`
	ToKey      *string `placeholder:"KEY" help:"Routing key at that exchange (default: each keeps its own)."`
	choiceFlags
}

func (c *moveCommand) Run(ctx context.Context, console *admin.Console) error {
	return console.Move(ctx, c.choice(), admin.Target{Queue: c.To, Exchange: c.ToExchange, Key: c.ToKey})
}

type tasksCommand struct {
	vhostFlags
	List   listTasks  `cmd:"" default:"withargs" help:"List the tasks that run or have ended lately (the default)."`
	Cancel cancelTask `cmd:"" help:"Stop a task. What it has done stays done."`
}

type listTasks struct{}

func (*listTasks) Run(ctx context.Context, console *admin.Console) error {
	return console.ListTasks(ctx)
}

type cancelTask struct {
	ID string `arg:"" help:"Its id, as the list shows it."`
}

func (c *cancelTask) Run(ctx context.Context, console *admin.Console) error {
	return console.CancelTask(ctx, c.ID)
}
