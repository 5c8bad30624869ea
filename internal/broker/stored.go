package broker

import (
	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// stored is a definition as it is on disk: a field table, so that a later release can add fields.
type stored struct{ message.Table }

func text(name, value string) message.Field {
	return message.Field{Name: name, Value: message.String(value)}
}

func texts(name string, values []string) message.Field {
	items := make([]message.Value, len(values))
	for i, value := range values {
		items[i] = message.String(value)
	}
	return message.Field{Name: name, Value: message.Array(items...)}
}

func flag(name string, value bool) message.Field {
	return message.Field{Name: name, Value: message.Bool(value)}
}

func integer(name string, value int64) message.Field {
	return message.Field{Name: name, Value: message.Int(value)}
}

func arguments(table message.Table) message.Field {
	return message.Field{Name: "arguments", Value: message.Nested(table)}
}

// checkStorable refuses arguments that a definition, which adds a level to them, could not be read back with.
func checkStorable(table message.Table) error {
	if _, err := message.ParseTable([]byte(message.NewTable(arguments(table)).Encoded())); err != nil {
		return fault.Precondition.Errorf("arguments may nest %d levels deep at most", message.MaxNesting-1)
	}
	return nil
}

func (d stored) text(name string) string {
	value, _ := d.Get(name).Text()
	return value
}

func (d stored) texts(name string) (values []string) {
	for item := range d.Get(name).Items() {
		value, _ := item.Text()
		values = append(values, value)
	}
	return values
}

func (d stored) flag(name string) bool {
	value, _ := d.Get(name).Bool()
	return value
}

func (d stored) integer(name string) int64 {
	value, _ := d.Get(name).Int()
	return value
}

func (d stored) arguments() message.Table {
	value, _ := d.Get("arguments").Table()
	return value
}

func definitionOf(kind string, fields ...message.Field) message.Table {
	return message.NewTable(append(fields, text("kind", kind))...)
}

func (b *Broker) define(id uint64, kind string, fields ...message.Field) {
	b.putDefinition(id, definitionOf(kind, fields...))
}

func (b *Broker) putDefinition(id uint64, fields message.Table) {
	b.store.Define(id, fields)
	b.definedIn = b.store.Epoch()
}

// undefine removes a definition. What was never stored has the id 0.
func (b *Broker) undefine(id uint64) {
	if id != 0 {
		b.store.Undefine(id)
		b.definedIn = b.store.Epoch()
	}
}

func (v *vhost) defineQueue(q *Queue) {
	v.define(q.id, "queue", text("vhost", v.name), text("name", q.spec.Name),
		flag("auto_delete", q.spec.AutoDelete), flag("paused", q.engine.Paused()), arguments(q.spec.Arguments))
}

func (v *vhost) defineExchange(x *exchangeNode) {
	x.ID = v.store.NewID()
	v.define(x.ID, "exchange", text("vhost", v.name), text("name", x.Name), text("type", x.Type),
		flag("auto_delete", x.AutoDelete), flag("internal", x.Internal), arguments(x.Arguments))
}

func (v *vhost) defineBinding(b *exchange.Binding[*Queue]) {
	b.ID = v.store.NewID()
	v.define(b.ID, "binding", text("vhost", v.name), text("source", b.Source.Name),
		text("destination", b.Destination.Name), flag("to_exchange", b.Destination.Exchange != nil),
		text("key", b.Key), arguments(b.Arguments))
}
