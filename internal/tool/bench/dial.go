package bench

import (
	"cmp"
	"context"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// mainChannel is open on every connection that dial returns.
const mainChannel = 1

var clientProperties = message.NewTable(
	field("product", message.String("cairnmq bench")),
	field("capabilities", message.Nested(message.NewTable(
		field("authentication_failure_close", message.Bool(true)),
		field("connection.blocked", message.Bool(true)),
		field("consumer_cancel_notify", message.Bool(true)),
	))),
)

func field(name string, value message.Value) message.Field {
	return message.Field{Name: name, Value: value}
}

// dial gives the broker stallTimeout to let the client in.
func (b Broker) dial(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stallTimeout, errSilent)
	defer cancel()
	return b.dialAMQP(ctx)
}

func (b Broker) dialAMQP(ctx context.Context) (*conn, error) {
	c := new(conn)
	return c, b.connect(ctx, &c.link, func() error { return b.logIn(c) })
}

func (b Broker) logIn(c *conn) error {
	if err := c.call([]byte(wire.ProtocolHeader), wire.ConnectionStart); err != nil {
		return err
	}
	startOk := wire.Begin(nil, 0, wire.ConnectionStartOk).Table(clientProperties).
		ShortString("PLAIN").LongString("\x00" + b.user + "\x00" + b.password).ShortString("en_US").End()
	if err := c.call(startOk, wire.ConnectionTune); err != nil {
		return err
	}
	const noHeartbeats = 0 // a run notices a silent broker by itself
	channelMax, frameMax := c.args.Short(), min(cmp.Or(c.args.Long(), maxFrameSize), maxFrameSize)
	c.frameMax = int(frameMax)
	open := wire.Begin(nil, 0, wire.ConnectionTuneOk).Short(channelMax).Long(frameMax).Short(noHeartbeats).End()
	open = wire.Begin(open, 0, wire.ConnectionOpen).ShortString(b.vhost).ShortString("").Bits().End()
	if err := c.call(open, wire.ConnectionOpenOk); err != nil {
		return err
	}
	return c.openChannel(mainChannel)
}

func (c *conn) openChannel(channel uint16) error {
	return c.call(wire.Begin(nil, channel, wire.ChannelOpen).ShortString("").End(), wire.ChannelOpenOk)
}
