package mqtt

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
)

// closeTimeout is how long a closing connection waits to write its last packets, and then for the client to hang up.
const closeTimeout = 2 * time.Second

var (
	errClientLeft = errors.New("closed by the client")
	errShutdown   = packet.ShuttingDown.Errorf("the broker is stopping")
)

// connection is one client. Apart from out, and interrupt, it belongs to the goroutine in run.
type connection struct {
	server    *Server
	socket    net.Conn
	webSocket *websocket.Conn // nil over TCP, and if another node relays it
	slot      *socket.Slot
	in        input
	out       outbox

	origin        access.Origin
	certifiedUser string
	// The handshake settles these. info does not change once the session is attached.
	info          broker.ConnectionInfo
	caller        broker.Caller
	clientID      string
	version       packet.Version
	maxPacket     int // that the client takes
	maxUnreleased int // publishes of QoS 2
	wantsProblems bool
	session       *broker.Session
	held          *mqttsession.Handle
	burst         front.Burst
	answers       front.Confirms[answer]

	expiry     time.Duration
	revokeWill bool
	publishing

	published         atomic.Int64
	blocked, welcomed atomic.Bool
	interruptOnce     sync.Once
	interrupted       chan struct{}
	interruption      error // set before interrupted is closed
	closing           sync.WaitGroup
}

func newConnection(server *Server, conn net.Conn) *connection {
	c := &connection{server: server, socket: conn, webSocket: webSocketOf(conn), maxPacket: packet.MaxSize, interrupted: make(chan struct{})}
	peer, local := socket.AddressOf(conn.RemoteAddr()), socket.AddressOf(conn.LocalAddr())
	c.info = broker.ConnectionInfo{Name: fmt.Sprintf("%v -> %v", peer, local), Peer: peer, Local: local, ConnectedAt: time.Now()}
	c.out.Attach(conn, c, server.Outboxes)
	c.answers.Init(server.Broker, &c.burst, &c.out.Outbox, c.sendAnswersLocked)
	return c
}

// log starts a line about the client, for the reader. It ends the burst first, since nothing may be logged inside the gate.
func (c *connection) log(level zerolog.Level) *zerolog.Event {
	c.burst.End()
	return c.server.Log.WithLevel(level).Stringer("peer", c.info.Peer).Str("user", c.info.User).Str("client_id", c.clientID)
}

func (c *connection) run() {
	c.startWatch()
	err := c.server.Lobby.Handshake(c.server.connections.Stopping, c.socket, c.handshake)
	if err == nil {
		err = c.serve()
	}
	c.stopWatch()
	c.burst.End()
	c.interrupt(err)
	if c.held != nil {
		c.held.Close(c.expiry, c.revokeWill)
	}
	if c.session != nil {
		_ = c.session.Close() // it has no queues, so this cannot fail
	}
	c.dropInput()
	c.dropAliases()
	c.closing.Wait()
	c.linger()
	c.logClose(c.interruption)
}

// interrupt ends the connection, unless that has begun: it sends what is owed
// and the reason, then wakes the reader. Any goroutine may call it.
func (c *connection) interrupt(cause error) {
	c.interruptOnce.Do(func() {
		c.interruption = cause
		close(c.interrupted)
		c.closing.Go(func() {
			giveUp := time.AfterFunc(closeTimeout, c.hangUp)
			defer giveUp.Stop()
			c.answers.Finish()
			c.out.Finish(func(p *socket.Parcel) {
				if refusal, ok := errors.AsType[*packet.Error](cause); ok && c.welcomed.Load() {
					p.Bytes = c.fitted(p.Bytes, refusal, func(dst []byte, why packet.Properties) []byte {
						return packet.AppendDisconnect(dst, c.version, refusal.Code, why)
					})
				}
			})
			if c.webSocket != nil {
				_ = c.socket.Close()
			} else {
				_ = c.socket.SetReadDeadline(time.Now())
			}
		})
	})
}

// fitted appends a packet with its reason in words, or without if that is more
// than the client takes. If even that is too much, it appends nothing.
func (c *connection) fitted(dst []byte, refusal *packet.Error, appendPacket func([]byte, packet.Properties) []byte) []byte {
	if told := appendPacket(dst, packet.Properties{{ID: packet.ReasonString, Text: asText(refusal.Reason)}}); len(told)-len(dst) <= c.maxPacket {
		return told
	}
	if bare := appendPacket(dst, nil); len(bare)-len(dst) <= c.maxPacket {
		return bare
	}
	return dst
}

