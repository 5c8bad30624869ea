package amqp

import (
	"container/list"
	"crypto/rand"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/task"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/queue"
)

// deliveries is the consuming side of a channel.
type deliveries struct {
	prefetch int // for consumers yet to start

	// The rest is guarded by the outbox's lock.
	consumers map[string]*consumer
	lastTag   uint64
	unacked   unacked
	timeouts  *task.Task // nil until a delivery has had one
	stopped   bool       // the channel is ending, and takes no more
	// The channel's own limit, with what counts against it and who waits for it.
	globalPrefetch, globalUnacked int
	overLimit                     waitList
	// The share of deliveries has been charged for chargedUnacked of them, and for retained consumers.
	chargedUnacked, retained int
	warnedOfHoarding         bool
	warnedOfOmission         bool
}

// consumer is a queue.Sink that writes basic.deliver.
type consumer struct {
	channel      *channel
	tag          string
	autoAck      bool
	unlimited    bool // it has no prefetch limit
	weight       int64
	subscription *broker.Subscription

	// The outbox's lock guards the rest.
	unsettled int
	ended     bool
	waitingIn *waitList
	place     *list.Element
}

func (c *consumer) Deliver(d queue.Delivery) bool {
	ch, out := c.channel, &c.channel.out
	out.Lock()
	defer out.Unlock()
	switch {
	case out.SealedLocked(), ch.stopped, c.ended:
		return false
	case !c.autoAck && (ch.atGlobalLimitLocked() || c.hoardsLocked()):
		ch.overLimit.add(c)
		return false
	case !out.AdmitLocked(d.Message.Size(), d.Message.Body()):
		out.stalled.add(c)
		return false
	}
	ch.lastTag++
	if !c.autoAck {
		ch.globalUnacked++
		c.unsettled++
		ch.trackLocked(unackedEntry{tag: ch.lastTag, from: c.subscription, consumer: c, ref: d.Ref}, &d)
	}
	p := out.ParcelLocked()
	p.Bytes = wire.AppendDeliver(p.Bytes, ch.id, c.tag, ch.lastTag, d.Redelivered, d.Message.Address())
	if d.FromStream {
		ch.appendStreamContentLocked(p, &d)
	} else {
		ch.appendContentLocked(p, d.Message)
	}
	return true
}

func (c *consumer) Flush() { c.channel.out.Flush() }

// Cancelled may be called with the gate held.
func (c *consumer) Cancelled() {
	ch := c.channel
	ch.out.Lock()
	defer ch.out.Unlock()
	if ch.deletingQueue {
		ch.heldCancels = append(ch.heldCancels, c)
		return
	}
	c.sendCancelLocked()
	ch.out.FlushInBackgroundLocked()
}

// endLocked is the one way in which a consumer leaves its channel, whoever has cancelled it.
func (c *consumer) endLocked() {
	delete(c.channel.consumers, c.tag)
	c.stopWaiting()
	c.ended = true
	c.retainLocked()
}

func (c *consumer) sendCancelLocked() {
	ch := c.channel
	if c.ended {
		return
	}
	c.endLocked()
	if ch.wantsCancels {
		const noWait = true
		ch.out.sendLocked(ch.id, wire.BasicCancel, func(e wire.Encoder) wire.Encoder { return e.ShortString(c.tag).Bits(noWait) })
	}
}

// holdCancels keeps back the broker's basic.cancel on every channel, until the function that it returns is called.
func (c *connection) holdCancels() (send func()) {
	c.out.locked(func() { c.deletingQueue = true })
	return func() {
		c.out.Lock()
		defer c.out.Unlock()
		for _, held := range c.heldCancels {
			held.sendCancelLocked()
		}
		c.deletingQueue, c.heldCancels = false, nil
	}
}

func (d *deliveries) atGlobalLimitLocked() bool {
	return d.globalPrefetch > 0 && d.globalUnacked >= d.globalPrefetch
}

