package amqp

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestUnroutableMandatoryMessageIsReturnedWholeAndThenAcked(t *testing.T) {
	c := harness.Connect(t)
	w, exchange, properties := c.Wire(), c.Exchange("direct"), harness.Pack(1<<15|1<<12, "text/plain", amqp.Persistent)
	w.SelectConfirms()
	w.Send(harness.BasicPublish.On(1, 0, exchange, "key", harness.Bits(1)), harness.HeaderFrame(1, 4, properties), harness.BodyFrame(1, "lost"))
	harness.Equal(t, "return", w.Want(1, harness.BasicReturn).Rest, harness.Pack(312, "NO_ROUTE", exchange, "key"))
	returned := w.WantContent(1)
	harness.Equal(t, "properties", returned.Properties, properties)
	harness.Equal(t, "body", returned.Body(), "lost")
	w.WantConfirm(1)
}

func TestMandatoryMessageIsReturnedOnlyIfItReachesNoQueue(t *testing.T) {
	c := harness.Connect(t)
	exchange := c.Exchange("direct")
	c.BoundQueue(exchange, "queue")
	c.BindExchange(c.Exchange("fanout"), exchange, "dead end")
	harness.Equal(t, "returned from a queue", c.IsReturned(exchange, "queue"), false)
	harness.Equal(t, "returned from a dead end", c.IsReturned(exchange, "dead end"), true)
	harness.Equal(t, "returned from a missing queue", c.IsReturned("", c.Name()), true)
}

func TestUnroutableMessageIsOtherwiseDroppedAndAcked(t *testing.T) {
	c := harness.Connect(t)
	w := c.Wire()
	w.SelectConfirms()
	w.Send(harness.MessageFrames(1, c.Name(), "lost"))
	w.WantConfirm(1)
	w.Sync(1)
}

func TestConfirmsAreNumberedFromTheFirstSelect(t *testing.T) {
	c := harness.Connect(t)
	w, queue := c.Wire(), c.Queue()
	w.Send(harness.MessageFrames(1, queue, "unnumbered"))
	for number := 1; number <= 3; number++ {
		w.SelectConfirms()
		w.Send(harness.MessageFrames(1, queue, "numbered"))
		w.WantConfirm(number)
	}
}

func TestPipelinedMessagesAreAllConfirmedAndKeepTheirOrder(t *testing.T) {
	const count = 1000
	c := harness.Connect(t)
	queue, nowhere := c.Queue(), c.Name()
	subscription := c.NewConnection().ConsumeNoAck(queue)
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, count))
	var routed []string
	for i := range count {
		// The three kinds of message become safe to confirm at different moments, and confirms must still keep their order.
		key, msg := queue, harness.Persistent(strconv.Itoa(i))
		switch i % 3 {
		case 1:
			msg.DeliveryMode = amqp.Transient
		case 2:
			key = nowhere
		}
		if key == queue {
			routed = append(routed, string(msg.Body))
		}
		c.Must(c.Publish("", key, false, false, msg))
	}
	for i := range uint64(count) {
		harness.Equal(t, "confirm", harness.Receive(t, confirms), amqp.Confirmation{DeliveryTag: i + 1, Ack: true})
	}
	subscription.Want(routed...)
}

func TestMessagesSentJustBeforeACloseAreQueued(t *testing.T) {
	c := harness.Connect(t)
	w, queue := c.Wire(), c.Queue()
	w.Send(
		harness.MessageFrames(1, queue, "a"), harness.MessageFrames(1, queue, "b"),
		harness.ChannelClose.On(1, 200, "", 0, 0), harness.ConnectionClose.On(0, 200, "", 0, 0),
	)
	c.WantQueue(queue, "a", "b")
}

func TestUserIDMustNameTheAuthenticatedUser(t *testing.T) {
	c := harness.Connect(t)
	uri, err := amqp.ParseURI(c.Broker.URL)
	c.Must(err)
	queue := c.Queue()
	c.MustPublish("", queue, amqp.Publishing{UserId: uri.Username})
	c.WantRefused(c.Post("", queue, amqp.Publishing{UserId: "another"}),
		406, "user_id property set to 'another' but authenticated user was '"+uri.Username+"'")
	harness.Equal(t, "ready", c.Inspect(queue).Messages, 1)
	harness.Equal(t, "user_id", c.MustGet(queue).UserId, uri.Username)
}
