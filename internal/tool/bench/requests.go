package bench

import (
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// The flags of queue.declare and exchange.declare.
const (
	declarePassive = 1 << iota
	declareDurable
)

// reserved is the argument with which many methods start, and which no broker reads.
const reserved = 0

// request starts a method whose first real argument names a queue or an exchange.
func request(channel uint16, method wire.Method, name string) wire.Encoder {
	return wire.Begin(nil, channel, method).Short(reserved).ShortString(name)
}

func declareQueue(name string, flags byte, arguments message.Table) wire.Encoder {
	return request(mainChannel, wire.QueueDeclare, name).Octet(flags).Table(arguments)
}

func declareExchange(name, kind string, arguments message.Table) wire.Encoder {
	return request(mainChannel, wire.ExchangeDeclare, name).ShortString(kind).Octet(declareDurable).Table(arguments)
}

func bindQueue(queue, exchange, key string, arguments message.Table) wire.Encoder {
	return request(mainChannel, wire.QueueBind, queue).ShortString(exchange).ShortString(key).Bits().Table(arguments)
}

// appendPublishStart appends all of a message that precedes its body frames.
func appendPublishStart(dst []byte, exchange, key string, properties message.Properties, bodySize int) []byte {
	dst = wire.Begin(dst, mainChannel, wire.BasicPublish).Short(reserved).ShortString(exchange).ShortString(key).Bits().End()
	return wire.AppendContentHeader(dst, mainChannel, properties.Encoded(), bodySize)
}
