package amqp

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// A client names its vhost only in the last step of its handshake. So in a cluster with shards, the node that
// was called has to answer the steps before, without knowing which broker will serve the client. It keeps all
// that the client has sent, and that broker then reads and checks the whole handshake again, but sends nothing twice.
//
// The login is checked here too, though that decides nothing. Clients tell a wrong password from a missing vhost
// by the step at which they are refused.

// Desk takes clients as far as their vhost.
type Desk struct {
	greetings map[offer][]byte
	// checkLogin returns what Login.Check does on some broker, or why none could be asked.
	checkLogin func(context.Context, Login) error
}

// NewDesk returns one that greets as a Server with these options would. It needs no broker in them.
func NewDesk(options Options, checkLogin func(context.Context, Login) error) *Desk {
	return &Desk{allGreetings(options), checkLogin}
}

// visitor is a client at a Desk.
type visitor struct {
	conn      *socket.Received
	arguments wire.Decoder
}

// Receive returns the vhost that a client asks for, and leaves what it has read in the connection's Early.
// With an error it has told the client what the protocol lets it, and the caller closes the connection.
func (d *Desk) Receive(ctx context.Context, conn *socket.Received) (vhost string, err error) {
	v := &visitor{conn: conn}
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout)) // on a closed connection the reads fail too
	err = d.greet(v)
	if err == nil {
		err = d.logIn(ctx, v)
	}
	if err == nil {
		err = v.exchange(tuneFrame, wire.ConnectionTuneOk)
	}
	if err == nil {
		_, _, _, err = readTuneOk(&v.arguments)
	}
	if err == nil {
		err = v.exchange(nil, wire.ConnectionOpen)
	}
	if refusal, isTold := errors.AsType[*exception](err); isTold {
		_, _ = conn.Write(refusal.appendClose(nil, 0, wire.ConnectionStartOk)) // it is closed either way
	}
	if err != nil {
		return "", err
	}
	conn.Answered = true
	return v.arguments.Name(), conn.SetDeadline(time.Time{})
}

func (d *Desk) greet(v *visitor) error {
	header, err := v.read(len(wire.ProtocolHeader))
	if err != nil {
		return err
	}
	if string(header) != wire.ProtocolHeader {
		_, _ = io.WriteString(v.conn, wire.ProtocolHeader) // it is closed either way
		return fmt.Errorf("the client does not speak AMQP 0-9-1: it began with %q", header)
	}
	return v.exchange(d.greetings[offer{certificate: v.conn.CertifiedName != "", jobs: true}], wire.ConnectionStartOk)
}

func (d *Desk) logIn(ctx context.Context, v *visitor) error {
	properties, offered, err := readStartOk(&v.arguments)
	if err != nil {
		return err
	}
	offered.CertifiedName, offered.Peer = v.conn.CertifiedName, socket.AddressOf(v.conn.RemoteAddr())
	err = d.checkLogin(ctx, offered)
	_ = v.conn.SetDeadline(time.Now().Add(handshakeTimeout)) // it was the broker that took the time
	switch {
	case errors.Is(err, front.ErrLoginRefused):
		return offered.refusal(properties)
	case errors.Is(err, fault.Unavailable):
		return connectionForced.because("%v", err)
	default:
		return err
	}
}

// read returns the next bytes, which it adds to Early.
func (v *visitor) read(size int) ([]byte, error) {
	const maxHandshake = 4*maxHandshakeFrame + access.MaxTokenSize
	start := len(v.conn.Early)
	if start+size > maxHandshake {
		return nil, fmt.Errorf("the handshake has more than %d bytes", maxHandshake)
	}
	v.conn.Early = append(v.conn.Early, make([]byte, size)...)
	_, err := io.ReadFull(v.conn.Conn, v.conn.Early[start:])
	return v.conn.Early[start:], err
}

// exchange sends a frame, unless it is nil, and reads the client's next method.
func (v *visitor) exchange(frame []byte, expected wire.Method) error {
	if frame != nil {
		if _, err := v.conn.Write(frame); err != nil {
			return err
		}
	}
	for {
		next, err := v.readFrame()
		switch {
		case err != nil:
			return err
		case next.Type == wire.FrameHeartbeat:
			continue
		case next.Type == wire.FrameMethod && next.Channel == 0:
			switch v.arguments.Reset(next.Payload) {
			case expected:
				return nil
			case wire.ConnectionClose:
				_, _ = v.conn.Write(wire.Begin(nil, 0, wire.ConnectionCloseOk).End()) // it is closed either way
				return errClientClosed
			}
		}
		return fmt.Errorf("expected %v on channel 0", expected)
	}
}

func (v *visitor) readFrame() (frame wire.Frame, _ error) {
	const maxPayload = maxHandshakeFrame + access.MaxTokenSize
	start := len(v.conn.Early)
	head, err := v.read(wire.FrameOverhead - 1)
	if err == nil {
		_, _, err = wire.ParseFrame(head, maxPayload)
	}
	if err == nil {
		_, err = v.read(int(binary.BigEndian.Uint32(head[3:])) + 1)
	}
	if err == nil {
		frame, _, err = wire.ParseFrame(v.conn.Early[start:], maxPayload)
	}
	return frame, err
}
