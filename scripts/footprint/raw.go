//go:build linux

package main

import (
	"bufio"
	"fmt"
	"net"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

const frameMax = 128 << 10

// dialRaw opens a connection and its channel 1 without reading, for what a library would not do.
func (b *broker) dialRaw() (net.Conn, error) {
	conn, err := net.Dial("tcp", b.amqpAddress)
	if err != nil {
		return nil, err
	}
	out := wire.Begin([]byte(wire.ProtocolHeader), 0, wire.ConnectionStartOk).Table(message.Table{}).
		ShortString("PLAIN").LongString("\x00guest\x00guest").ShortString("en_US").End()
	out = wire.Begin(out, 0, wire.ConnectionTuneOk).Short(1).Long(frameMax).Short(0).End()
	out = wire.Begin(out, 0, wire.ConnectionOpen).ShortString("/").ShortString("").Bits().End()
	_, err = conn.Write(wire.Begin(out, 1, wire.ChannelOpen).ShortString("").End())
	return conn, err
}

// closeReason returns the text with which the broker has closed a connection, or "" if it has not.
func closeReason(conn net.Conn) string {
	_ = conn.SetReadDeadline(time.Now().Add(time.Millisecond))
	unread, _ := bufio.NewReader(conn).Peek(4096)
	for {
		frame, size, _ := wire.ParseFrame(unread, frameMax)
		if size == 0 {
			return ""
		}
		var d wire.Decoder
		if unread = unread[size:]; frame.Type == wire.FrameMethod && d.Reset(frame.Payload) == wire.ConnectionClose {
			return fmt.Sprintf("%d %s", d.Short(), d.ShortString())
		}
	}
}
