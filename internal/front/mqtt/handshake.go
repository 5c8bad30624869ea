package mqtt

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
)

const (
	handshakeTimeout = 10 * time.Second
	// maxConnect is what a client may send before it has logged in. It has room for the largest will.
	maxConnect  = 256 << 10
	maxClientID = 1024
	// receiveMaximum bounds the unacknowledged publishes each way.
	receiveMaximum = 1024
	maxTopicAlias  = 64
	// packetOverhead is the room in a packet for all but its payload.
	packetOverhead = 65 << 10
)

func (s *Server) maxPacket() int { return int(min(s.MaxMessageSize+packetOverhead, packet.MaxSize)) }

func (s *Server) capExpiry(seconds uint32) time.Duration {
	return min(time.Duration(seconds)*time.Second, s.MaxSessionExpiry)
}

// handshake takes a connection from its first byte to CONNACK.
func (c *connection) handshake(ctx context.Context) error {
	if secure, ok := c.socket.(*tls.Conn); ok {
		if err := secure.HandshakeContext(ctx); err != nil {
			return fmt.Errorf("the TLS handshake failed: %w", err)
		}
		c.info.TLS, c.certifiedUser = true, socket.CertifiedName(new(secure.ConnectionState()))
	}
	header, body, err := c.nextPacket(maxConnect)
	if err != nil {
		return err
	}
	if header.Type != packet.TypeConnect {
		return packet.ProtocolError.Errorf("the first packet is not CONNECT")
	}
	connect, err := packet.DecodeConnect(body)
	c.version = connect.Version
	c.maxPacket = int(min(cmp.Or(connect.Properties.Number(packet.MaximumPacketSize, 0), packet.MaxSize), packet.MaxSize))
	var offered packet.Properties
	err = cmp.Or(err, header.Check(c.version))
	if err == nil {
		offered, err = c.negotiate(&connect)
	}
	if err == nil {
		err = c.admit(ctx, &connect)
	}
	if refusal, ok := errors.AsType[*packet.Error](err); ok {
		c.out.add(c.fitted(nil, refusal, func(dst []byte, why packet.Properties) []byte {
			return packet.AppendConnAck(dst, c.version, false, refusal.Code, why)
		}))
	}
	if err != nil {
		return err
	}
	return c.welcome(&connect, offered)
}

func (c *connection) admit(ctx context.Context, connect *packet.Connect) (err error) {
	if err := c.logIn(ctx, connect); err != nil {
		return err
	}
	request := mqttsession.Request{ClientID: c.clientID, Fresh: connect.CleanStart, Expiry: c.expiry}
	if will := connect.Will; will != nil {
		request.Will = &mqttsession.Will{Delay: time.Duration(will.Properties.Number(packet.WillDelay, 0)) * time.Second}
		request.Will.Message, err = c.newMessage(will)
		if err != nil {
			return err
		}
	}
	c.describe(connect)
	c.session, err = front.Attach(c.server.Broker, c.caller, c.info.VHost, c.slot, c)
	switch {
	case errors.Is(err, fault.AccessRefused), errors.Is(err, fault.NotFound):
		return packet.NotAuthorized.Errorf("%v", err)
	case errors.Is(err, fault.Unavailable):
		return packet.ServerUnavailable.Errorf("%v", err)
	case err != nil:
		return packet.QuotaExceeded.Errorf("%v", err)
	}
	c.burst.Batch = c.session.NewBatch()
	c.held, err = c.session.OpenMQTT(c, request)
	return c.asRefusal(err)
}

// splitUserName reads VHOST:USER, unless the whole is the name of a user.
func splitUserName(whole string, isUser bool) (vhost, name string) {
	colon := strings.LastIndexByte(whole, ':')
	if isUser || colon < 0 {
		return broker.DefaultVHost, whole
	}
	return cmp.Or(whole[:colon], broker.DefaultVHost), whole[colon+1:]
}

