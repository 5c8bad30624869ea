package api

import (
	"cmp"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/schedule"
)

const (
	maxPeriods       = 1000
	maxPeriodSeconds = 366 * 24 * 60 * 60
)

type scheduledMessage struct {
	ID        string  `json:"id"`
	DueAt     string  `json:"due_at"`
	MessageID *string `json:"message_id"`
	messageView
}

type scheduledPage struct {
	Items       []scheduledMessage `json:"items"`
	Next        *string            `json:"next"`
	TotalCount  int64              `json:"total_count"`
	HiddenCount int64              `json:"hidden_count" jsonschema:"How many wait in the vhost at exchanges that the user may not write to"`
}

func (scheduledPage) isLarge() {}

func (c *call) scheduledFilter() broker.ScheduledFilter {
	filter := broker.ScheduledFilter{MessageID: c.query.Get("message_id")}
	if name := c.query.Get("exchange"); name != "" {
		filter.Exchange = new(exchangeName(name))
	}
	return filter
}

func countScheduled(session *broker.Session, exchange *string) (total int64) {
	for name, count := range session.Scheduled.Count() {
		if exchange == nil || *exchange == name {
			total += count
		}
	}
	return total
}

func dueAt(id schedule.ID) string { return id.Time().UTC().Format(millisecondTime) }

// searchScheduled takes a text for the broker's id of a message, and failing that for a message_id,
// which may look just the same.
func searchScheduled(session *broker.Session, filter broker.ScheduledFilter, text string, after schedule.ID, limit int) (broker.ScheduledPage, error) {
	if text != "" && filter.MessageID != "" {
		return broker.ScheduledPage{}, invalid("give search or message_id, not both")
	}
	if id, err := schedule.ParseID(text); err == nil && after == (schedule.ID{}) {
		if page, err := session.Scheduled.Find(filter, id); err != nil || len(page.Items) > 0 {
			return page, err
		}
	}
	filter.MessageID = cmp.Or(text, filter.MessageID)
	return session.Scheduled.List(filter, after, limit)
}

func listScheduled(c *call) (page scheduledPage, err error) {
	session, sessionErr := c.session()
	limit, limitErr := c.pageLimit()
	format, formatErr := c.payloadFormat()
	var after schedule.ID
	if cursor := c.query.Get("after"); cursor != "" {
		after, err = schedule.ParseID(cursor)
	}
	if err := cmp.Or(sessionErr, limitErr, formatErr, err); err != nil {
		return page, err
	}
	// The size of scheduled messages is not counted anywhere, so guess the size at which the longest page is just full.
	if err := c.reserveForMessages(limit, maxPageBytes/maxMessagesPerPage, maxPageBytes); err != nil {
		return page, err
	}
	filter := c.scheduledFilter()
	found, err := searchScheduled(session, filter, c.query.Get("search"), after, limit)
	err = cmp.Or(err, holdMessages(c, found.Items, func(w schedule.Waiting) message.Message { return w.Message }))
	page.TotalCount, page.HiddenCount = countScheduled(session, filter.Exchange), session.Scheduled.CountHidden()
	page.Items = convert(found.Items, func(w schedule.Waiting) scheduledMessage {
		view := format.view(w.Message, false)
		view.Exchange = w.Exchange
		return scheduledMessage{w.ID.String(), dueAt(w.ID), orNull(w.Message.Properties().Get(message.MessageID)), view}
	})
	if found.More {
		page.Next = new(found.Last.String())
	}
	return page, err
}

type forecast struct {
	Start  string  `json:"start"`
	Period int     `json:"period"`
	Counts []int64 `json:"counts"`
	Later  int64   `json:"later"`
}

func forecastScheduled(c *call) (forecast, error) {
	session, sessionErr := c.session()
	seconds, secondsErr := c.number("period", 60, 1, maxPeriodSeconds)
	periods, err := c.number("periods", 60, 1, maxPeriods)
	if err := cmp.Or(sessionErr, secondsErr, err); err != nil {
		return forecast{}, err
	}
	filter, start := broker.ScheduledFilter{Exchange: c.scheduledFilter().Exchange}, c.broker.Now()
	counts, err := session.Scheduled.Forecast(filter, start, time.Duration(seconds)*time.Second, periods)
	later := countScheduled(session, filter.Exchange)
	for _, count := range counts {
		later -= count
	}
	// Some that were counted may have been released since.
	return forecast{start.UTC().Format(millisecondTime), seconds, counts, max(later, 0)}, err
}

func withScheduled(do func(*broker.Session, schedule.ID) error) func(*call) (done, error) {
	return func(c *call) (done, error) {
		return c.act(func(s *broker.Session) error {
			id, err := schedule.ParseID(c.path("id"))
			if err != nil {
				return errNotFound
			}
			return do(s, id)
		})
	}
}

func cancelByMessageID(c *call) (done, error) {
	return c.act(func(s *broker.Session) error {
		cancelled, err := s.Scheduled.CancelByMessageID(c.scheduledFilter())
		if err == nil && cancelled == 0 {
			return errNotFound
		}
		return err
	})
}

func cancelScheduledMessage(s *broker.Session, id schedule.ID) error {
	return s.Scheduled.Cancel(broker.ScheduledFilter{}, id)
}

func releaseScheduledMessage(s *broker.Session, id schedule.ID) error { return s.Scheduled.Release(id) }