// takeOverLimitLocked returns the consumers that the channel's limit no longer holds back.
func (d *deliveries) takeOverLimitLocked() []*broker.Subscription {
	if d.atGlobalLimitLocked() {
		return nil
	}
	return d.overLimit.takeAll()
}

func (ch *channel) qos() error {
	d := &ch.arguments
	var global bool
	size, count := d.Long(), int(d.Short())
	d.Bits(&global)
	if err := ch.finishArguments(); err != nil {
		return err
	}
	if size != 0 {
		return notImplemented.because("prefetch_size!=0 (%d)", size)
	}
	ch.reply(false, wire.BasicQosOk, nil)
	if !global {
		ch.out.locked(func() { ch.prefetch = count })
		return nil
	}
	ch.out.Lock()
	ch.globalPrefetch = count
	waiting := ch.takeOverLimitLocked()
	ch.out.Unlock()
	resumeAll(ch.burst.Batch, waiting)
	return nil
}

func (ch *channel) consume() error {
	d := &ch.arguments
	c := &consumer{channel: ch, unlimited: ch.prefetch == 0}
	var noLocal, exclusive, noWait bool
	name := ch.named()
	c.tag = d.ShortString()
	d.Bits(&noLocal, &c.autoAck, &exclusive, &noWait)
	arguments := d.Table()
	if err := ch.finishForQueue(&name); err != nil {
		return err
	}
	if c.tag == "" {
		c.tag = "amq.ctag-" + rand.Text()
	}
	c.weight = int64(consumerWeight + len(c.tag) + len(arguments.Encoded()))
	options, err := ch.session.Consumers.New(name, queue.Consumer{
		Sink: c, Prefetch: ch.prefetch, AutoAck: c.autoAck, Exclusive: exclusive, Tag: c.tag, Channel: int(ch.id),
	}, arguments)
	if err != nil {
		return err
	}
	ch.out.Lock()
	_, taken := ch.consumers[c.tag]
	err = ch.checkRoomForConsumerLocked()
	ch.out.Unlock()
	if taken {
		return notAllowed.because("attempt to reuse consumer tag '%s'", c.tag)
	}
	if err != nil {
		return err
	}
	started := func(subscription *broker.Subscription) {
		ch.reply(noWait, wire.BasicConsumeOk, func(e wire.Encoder) wire.Encoder { return e.ShortString(c.tag) })
		ch.out.Lock()
		defer ch.out.Unlock()
		if ch.consumers == nil {
			ch.consumers = map[string]*consumer{}
		}
		c.subscription, ch.consumers[c.tag] = subscription, c
	}
	if name == broker.DirectReplyTo {
		return ch.consumeReplies(c, options, started)
	}
	return ch.session.Consumers.Consume(name, options, started)
}

func (ch *channel) cancel() error {
	var noWait bool
	tag := ch.arguments.ShortString()
	ch.arguments.Bits(&noWait)
	if err := ch.finishArguments(); err != nil {
		return err
	}
	ch.out.Lock()
	c := ch.consumers[tag]
	if c != nil {
		c.endLocked()
	}
	ch.out.Unlock()
	if c == ch.replies.consumer {
		ch.replies = directReplies{}
	}
	if c != nil {
		if err := ch.session.Consumers.Cancel(c.subscription); err != nil {
			return err
		}
	}
	ch.reply(noWait, wire.BasicCancelOk, func(e wire.Encoder) wire.Encoder { return e.ShortString(tag) })
	return nil
}

func (ch *channel) stopDeliveries() {
	ch.out.Lock()
	defer ch.out.Unlock()
	ch.stopped = true
}

func (ch *channel) cancelConsumers() {
	ch.out.Lock()
	consumers := slices.Collect(maps.Values(ch.consumers))
	for _, c := range consumers {
		c.endLocked()
	}
	ch.out.Unlock()
	for _, c := range consumers {
		_ = ch.session.Consumers.Cancel(c.subscription)
	}
}
