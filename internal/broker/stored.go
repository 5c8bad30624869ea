package broker

import (
	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
)

// How queues, exchanges and bindings are stored. records.go has the other definitions.

const kindQueue, kindExchange, kindBinding = "queue", "exchange", "binding"

// attributesField has a queue's SQS attributes, if it has any.
const attributesField = "sqs"

// transientField marks the definition of what is not durable. Only a move makes those, and they are never stored for good.
const transientField = "transient"

func isTransient(d message.Table) bool { return stored.Fields{Table: d}.Flag(transientField) }

func definitionOf(vhost string, q *shard.Queue) QueueDefinition {
	return QueueDefinition{vhost, q.Spec(), q.Attributes()}
}

func (q QueueDefinition) encode(paused bool) message.Table {
	return stored.New(kindQueue, stored.Text("vhost", q.VHost), stored.Text("name", q.Name),
		stored.Flag("auto_delete", q.AutoDelete), stored.Flag("paused", paused), stored.Arguments(q.Arguments),
		message.Field{Name: attributesField, Value: q.Attributes.Encode()})
}

func decodeQueue(d stored.Fields) (_ queue.Spec, paused bool) {
	return queue.Spec{Name: d.Text("name"), Durable: !isTransient(d.Table), AutoDelete: d.Flag("auto_delete"), Arguments: d.Arguments()}, d.Flag("paused")
}

func (x ExchangeDefinition) encode() message.Table {
	return stored.New(kindExchange, stored.Text("vhost", x.VHost), stored.Text("name", x.Name), stored.Text("type", x.Type),
		stored.Flag("auto_delete", x.AutoDelete), stored.Flag("internal", x.Internal), stored.Arguments(x.Arguments))
}

func decodeExchange(d stored.Fields) exchange.Spec {
	return exchange.Spec{
		Name: d.Text("name"), Type: d.Text("type"), Durable: !isTransient(d.Table),
		AutoDelete: d.Flag("auto_delete"), Internal: d.Flag("internal"), Arguments: d.Arguments(),
	}
}

// encode sorts the arguments, as the graph does, so that one binding has one stored form.
func (b BindingDefinition) encode() message.Table {
	return stored.New(kindBinding, stored.Text("vhost", b.VHost), stored.Text("source", b.Source),
		stored.Text("destination", b.Destination), stored.Flag("to_exchange", b.ToExchange),
		stored.Text("key", b.Key), stored.Arguments(b.Arguments.Sorted()))
}

func decodeBinding(d stored.Fields) Binding {
	return Binding{d.Text("source"), d.Text("destination"), d.Flag("to_exchange"), d.Text("key"), d.Arguments()}
}
