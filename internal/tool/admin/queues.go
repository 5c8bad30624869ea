package admin

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

type counts struct {
	Ready    int64 `json:"messages_ready"`
	Unacked  int64 `json:"messages_unacknowledged"`
	Delayed  int64 `json:"messages_delayed"`
	Held     int64 `json:"messages_held"`
	Stranded int64 `json:"messages_stranded"`
}

type queue struct {
	VHost, Name, Type, State, Policy string
	counts
	DeadLetters int64    `json:"messages_dead_lettered"`
	Scheduled   *int64   `json:"messages_scheduled"`
	OldestAge   *float64 `json:"oldest_message_age_seconds"`
	Consumers   int64
	Paused      bool
	jobs
}

// scheduled is empty if the broker does not say, as one of an earlier release does not.
func (q queue) scheduled() string {
	if q.Scheduled == nil {
		return ""
	}
	return strconv.FormatInt(*q.Scheduled, 10)
}

// oldest is the age of the oldest message, and likewise may be empty.
func (q queue) oldest() string {
	if q.OldestAge == nil {
		return ""
	}
	return seconds(time.Duration(*q.OldestAge * float64(time.Second))).String()
}

func (c *Console) queueRoute(method, name string, more ...string) request {
	return route(method, append([]string{"queues", c.VHost, name}, more...)...)
}

// named is a listing narrowed to the names that contain some text.
func (c *Console) named(ctx context.Context, collection, containing string) pages {
	return c.numbered(ctx, c.inScope(http.MethodGet, collection).where("name", containing))
}

// ListQueues prints the queues whose names contain some text.
func (c *Console) ListQueues(ctx context.Context, containing string) error {
	header := row{
		"VHOST", "NAME", "TYPE", "STATE", "READY", "UNACKED", "DELAYED", "HELD", "STRANDED", "CONSUMERS", "POLICY", "DEAD-LETTERS",
		"LIMITED", "REPEATS", "SCHEDULED", "OLDEST",
	}
	return list(c, c.named(ctx, "queues", containing), header, func(q queue) row {
		return row{
			q.VHost, q.Name, q.Type, q.state(), q.Ready, q.Unacked, q.Delayed, q.Held, q.Stranded, q.Consumers, q.Policy, q.DeadLetters,
			q.timeLimited(), q.Stats.Repeats, q.scheduled(), q.oldest(),
		}
	})
}

// Declaration describes a queue or an exchange, which will be durable.
type Declaration struct {
	// A queue with no Type gets its vhost's default.
	Name, Type string
	AutoDelete bool
	// Internal is for exchanges.
	Internal  bool
	Arguments Fields
}

// DeclareQueue creates a queue, unless an equivalent one exists.
func (c *Console) DeclareQueue(ctx context.Context, d Declaration) error {
	arguments := d.Arguments.object()
	if d.Type != "" {
		arguments["x-queue-type"] = d.Type
	}
	body := object{"durable": true, "auto_delete": d.AutoDelete, "arguments": arguments}
	return c.change(ctx, c.queueRoute(http.MethodPut, d.Name).with(body), "Declared queue '%s'.", d.Name)
}

// DeleteQueue deletes a queue with its messages.
func (c *Console) DeleteQueue(ctx context.Context, name string, ifEmpty, ifUnused bool) error {
	r := c.queueRoute(http.MethodDelete, name).where("if-empty", ifEmpty).where("if-unused", ifUnused)
	return c.change(ctx, r, "Deleted queue '%s'.", name)
}

// PurgeQueue deletes a queue's messages.
func (c *Console) PurgeQueue(ctx context.Context, name string) error {
	return c.change(ctx, c.queueRoute(http.MethodDelete, name, "contents"), "Purged queue '%s'.", name)
}

// PauseQueue stops a queue's deliveries.
func (c *Console) PauseQueue(ctx context.Context, name string) error {
	return c.change(ctx, c.queueRoute(http.MethodPost, name, "pause"), "Paused queue '%s'.", name)
}

// ResumeQueue undoes PauseQueue.
func (c *Console) ResumeQueue(ctx context.Context, name string) error {
	return c.change(ctx, c.queueRoute(http.MethodPost, name, "resume"), "Resumed queue '%s'.", name)
}
