package amqp

import (
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/queue"
)

// channel is one AMQP channel. It belongs to the connection's reader, but for
// the parts of confirms and deliveries that say otherwise.
type channel struct {
	*connection
	id uint16
	// closing is set from the broker's channel.close until the client's close-ok.
	closing bool
	// lastQueue is what an empty queue name stands for.
	lastQueue string

	published atomic.Int64
	incoming  incoming
	// confirms and transaction are nil unless the channel is in that mode.
	confirms    *confirms
	transaction *transaction
	replies     directReplies
	deliveries
}

func (ch *channel) handle(frame wire.Frame) error {
	if frame.Type == wire.FrameHeartbeat {
		ch.method = 0
		return unexpectedFrame.because("a heartbeat on channel %d", ch.id)
	}
	if frame.Type != wire.FrameMethod {
		if ch.closing {
			return nil
		}
		return ch.handleContent(frame)
	}
	ch.method = ch.arguments.Reset(frame.Payload)
	switch {
	case ch.closing:
		ch.handleWhileClosing()
		return nil
	case ch.incoming.stage != awaitingPublish:
		return unexpectedFrame.because("expected content for basic.publish, got %v instead", ch.method)
	}
	// These four run in the burst's batch.
	switch ch.method {
	case wire.BasicPublish:
		return ch.startPublish()
	case wire.BasicAck:
		return ch.ack()
	case wire.BasicNack:
		return ch.nack()
	case wire.BasicReject:
		return ch.reject()
	}
	handler := handlers[ch.method]
	if handler == nil {
		return ch.refuseMethod()
	}
	ch.burst.End()
	return handler(ch)
}

var handlers = map[wire.Method]func(*channel) error{
	wire.ChannelOpen:   (*channel).openAgain,
	wire.ChannelFlow:   (*channel).flow,
	wire.ChannelClose:  (*channel).closeByClient,
	wire.AccessRequest: (*channel).requestAccess,

	wire.ExchangeDeclare: (*channel).declareExchange,
	wire.ExchangeDelete:  (*channel).deleteExchange,
	wire.ExchangeBind:    (*channel).bindExchange,
	wire.ExchangeUnbind:  (*channel).bindExchange,
	wire.QueueDeclare:    (*channel).declareQueue,
	wire.QueueBind:       (*channel).bindQueue,
	wire.QueueUnbind:     (*channel).bindQueue,
	wire.QueuePurge:      (*channel).purgeQueue,
	wire.QueueDelete:     (*channel).deleteQueue,

	wire.BasicQos:          (*channel).qos,
	wire.BasicConsume:      (*channel).consume,
	wire.BasicCancel:       (*channel).cancel,
	wire.BasicCancelOk:     (*channel).ignore, // some clients answer the broker's basic.cancel
	wire.BasicGet:          (*channel).get,
	wire.BasicRecover:      (*channel).recover,
	wire.BasicRecoverAsync: (*channel).recover,

	wire.ConfirmSelect: (*channel).selectConfirms,
	wire.TxSelect:      (*channel).selectTransactions,
	wire.TxCommit:      (*channel).commit,
	wire.TxRollback:    (*channel).rollback,
}

// reply sends a method, unless the request had its no-wait bit set.
func (ch *channel) reply(noWait bool, method wire.Method, arguments func(wire.Encoder) wire.Encoder) {
	if !noWait {
		ch.out.send(ch.id, method, arguments)
	}
}

func (ch *channel) ignore() error { return nil }

func (ch *channel) openAgain() error { return channelError.because("second 'channel.open' seen") }

func (ch *channel) flow() error {
	var active bool
	ch.arguments.Bits(&active)
	if err := ch.finishArguments(); err != nil {
		return err
	}
	if !active {
		return notImplemented.because("active=false")
	}
	ch.reply(false, wire.ChannelFlowOk, func(e wire.Encoder) wire.Encoder { return e.Bits(true) })
	return nil
}

func (ch *channel) requestAccess() error {
	ch.arguments.ShortBytes()
	ch.arguments.Bits()
	if err := ch.finishArguments(); err != nil {
		return err
	}
	const ticket = 1
	ch.reply(false, wire.AccessRequestOk, func(e wire.Encoder) wire.Encoder { return e.Short(ticket) })
	return nil
}

func (ch *channel) closeByClient() error {
	ch.cleanUp()
	ch.forget()
	ch.reply(false, wire.ChannelCloseOk, nil)
	return nil
}

func (ch *channel) handleWhileClosing() {
	switch ch.method {
	case wire.ChannelClose:
		ch.reply(false, wire.ChannelCloseOk, nil)
	case wire.ChannelCloseOk:
		ch.forget()
	}
}

func (ch *channel) forget() {
	ch.burst.End()
	ch.out.locked(func() { delete(ch.channels, ch.id) })
	ch.session.CloseChannel()
	ch.recent = nil
}

// cleanUp gives back all that the channel holds. Afterwards nothing more is sent on it.
func (ch *channel) cleanUp() {
	ch.burst.End()
	ch.dropIncoming()
	ch.stopDeliveries()
	if ch.transaction != nil {
		ch.undoTransaction()
		ch.out.locked(func() { ch.transaction = nil })
	}
	_ = ch.settleUpTo(0, queue.Failed, false)
	ch.burst.End()
	// After the requeue, so that the next single active consumer starts with what this one left.
	ch.cancelConsumers()
	if ch.timeouts != nil {
		ch.timeouts.Cancel()
	}
	if ch.confirms != nil {
		ch.confirms.Finish()
	}
}

// fail closes the channel with an exception that spares the connection.
func (ch *channel) fail(e *exception) {
	ch.log(zerolog.WarnLevel).Uint16("channel", ch.id).Err(e).Msg("channel closed")
	ch.cleanUp()
	ch.closing = true
	ch.out.Reply(func(p *socket.Parcel) { p.Bytes = e.appendClose(p.Bytes, ch.id, ch.method) })
}
