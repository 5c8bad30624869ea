package client

import (
	"context"
	"fmt"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	maxInFlight   = 256
	answerBuffer  = 128
	directReplyTo = "amq.rabbitmq.reply-to"
)

// pool lends out channels, each for one message or one batch at a time. AMQP does not say
// which publish a return or a channel's closing is about. With one message on
// the channel there is no doubt, and a bad message takes no other with it.
type pool struct {
	conn        *connection
	withReplies bool
	// slots has an element for each channel that is lent out or being opened.
	slots chan struct{}

	mu   sync.Mutex
	idle []*publisher
}

// publisher is a channel in confirm mode.
type publisher struct {
	channel *amqp.Channel
	returns chan amqp.Return
	// answers gets an element for each message that the broker has acked or nacked, in order.
	// A DeferredConfirmation cannot tell that, since it also reports the channel's end as a nack.
	answers chan amqp.Confirmation
	closed  chan *amqp.Error
	replies <-chan amqp.Delivery
}

func newPool(conn *connection, withReplies bool) *pool {
	// A connection's channels are shared between its two pools.
	size := min(maxInFlight, max(1, int(conn.Config.ChannelMax)/2))
	return &pool{conn: conn, withReplies: withReplies, slots: make(chan struct{}, size)}
}

// reserve waits for the right to call lend once.
func (p *pool) reserve(ctx, life context.Context) error {
	select {
	case p.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-life.Done():
		return ErrClosed
	}
}

// lend calls use with a channel, and ends the reservation.
func (p *pool) lend(use func(*publisher) error) error {
	defer func() { <-p.slots }()
	pub, err := p.take()
	if err != nil {
		return p.conn.explain(err)
	}
	err = use(pub)
	if !pub.channel.IsClosed() {
		p.mu.Lock()
		p.idle = append(p.idle, pub)
		p.mu.Unlock()
	}
	return err
}

func (p *pool) take() (*publisher, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		pub := p.idle[last]
		p.idle = p.idle[:last]
		return pub, nil
	}
	p.mu.Unlock()
	return p.open()
}

func (p *pool) open() (*publisher, error) {
	channel, err := p.conn.Channel()
	if err != nil {
		return nil, err
	}
	pub := &publisher{
		channel: channel,
		returns: channel.NotifyReturn(make(chan amqp.Return, 1)),
		answers: channel.NotifyPublish(make(chan amqp.Confirmation, answerBuffer)),
		closed:  channel.NotifyClose(make(chan *amqp.Error, 1)),
	}
	err = channel.Confirm(false)
	if err == nil && p.withReplies {
		const autoAck = true
		pub.replies, err = channel.Consume(directReplyTo, "", autoAck, false, false, false, nil)
	}
	return pub, err
}

// outcome waits for the broker's answer to the channel's one message.
func (pub *publisher) outcome(conn *connection, confirm *amqp.DeferredConfirmation) error {
	_, answered := <-pub.answers
	returned := false
	select {
	case _, returned = <-pub.returns: // a return comes before its confirm
	default:
	}
	switch {
	case returned:
		return ErrUnroutable
	case confirm.Acked():
		return nil
	case answered:
		return ErrRefused
	}
	byMessage, cause := pub.whyClosed(conn)
	if byMessage {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause)
}

// whyClosed waits for the channel's end, and reports whether the broker has closed it to refuse a message.
func (pub *publisher) whyClosed(conn *connection) (byMessage bool, cause error) {
	switch exception := <-pub.closed; {
	case exception == nil:
		return false, ErrClosed
	case exception.Server && exception.Recover: // an error of this channel alone
		return true, conn.explain(exception)
	default:
		return false, fmt.Errorf("the connection was lost: %s", exception.Reason)
	}
}
