package mqtt

import (
	"io"

	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
)

// Refuse answers a new client with "server unavailable", for a node that has no broker to offer.
func Refuse(conn io.ReadWriter, reason string) error {
	var received []byte
	var header packet.Header
	for next := []byte{0}; header.Size == 0; {
		_, err := io.ReadFull(conn, next)
		received = append(received, next...)
		if err == nil {
			header, err = packet.ParseHeader(received)
		}
		if err != nil {
			return err
		}
	}
	body, err := io.ReadAll(io.LimitReader(conn, int64(min(header.Size, maxConnect)-len(received))))
	if err != nil {
		return err
	}
	connect, _ := packet.DecodeConnect(body) // it is refused either way
	var why packet.Properties
	if _, limited := connect.Properties.Get(packet.MaximumPacketSize); !limited {
		why = packet.Properties{{ID: packet.ReasonString, Text: asText(reason)}}
	}
	_, err = conn.Write(packet.AppendConnAck(nil, connect.Version, false, packet.ServerUnavailable, why))
	return err
}
