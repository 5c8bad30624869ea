package bench

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
)

const maxPacketID = 1<<16 - 1

// MQTTClient is a connection of MQTT 3.1.1. Its exported methods are for one goroutine.
type MQTTClient struct {
	link
	ctx      context.Context
	stopWait func() bool // ends the wait for ctx
	acks     []byte      // held back until the next read
}

// SessionKind says whether an MQTT session outlasts its connection.
type SessionKind byte

// The kinds, by their flag in a CONNECT.
const (
	PersistentSession SessionKind = 0
	CleanSession      SessionKind = 0x02
)

// DialMQTT logs in. The client waits for the broker as long as ctx lasts, and hangs up when it ends.
func (b Broker) DialMQTT(ctx context.Context, clientID string, kind SessionKind) (*MQTTClient, error) {
	c, err := b.dialMQTT(ctx, clientID, kind)
	if err != nil {
		return nil, err
	}
	c.ctx, c.stopWait = ctx, context.AfterFunc(ctx, c.hangUp)
	return c, nil
}

// dialMQTT needs ctx only for the login.
func (b Broker) dialMQTT(ctx context.Context, clientID string, kind SessionKind) (*MQTTClient, error) {
	const (
		withLogin   = 0xc0
		noKeepAlive = 0 // a run notices a silent broker by itself
	)
	body := append(appendText(nil, "MQTT"), byte(packet.V311), withLogin|byte(kind), 0, noKeepAlive)
	for _, text := range []string{clientID, b.user, b.password} {
		body = appendText(body, text)
	}
	c := &MQTTClient{ctx: context.Background(), stopWait: func() bool { return false }}
	return c, b.connect(ctx, &c.link, func() error {
		return c.call(appendPacket(nil, packet.TypeConnect, 0, body), packet.TypeConnAck, byte(packet.Success))
	})
}

func appendText(dst []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(text))), text...)
}

func appendPacket(dst []byte, t packet.Type, flags byte, body []byte) []byte {
	return append(binary.AppendUvarint(append(dst, byte(t)<<4|flags), uint64(len(body))), body...)
}

// Close ends the connection in good order.
func (c *MQTTClient) Close() {
	c.stopWait()
	c.setTimeout(closeTimeout)
	c.send(appendPacket(c.acks, packet.TypeDisconnect, 0, nil))
	c.hangUp()
}

// Socket is for a caller that breaks off in the middle of a packet.
func (c *MQTTClient) Socket() net.Conn { return c.socket }

// Subscribe fails unless the broker grants that very QoS.
func (c *MQTTClient) Subscribe(filter string, qos byte) error {
	const id, requiredFlags = 1, 0x02
	body := append(appendText([]byte{0, id}, filter), qos)
	if err := c.call(appendPacket(nil, packet.TypeSubscribe, requiredFlags, body), packet.TypeSubAck, qos); err != nil {
		return fmt.Errorf("subscribe to %s: %w", filter, err)
	}
	return nil
}

// Publish sends a message at QoS 0, or sends one at QoS 1 and waits for its PUBACK.
func (c *MQTTClient) Publish(topic string, qos byte, payload []byte) error {
	const id = 1
	start := packet.Outgoing{Topic: []byte(topic), QoS: qos, ID: id, PayloadSize: len(payload)}
	whole := append(start.AppendTo(nil), payload...)
	if qos > 0 {
		return c.call(whole, packet.TypePubAck, id)
	}
	_, err := c.socket.Write(whole)
	return err
}

// Receive returns the next message, which is valid until the call after. That call also acknowledges it.
func (c *MQTTClient) Receive() (packet.Publish, error) { return c.receive(c.sendAcks) }

// Listen reads for a while, and returns an error if the connection has ended by then.
func (c *MQTTClient) Listen(d time.Duration) error {
	c.setTimeout(d)
	defer c.clearTimeout()
	for {
		if _, _, err := c.next(c.sendAcks); err != nil {
			return unlessSilent(err)
		}
	}
}

// call sends a packet, and checks the type of the answer and its last byte, which is a code or an id.
func (c *MQTTClient) call(request []byte, answer packet.Type, last byte) error {
	c.setTimeout(replyTimeout)
	defer c.clearTimeout()
	c.send(request)
	header, body, err := c.next(func() {})
	if err == nil && (header.Type != answer || len(body) == 0 || body[len(body)-1] != last) {
		return fmt.Errorf("the broker answered with a packet of type %d: %x", header.Type, body)
	}
	return err
}

// next returns the next packet, whose body is valid until the call after.
// It calls beforeRead whenever it has used up what the last read brought.
func (c *MQTTClient) next(beforeRead func()) (_ packet.Header, body []byte, _ error) {
	for {
		header, err := packet.ParseHeader(c.unread)
		switch {
		case err != nil:
			return header, nil, fmt.Errorf("the answer is not MQTT: %w", err)
		case header.Size > maxReadBuffer:
			return header, nil, fmt.Errorf("the broker sent a packet of %d bytes, more than this client takes", header.Size)
		case header.Size > 0 && header.Size <= len(c.unread):
			body, c.unread = c.unread[header.Length:header.Size], c.unread[header.Size:]
			return header, body, nil
		}
		beforeRead()
		if err := c.read(); err != nil {
			return header, nil, cmp.Or(context.Cause(c.ctx), err)
		}
	}
}

func (c *MQTTClient) receive(beforeRead func()) (packet.Publish, error) {
	header, body, err := c.next(beforeRead)
	if err != nil {
		return packet.Publish{}, err
	}
	if header.Type != packet.TypePublish {
		return packet.Publish{}, fmt.Errorf("in place of a message came a packet of type %d", header.Type)
	}
	p, err := packet.DecodePublish(packet.V311, header.Flags, body)
	if err == nil && p.QoS > 0 {
		c.acks = packet.AppendAck(c.acks, packet.V311, packet.TypePubAck, p.ID, packet.Success, nil)
	}
	return p, err
}

func (c *MQTTClient) sendAcks() {
	c.send(c.acks)
	c.acks = c.acks[:0]
}
