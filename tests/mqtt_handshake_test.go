package tests

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

// paddedLength spells the length of a packet of under 128 bytes in four bytes.
func paddedLength(packet string) string {
	return string([]byte{packet[0], packet[1] | 0x80, 0x80, 0x80, 0}) + packet[2:]
}

func TestMQTT311TakesAPaddedLength(t *testing.T) {
	w := fleetOf5(t).mqttWire(t, paddedLength(plainConnect[3]), paddedLength(mqttPacket(0x82, "\x00\x01", mqttText("t"), "\x00")))
	w.send(paddedLength(mqttPacket(0x30, mqttText("t"), "a")), "\xc0\x80\x00")
	w.want(connAccepted, "\x90\x00\x01\x00", "\x30"+mqttText("t")+"a", "\xd0")
}

func connectOf31(flags string, fields ...string) string {
	return mqttPacket(0x10, mqttText("MQIsdp"), "\x03", flags, "\x00\x00", mqttText("a"), strings.Join(fields, ""))
}

func TestMQTT31TakesWhatOnlyItAllows(t *testing.T) {
	f := fleetOf5(t, "--mqtt-anonymous-user", "guest")
	// These flags give a QoS to a will that is not there, and announce a login that is left out.
	w := f.mqttWire(t, connectOf31("\xca"))
	w.want(connAccepted)
	// Each request has the DUP flag.
	w.send(mqttPacket(0x8a, "\x00\x01", mqttText("t"), "\x00"), mqttPacket(0x38, mqttText("t"), "a"))
	w.want("\x90\x00\x01\x00", "\x30"+mqttText("t")+"a")
	w.send(mqttPacket(0xaa, "\x00\x02", mqttText("t")), mqttPacket(0x6a, "\x00\x03"))
	w.want("\xb0\x00\x02", "\x70\x00\x03")
	f.mqttWire(t, connectOf31("\xc2", mqttText("guest"), mqttText("wrong"))).want("\x20\x00\x04", "")
}

func TestMQTT31HasItsOwnWebSocketSubprotocol(t *testing.T) {
	f := fleetOf5(t)
	ws, _, err := websocket.Dial(t.Context(), "ws://"+f.process.addresses["http"]+"/ws", &websocket.DialOptions{Subprotocols: []string{"mqttv3.1"}}) //nolint:bodyclose // Dial owns the body
	must(t, err)
	defer func() { _ = ws.CloseNow() }()
	equal(t, "subprotocol", ws.Subprotocol(), "mqttv3.1")
}

// connectTaking is a CONNECT of 5.0 with a maximum packet size.
func connectTaking(size uint32, clientID string) string {
	return mqttConnect("\x05\xc2\x00\x00\x05\x27", string(binary.BigEndian.AppendUint32(nil, size)), mqttText(clientID))
}

func TestMQTT5SendsNoAnswerAboveTheClientsMaximumPacketSize(t *testing.T) {
	f := fleetOf5(t)
	const lengthByte = 1 // which mqttWire leaves out
	for limit, want := range map[uint32]int{5: 5, 7: 5, 8: 8, 15: 13, 16: 16} {
		ack := f.mqttWire(t, connectTaking(limit, "a")).next()
		equal(t, "CONNACK and its size", []any{ack[:3], len(ack) + lengthByte}, []any{connAccepted, want})
	}

	holder := f.mqttWire(t, connectTaking(5, "holder"))
	holder.want(connAccepted)
	f.mqttWire(t, connectTaking(4, "holder")).want("")
	f.mqttWire(t, connectTaking(20, "")).want("\x20\x00\x95\x00", "") // no room for the assigned id
	// The refused client has not taken the session over. One that was told no receive maximum has none.
	for id := 1; id <= 1025; id++ {
		holder.send(mqttPacket(0x34, mqttText("t"), string(pack(id)), "\x00"))
		equal(t, "PUBREC", holder.next(), "\x50"+string(pack(id))+"\x10")
	}

	w := f.mqttWire(t, connectTaking(10, "a"))
	for _, filters := range []int{5, 6} {
		w.send(mqttPacket(0x82, "\x00\x01\x00", strings.Join(slices.Repeat([]string{mqttText("t") + "\x00"}, filters), "")))
	}
	w.want(connAccepted, "\x90", "\xe0\x95\x00", "")
}