// logIn may wait long for a hash. The client is not timed out meanwhile, since only a wait for its packets counts as silence.
func (c *connection) logIn(ctx context.Context, connect *packet.Connect) error {
	b := c.server.Broker
	_, isUser := b.User(connect.Username)
	vhost, name := splitUserName(connect.Username, isUser)
	c.caller = broker.Caller{Protocol: "mqtt", Address: c.info.Peer.String()}
	var err error
	switch {
	case connect.Password == "" && c.certifiedUser != "" && (name == "" || name == c.certifiedUser):
		c.info.Mechanism, err = "EXTERNAL", c.logInUnchecked(c.certifiedUser)
	case connect.Password == "" && name == "" && c.server.AnonymousUser != "":
		c.info.Mechanism, err = "ANONYMOUS", c.logInUnchecked(c.server.AnonymousUser)
	case name == "" && !b.IsToken(connect.Password):
		return packet.NotAuthorized.Errorf("a user name and a password are required")
	default:
		c.info.Mechanism = "PLAIN"
		c.caller.User, err = front.Login(ctx, b, c.caller, name, connect.Password, c.origin)
	}
	// The name of an unknown user stays out of the log: it may be a password in the wrong field.
	c.info.User, c.info.Holder, c.info.VHost = c.caller.User.Name, front.Holder(c.caller.User), vhost
	switch {
	case errors.Is(err, front.ErrLoginRefused):
		return packet.BadLogin.Errorf("the user or password is wrong, or this is guest, who may connect from loopback only")
	case err != nil:
		return packet.ServerUnavailable.Errorf("%v", err)
	}
	return nil
}

// logInUnchecked is for a user who needs no password.
func (c *connection) logInUnchecked(name string) error {
	user, exists := c.server.Broker.User(name)
	c.caller.User = user
	if !exists || !user.MayLogInFrom(c.origin) {
		return front.RefuseLogin(c.server.Broker, c.caller, front.ErrNotCertified)
	}
	return nil
}

// protocolNames are spelled as in RabbitMQ's API.
var protocolNames = map[packet.Version]string{packet.V31: "MQTT 3-1", packet.V311: "MQTT 3-1-1", packet.V5: "MQTT 5-0"}

func (c *connection) describe(connect *packet.Connect) {
	c.info.Protocol = protocolNames[c.version]
	if socket.ReceptionOf(c.socket).WebSocket {
		c.info.Protocol = "Web " + c.info.Protocol
	}
	c.info.ClientID, c.info.Heartbeat = c.clientID, time.Duration(connect.KeepAlive)*time.Second
	c.info.Properties = message.NewTable(message.Field{Name: "client_id", Value: message.String(c.clientID)})
}

func (c *connection) welcome(connect *packet.Connect, offered packet.Properties) error {
	c.out.add(packet.AppendConnAck(nil, c.version, c.held.Resumed, packet.Success, offered))
	c.welcomed.Store(true)
	c.keepWatch(c.info.Heartbeat * 3 / 2)
	c.log(zerolog.InfoLevel).Str("vhost", c.info.VHost).Msg("MQTT connection opened")
	window := min(connect.Properties.Number(packet.ReceiveMaximum, receiveMaximum), receiveMaximum)
	_, err := c.use(func(box *mailbox.Mailbox) { box.Attach(c, int(window)) })
	return err
}

// asRefusal gives the broker's errors their reason codes, and has a lack of rights audited.
func (c *connection) asRefusal(err error) error {
	switch {
	case errors.Is(err, fault.AccessRefused):
		c.burst.End()
		c.server.Broker.AuditRefusal(c.caller, c.info.VHost, err)
		return packet.NotAuthorized.Errorf("%v", err)
	case errors.Is(err, broker.ErrNoRoom):
		return packet.QuotaExceeded.Errorf("%v", err)
	case errors.Is(err, fault.Precondition):
		return packet.ImplementationError.Errorf("%v", err)
	default:
		return err
	}
}
