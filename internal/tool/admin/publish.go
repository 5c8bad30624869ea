package admin

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"time"
)

const persistent = 2

// Publishing is a message to publish, which will be persistent.
type Publishing struct {
	Exchange, Key string
	// Body, if nil, is read from standard input.
	Body                   *string
	Headers                Fields
	MessageID, ContentType string
	Priority               uint8
	Delay, TTL             time.Duration
	At                     time.Time
	Schedule               Schedule
}

// Schedule names a message, and may make it recur. A nil field is not given.
type Schedule struct {
	Name, Cron, Zone, Missed *string
	Every                    *time.Duration
	Until                    time.Time
	Keep                     bool
}

// headers leaves it to the broker to judge the values.
func (s Schedule) headers() (object, error) {
	given := object{}
	if err := addTexts(given, map[string]*string{"name": s.Name, "cron": s.Cron, "zone": s.Zone, "missed": s.Missed}); err != nil {
		return nil, err
	}
	if s.Every != nil {
		given["every"] = s.Every.Milliseconds()
	}
	if !s.Until.IsZero() {
		given["until"] = s.Until.UnixMilli()
	}
	if s.Keep {
		given["mode"] = "keep"
	}
	if len(given) > 0 && s.Name == nil {
		return nil, errors.New("--cron, --every, --zone, --until, --missed and --keep need a --name")
	}
	headers := object{}
	for name, value := range given {
		headers["x-schedule-"+name] = value
	}
	return headers, nil
}

func (p Publishing) properties(schedule object) object {
	headers, properties := p.Headers.object(), object{"delivery_mode": persistent}
	if p.Delay > 0 {
		headers["x-deliver-in"] = milliseconds(p.Delay)
	}
	if !p.At.IsZero() {
		headers["x-deliver-at"] = p.At.Add(time.Millisecond - 1).UnixMilli()
	}
	maps.Copy(headers, schedule)
	set := func(name string, value any, given bool) {
		if given {
			properties[name] = value
		}
	}
	set("headers", headers, len(headers) > 0)
	set("message_id", p.MessageID, p.MessageID != "")
	set("content_type", p.ContentType, p.ContentType != "")
	set("priority", p.Priority, p.Priority > 0)
	set("expiration", strconv.FormatInt(milliseconds(p.TTL), 10), p.TTL > 0)
	return properties
}

// milliseconds rounds up, so that nothing happens early.
func milliseconds(d time.Duration) int64 { return (d - 1).Milliseconds() + 1 }

// Publish returns when the message is stored. It is an error if no queue matches.
func (c *Console) Publish(ctx context.Context, p Publishing) error {
	schedule, err := p.Schedule.headers()
	if err == nil && len(schedule) > 0 {
		err = c.requireTasks(ctx)
	}
	var body []byte
	switch {
	case err != nil:
		return err
	case p.Delay != 0 && !p.At.IsZero():
		return errors.New("give --delay or --at, not both")
	case p.Delay < 0 || p.TTL < 0:
		return errors.New("--delay and --ttl must not be negative")
	case p.Body != nil:
		body = []byte(*p.Body)
	default:
		body, err = c.readInput(ctx)
		if err != nil {
			return err
		}
	}
	answer, _, err := c.await(ctx, c.exchangeRoute(http.MethodPost, p.Exchange, "publish").with(object{
		"routing_key": p.Key, "properties": p.properties(schedule), "payload": body, "payload_encoding": "base64",
	}), doing("Publishing"))
	if err != nil {
		return err
	}
	var published struct {
		Routed, Repeat, Kept bool
		ID                   string `json:"scheduled_id"`
		DueAt                string `json:"due_at"`
	}
	switch err := decode(answer, &published); {
	case err != nil:
		return err
	case !published.Routed:
		return errors.New("no queue matches, so the message was not kept: 'cairnmq explain' shows why")
	case published.Kept:
		return c.report(answer, "Kept %s, which has that name, and dropped this one.", published.ID)
	case published.Repeat:
		return c.report(answer, "A repeat: a queue that has had this id dropped it.")
	case published.ID != "" && len(schedule) > 0 && published.DueAt == "":
		return c.report(answer, "Scheduled as %s. The series is paused.", published.ID)
	case published.ID != "" && len(schedule) > 0:
		return c.report(answer, "Scheduled as %s, due at %s.", published.ID, published.DueAt)
	case published.ID != "":
		return c.report(answer, "Scheduled as %s.", published.ID)
	}
	return c.report(answer, "Published.")
}
