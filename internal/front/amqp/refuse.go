package amqp

import (
	"io"

	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// Refuse answers a new client with connection.close, for a node that has no broker to offer.
func Refuse(conn io.ReadWriter, reason string) error {
	_, err := io.ReadFull(conn, make([]byte, len(wire.ProtocolHeader)))
	if err == nil {
		_, err = conn.Write(connectionForced.because("%s", reason).appendClose(nil, 0, 0))
	}
	return err
}
