package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// longestPoll is below the minute after which many proxies cut an idle call off.
const longestPoll = 20 * time.Second

// Lease is a message from [Client.Receive]. Nobody else gets it until its time is
// up. It depends on no connection, but a restart of the broker ends it.
type Lease struct {
	Delivery
	// EnteredAt is when the message entered its queue, by the broker's clock. A retry does
	// not change it. It is zero if the broker is too old to say.
	EnteredAt time.Time

	service        *queueService
	queue, receipt string
}

// ReceiveOption is an option of [Client.Receive].
type ReceiveOption interface{ applyToReceive(*receiveConfig) }

// receiveConfig's deadline is zero if only the context ends the wait.
type receiveConfig struct{ deadline time.Time }

type receiveOption func(*receiveConfig)

func (o receiveOption) applyToReceive(c *receiveConfig) { o(c) }

// WithWait makes [Client.Receive] return no messages and no error once the queue
// has been empty for d. With zero it takes only what is ready.
func WithWait(d time.Duration) ReceiveOption {
	return receiveOption(func(c *receiveConfig) { c.deadline = time.Now().Add(d) })
}

// Receive waits until a queue has a message, also through a restart of the broker,
// and returns up to limit of them (1 to 1,000). Each is invisible to others for
// the given time (up to 12 hours; zero means 30 seconds). One that is not settled
// by then has failed, and the queue retries it. Receive needs CairnMQ.
func (c *Client) Receive(ctx context.Context, queue string, limit int, invisible time.Duration, options ...ReceiveOption) ([]*Lease, error) {
	var config receiveConfig
	for _, option := range options {
		option.applyToReceive(&config)
	}
	leases, err := c.receive(ctx, queue, limit, invisible, config)
	if err != nil {
		return nil, fmt.Errorf("receive from queue %q: %w", queue, err)
	}
	return leases, nil
}

func (c *Client) receive(ctx context.Context, queue string, limit int, invisible time.Duration, config receiveConfig) ([]*Lease, error) {
	if limit < 1 {
		return nil, fmt.Errorf("the limit is %d, and must be at least 1", limit)
	}
	request := map[string]any{"queue": queue, "maxMessages": limit}
	if invisible != 0 {
		request["invisibleDuration"] = jsonDuration(invisible)
	}
	ctx, cancel := c.whileOpen(ctx)
	defer cancel()
	for retry := new(backOff); ; {
		wait := config.left(longestPoll)
		request["wait"] = jsonDuration(wait)
		var reply struct{ Messages []jsonMessage }
		err := c.http.call(ctx, "Receive", wait, request, &reply)
		_, outage := errors.AsType[outageError](err)
		switch {
		case err == nil && (len(reply.Messages) > 0 || config.left(longestPoll) == 0):
			leases := make([]*Lease, len(reply.Messages))
			for i, m := range reply.Messages {
				leases[i] = &Lease{Delivery: m.delivery(), EnteredAt: m.EnteredAt, service: c.http, queue: queue, receipt: m.Receipt}
			}
			return leases, nil
		case err == nil:
			retry = new(backOff)
			sleep(ctx, config.left(retry.next())) // a broker that is stopping answers at once
		case c.life.Err() != nil:
			return nil, ErrClosed
		case !outage || config.left(longestPoll) == 0:
			return nil, err
		default:
			c.log.Warn("cairnmq: cannot receive yet", "queue", queue, "error", err)
			if !sleep(ctx, config.left(retry.next())) && c.life.Err() == nil {
				return nil, fmt.Errorf("%w, after: %w", ctx.Err(), err)
			}
		}
	}
}

// left returns as much of d as lies before the deadline.
func (c receiveConfig) left(d time.Duration) time.Duration {
	if c.deadline.IsZero() {
		return d
	}
	return max(0, min(d, time.Until(c.deadline)))
}

// Ack removes the message from its queue.
func (l *Lease) Ack(ctx context.Context) error {
	return l.change(ctx, "ack", "Ack", map[string]any{})
}

// Extend makes the lease end d from now. Zero gives the message back for a retry.
func (l *Lease) Extend(ctx context.Context, d time.Duration) error {
	return l.change(ctx, "extend", "ChangeInvisibleDuration", map[string]any{"invisibleDuration": jsonDuration(d)})
}

// Reject dead-letters the message, or drops it if its queue has nowhere to send it.
func (l *Lease) Reject(ctx context.Context) error {
	return l.change(ctx, "reject", "Reject", map[string]any{})
}

// Settle ends the lease by a result such as a [Handler] returns: nil, an error,
// [Permanent], [RetryAfter] or [Defer]. If the broker lacks the last two, it
// returns [ErrNeedsCairnMQ], and the lease goes on.
func (l *Lease) Settle(ctx context.Context, result error) error {
	r, request := resultOf(result), map[string]any{}
	hasJobs := l.service.owner.consuming.latest.Load().hasJobs()
	if text := r.errorText(); text != "" && hasJobs {
		request["error"] = text
	}
	switch {
	case r.outcome == outcomeAck:
		return l.Ack(ctx)
	case r.outcome == outcomeReject:
		return l.change(ctx, "reject", "Reject", request)
	case r.hasWait && !hasJobs:
		return fmt.Errorf("%s a message of queue %q after a time: %w", r.outcome, l.queue, ErrNeedsCairnMQ)
	case !hasJobs:
		return l.Extend(ctx, 0)
	case r.hasWait:
		request["invisibleDuration"] = jsonDuration(r.wait)
	}
	request["outcome"] = strings.ToUpper(string(r.outcome))
	return l.change(ctx, string(r.outcome), "ChangeInvisibleDuration", request)
}

func (l *Lease) change(ctx context.Context, verb, method string, request map[string]any) error {
	request["queue"], request["receipts"] = l.queue, []string{l.receipt}
	var reply struct{ Failed []struct{ Reason string } }
	err := l.service.call(ctx, method, 0, request, &reply)
	if err == nil && len(reply.Failed) > 0 {
		err = fmt.Errorf("%w: %s", ErrLeaseLost, reply.Failed[0].Reason)
	}
	if err != nil {
		return fmt.Errorf("%s a message of queue %q: %w", verb, l.queue, err)
	}
	return nil
}

type jsonMessage struct {
	Receipt, Exchange, RoutingKey               string
	Body                                        []byte
	Headers                                     map[string]any
	DeliveryCount                               int
	MessageID, CorrelationID, ReplyTo, Type     string
	ContentType, ContentEncoding, AppID, UserID string
	Priority                                    uint8
	Timestamp, EnteredAt                        time.Time
	TTL                                         jsonDuration
	Transient                                   bool
}

func (m *jsonMessage) delivery() Delivery {
	headers, count := decodeTable(m.Headers), m.DeliveryCount
	if count == 2 { // the long poll says so of a deferred message too
		count = countOfRedelivery(headers)
	}
	key, _ := m.Headers[partitionKey].(string)
	lastError, _ := m.Headers[lastError].(string)
	return Delivery{
		Message: Message{
			Body: m.Body, ID: m.MessageID, Headers: headers, TTL: time.Duration(m.TTL), Transient: m.Transient,
			Priority: m.Priority, ContentType: m.ContentType, ContentEncoding: m.ContentEncoding,
			CorrelationID: m.CorrelationID, ReplyTo: m.ReplyTo, Type: m.Type, AppID: m.AppID, UserID: m.UserID,
			Timestamp: m.Timestamp, PartitionKey: key,
		},
		Exchange: m.Exchange, RoutingKey: m.RoutingKey, DeliveryCount: count, LastError: lastError,
		ScheduledAt: nominalTime(headers),
	}
}
