package bench

import (
	"cmp"
	"context"
	"net"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// Client is an AMQP connection with one channel, for loads that no scenario
// describes. It is for one goroutine.
//
// Requests are only collected. Wait sends them, and reads until each has its
// answer, so the caller chooses between one round trip for each and one for a
// thousand:
//
//	c.DeclareQueue("orders")
//	c.Bind("orders", "amq.topic", "orders.#")
//	err := c.Wait()
//
// Nothing is read between calls. A client that calls Flush in place of Wait is
// therefore one that has stopped reading, which no client library can be.
type Client struct {
	conn     *conn
	ctx      context.Context
	stopWait func() bool // ends the wait for ctx
	out      []byte

	repliesOwed int
	confirming  bool
	published   uint64 // since Confirm
	confirmed   confirmSet
	nacked      int
	ready       uint64   // by the last queue.declare-ok
	deliveries  []uint64 // the tags that Receive has not returned yet
	numbering
}

// Message is what a Client publishes.
type Message struct {
	Exchange, Key string
	Properties    message.Properties
	Body          []byte
}

// Dial logs in. The client waits for the broker as long as ctx lasts, and hangs up when it ends.
func (b Broker) Dial(ctx context.Context) (*Client, error) {
	conn, err := b.dialAMQP(ctx)
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn, ctx: ctx, stopWait: context.AfterFunc(ctx, conn.hangUp)}, nil
}

// Close ends the connection in good order.
func (c *Client) Close() {
	c.stopWait()
	c.conn.close()
}

// Socket is for a caller that breaks off in the middle of a frame, or reads at its own pace.
func (c *Client) Socket() net.Conn { return c.conn.socket }

// tell adds a method that has no reply.
func (c *Client) tell(method wire.Encoder) {
	c.out = append(c.out, method.End()...)
	c.flushIfFull()
}

// ask adds a method that has one.
func (c *Client) ask(method wire.Encoder) {
	c.repliesOwed++
	c.tell(method)
}

// DeclareQueue declares a durable queue.
func (c *Client) DeclareQueue(name string, arguments ...message.Field) {
	c.ask(declareQueue(name, declareDurable, message.NewTable(arguments...)))
}

// DeclareExchange declares a durable exchange.
func (c *Client) DeclareExchange(name, kind string) {
	c.ask(declareExchange(name, kind, message.Table{}))
}

// Bind binds a queue to an exchange.
func (c *Client) Bind(queue, exchange, key string) {
	c.ask(bindQueue(queue, exchange, key, message.Table{}))
}

// Purge empties a queue.
func (c *Client) Purge(queue string) { c.ask(request(mainChannel, wire.QueuePurge, queue).Bits()) }

// DeleteQueue deletes a queue or a stream.
func (c *Client) DeleteQueue(name string) { c.ask(request(mainChannel, wire.QueueDelete, name).Bits()) }

// Prefetch limits the unacked deliveries of each later consumer, or of the whole channel.
func (c *Client) Prefetch(count uint16, channelWide bool) {
	c.ask(wire.Begin(nil, mainChannel, wire.BasicQos).Long(0).Short(count).Bits(channelWide))
}

// AckMode says whether a consumer acknowledges its deliveries.
type AckMode bool

// The modes, by the value of basic.consume's no-ack.
const (
	ManualAck AckMode = false
	AutoAck   AckMode = true
)

// Consume starts a consumer.
func (c *Client) Consume(queue, tag string, mode AckMode, arguments ...message.Field) {
	const noLocal = false
	c.ask(request(mainChannel, wire.BasicConsume, queue).ShortString(tag).Bits(noLocal, bool(mode)).Table(message.NewTable(arguments...)))
}

// Cancel ends a consumer.
func (c *Client) Cancel(tag string) {
	c.ask(wire.Begin(nil, mainChannel, wire.BasicCancel).ShortString(tag).Bits())
}

// Ack acknowledges one delivery.
func (c *Client) Ack(tag uint64) {
	c.tell(wire.Begin(nil, mainChannel, wire.BasicAck).LongLong(tag).Bits())
}

