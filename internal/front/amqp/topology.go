package amqp

import (
	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/queue"
)

// named reads what starts most methods: a reserved number, then a name.
func (ch *channel) named() string {
	ch.arguments.Short()
	return ch.arguments.Name()
}

// finishForQueue is finishArguments for a method whose queue name may be empty.
func (ch *channel) finishForQueue(name *string) error {
	if err := ch.finishArguments(); err != nil || *name != "" {
		return err
	}
	*name = ch.lastQueue
	if *name == "" {
		return notFound.because("no previously declared queue")
	}
	return nil
}

func (ch *channel) declareExchange() error {
	d := &ch.arguments
	var passive, noWait bool
	spec := exchange.Spec{Name: ch.named(), Type: d.ShortString()}
	d.Bits(&passive, &spec.Durable, &spec.AutoDelete, &spec.Internal, &noWait)
	spec.Arguments = d.Table()
	err := ch.finishArguments()
	if err == nil && passive {
		err = ch.session.Topology.InspectExchange(spec.Name)
	} else if err == nil {
		err = ch.session.Topology.DeclareExchange(spec)
	}
	if err != nil {
		return err
	}
	ch.reply(noWait, wire.ExchangeDeclareOk, nil)
	return nil
}

func (ch *channel) deleteExchange() error {
	var ifUnused, noWait bool
	name := ch.named()
	ch.arguments.Bits(&ifUnused, &noWait)
	if err := ch.finishArguments(); err != nil {
		return err
	}
	if err := ch.session.Topology.DeleteExchange(name, ifUnused); err != nil {
		return err
	}
	ch.reply(noWait, wire.ExchangeDeleteOk, nil)
	return nil
}

// bindExchange handles exchange.bind and exchange.unbind.
func (ch *channel) bindExchange() error {
	d := &ch.arguments
	var noWait bool
	binding := broker.Binding{ToExchange: true, Destination: ch.named(), Source: d.Name(), Key: d.ShortString()}
	d.Bits(&noWait)
	binding.Arguments = d.Table()
	if err := ch.finishArguments(); err != nil {
		return err
	}
	return ch.changeBinding(binding, noWait)
}

// bindQueue handles queue.bind, and queue.unbind, which has no no-wait bit.
func (ch *channel) bindQueue() error {
	d := &ch.arguments
	var noWait bool
	binding := broker.Binding{Destination: ch.named(), Source: d.Name(), Key: d.ShortString()}
	if ch.method == wire.QueueBind {
		d.Bits(&noWait)
	}
	binding.Arguments = d.Table()
	if binding.Destination == "" && binding.Key == "" {
		binding.Key = ch.lastQueue
	}
	if err := ch.finishForQueue(&binding.Destination); err != nil {
		return err
	}
	return ch.changeBinding(binding, noWait)
}

func (ch *channel) changeBinding(binding broker.Binding, noWait bool) error {
	change, answer := ch.session.Topology.Bind, wire.QueueBindOk
	switch ch.method {
	case wire.QueueUnbind:
		change, answer = ch.session.Topology.Unbind, wire.QueueUnbindOk
	case wire.ExchangeBind:
		answer = wire.ExchangeBindOk
	case wire.ExchangeUnbind:
		change, answer = ch.session.Topology.Unbind, wire.ExchangeUnbindOk
	}
	if err := change(binding); err != nil {
		return err
	}
	ch.reply(noWait, answer, nil)
	return nil
}

func (ch *channel) declareQueue() error {
	var passive, noWait bool
	spec := queue.Spec{Name: ch.named()}
	ch.arguments.Bits(&passive, &spec.Durable, &spec.Exclusive, &spec.AutoDelete, &noWait)
	spec.Arguments = ch.arguments.Table()
	var status broker.QueueStatus
	var err error
	if passive {
		err = ch.finishForQueue(&spec.Name)
		if err == nil {
			status, err = ch.session.Topology.InspectQueue(spec.Name)
		}
	} else {
		err = ch.finishArguments()
		if err == nil {
			status, err = ch.session.Topology.DeclareQueue(spec)
		}
	}
	if err != nil {
		return err
	}
	ch.lastQueue = status.Name
	ch.reply(noWait, wire.QueueDeclareOk, func(e wire.Encoder) wire.Encoder {
		return e.ShortString(status.Name).Long(count32(status.Ready)).Long(uint32(status.Consumers))
	})
	return nil
}

func (ch *channel) purgeQueue() error {
	var noWait bool
	name := ch.named()
	ch.arguments.Bits(&noWait)
	if err := ch.finishForQueue(&name); err != nil {
		return err
	}
	purged, err := ch.session.Backlog.Purge(name)
	if err != nil {
		return err
	}
	ch.reply(noWait, wire.QueuePurgeOk, func(e wire.Encoder) wire.Encoder { return e.Long(count32(purged.Ready)) })
	return nil
}

func (ch *channel) deleteQueue() error {
	var ifUnused, ifEmpty, noWait bool
	name := ch.named()
	ch.arguments.Bits(&ifUnused, &ifEmpty, &noWait)
	if err := ch.finishForQueue(&name); err != nil {
		return err
	}
	// As in RabbitMQ, delete-ok goes first: a client that closes on the cancel would otherwise never get it.
	sendCancels := ch.holdCancels()
	defer sendCancels()
	deleted, err := ch.session.Topology.DeleteQueue(name, ifUnused, ifEmpty)
	if err != nil {
		return err
	}
	ch.reply(noWait, wire.QueueDeleteOk, func(e wire.Encoder) wire.Encoder { return e.Long(count32(deleted)) })
	return nil
}

// count32 fits a count into the protocol's 32 bits.
func count32(n int64) uint32 { return uint32(min(n, 1<<32-1)) }
