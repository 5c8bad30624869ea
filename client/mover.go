package client

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	headerFrame, bodyFrame, frameEnd = 2, 3, 0xCE
	// A frame starts with its type, its channel and the size of its payload.
	frameStartSize = 7
	// smallestPayload fits a frame of any size that can be agreed.
	smallestPayload = 4096 - frameStartSize - 1
	// largestHeaderFrame is far above any agreed size. What exceeds it is left for amqp091-go to refuse.
	largestHeaderFrame = 1 << 20

	// A header frame's payload has the class, a weight, the body's size, the flags, and the properties that they name.
	bodySizeAt, flagsAt                            = 4, 12
	hasContentType, hasContentEncoding, hasHeaders = 1 << 15, 1 << 14, 1 << 13
)

// headerMover keeps the headers of incoming messages away from amqp091-go.
//
// That library ends the connection at headers that a broker takes: ones that nest
// more than 33 levels deep, have over 8,192 items, or come from RabbitMQ in a
// frame above the agreed size. The message would come again on the next
// connection, and so stop every consumer for good. Therefore the table is moved to
// the front of the body, which the library does not read, and an empty one takes
// its place. splitBody undoes that.
type headerMover struct {
	net.Conn
	in *bufio.Reader
	// Of the current frame, either rewritten holds what is left, or passing counts it.
	rewritten bytes.Buffer
	passing   int64
}

func newHeaderMover(conn net.Conn) *headerMover {
	return &headerMover{Conn: conn, in: bufio.NewReader(conn)}
}

func (m *headerMover) Read(p []byte) (int, error) {
	if m.rewritten.Len() == 0 && m.passing == 0 {
		if err := m.nextFrame(); err != nil {
			return 0, err
		}
	}
	if m.rewritten.Len() > 0 {
		return m.rewritten.Read(p)
	}
	n, err := m.in.Read(p[:min(int64(len(p)), m.passing)])
	m.passing -= int64(n)
	return n, err
}

func (m *headerMover) nextFrame() error {
	start, err := m.in.Peek(frameStartSize)
	if err != nil {
		return err
	}
	size := frameStartSize + int64(binary.BigEndian.Uint32(start[3:])) + 1
	if start[0] != headerFrame || size > largestHeaderFrame {
		m.passing = size
		return nil
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(m.in, frame); err != nil {
		return err
	}
	m.rewrite(frame)
	return nil
}

// rewrite passes a frame on as it is if it has no headers, or is malformed.
func (m *headerMover) rewrite(frame []byte) {
	channel, payload := binary.BigEndian.Uint16(frame[1:]), frame[frameStartSize:len(frame)-1]
	start, end, found := locateHeaders(payload)
	if !found || frame[len(frame)-1] != frameEnd {
		m.rewritten.Write(frame)
		return
	}
	table, emptyTable := payload[start:end], []byte{0, 0, 0, 0}
	binary.BigEndian.PutUint64(payload[bodySizeAt:], binary.BigEndian.Uint64(payload[bodySizeAt:])+uint64(len(table)))
	m.writeFrame(headerFrame, channel, slices.Concat(payload[:start], emptyTable, payload[end:]))
	for part := range slices.Chunk(table, smallestPayload) {
		m.writeFrame(bodyFrame, channel, part)
	}
}

// locateHeaders finds the table, with its length, in a header frame's payload.
func locateHeaders(payload []byte) (start, end int, found bool) {
	r := fieldReader{rest: payload}
	r.take(flagsAt)
	flags := r.number(2)
	if flags&hasHeaders == 0 {
		return 0, 0, false
	}
	for _, earlier := range []uint64{hasContentType, hasContentEncoding} {
		if flags&earlier != 0 {
			r.sized(1)
		}
	}
	start = len(payload) - len(r.rest)
	r.sized(4)
	return start, len(payload) - len(r.rest), !r.malformed
}

func (m *headerMover) writeFrame(kind byte, channel uint16, payload []byte) {
	frame := binary.BigEndian.AppendUint16(append(m.rewritten.AvailableBuffer(), kind), channel)
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(payload)))
	m.rewritten.Write(append(append(frame, payload...), frameEnd))
}

// splitBody returns the true headers and body of a message that has passed a headerMover.
func splitBody(emptied amqp.Table, joined []byte) (headers map[string]any, body []byte) {
	if emptied == nil {
		return nil, joined
	}
	r := fieldReader{rest: joined}
	return readTable(r.sized(4)), r.rest
}
