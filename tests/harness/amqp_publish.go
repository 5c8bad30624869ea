package harness

import (
	"encoding/binary"
	mathrand "math/rand/v2"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func Persistent(body string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}
}

func Transient(body string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Transient, Body: []byte(body)}
}

func Headed(body string, headers amqp.Table) amqp.Publishing {
	msg := Persistent(body)
	msg.Headers = headers
	return msg
}

// Noise returns incompressible bytes that can be made again from their id.
func Noise(id, size int) []byte {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(id))
	body := make([]byte, size)
	_, _ = mathrand.NewChaCha8(seed).Read(body) // never fails
	return body
}

// MustPublish waits for the confirm, so the message has been routed on return.
func (c *Client) MustPublish(exchange, key string, msg amqp.Publishing) {
	c.T.Helper()
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, msg)
	c.Must(err)
	c.WantConfirmed(confirm)
}

// Post publishes without waiting for an answer.
func (c *Client) Post(exchange, key string, msg amqp.Publishing) error {
	return ErrOf(c.PublishWithDeferredConfirm(exchange, key, false, false, msg))
}

func (c *Client) WantConfirmed(confirm *amqp.DeferredConfirmation) {
	c.T.Helper()
	if !confirm.Wait() {
		c.T.Fatalf("publish %d was not confirmed (channel closed: %t)", confirm.DeliveryTag, c.IsClosed())
	}
}

func (c *Client) Send(queue string, bodies ...string) {
	c.T.Helper()
	for _, body := range bodies {
		c.MustPublish("", queue, Persistent(body))
	}
}

// FullMessage sets every property but expiration and user-id, which the broker
// acts on.
func FullMessage() amqp.Publishing {
	return amqp.Publishing{
		Headers:         amqp.Table{"list": []any{int32(1), "two"}, "table": amqp.Table{"ok": true}},
		ContentType:     "text/plain",
		ContentEncoding: "identity",
		DeliveryMode:    amqp.Persistent,
		Priority:        3,
		CorrelationId:   "correlation",
		ReplyTo:         "replies",
		MessageId:       "id",
		Timestamp:       time.Unix(1_700_000_000, 0),
		Type:            "greeting",
		AppId:           "app",
		Body:            []byte("hello"),
	}
}

func AsPublished(d amqp.Delivery) amqp.Publishing {
	return amqp.Publishing{
		Headers:         d.Headers,
		ContentType:     d.ContentType,
		ContentEncoding: d.ContentEncoding,
		DeliveryMode:    d.DeliveryMode,
		Priority:        d.Priority,
		CorrelationId:   d.CorrelationId,
		ReplyTo:         d.ReplyTo,
		Expiration:      d.Expiration,
		MessageId:       d.MessageId,
		Timestamp:       d.Timestamp,
		Type:            d.Type,
		UserId:          d.UserId,
		AppId:           d.AppId,
		Body:            d.Body,
	}
}

// Offer publishes the messages one by one, and returns those that were nacked.
func (c *Client) Offer(exchange, key string, bodies ...string) (nacked []string) {
	c.T.Helper()
	for _, body := range bodies {
		confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, Persistent(body))
		c.Must(err)
		if !confirm.Wait() {
			nacked = append(nacked, body)
		}
	}
	Equal(c.T, "channel closed", c.IsClosed(), false)
	return nacked
}

// SendRanked publishes messages whose first character is their priority.
func (c *Client) SendRanked(queue string, bodies ...string) {
	c.T.Helper()
	for _, body := range bodies {
		msg := Persistent(body)
		msg.Priority = body[0] - '0' // amqp091-go leaves 0 out
		c.MustPublish("", queue, msg)
	}
}

// IsReturned publishes a mandatory message. A return precedes the confirm, so
// there is nothing more to wait for.
func (c *Client) IsReturned(exchange, key string) bool {
	c.T.Helper()
	return c.ComesBack(exchange, key, Persistent("mandatory"))
}

func (c *Client) ComesBack(exchange, key string, msg amqp.Publishing) bool {
	c.T.Helper()
	ch := c.NewChannel()
	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, true, false, msg)
	c.Must(err)
	ch.WantConfirmed(confirm)
	return len(returns) > 0
}

const DirectReplyTo = "amq.rabbitmq.reply-to"

// Ask sends a request for a direct reply, and returns the address that a server sees.
func (c *Client) Ask() (address string) {
	c.T.Helper()
	requests := c.Queue()
	c.MustPublish("", requests, amqp.Publishing{ReplyTo: DirectReplyTo})
	address = c.MustGet(requests).ReplyTo
	if !strings.HasPrefix(address, DirectReplyTo+".") {
		c.T.Fatalf("reply-to is %q", address)
	}
	return address
}

// Bodies strips the redelivered mark from summaries. After a kill any message may carry it.
func Bodies(summaries []string) []string {
	for i, s := range summaries {
		summaries[i] = strings.TrimSuffix(s, "*")
	}
	return summaries
}

// Transaction returns a new channel in tx mode.
func (c *Client) Transaction() *Client {
	c.T.Helper()
	tx := c.PlainChannel()
	c.Must(tx.Tx())
	return tx
}

// Stage publishes in a transaction, and returns once the broker has seen it all.
func (c *Client) Stage(queue string, bodies ...string) {
	c.T.Helper()
	for _, body := range bodies {
		c.Must(c.Post("", queue, Persistent(body)))
	}
	c.Inspect(queue)
}

func Identified(id string, headers amqp.Table) amqp.Publishing {
	msg := Headed(id, headers)
	msg.MessageId = id
	return msg
}

// Bury makes dead letters: it publishes messages with these ids to a new queue and rejects them,
// which moves them to a second new queue.
func (c *Client) Bury(queue, graveyard string, ids ...string) {
	c.T.Helper()
	c.Must(c.DeclareQueue(graveyard, Traits{}))
	c.Must(c.DeclareQueue(queue, Traits{Args: amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": graveyard}}))
	for _, id := range ids {
		c.MustPublish("", queue, Identified(id, nil))
		c.RejectNext(queue)
	}
	c.WantReady(graveyard, len(ids))
}
