package mqtt

import (
	"io"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// This file is for a node of a cluster that has to read a client's CONNECT, though it will not serve the client.

// readConnect returns as much of the first packet as could be decoded, and all the bytes that it has read.
func readConnect(conn io.Reader) (connect packet.Connect, received []byte, _ error) {
	var header packet.Header
	for next := []byte{0}; header.Size == 0; {
		_, err := io.ReadFull(conn, next)
		received = append(received, next...)
		if err == nil {
			header, err = packet.ParseHeader(received)
		}
		if err != nil {
			return connect, received, err
		}
	}
	if header.Size > maxConnect {
		return connect, received, nil
	}
	body, err := io.ReadAll(io.LimitReader(conn, int64(header.Size-len(received))))
	connect, _ = packet.DecodeConnect(body) // whoever serves the client says what is wrong with it
	return connect, append(received, body...), err
}

// Receive returns the vhost that a client asks for, and leaves what it has read in the connection's Early.
// The function tells whether a name with a colon is that of a user.
func Receive(conn *socket.Received, isUser func(string) bool) (vhost string, _ error) {
	timeout := time.AfterFunc(handshakeTimeout, func() { _ = conn.Slot.Close() })
	defer timeout.Stop()
	connect, received, err := readConnect(conn.Conn)
	conn.Early = received
	vhost, _ = splitUserName(connect.Username, isUser(connect.Username))
	return vhost, err
}

// Refuse answers a new client with "server unavailable", for a node that has no broker to offer.
func Refuse(conn io.ReadWriter, reason string) error {
	connect, _, err := readConnect(conn)
	if err != nil {
		return err
	}
	var why packet.Properties
	if _, limited := connect.Properties.Get(packet.MaximumPacketSize); !limited {
		why = packet.Properties{{ID: packet.ReasonString, Text: asText(reason)}}
	}
	_, err = conn.Write(packet.AppendConnAck(nil, connect.Version, false, packet.ServerUnavailable, why))
	return err
}