// Requeue rejects one delivery, and asks for it to be delivered again.
func (c *Client) Requeue(tag uint64) {
	c.tell(wire.Begin(nil, mainChannel, wire.BasicReject).LongLong(tag).Bits(true))
}

// BeginTransaction puts the channel in transaction mode.
func (c *Client) BeginTransaction() { c.ask(wire.Begin(nil, mainChannel, wire.TxSelect)) }

// Confirm makes Wait also wait until every later publish is acked or nacked. A second call does nothing.
func (c *Client) Confirm() {
	if c.confirming {
		return
	}
	c.confirming = true
	c.ask(wire.Begin(nil, mainChannel, wire.ConfirmSelect).Bits())
}

// Publish adds a message.
func (c *Client) Publish(m Message) {
	if c.confirming {
		c.published++
	}
	c.out = c.appendPublish(c.out, m)
	c.flushIfFull()
}

// Frames returns what Publish would send.
func (c *Client) Frames(m Message) []byte { return c.appendPublish(nil, m) }

func (c *Client) appendPublish(dst []byte, m Message) []byte {
	dst = appendPublishStart(dst, m.Exchange, m.Key, m.Properties, len(m.Body))
	return wire.AppendBody(dst, mainChannel, m.Body, c.conn.frameMax)
}

func (c *Client) flushIfFull() {
	if len(c.out) >= batchSize {
		c.Flush()
	}
}

// Flush sends what has been collected. A failure shows at the next read.
func (c *Client) Flush() {
	c.conn.send(c.out)
	c.out = c.out[:0]
}

// Wait returns once every request has its reply. If the broker closes the channel
// or the connection instead, the error is a *Refusal, and the client is of no more use.
func (c *Client) Wait() error {
	c.Flush()
	return c.readUntil(func() bool { return c.repliesOwed == 0 && c.confirmed.count == c.published })
}

// Receive returns the tag of the next delivery, and discards its content.
func (c *Client) Receive() (tag uint64, _ error) {
	if err := c.readUntil(func() bool { return len(c.deliveries) > 0 }); err != nil {
		return 0, err
	}
	tag, c.deliveries = c.deliveries[0], c.deliveries[1:]
	return tag, nil
}

// Ready waits as Wait does, and returns how many messages a queue has ready.
func (c *Client) Ready(queue string) (uint64, error) {
	c.ask(declareQueue(queue, declarePassive, message.Table{}))
	err := c.Wait()
	return c.ready, err
}

// Nacked returns how many publishes the broker has refused so far.
func (c *Client) Nacked() int { return c.nacked }

// Listen reads for a while, and returns an error if the connection has ended by then.
func (c *Client) Listen(d time.Duration) error {
	c.conn.setTimeout(d)
	defer c.conn.clearTimeout()
	return unlessSilent(c.readUntil(func() bool { return false }))
}

func (c *Client) readUntil(done func() bool) error {
	for !done() {
		frame, err := c.conn.next(c.Flush)
		if err == nil && frame.Type == wire.FrameMethod {
			err = c.handleMethod(c.conn.args.Reset(frame.Payload))
		} else if err == nil && c.expectsNumbers {
			err = c.noteContent(frame)
		}
		if err != nil {
			return cmp.Or(context.Cause(c.ctx), err)
		}
	}
	return nil
}

func (c *Client) handleMethod(method wire.Method) error {
	args := &c.conn.args
	switch method {
	case wire.BasicDeliver:
		args.ShortBytes() // the consumer tag
		c.deliveries = append(c.deliveries, args.LongLong())
	case wire.BasicAck, wire.BasicNack:
		seq, multiple := readConfirm(args)
		c.confirmed.add(seq, multiple, func(uint64) {
			if method == wire.BasicNack {
				c.nacked++
			}
		})
	case wire.QueueDeclareOk:
		args.ShortBytes() // the queue's name
		c.ready = uint64(args.Long())
		c.repliesOwed--
	case wire.ConnectionBlocked, wire.ConnectionUnblocked, wire.ConnectionClose, wire.ChannelClose, wire.BasicCancel:
		return c.conn.handleNotice(method)
	default:
		c.repliesOwed--
	}
	return nil
}
