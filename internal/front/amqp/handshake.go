package amqp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

const (
	handshakeTimeout = 10 * time.Second

	offeredChannelMax = 2047
	offeredFrameMax   = 128 << 10
	offeredHeartbeat  = 60
	minFrameMax       = 4096
	// maxHandshakeFrame is what a client may send before it has logged in.
	maxHandshakeFrame = 8192

	passwordMechanisms = "PLAIN AMQPLAIN ANONYMOUS"
	// certificateMechanism logs in the user that a verified client certificate has as its common name.
	certificateMechanism = "EXTERNAL"

	// Clients change their behaviour by these two, and some refuse other values.
	claimedProduct = "RabbitMQ"
	claimedVersion = "4.2.0"
)

// offer is what differs between the greetings of one server.
type offer struct{ certificate, jobs bool }

func allGreetings(options Options) map[offer][]byte {
	all := map[offer][]byte{}
	for _, o := range []offer{{false, false}, {false, true}, {true, false}, {true, true}} {
		all[o] = greeting(options, o)
	}
	return all
}

// greeting returns the connection.start frame.
func greeting(options Options, o offer) []byte {
	mechanisms := passwordMechanisms
	if o.certificate {
		mechanisms += " " + certificateMechanism
	}
	var capabilities []message.Field
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify",
		"connection.blocked", "consumer_priorities", "authentication_failure_close", "per_consumer_qos",
		"direct_reply_to",
	} {
		capabilities = append(capabilities, message.Field{Name: name, Value: message.Bool(true)})
	}
	if o.jobs {
		capabilities = append(capabilities, message.Field{Name: settleCapability, Value: message.Bool(true)})
		capabilities = append(capabilities, message.Field{Name: scheduleCapability, Value: message.Bool(true)})
	}
	text := func(name, value string) message.Field { return message.Field{Name: name, Value: message.String(value)} }
	properties := message.NewTable(
		message.Field{Name: "capabilities", Value: message.Nested(message.NewTable(capabilities...))},
		text("product", claimedProduct),
		text("version", claimedVersion),
		text("cairnmq_product", "CairnMQ"),
		text("cairnmq_version", options.Version),
		text("platform", runtime.Version()),
		text("cluster_name", "cairnmq"),
		text("copyright", "Copyright the CairnMQ authors"),
		text("information", "This is CairnMQ, which answers as RabbitMQ for its clients' sake. Licensed under Apache-2.0."),
	)
	for protocol, port := range options.HTTPPorts {
		properties = properties.With(message.Field{Name: "cairnmq_" + protocol + "_port", Value: message.Int(int64(port))})
	}
	return wire.Begin(nil, 0, wire.ConnectionStart).Octet(0).Octet(9).Table(properties).
		LongString(mechanisms).LongString("en_US").End()
}

// handshake takes a connection from its first byte to connection.open-ok. An
// error that is not an exception is answered by hanging up.
func (c *connection) handshake(ctx context.Context) error {
	c.in.endAt(time.Now().Add(c.server.handshakeTimeout))
	err := c.secure()
	if err == nil {
		err = c.checkProtocolHeader()
	}
	if err == nil {
		err = c.login(ctx)
	}
	if err == nil {
		err = c.tune()
	}
	if err == nil {
		err = c.openVHost()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%w: more than %v", errHandshakeTimeout, c.server.handshakeTimeout)
	}
	c.in.endAt(time.Time{})
	return err
}

// secure runs the TLS handshake, if the connection has one.
func (c *connection) secure() error {
	conn, ok := c.in.socket.(*tls.Conn)
	if !ok {
		reception := socket.ReceptionOf(c.in.socket)
		c.info.TLS, c.certifiedUser = reception.TLS, reception.CertifiedName
		return nil
	}
	ctx, cancel := context.WithTimeout(c.server.connections.Stopping, c.server.handshakeTimeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("the TLS handshake failed: %w", err)
	}
	c.info.TLS, c.certifiedUser = true, socket.CertifiedName(new(conn.ConnectionState()))
	return nil
}

