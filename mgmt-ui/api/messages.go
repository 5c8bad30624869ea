package api

import (
	"cmp"
	"encoding/base64"
	"math"
	"net/http"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	// One get holds at most so many messages, and so many bytes plus one message.
	maxGetCount = 10_000
	maxGetBytes = 16 << 20

	encodingString = "string"
	encodingBase64 = "base64"
	encodingAuto   = "auto"
)

type messageView struct {
	Exchange        string         `json:"exchange"`
	RoutingKey      string         `json:"routing_key"`
	Redelivered     bool           `json:"redelivered"`
	Properties      propertiesView `json:"properties"`
	Payload         payloadView    `json:"payload"`
	PayloadEncoding string         `json:"payload_encoding" jsonschema:"string or base64"`
	PayloadBytes    int            `json:"payload_bytes"`
}

func (messageView) isLarge() {}

// payloadFormat says how a client wants payloads shown.
type payloadFormat struct {
	Encoding string   `json:"encoding" jsonschema:"auto or base64"`
	Truncate *integer `json:"truncate"`
}

func (c *call) payloadFormat() (payloadFormat, error) {
	truncate, err := c.number("truncate", math.MaxInt32, 0, math.MaxInt32)
	format := payloadFormat{c.query.Get("encoding"), new(integer(truncate))}
	return format, cmp.Or(err, format.check())
}

func (f payloadFormat) check() error {
	if f.Encoding != "" && f.Encoding != encodingAuto && f.Encoding != encodingBase64 {
		return invalid("encoding is %.40q, and must be auto or base64", f.Encoding)
	}
	if f.Truncate != nil && *f.Truncate < 0 {
		return invalid("truncate is below 0")
	}
	return nil
}

func (f payloadFormat) view(m message.Message, redelivered bool) messageView {
	body := m.Body()
	size := len(body)
	if f.Truncate != nil {
		size = int(min(int64(*f.Truncate), int64(size)))
	}
	view := messageView{m.Exchange(), m.Key(), redelivered, propertiesView{m}, payloadView{}, encodingString, len(body)}
	// Text stays text if the cut falls inside a character.
	textSize := size
	for textSize < len(body) && textSize > max(size-utf8.UTFMax+1, 0) && !utf8.RuneStart(body[textSize]) {
		textSize--
	}
	view.Payload.bytes = body[:textSize]
	if f.Encoding == encodingBase64 || !utf8.ValidString(body[:textSize]) || textSize < size && !utf8.RuneStart(body[textSize]) {
		view.Payload, view.PayloadEncoding = payloadView{body[:size], true}, encodingBase64
	}
	return view
}

type getRequest struct {
	Count   integer `json:"count" required:"true"`
	AckMode string  `json:"ackmode" required:"true" jsonschema:"ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false"`
	payloadFormat
}

// A message that is put back has only been looked at. So it gets no retry delay, and nothing counts towards its delivery limit.
var ackModes = map[string]queue.Outcome{
	"ack_requeue_true": queue.Interrupted, "reject_requeue_true": queue.Interrupted,
	"ack_requeue_false": queue.Acked, "reject_requeue_false": queue.Discarded,
}

type gotMessage struct {
	messageView
	Remaining int64 `json:"message_count"`
}

func getMessages(c *call, request getRequest) ([]gotMessage, error) {
	outcome, known := ackModes[request.AckMode]
	if !known || request.Count < 0 {
		return nil, invalid("count must be 0 or more, and ackmode one of ack_requeue_true, ack_requeue_false, reject_requeue_true and reject_requeue_false")
	}
	session, err := c.session()
	if err := cmp.Or(err, request.check()); err != nil {
		return nil, err
	}
	count := int(min(request.Count, maxGetCount))
	if err := c.reserveForMessages(count, c.meanBodySize(), maxGetBytes); err != nil {
		return nil, err
	}
	// All are taken before any is settled, since one that was put back would be taken again.
	taken, err := take(session, c.path("queue"), count)
	err = cmp.Or(err, c.request.Context().Err(), holdMessages(c, taken, func(one broker.Got) message.Message { return one.Message }))
	if err != nil {
		outcome = queue.Interrupted
	}
	if len(taken) > 0 {
		batch := session.NewBatch()
		for _, one := range taken {
			batch.Settle(one.From, outcome, one.Ref)
		}
		err = cmp.Or(batch.Commit(), err)
		c.reserved.onlyCopy = outcome == queue.Acked || outcome == queue.Discarded
	}
	return convert(taken, func(one broker.Got) gotMessage {
		return gotMessage{request.view(one.Message, one.Redelivered), one.Remaining}
	}), err
}

