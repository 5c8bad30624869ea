//go:build linux

package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"

	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
)

// mqttClient speaks MQTT 3.1.1, a packet at a time.
type mqttClient struct {
	net.Conn
	in *bufio.Reader
}

func appendText(dst []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(text))), text...)
}

func (b *broker) dialMQTT(id string, clean bool) (*mqttClient, error) {
	conn, err := net.Dial("tcp", b.mqttAddress)
	if err != nil {
		return nil, err
	}
	const level, withLogin, cleanSession = 4, 0xc0, 0x02
	flags := byte(withLogin)
	if clean {
		flags |= cleanSession
	}
	c := &mqttClient{conn, bufio.NewReader(conn)}
	body := append(appendText(nil, "MQTT"), level, flags, 0, 0)
	return c, c.request(byte(packet.TypeConnect)<<4, appendText(appendText(appendText(body, id), "guest"), "guest"), packet.TypeConnAck)
}

func (c *mqttClient) next() (first byte, body []byte, err error) {
	if first, err = c.in.ReadByte(); err != nil {
		return 0, nil, err
	}
	size, err := binary.ReadUvarint(c.in)
	if err != nil {
		return 0, nil, err
	}
	body = make([]byte, size)
	_, err = io.ReadFull(c.in, body)
	return first, body, err
}

func (c *mqttClient) request(first byte, body []byte, answer packet.Type) error {
	if _, err := c.Write(append(binary.AppendUvarint([]byte{first}, uint64(len(body))), body...)); err != nil {
		return err
	}
	first, body, err := c.next()
	if err == nil && packet.Type(first>>4) != answer {
		return fmt.Errorf("the broker answered with a packet of type %d: %x", first>>4, body)
	}
	return err
}

// subscribe, publish and receive are at QoS 1.
func (c *mqttClient) subscribe(filter string) error {
	return c.request(byte(packet.TypeSubscribe)<<4|2, append(appendText([]byte{0, 1}, filter), 1), packet.TypeSubAck)
}

func (c *mqttClient) publish(topic string, payload []byte) error {
	return c.request(byte(packet.TypePublish)<<4|2, append(append(appendText(nil, topic), 0, 1), payload...), packet.TypePubAck)
}

func (c *mqttClient) receive() error {
	first, body, err := c.next()
	if err != nil {
		return err
	}
	p, err := packet.DecodePublish(packet.V311, first&0x0f, body)
	if err == nil {
		_, err = c.Write(packet.AppendAck(nil, packet.V311, packet.TypePubAck, p.ID, packet.Success, nil))
	}
	return err
}