func (c *connection) checkProtocolHeader() error {
	for len(c.in.unread()) < len(wire.ProtocolHeader) {
		if err := c.in.fill(); err != nil {
			return err
		}
	}
	if header := string(c.in.unread()[:len(wire.ProtocolHeader)]); header != wire.ProtocolHeader {
		c.out.Reply(func(p *socket.Parcel) { p.Bytes = append(p.Bytes, wire.ProtocolHeader...) })
		return fmt.Errorf("the client does not speak AMQP 0-9-1: it began with %q", header)
	}
	c.in.discard(len(wire.ProtocolHeader))
	c.answer(c.server.greetings[offer{certificate: c.certifiedUser != "", jobs: c.server.Broker.OffersJobs()}])
	return nil
}

// answer sends a step of the handshake, unless the node that received the client has sent it.
func (c *connection) answer(frame []byte) {
	if !socket.ReceptionOf(c.in.socket).Answered {
		c.out.Reply(func(p *socket.Parcel) { p.Bytes = append(p.Bytes, frame...) })
	}
}

var tuneFrame = wire.Begin(nil, 0, wire.ConnectionTune).Short(offeredChannelMax).Long(offeredFrameMax).Short(offeredHeartbeat).End()

// expect reads the next method of the handshake, and leaves its arguments in c.arguments.
func (c *connection) expect(method wire.Method) error {
	for {
		frame, err := c.nextFrame()
		if err != nil {
			return hangUp(err)
		}
		if frame.Type == wire.FrameHeartbeat {
			continue
		}
		if frame.Type == wire.FrameMethod && frame.Channel == 0 {
			c.method = c.arguments.Reset(frame.Payload)
			switch c.method {
			case method:
				return nil
			case wire.ConnectionClose:
				return errClientClosed
			}
		}
		return fmt.Errorf("expected %v on channel 0", method)
	}
}

// hangUp converts an exception to an error that the client is not told of.
func hangUp(err error) error {
	if e, ok := errors.AsType[*exception](err); ok {
		return errors.New(e.detail)
	}
	return err
}

func (c *connection) tune() error {
	c.answer(tuneFrame)
	if err := c.expect(wire.ConnectionTuneOk); err != nil {
		return err
	}
	channelMax, frameMax, heartbeat, err := readTuneOk(&c.arguments)
	if err != nil {
		return err
	}
	c.channelMax, c.maxPayload, c.out.frameMax = channelMax, int(frameMax), int(frameMax)
	c.in.heartbeat = time.Duration(heartbeat) * time.Second
	return nil
}

func readTuneOk(d *wire.Decoder) (channelMax uint16, frameMax uint32, heartbeat uint16, err error) {
	channelMax, frameMax, heartbeat = d.Short(), d.Long(), d.Short()
	err = d.Finish()
	switch {
	case err != nil:
	case channelMax == 0 || channelMax > offeredChannelMax:
		err = fmt.Errorf("channel-max %d is not from 1 to %d", channelMax, offeredChannelMax)
	case frameMax < minFrameMax || frameMax > offeredFrameMax:
		err = fmt.Errorf("frame-max %d is not from %d to %d", frameMax, minFrameMax, offeredFrameMax)
	}
	return channelMax, frameMax, heartbeat, err
}

func (c *connection) openVHost() (err error) {
	if err := c.expect(wire.ConnectionOpen); err != nil {
		return err
	}
	d := &c.arguments
	vhost := d.Name()
	d.ShortBytes()
	d.Bits()
	if err := c.finishArguments(); err != nil {
		return err
	}
	c.info.User, c.info.VHost, c.info.Heartbeat = c.user, vhost, c.in.heartbeat
	c.info.ChannelMax, c.info.FrameMax = int(c.channelMax), c.maxPayload
	c.info.Holder = front.Holder(c.caller.User)
	c.session, err = front.Attach(c.server.Broker, c.caller, vhost, socket.SlotOf(c.in.socket), c)
	if errors.Is(err, fault.Unavailable) {
		return connectionForced.because("%v", err)
	} else if err != nil {
		return notAllowed.because("%v", err)
	}
	c.burst.Batch = c.session.NewBatch()
	c.out.send(0, wire.ConnectionOpenOk, func(e wire.Encoder) wire.Encoder { return e.ShortString("") })
	c.log(zerolog.InfoLevel).Str("vhost", vhost).Msg("connection opened")
	return nil
}
