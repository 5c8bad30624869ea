package mqtt

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// paddedLength spells the length of a packet of under 128 bytes in four bytes.
func paddedLength(packet string) string {
	return string([]byte{packet[0], packet[1] | 0x80, 0x80, 0x80, 0}) + packet[2:]
}

func TestMQTT311TakesAPaddedLength(t *testing.T) {
	w := harness.FleetOf5(t).MQTTWire(t, paddedLength(harness.PlainConnect[3]), paddedLength(harness.MQTTPacket(0x82, "\x00\x01", harness.MQTTText("t"), "\x00")))
	w.Send(paddedLength(harness.MQTTPacket(0x30, harness.MQTTText("t"), "a")), "\xc0\x80\x00")
	w.Want(harness.ConnAccepted, "\x90\x00\x01\x00", "\x30"+harness.MQTTText("t")+"a", "\xd0")
}

func connectOf31(flags string, fields ...string) string {
	return harness.MQTTPacket(0x10, harness.MQTTText("MQIsdp"), "\x03", flags, "\x00\x00", harness.MQTTText("a"), strings.Join(fields, ""))
}

func TestMQTT31TakesWhatOnlyItAllows(t *testing.T) {
	f := harness.FleetOf5(t, "--mqtt-anonymous-user", "guest")
	// These flags give a QoS to a will that is not there, and announce a login that is left out.
	w := f.MQTTWire(t, connectOf31("\xca"))
	w.Want(harness.ConnAccepted)
	// Each request has the DUP flag.
	w.Send(harness.MQTTPacket(0x8a, "\x00\x01", harness.MQTTText("t"), "\x00"), harness.MQTTPacket(0x38, harness.MQTTText("t"), "a"))
	w.Want("\x90\x00\x01\x00", "\x30"+harness.MQTTText("t")+"a")
	w.Send(harness.MQTTPacket(0xaa, "\x00\x02", harness.MQTTText("t")), harness.MQTTPacket(0x6a, "\x00\x03"))
	w.Want("\xb0\x00\x02", "\x70\x00\x03")
	f.MQTTWire(t, connectOf31("\xc2", harness.MQTTText("guest"), harness.MQTTText("wrong"))).Want("\x20\x00\x04", "")
}

func TestMQTT31HasItsOwnWebSocketSubprotocol(t *testing.T) {
	f := harness.FleetOf5(t)
	ws, _, err := websocket.Dial(t.Context(), "ws://"+f.Process.Addresses["http"]+"/ws", &websocket.DialOptions{Subprotocols: []string{"mqttv3.1"}}) //nolint:bodyclose // Dial owns the body
	harness.Must(t, err)
	defer func() { _ = ws.CloseNow() }()
	harness.Equal(t, "subprotocol", ws.Subprotocol(), "mqttv3.1")
}

// connectTaking is a CONNECT of 5.0 with a maximum packet size.
func connectTaking(size uint32, clientID string) string {
	return harness.MQTTConnect("\x05\xc2\x00\x00\x05\x27", string(binary.BigEndian.AppendUint32(nil, size)), harness.MQTTText(clientID))
}

func TestMQTT5SendsNoAnswerAboveTheClientsMaximumPacketSize(t *testing.T) {
	f := harness.FleetOf5(t)
	const lengthByte = 1 // which MQTTWire leaves out
	for limit, want := range map[uint32]int{5: 5, 7: 5, 8: 8, 15: 13, 16: 16} {
		ack := f.MQTTWire(t, connectTaking(limit, "a")).Next()
		harness.Equal(t, "CONNACK and its size", []any{ack[:3], len(ack) + lengthByte}, []any{harness.ConnAccepted, want})
	}

	holder := f.MQTTWire(t, connectTaking(5, "holder"))
	holder.Want(harness.ConnAccepted)
	f.MQTTWire(t, connectTaking(4, "holder")).Want("")
	f.MQTTWire(t, connectTaking(20, "")).Want("\x20\x00\x95\x00", "") // no room for the assigned id
	// The refused client has not taken the session over. And since the first client was told no receive
	// maximum, none is enforced on it.
	for id := 1; id <= 1025; id++ {
		holder.Send(harness.MQTTPacket(0x34, harness.MQTTText("t"), string(harness.Pack(id)), "\x00"))
		harness.Equal(t, "PUBREC", holder.Next(), "\x50"+string(harness.Pack(id))+"\x10")
	}

	w := f.MQTTWire(t, connectTaking(10, "a"))
	for _, filters := range []int{5, 6} {
		w.Send(harness.MQTTPacket(0x82, "\x00\x01\x00", strings.Join(slices.Repeat([]string{harness.MQTTText("t") + "\x00"}, filters), "")))
	}
	w.Want(harness.ConnAccepted, "\x90", "\xe0\x95\x00", "")
}