func take(session *broker.Session, queueName string, count int) (taken []broker.Got, err error) {
	for size := 0; len(taken) < count && size < maxGetBytes; {
		one, err := session.Consumers.Get(queueName, false)
		if one.From == nil {
			return taken, err
		}
		taken, size = append(taken, one), size+one.Message.Size()
	}
	return taken, nil
}

type publication struct {
	RoutingKey string `json:"routing_key" required:"true"`
	// Properties need no limit of their own: a table is limited to a frame, and they take less room in a frame than as a table.
	Properties      table  `json:"properties" required:"true"`
	Payload         string `json:"payload" required:"true"`
	PayloadEncoding string `json:"payload_encoding" jsonschema:"string or base64"`
}

// There is room for the largest message in base64, or as text with many escapes.
func (publication) sizeLimit(o Options) int64 { return 2*o.MaxMessageSize + defaultBodyLimit }

func (p publication) body() (string, error) {
	switch p.PayloadEncoding {
	case "", encodingString:
		return p.Payload, nil
	case encodingBase64:
		body, err := base64.StdEncoding.DecodeString(p.Payload)
		if err != nil {
			return "", invalid("invalid payload: %v", err)
		}
		return string(body), nil
	default:
		return "", invalid("payload_encoding is %.40q, and must be string or base64", p.PayloadEncoding)
	}
}

type receipt struct {
	Routed      bool   `json:"routed"`
	Repeat      bool   `json:"repeat,omitempty" jsonschema:"set if a queue dropped the message, because it has had one with the same id"`
	Kept        bool   `json:"kept,omitempty" jsonschema:"set if the message was dropped to keep the one that waits under its name, which the id and the time are then of"`
	ScheduledID string `json:"scheduled_id,omitempty"`
	DueAt       string `json:"due_at,omitempty"`
}

func (c *call) newMessage(key string, properties message.Properties, body string) (message.Message, error) {
	if err := cmp.Or(tablejson.CheckShort("the exchange's name", c.exchange()), tablejson.CheckShort("the routing key", key)); err != nil {
		return message.Message{}, err
	}
	if int64(len(body)) > c.options.MaxMessageSize {
		return message.Message{}, invalid("message size %d is larger than configured max size %d", len(body), c.options.MaxMessageSize)
	}
	return message.New(c.exchange(), key, properties, body), nil
}

func publish(c *call, p publication) (receipt, error) {
	session, sessionErr := c.session()
	properties, propertiesErr := propertiesFromJSON(p.Properties)
	body, bodyErr := p.body()
	m, err := c.newMessage(p.RoutingKey, properties, body)
	if err := cmp.Or(sessionErr, propertiesErr, bodyErr, err); err != nil {
		return receipt{}, err
	}
	if blocked := front.AdmitPublisher(c.options.Alarm); blocked != nil {
		return receipt{}, refusal{http.StatusServiceUnavailable, "service_unavailable", "The broker is " + blocked.Reason + " and takes no messages: try again later"}
	}
	batch := session.NewBatch()
	if err := batch.Pace(); err != nil {
		return receipt{}, err
	}
	batch.Screen(m)
	const mandatory = true // so that a delayed message with no route is reported now, not dropped later
	published, err := batch.Publish(m, mandatory)
	batch.End()
	err = cmp.Or(err, c.broker.Wait(published.Ticket))
	if err != nil {
		return receipt{}, err
	}
	if published.Refused {
		return receipt{}, invalid("%s; any others that it was routed to have it", published.Refusal())
	}
	session.CountConfirms(1)
	if published.Scheduled == (schedule.ID{}) {
		return receipt{Routed: published.Routed, Repeat: published.Repeat}, nil
	}
	return receipt{Routed: true, Kept: published.Kept, ScheduledID: published.Scheduled.String(), DueAt: dueAt(published.Scheduled)}, nil
}
