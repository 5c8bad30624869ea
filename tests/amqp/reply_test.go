package amqp

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestDirectReplyReachesOnlyTheChannelThatAsked(t *testing.T) {
	first := harness.Connect(t)
	second, server := first.NewChannel(), first.NewConnection()
	firstReplies, secondReplies := first.ConsumeNoAck(harness.DirectReplyTo), second.ConsumeNoAck(harness.DirectReplyTo)
	firstAddress, secondAddress := first.Ask(), second.Ask()
	server.MustPublish("", secondAddress, harness.Transient("for second"))
	server.MustPublish("", firstAddress, harness.Transient("for first"))
	server.MustPublish("", secondAddress, harness.Transient("more"))
	firstReplies.Want("for first")
	secondReplies.Want("for second", "more")
}

func TestReplyAddressLastsAsLongAsItsConsumer(t *testing.T) {
	endings := channelEndings()
	endings["cancelled"] = func(c *harness.Client) error { return c.Cancel("replies", false) }
	harness.Each(t, endings, func(t *testing.T, end func(*harness.Client) error) {
		server := harness.Connect(t)
		caller := server.NewConnection()
		caller.Must(harness.ErrOf(caller.Consume(harness.DirectReplyTo, "replies", true, false, false, false, nil)))
		address := caller.Ask()
		harness.Equal(t, "consumers", server.Inspect(address).Consumers, 1)
		caller.Must(end(caller))
		server.WantGone((*harness.Client).FindQueue, address)
		server.MustPublish("", address, harness.Transient("too late"))
	})
}

func TestDirectReplyToNeedsOneNoAckConsumer(t *testing.T) {
	c := harness.Connect(t)
	c.WantRefused(c.Post("", c.Queue(), amqp.Publishing{ReplyTo: harness.DirectReplyTo}), 406, "fast reply consumer does not exist")
	c.WantRefused(c.TryConsume(harness.DirectReplyTo, "", false), 406, "reply consumer cannot acknowledge")
	c.ConsumeNoAck(harness.DirectReplyTo)
	c.WantRefused(harness.ErrOf(c.Consume(harness.DirectReplyTo, "", true, false, false, false, nil)), 406, "reply consumer already set")
}
