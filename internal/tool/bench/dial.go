package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"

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

func (b Broker) dial(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stallTimeout, errSilent)
	defer cancel()
	dial := new(net.Dialer).DialContext
	if b.tls {
		dial = new(tls.Dialer).DialContext
	}
	socket, err := dial(ctx, "tcp", b.address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()

	c := newConn(socket)
	if err := b.logIn(c); err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("log in as %q: %w", b.user, cmp.Or(context.Cause(ctx), err))
	}
	return c, nil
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
