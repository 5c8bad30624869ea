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
	shownRuns        = 5
)

var (
	scheduledFilters    = []string{"exchange", "routing_key", "name", "recurring", "message_id"}
	scheduledParameters = append([]string{"search", "limit", "after", "truncate", "encoding"}, scheduledFilters...)

	// scheduledDescriptions has the parameters that other routes lack, or take in another sense.
	scheduledDescriptions = map[string]queryParameter{
		"routing_key": {"string", "Only messages with exactly this routing key, which may be empty"},
		"name":        {"string", "Only messages with exactly this x-schedule-name"},
		"recurring":   {"boolean", "Only messages that recur, or only those that do not"},
	}
)

type scheduledMessage struct {
	ID         string          `json:"id"`
	DueAt      string          `json:"due_at"`
	MessageID  *string         `json:"message_id"`
	Name       string          `json:"name,omitempty"`
	Recurrence *recurrenceView `json:"recurrence,omitempty"`
	messageView
}

type recurrenceView struct {
	Cron           string   `json:"cron,omitempty"`
	Zone           string   `json:"zone,omitempty"`
	Every          int64    `json:"every,omitempty" jsonschema:"Milliseconds, in place of cron and zone"`
	Until          string   `json:"until,omitempty"`
	Missed         string   `json:"missed" jsonschema:"latest, all or skip"`
	Text           string   `json:"text" jsonschema:"The recurrence in plain English"`
	NextRuns       []string `json:"next_runs" jsonschema:"Up to five times that are still to come, even if it is paused"`
	Paused         string   `json:"paused,omitempty" jsonschema:"Why it does not run: operator, permission or alarm"`
	Runs           int64    `json:"runs"`
	RunsUnroutable int64    `json:"runs_unroutable" jsonschema:"How many of the runs reached no queue"`
}

func viewRecurrence(s *schedule.Series, now time.Time) *recurrenceView {
	if s == nil {
		return nil
	}
	view := &recurrenceView{
		Cron: s.Rule.Cron(), Zone: s.Rule.Zone(), Every: s.Rule.Every().Milliseconds(), Missed: s.Rule.Missed().String(), Text: s.Rule.Text(),
		NextRuns: convert(s.Upcoming(now.UnixNano(), shownRuns), timeOf), Paused: s.Paused.String(), Runs: s.Runs, RunsUnroutable: s.Unroutable,
	}
	if until := s.Rule.Until(); until != 0 {
		view.Until = timeOf(until)
	}
	return view
}

type scheduledPage struct {
	Items       []scheduledMessage `json:"items"`
	Next        *string            `json:"next"`
	TotalCount  int64              `json:"total_count"`
	HiddenCount int64              `json:"hidden_count" jsonschema:"How many wait in the vhost at exchanges that the user may not write to"`
}

func (scheduledPage) isLarge() {}

// scheduledExchange returns nil if the query asks for all exchanges.
func (c *call) scheduledExchange() *string {
	if name := c.query.Get("exchange"); name != "" {
		return new(exchangeName(name))
	}
	return nil
}

// scheduledFilter refuses any parameter but the known ones.
func (c *call) scheduledFilter(known []string) (broker.ScheduledFilter, error) {
	filter := broker.ScheduledFilter{Exchange: c.scheduledExchange(), MessageID: c.query.Get("message_id"), Name: c.query.Get("name")}
	if c.query.Has("routing_key") {
		filter.RoutingKey = new(c.query.Get("routing_key"))
	}
	switch recurring := c.query.Get("recurring"); recurring {
	case "":
	case "true", "false":
		filter.Recurring = new(recurring == "true")
	default:
		return filter, invalid("recurring is %.40q, and must be true or false", recurring)
	}
	return filter, c.takeOnly(known)
}

func countScheduled(session *broker.Session, exchange *string) (total int64) {
	for name, count := range session.Scheduled.Count() {
		if exchange == nil || *exchange == name {
			total += count
		}
	}
	return total
}

// dueAt returns "" for a series that is paused past its time, since its id then holds no time.
func dueAt(id schedule.ID) string {
	if id.Parked() {
		return ""
	}
	return timeOf(id.Due)
}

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
	filter, filterErr := c.scheduledFilter(scheduledParameters)
	var after schedule.ID
	if cursor := c.query.Get("after"); cursor != "" {
		after, err = schedule.ParseID(cursor)
	}
	if err := cmp.Or(sessionErr, limitErr, formatErr, filterErr, err); err != nil {
		return page, err
	}
	// The size of scheduled messages is not counted anywhere, so guess the size at which the longest page is just full.
	if err := c.reserveForMessages(limit, maxPageBytes/maxMessagesPerPage, maxPageBytes); err != nil {
		return page, err
	}
	found, err := searchScheduled(session, filter, c.query.Get("search"), after, limit)
	err = cmp.Or(err, holdMessages(c, found.Items, func(w schedule.Waiting) message.Message { return w.Message }))
	page.TotalCount, page.HiddenCount = countScheduled(session, filter.Exchange), session.Scheduled.CountHidden()
	page.Items = convert(found.Items, func(w schedule.Waiting) scheduledMessage {
		view := format.view(w.Message, false)
		view.Exchange = w.Exchange
		return scheduledMessage{
			ID: w.ID.String(), DueAt: timeOf(w.DueAt().UnixNano()), MessageID: orNull(w.Message.Properties().Get(message.MessageID)),
			Name: w.Name, Recurrence: viewRecurrence(w.Series, c.broker.Now()), messageView: view,
		}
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
	filter, start := broker.ScheduledFilter{Exchange: c.scheduledExchange()}, c.broker.Now()
	counts, err := session.Scheduled.Forecast(filter, start, time.Duration(seconds)*time.Second, periods)
	later := countScheduled(session, filter.Exchange)
	for _, count := range counts {
		later -= count
	}
	// Some that were counted may have been released since.
	return forecast{start.UTC().Format(millisecondTime), seconds, counts, max(later, 0)}, err
}
