package harness

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

func MQTTPacket(first byte, parts ...string) string {
	body := strings.Join(parts, "")
	return string(binary.AppendUvarint([]byte{first}, uint64(len(body)))) + body
}

func MQTTText(text string) string { return string(Pack(len(text))) + text }

// MQTTConnect logs in as guest. Its fields are those from the protocol level up to the user's name.
func MQTTConnect(fields ...string) string {
	return MQTTPacket(0x10, MQTTText("MQTT"), strings.Join(fields, ""), MQTTText("guest"), MQTTText("guest"))
}

var PlainConnect = map[int]string{3: MQTTConnect("\x04\xc2\x00\x00", MQTTText("")), 5: MQTTConnect("\x05\xc2\x00\x00\x00", MQTTText(""))}

// MQTTWire is a client that sends any bytes.
type MQTTWire struct {
	t      *testing.T
	Conn   net.Conn
	reader *bufio.Reader
}

func (b *Broker) MQTTWire(t *testing.T, first ...string) MQTTWire {
	t.Helper()
	conn, err := net.Dial("tcp", b.Process.Addresses["mqtt"])
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	Must(t, conn.SetDeadline(time.Now().Add(Patience)))
	w := MQTTWire{t, conn, bufio.NewReader(conn)}
	w.Send(first...)
	return w
}

func (w MQTTWire) Send(packets ...string) {
	w.t.Helper()
	Must(w.t, ErrOf(io.WriteString(w.Conn, strings.Join(packets, ""))))
}

// Next returns a packet without its length, or nothing if the broker has hung up.
func (w MQTTWire) Next() string {
	w.t.Helper()
	first, err := w.reader.ReadByte()
	if errors.Is(err, io.EOF) {
		return ""
	}
	Must(w.t, err)
	size, err := binary.ReadUvarint(w.reader)
	Must(w.t, err)
	body := make([]byte, size)
	Must(w.t, ErrOf(io.ReadFull(w.reader, body)))
	return string(append([]byte{first}, body...))
}

// Want checks how the next packets begin. An empty string stands for the broker hanging up.
func (w MQTTWire) Want(beginnings ...string) {
	w.t.Helper()
	for _, want := range beginnings {
		if got := w.Next(); !strings.HasPrefix(got, want) || want == "" && got != "" {
			w.t.Fatalf("got %q, want %q", got, want)
		}
	}
}

const ConnAccepted = "\x20\x00\x00"
