package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Publish sends a message and returns nil once the broker has confirmed it. The
// exchange "" leads to the queue that the key names.
//
// The message is sent at most once, unless it has [Message.Resend]. After
// [ErrOutcomeUnknown] the broker may have it, and after [ErrRefused] some queues may.
// After any other error none does.
//
// Each call waits for the broker's disk, so speed comes from [Client.PublishBatch], or from
// many goroutines. Up to 256 calls are under way at once, and more wait their turn.
// While the broker blocks publishers, a call waits for as long as ctx lasts.
func (c *Client) Publish(ctx context.Context, exchange, key string, m Message) error {
	if err := c.send(ctx, &outgoing{exchange: exchange, key: key, mandatory: true}, m); err != nil {
		return publishError(exchange, key, err)
	}
	return nil
}

func publishError(exchange, key string, cause error) error {
	return fmt.Errorf("publish to exchange %q with key %q: %w", exchange, key, cause)
}

// Request publishes a message and waits for the reply, so give ctx a deadline.
// It replaces the message's ReplyTo and CorrelationID, and the responder must
// answer to the one and repeat the other, as [Client.Reply] does.
//
// Replies are not stored. Its errors are those of [Client.Publish], where
// [ErrOutcomeUnknown] covers every request that was sent and got no reply.
func (c *Client) Request(ctx context.Context, exchange, key string, m Message) (*Delivery, error) {
	m.ReplyTo, m.CorrelationID = directReplyTo, rand.Text()
	out := &outgoing{exchange: exchange, key: key, mandatory: true, wantsReply: true}
	if err := c.send(ctx, out, m); err != nil {
		return nil, fmt.Errorf("request to exchange %q with key %q: %w", exchange, key, err)
	}
	return out.reply, nil
}

// Reply answers a request. It is no error if the requester has gone. A request
// without a ReplyTo gives a [Permanent] error.
func (c *Client) Reply(ctx context.Context, request *Delivery, m Message) error {
	if request.ReplyTo == "" {
		return Permanent(errors.New("reply: the request has no ReplyTo"))
	}
	m.CorrelationID = request.CorrelationID
	if err := c.send(ctx, &outgoing{key: request.ReplyTo}, m); err != nil {
		return fmt.Errorf("reply to %q: %w", request.ReplyTo, err)
	}
	return nil
}

// outgoing is a message on its way. It shares no memory with the caller, who may
// have left by the time that it is written.
type outgoing struct {
	exchange, key         string
	mandatory, wantsReply bool
	publishing            amqp.Publishing
	headersSize           int
	needsJobs, isNamed    bool
	mayResend             bool
	reply                 *Delivery
}

// prepare checks a message, and copies it.
func (out *outgoing) prepare(m *Message) (err error) {
	if err := checkNames("the exchange", out.exchange, "the key", out.key); err != nil {
		return err
	}
	if m.Resend && out.wantsReply {
		return errors.New("a request cannot have Resend: the reply would be lost with the first connection")
	}
	if out.wantsReply && !m.Recurrence.isZero() {
		return errors.New("a request cannot have a Recurrence: it takes only one reply")
	}
	out.publishing, out.headersSize, err = m.encode()
	out.needsJobs = m.Resend || m.DeduplicationID != ""
	out.isNamed, out.mayResend = m.Name != "", m.Resend
	return err
}

func (c *Client) send(ctx context.Context, out *outgoing, m Message) error {
	err := c.publishThrough(ctx, []Outgoing{{out.exchange, out.key, m}}, func(ctx context.Context, one []Outgoing) []error {
		out.exchange, out.key = one[0].Exchange, one[0].RoutingKey
		return []error{c.sendUnwrapped(ctx, out, one[0].Message)}
	})[0]
	if err == nil && out.wantsReply && out.reply == nil {
		return errors.New("a middleware has kept the request back")
	}
	return err
}

func (c *Client) sendUnwrapped(ctx context.Context, out *outgoing, m Message) error {
	if err := out.prepare(&m); err != nil {
		return err
	}
	resending := false
	err := c.publishing.use(ctx, func(conn *connection) error {
		if err := out.suits(conn); err != nil {
			return err
		}
		err := c.sendOn(ctx, conn, out)
		if m.Resend && errors.Is(err, ErrOutcomeUnknown) {
			resending = true
			return errDisconnected
		}
		return err
	})
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = c.publishing.blame(err)
	}
	if err != nil && resending {
		// Whatever became of the last attempt, an earlier one may have arrived.
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	return err
}

func (out *outgoing) suits(conn *connection) error {
	if h := out.publishing.Headers; (h[deliverIn] != nil || h[deliverAt] != nil) && !conn.isCairnMQ() {
		return fmt.Errorf("cannot delay a message: %w", ErrNeedsCairnMQ)
	}
	if out.needsJobs && !conn.hasJobs() {
		return fmt.Errorf("cannot de-duplicate a message: %w", ErrNeedsCairnMQ)
	}
	if out.isNamed && !conn.hasSchedules() {
		return fmt.Errorf("cannot name or repeat a message: %w", ErrNeedsCairnMQ)
	}
	return conn.checkFits("the headers", out.headersSize)
}

// sendOn leaves the writing to another goroutine, since a write cannot be
// interrupted. The pool bounds how many of them a blocked socket holds up.
func (c *Client) sendOn(ctx context.Context, conn *connection, out *outgoing) error {
	pool := conn.publishers
	if out.wantsReply {
		pool = conn.requesters
	}
	if err := pool.reserve(ctx, c.life); err != nil {
		return err
	}
	// Whoever sets this first decides: the writer to send, or the caller that
	// nothing will be sent.
	var decided atomic.Bool
	result := c.background(func() error {
		return pool.lend(func(pub *publisher) error {
			// A message that is held here has a known outcome, and can go on the next connection.
			if conn.blocks.wait(ctx) != nil || decided.Swap(true) {
				return ctx.Err()
			}
			return out.deliver(ctx, conn, pub)
		})
	})
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		if decided.Swap(true) {
			return fmt.Errorf("%w: %w", ErrOutcomeUnknown, ctx.Err())
		}
		return ctx.Err()
	}
}

func (out *outgoing) deliver(ctx context.Context, conn *connection, pub *publisher) error {
	confirm, err := pub.channel.PublishWithDeferredConfirm(out.exchange, out.key, out.mandatory, false, out.publishing)
	if errors.Is(err, amqp.ErrClosed) { // the last frame was never written
		return errDisconnected
	} else if err != nil {
		conn.hangUp()
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	if err := pub.outcome(conn, confirm); err != nil || !out.wantsReply {
		return err
	}
	for {
		select {
		case reply, open := <-pub.replies:
			if !open {
				return fmt.Errorf("%w: the connection ended before the reply", ErrOutcomeUnknown)
			}
			// Any other is a late or repeated reply to an earlier request.
			if reply.CorrelationId == out.publishing.CorrelationId {
				out.reply = decodeDelivery(&reply)
				return nil
			}
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ErrOutcomeUnknown, ctx.Err())
		}
	}
}