func (c *connection) hangUp() {
	if c.webSocket != nil {
		_ = c.webSocket.CloseNow()
	} else {
		_ = c.socket.Close()
	}
}

// linger reads on for a moment: closing a socket with unread bytes resets it,
// and the client might never see why it was closed.
func (c *connection) linger() {
	defer c.hangUp()
	_, told := errors.AsType[*packet.Error](c.interruption)
	if half, ok := c.socket.(interface{ CloseWrite() error }); ok && told && half.CloseWrite() == nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(closeTimeout))
		_, _ = io.Copy(io.Discard, c.socket)
	}
}

func (c *connection) logClose(cause error) {
	level := zerolog.WarnLevel
	refusal, _ := errors.AsType[*packet.Error](cause)
	switch {
	case errors.Is(cause, io.EOF) && c.version == 0:
		level = zerolog.DebugLevel // a port probe
	case errors.Is(cause, io.EOF):
		level, cause = zerolog.InfoLevel, errors.New("the client hung up without DISCONNECT")
	case errors.Is(cause, errClientLeft), refusal != nil && refusal.Code == packet.ShuttingDown:
		level = zerolog.InfoLevel
	}
	c.log(level).Str("reason", cause.Error()).Msg("MQTT connection closed")
}

// serve handles packets until the connection has to end, and returns why.
func (c *connection) serve() error {
	for {
		header, body, err := c.nextPacket(c.server.maxPacket())
		if err == nil {
			err = c.handle(header, body)
		}
		if err != nil {
			return err
		}
	}
}

func (c *connection) handle(header packet.Header, body []byte) error {
	if err := header.Check(c.version); err != nil {
		return err
	}
	switch header.Type {
	case packet.TypePublish:
		return c.publish(header.Flags, body)
	case packet.TypePubAck, packet.TypePubRec, packet.TypePubRel, packet.TypePubComp:
		return c.acknowledge(header.Type, body)
	case packet.TypeSubscribe, packet.TypeUnsubscribe:
		return c.changeSubscriptions(header.Type, body)
	case packet.TypeDisconnect:
		return c.disconnect(body)
	case packet.TypePingReq:
		if len(body) > 0 {
			return packet.Malformed.Errorf("PINGREQ has no fields")
		}
		c.out.add([]byte(packet.PingResp))
		return nil
	default:
		return packet.ProtocolError.Errorf("a packet of type %d is not expected now", header.Type)
	}
}

func (c *connection) disconnect(body []byte) error {
	code, properties, err := packet.DecodeDisconnect(c.version, body)
	if err != nil {
		return err
	}
	if expiry, given := properties.Get(packet.SessionExpiry); given {
		if c.expiry == 0 && expiry.Number > 0 {
			return packet.ProtocolError.Errorf("a session that began with an expiry of 0 cannot be given one")
		}
		c.expiry = c.server.capExpiry(expiry.Number)
	}
	c.revokeWill = code == packet.Success
	return errClientLeft
}

// use runs a function on the session's mailbox, as part of the burst.
func (c *connection) use(do func(*mailbox.Mailbox)) (broker.Ticket, error) {
	if err := c.burst.Pace(); err != nil {
		return broker.Ticket{}, err
	}
	return c.held.Use(c.burst.Batch, do)
}

// The rest makes a connection a broker.Client, a mqttsession.Connection and a socket.Holder.

func (c *connection) Name() string { return c.info.Name }

func (c *connection) Describe() broker.ConnectionInfo {
	info := c.info
	info.Blocked, info.BytesReceived, info.Published = c.blocked.Load(), c.in.received.Load(), c.published.Load()
	c.out.Lock()
	defer c.out.Unlock()
	info.BytesSent, info.Delivered, info.Dropped = c.out.SentLocked(), c.out.delivered, c.out.dropped
	return info
}

func (c *connection) Channels() []broker.ChannelInfo { return nil }

func (c *connection) Disconnect(reason string) {
	c.interrupt(packet.AdministrativeAction.Errorf("%s", reason))
}

func (c *connection) Evict(takenOver bool) {
	if takenOver {
		c.interrupt(packet.SessionTakenOver.Errorf("another connection has come with this client id"))
	} else {
		c.interrupt(packet.NotAuthorized.Errorf("the user's permissions no longer allow this session's subscriptions"))
	}
}

func (c *connection) Overdrawn(reason string) { c.interrupt(packet.QuotaExceeded.Errorf("%s", reason)) }
