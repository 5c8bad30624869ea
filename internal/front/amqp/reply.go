package amqp

import (
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

// directReplies is a channel's consumer of direct reply-to, and the address that reaches it.
type directReplies struct {
	consumer *consumer
	address  string
}

func (ch *channel) consumeReplies(c *consumer, options *queue.Consumer, started func(*broker.Subscription)) error {
	switch {
	case !c.autoAck:
		return preconditionFailed.because("reply consumer cannot acknowledge")
	case ch.replies.consumer != nil:
		return preconditionFailed.because("reply consumer already set")
	}
	address, err := ch.session.Consumers.ConsumeReplies(options, started)
	ch.replies = directReplies{c, address}
	return err
}

// addressReplies gives a request that asks for a direct reply the address of this channel's consumer.
func (ch *channel) addressReplies(m message.Message) (message.Message, error) {
	properties := m.Properties()
	switch {
	case properties.Get(message.ReplyTo) != broker.DirectReplyTo:
		return m, nil
	case ch.replies.consumer == nil:
		return m, preconditionFailed.because("fast reply consumer does not exist")
	}
	return m.WithProperties(properties.WithText(message.ReplyTo, ch.replies.address)), nil
}
