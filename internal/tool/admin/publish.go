package admin

import (
	"context"
	"errors"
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
}

func (p Publishing) properties() object {
	headers, properties := p.Headers.object(), object{"delivery_mode": persistent}
	if p.Delay > 0 {
		headers["x-deliver-in"] = milliseconds(p.Delay)
	}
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
func (c *Console) Publish(ctx context.Context, p Publishing) (err error) {
	var body []byte
	switch {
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
		"routing_key": p.Key, "properties": p.properties(), "payload": body, "payload_encoding": "base64",
	}), doing("Publishing"))
	if err != nil {
		return err
	}
	var published struct {
		Routed, Repeat bool
		ID             string `json:"scheduled_id"`
	}
	switch err := decode(answer, &published); {
	case err != nil:
		return err
	case !published.Routed:
		return errors.New("no queue matches, so the message was not kept: 'cairnmq explain' shows why")
	case published.Repeat:
		return c.report(answer, "A repeat: a queue that has had this id dropped it.")
	case published.ID != "":
		return c.report(answer, "Scheduled as %s.", published.ID)
	}
	return c.report(answer, "Published.")
}
