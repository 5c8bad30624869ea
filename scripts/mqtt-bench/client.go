package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
)

const (
	maxPacketID = 1<<16 - 1
	// A whole packet must fit in a client's read buffer.
	maxPayload, busyBuffer, idleBuffer = 32 << 10, 64 << 10, 256
	// patience is how long a broker may take over anything that it owes.
	patience = 20 * time.Second
)

type client struct {
	net.Conn
	in  *bufio.Reader
	out []byte
}

func appendText(dst []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(text))), text...)
}

func connect(address, id string, clean bool, buffer int) (*client, error) {
	conn, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return nil, err
	}
	c := &client{Conn: conn, in: bufio.NewReaderSize(conn, buffer)}
	const level, withLogin, cleanSession, keepAliveSeconds = 4, 0xc0, 0x02, 600
	flags := byte(withLogin)
	if clean {
		flags |= cleanSession
	}
	body := binary.BigEndian.AppendUint16(append(appendText(nil, "MQTT"), level, flags), keepAliveSeconds)
	body = appendText(appendText(appendText(body, id), *user), *password)
	if err := c.request(byte(packet.TypeConnect)<<4, body, packet.TypeConnAck, 0); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("connect %s: %w", id, err)
	}
	return c, nil
}

func (c *client) subscribe(filter string, qos byte) error {
	body := append(appendText([]byte{0, 1}, filter), qos)
	if err := c.request(byte(packet.TypeSubscribe)<<4|2, body, packet.TypeSubAck, qos); err != nil {
		return fmt.Errorf("subscribe to %s: %w", filter, err)
	}
	return nil
}

// request sends a packet, and checks the type of the answer and the code at its end.
func (c *client) request(first byte, body []byte, answer packet.Type, code byte) error {
	c.out = append(binary.AppendUvarint(append(c.out, first), uint64(len(body))), body...)
	_ = c.SetReadDeadline(time.Now().Add(patience))
	defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	header, reply, err := c.next()
	if err == nil && (header.Type != answer || len(reply) == 0 || reply[len(reply)-1] != code) {
		return fmt.Errorf("the broker answered with a packet of type %d: %x", header.Type, reply)
	}
	return err
}

func (c *client) flush() (err error) {
	if len(c.out) > 0 {
		_ = c.SetWriteDeadline(time.Now().Add(patience))
		_, err = c.Write(c.out)
		c.out = c.out[:0]
	}
	return err
}

// next returns a packet whose body is valid until the next call. It flushes before it waits.
func (c *client) next() (packet.Header, []byte, error) {
	for {
		unread, _ := c.in.Peek(c.in.Buffered())
		header, err := packet.ParseHeader(unread)
		if err == nil && header.Size > 0 && header.Size <= len(unread) {
			_, err = c.in.Discard(header.Size)
			return header, unread[header.Length:header.Size], err
		}
		if err == nil {
			err = c.flush()
		}
		if err == nil {
			_, err = c.in.Peek(len(unread) + 1)
		}
		if err != nil {
			return header, nil, err
		}
	}
}

// nextPublish returns a delivery, and acknowledges it at the next flush.
func (c *client) nextPublish() (p packet.Publish, err error) {
	header, body, err := c.next()
	if err != nil {
		return p, err
	}
	if header.Type != packet.TypePublish {
		return p, fmt.Errorf("a subscriber got a packet of type %d", header.Type)
	}
	if p, err = packet.DecodePublish(packet.V311, header.Flags, body); err == nil && p.QoS > 0 {
		c.out = packet.AppendAck(c.out, packet.V311, packet.TypePubAck, p.ID, packet.Success, nil)
	}
	return p, err
}

// publish adds a message to the next flush.
func (c *client) publish(topic []byte, qos byte, id uint16, payload []byte) {
	p := packet.Outgoing{Topic: topic, QoS: qos, ID: id, PayloadSize: len(payload)}
	c.out = append(p.AppendTo(c.out), payload...)
}
