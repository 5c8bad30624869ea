package api

import (
	"cmp"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/schedule"
)

func withScheduled(do func(broker.Scheduled, schedule.ID) error) func(*call) (done, error) {
	return func(c *call) (done, error) {
		return c.act(func(s *broker.Session) error {
			id, err := schedule.ParseID(c.path("id"))
			if err != nil {
				return errNotFound
			}
			return do(s.Scheduled, id)
		})
	}
}

func cancelScheduledMessage(s broker.Scheduled, id schedule.ID) error {
	return s.Cancel(broker.ScheduledFilter{}, id)
}

// cancellation answers a DELETE by filters. One by a message id has only a status, as callers of earlier releases expect.
type cancellation struct {
	Cancelled  int `json:"cancelled"`
	statusOnly bool
}

func cancelScheduled(c *call) (cancellation, error) {
	session, sessionErr := c.session()
	filter, err := c.scheduledFilter(scheduledFilters)
	if err := cmp.Or(sessionErr, err); err != nil {
		return cancellation{}, err
	}
	byMessageID := filter.MessageID != "" && filter == broker.ScheduledFilter{Exchange: filter.Exchange, MessageID: filter.MessageID}
	// A script's variable that was not set must not widen what is cancelled. A routing key may well be empty.
	for _, name := range []string{"name", "message_id", "recurring", "exchange"} {
		if c.query.Has(name) && c.query.Get(name) == "" && (name != "exchange" || !byMessageID) {
			return cancellation{}, invalid("%s is empty: give it a value, or leave it out", name)
		}
	}
	cancelled, err := session.Scheduled.CancelAll(filter)
	if cancelled > 0 {
		c.logChange().Str("query", c.request.URL.RawQuery).Int("cancelled", cancelled).Msg("management request")
	} else if err == nil && byMessageID {
		err = errNotFound
	}
	return cancellation{cancelled, byMessageID}, err
}

// placement is where a message waits after a change.
type placement struct {
	ID    string `json:"id" jsonschema:"It changes when the message's time does"`
	DueAt string `json:"due_at"`
}

type steering func(broker.Scheduled, schedule.ID) (schedule.Waiting, error)

func steerScheduled(steer steering) func(*call) (placement, error) {
	return func(c *call) (placement, error) {
		var after schedule.Waiting
		_, err := withScheduled(func(s broker.Scheduled, id schedule.ID) (err error) {
			after, err = steer(s, id)
			return err
		})(c)
		if err != nil {
			return placement{}, err
		}
		c.logChange().Msg("management request")
		return placement{after.ID.String(), timeOf(after.DueAt().UnixNano())}, nil
	}
}

type newTime struct {
	DueAt *string `json:"due_at" jsonschema:"A time in RFC 3339. One that has passed means now"`
	Delay *int64  `json:"delay" jsonschema:"Or else milliseconds from now"`
}

func (n newTime) at(now time.Time) (time.Time, error) {
	switch {
	case (n.DueAt == nil) == (n.Delay == nil):
		return now, invalid("give either 'due_at' or 'delay'")
	case n.Delay == nil:
		at, err := time.Parse(time.RFC3339, *n.DueAt)
		if err != nil {
			return now, invalid("'due_at' is %.40q, and must be a time such as 2030-01-31T09:00:00Z", *n.DueAt)
		}
		return at, nil
	case *n.Delay < 0 || *n.Delay > message.MaxMillis:
		return now, invalid("'delay' is %d, and must be milliseconds from 0 to %d, which is ten years", *n.Delay, message.MaxMillis)
	}
	return now.Add(time.Duration(*n.Delay) * time.Millisecond), nil
}

func reschedule(c *call, to newTime) (placement, error) {
	return steerScheduled(func(s broker.Scheduled, id schedule.ID) (schedule.Waiting, error) {
		at, err := to.at(c.broker.Now())
		if err != nil {
			return schedule.Waiting{}, err
		}
		return s.Reschedule(id, at)
	})(c)
}
