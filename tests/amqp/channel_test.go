package amqp

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// breakChannel has the broker close channel 1, and leaves the close unanswered.
func breakChannel(c *harness.Client, w *harness.Wire) {
	c.T.Helper()
	missing := c.Name()
	w.Send(harness.BasicGet.On(1, 0, missing, harness.Bits()))
	harness.Equal(c.T, "blamed method", w.WantChannelClose(1, 404, "no "+c.TheQueue(missing)), harness.BasicGet)
}

func TestClosingChannelDiscardsFramesUntilCloseOk(t *testing.T) {
	c := harness.Connect(t)
	w, queue := c.Wire(), c.Queue()
	breakChannel(c, w)
	w.Send(harness.MessageFrames(1, queue, "too late"), harness.QueueDelete.On(1, 0, queue, harness.Bits()), harness.ChannelCloseOk.On(1))
	w.OpenChannel(1)
	w.Send(harness.MessageFrames(1, queue, "marker"))
	c.WantQueue(queue, "marker")
}

func TestCrossingChannelClosesAreBothAnswered(t *testing.T) {
	c := harness.Connect(t)
	w := c.Wire()
	breakChannel(c, w)
	w.Send(harness.ChannelClose.On(1, 200, "", 0, 0))
	w.Want(1, harness.ChannelCloseOk)
	w.Send(harness.ChannelCloseOk.On(1))
	w.OpenChannel(1)
	w.Sync(1)
}

func TestChannelNumberIsFreeAfterTheClientClosesIt(t *testing.T) {
	w := harness.Connect(t).Wire()
	w.Send(harness.ChannelClose.On(1, 200, "", 0, 0))
	w.Want(1, harness.ChannelCloseOk)
	w.OpenChannel(1)
}

func TestChannelErrorLeavesOtherChannelsOpen(t *testing.T) {
	c := harness.Connect(t)
	w := c.Wire()
	w.OpenChannel(harness.UsualTuning.ChannelMax)
	breakChannel(c, w)
	w.Sync(harness.UsualTuning.ChannelMax)
}

func TestFailedPublishIsBlamedOnThePublishMethod(t *testing.T) {
	c := harness.Connect(t)
	w, missing := c.Wire(), c.Name()
	w.Send(harness.BasicPublish.On(1, 0, missing, "", harness.Bits()), harness.HeaderFrame(1, 1), harness.BodyFrame(1, "a"))
	harness.Equal(t, "blamed method", w.WantChannelClose(1, 404, "no "+c.TheExchange(missing)), harness.BasicPublish)
}

func TestLongReplyTextIsCutToFit(t *testing.T) {
	w := harness.Connect(t).Wire()
	w.Send(harness.BasicGet.On(1, 0, strings.Repeat("q", 255), harness.Bits()))
	harness.Equal(t, "blamed method", w.WantChannelClose(1, 404, "no queue '"+strings.Repeat("q", 200)+"..."), harness.BasicGet)
}

func TestLongReplyTextIsCutBetweenCharacters(t *testing.T) {
	harness.OnlyCairnMQ(t, "RabbitMQ fails on such a name")
	harness.Each(t, map[string]string{"even": "", "odd": "q"}, func(t *testing.T, padding string) {
		c := harness.Connect(t)
		_ = c.FindQueue(padding + strings.Repeat("é", 127))
		if reply := harness.Receive(t, c.Closed); reply.Code != 404 || !utf8.ValidString(reply.Reason) {
			t.Fatalf("got %d %q, want 404 with valid UTF-8", reply.Code, reply.Reason)
		}
	})
}

func TestNoWaitSuppressesEveryReply(t *testing.T) {
	c := harness.Connect(t)
	w, queue, source, destination := c.Wire(), c.Name(), c.Name(), c.Name()
	w.Send(
		harness.ExchangeDeclare.On(1, 0, source, "fanout", harness.Bits(0, 0, 0, 0, 1), harness.Long()),
		harness.ExchangeDeclare.On(1, 0, destination, "fanout", harness.Bits(0, 0, 0, 0, 1), harness.Long()),
		harness.ExchangeBind.On(1, 0, destination, source, "", harness.Bits(1), harness.Long()),
		harness.QueueDeclare.On(1, 0, queue, harness.Bits(0, 1, 0, 0, 1), harness.Long()),
		harness.QueueBind.On(1, 0, queue, destination, "", harness.Bits(1), harness.Long()),
		harness.BasicConsume.On(1, 0, queue, "tag", harness.Bits(0, 0, 0, 1), harness.Long()),
		harness.BasicCancel.On(1, "tag", harness.Bits(1)),
		harness.ConfirmSelect.On(1, harness.Bits(1)),
	)
	w.Sync(1)
	c.MustPublish(source, "", harness.Persistent("a"))
	c.WantReady(queue, 1)

	w.Send(harness.QueuePurge.On(1, 0, queue, harness.Bits(1)), harness.ExchangeUnbind.On(1, 0, destination, source, "", harness.Bits(1), harness.Long()))
	w.Sync(1)
	c.MustPublish(source, "", harness.Persistent("b"))
	c.WantQueue(queue)

	w.Send(harness.QueueDelete.On(1, 0, queue, harness.Bits(0, 0, 1)), harness.ExchangeDelete.On(1, 0, source, harness.Bits(0, 1)))
	w.Sync(1)
	c.WantGone((*harness.Client).FindQueue, queue)
	c.WantGone((*harness.Client).FindExchange, source)
}
