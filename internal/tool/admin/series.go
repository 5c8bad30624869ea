package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// findAttempts is how often a message is looked up, since each run of a series gives it a new id.
const findAttempts = 3

// OneScheduled picks one scheduled message: by its id, or else by a filter that only it matches.
type OneScheduled struct {
	ID     string
	Filter Scheduled
}

func (o OneScheduled) check() error {
	if (o.ID == "") == (o.Filter == Scheduled{}) {
		return errors.New("give either an id alone, or a filter that one message matches, such as --name")
	}
	return nil
}

// find returns the message as the API has it.
func (c *Console) find(ctx context.Context, which OneScheduled) (document json.RawMessage, m message, _ error) {
	r, err := c.scheduledRoute(ctx, http.MethodGet, which.Filter)
	if err != nil {
		return nil, m, err
	}
	if which.ID != "" {
		r = r.where("search", which.ID)
	}
	var found []json.RawMessage
	for page, err := range c.messages(ctx, r, 2) {
		if err != nil {
			return nil, m, err
		}
		found = append(found, page...)
		if len(found) > 1 {
			return nil, m, errors.New("more than one scheduled message matches: add --routing-key or --exchange, or give an id")
		}
	}
	if len(found) == 0 {
		return nil, m, errors.New("no scheduled message matches: 'cairnmq scheduled' lists them")
	}
	err = decode(found[0], &m)
	return found[0], m, err
}

// steer carries out a verb of the API on one message. It returns the answer, and what to call the message.
func (c *Console) steer(ctx context.Context, which OneScheduled, verb string, body any) (answer []byte, called string, _ error) {
	if err := which.check(); err != nil {
		return nil, "", err
	}
	for attempt := 1; ; attempt++ {
		m := message{ID: which.ID}
		var err error
		if which.ID == "" {
			_, m, err = c.find(ctx, which)
		}
		if err != nil {
			return nil, "", err
		}
		answer, _, err = c.await(ctx, route(http.MethodPost, "scheduled", c.VHost, m.ID, verb).with(body), doing("Waiting for the broker"))
		if which.ID != "" || attempt == findAttempts || !refusedWith(err, http.StatusNotFound) {
			return answer, m.title(), err
		}
	}
}

func (m message) title() string {
	if m.Name != "" {
		return "'" + m.Name + "'"
	}
	return m.ID
}

// steerTime is steer for a verb that may give the message another time and id. The
// format takes what the message is called, and then its due time.
func (c *Console) steerTime(ctx context.Context, which OneScheduled, verb string, body any, format string) error {
	answer, called, err := c.steer(ctx, which, verb, body)
	if err != nil {
		return err
	}
	var now message
	if err := decode(answer, &now); err != nil {
		return err
	}
	if which.ID != "" && now.ID != which.ID {
		return c.report(answer, format+" Its id is now %[3]s.", called, now.DueAt, now.ID)
	}
	return c.report(answer, format, called, now.DueAt)
}

// Pause stops the runs of a series.
func (c *Console) Pause(ctx context.Context, which OneScheduled) error {
	return c.steerTime(ctx, which, "pause", nil, "Paused %[1]s.")
}

// Resume undoes Pause.
func (c *Console) Resume(ctx context.Context, which OneScheduled) error {
	return c.steerTime(ctx, which, "resume", nil, "Resumed %s, due at %s.")
}

// Reschedule gives a message, or the next run of a series, a time or else a delay from now.
func (c *Console) Reschedule(ctx context.Context, which OneScheduled, at time.Time, delay *time.Duration) error {
	body := object{"due_at": at}
	switch {
	case at.IsZero() == (delay == nil):
		return errors.New("give either --at or --delay")
	case delay != nil && *delay <= 0:
		return errors.New("--delay must be above zero")
	case delay != nil:
		body = object{"delay": milliseconds(*delay)}
	}
	return c.steerTime(ctx, which, "reschedule", body, "Rescheduled %s for %s.")
}

// Run routes a series once now, and leaves its next run where it is.
func (c *Console) Run(ctx context.Context, which OneScheduled) error {
	_, called, err := c.steer(ctx, which, "run", nil)
	if err != nil {
		return err
	}
	return c.say("Ran %s once.", called)
}

// Release routes a scheduled message now.
func (c *Console) Release(ctx context.Context, which OneScheduled) error {
	_, called, err := c.steer(ctx, which, "release", nil)
	if err != nil {
		return err
	}
	return c.say("Released %s.", called)
}

var pausesInWords = map[string]string{
	"operator":   "until it is resumed",
	"permission": "while its last publisher lacks the right to publish it",
	"alarm":      "while an alarm lasts",
}

// ShowScheduled prints one message, and the next runs if it is a series.
func (c *Console) ShowScheduled(ctx context.Context, which OneScheduled) error {
	if err := which.check(); err != nil {
		return err
	}
	document, m, err := c.find(ctx, which)
	if err != nil {
		return err
	}
	if c.JSON {
		return writeJSON(c.Out, document)
	}
	rows := []row{{"ID", m.ID}, {"Name", m.Name}, {"Exchange", exchangeName(m.Exchange)}, {"Key", m.Key}, {"Message id", m.MessageID}, {"Body", m.preview()}}
	if m.Recurrence == nil {
		return writeTable(c.Out, append(rows, row{"Due", m.DueAt}))
	}
	return writeTable(c.Out, append(rows, m.Recurrence.rows()...))
}

func (r *recurrence) rows() []row {
	rows := []row{{"Recurs", r.Text}, {"Until", r.Until}, {"Missed runs", r.Missed}, {"Runs", fmt.Sprintf("%d, %d with no route", r.Runs, r.Unroutable)}}
	if r.Paused != "" {
		return append(rows, row{"Paused", cmp.Or(pausesInWords[r.Paused], r.Paused)})
	}
	for _, run := range r.NextRuns {
		rows = append(rows, row{"Next run", run})
	}
	return rows
}
