package wire

import (
	"bytes"
	"strings"
	"testing"
)

func TestParseFrameWaitsForTheWholeFrame(t *testing.T) {
	const encoded = "\x03\x01\x02\x00\x00\x00\x04body\xce"
	for end := range len(encoded) {
		if _, size, err := ParseFrame([]byte(encoded[:end]), 4); size != 0 || err != nil {
			t.Errorf("%d bytes: size %d, error %v", end, size, err)
		}
	}
	frame, size, err := ParseFrame([]byte(encoded+"next"), 4)
	if frame.Type != FrameBody || frame.Channel != 0x0102 || string(frame.Payload) != "body" || size != len(encoded) || err != nil {
		t.Errorf("got %+v, size %d, error %v", frame, size, err)
	}
	if cap(frame.Payload) != len(frame.Payload) {
		t.Error("appending to the payload would overwrite the next frame")
	}
}

var malformedFrames = []struct{ encoded, complaint string }{
	{"\x00\x00\x00\x00\x00\x00\x01", "unknown frame type 0"},
	{"\x04\x00\x00\x00\x00\x00\x01", "unknown frame type 4"},
	{ProtocolHeader, "unknown frame type 65"},
	{"\x03\x00\x01\x00\x00\x00\x65", "frame size 101 is larger"},
	{"\x03\x00\x01\xff\xff\xff\xff", "frame size 4294967295 is larger"},
	{"\x08\x00\x00\x00\x00\x00\x00\xcd", "ends in octet 0xcd"},
}

func TestParseFrameRefusesAsEarlyAsItCan(t *testing.T) {
	for _, c := range malformedFrames {
		if _, _, err := ParseFrame([]byte(c.encoded), 100); err == nil || !strings.Contains(err.Error(), c.complaint) {
			t.Errorf("%q: got %v, want %s", c.encoded, err, c.complaint)
		}
	}
}

func expectBytes(t *testing.T, got []byte, want string) {
	t.Helper()
	if string(got) != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestHeartbeat(t *testing.T) {
	expectBytes(t, AppendHeartbeat([]byte("before")), "before\x08\x00\x00\x00\x00\x00\x00\xce")
}

func TestContentHeader(t *testing.T) {
	const payload = "\x00\x3c\x00\x00" + "\x00\x00\x00\x00\x01\x02\x03\x04" + "\x10\x00\x02"
	expectBytes(t, AppendContentHeader(nil, 7, "\x10\x00\x02", 0x01020304), "\x02\x00\x07\x00\x00\x00\x0f"+payload+"\xce")

	header, err := ParseContentHeader([]byte(payload))
	if header.Class != ClassBasic || header.BodySize != 0x01020304 || string(header.Properties) != "\x10\x00\x02" || err != nil {
		t.Errorf("got %+v, error %v", header, err)
	}
	if _, err := ParseContentHeader([]byte(payload[:contentHeaderSize-1])); err == nil {
		t.Error("accepted a header that is cut short")
	}
}

func TestBodiesAreSplitToFitFrameMax(t *testing.T) {
	const frameMax, room = 18, 10
	for length, wantFrames := range map[int]int{0: 0, 1: 1, room: 1, room + 1: 2, 2 * room: 2, 2*room + 1: 3} {
		body := "abcdefghijklmnopqrstuvwxyz"[:length]
		var payloads [][]byte
		for rest := AppendBody(nil, 7, body, frameMax); len(rest) > 0; {
			frame, size, err := ParseFrame(rest, room)
			if frame.Type != FrameBody || frame.Channel != 7 || err != nil {
				t.Fatalf("a body of %d: got %+v, error %v", length, frame, err)
			}
			payloads, rest = append(payloads, frame.Payload), rest[size:]
		}
		expectBytes(t, bytes.Join(payloads, nil), body)
		if len(payloads) != wantFrames {
			t.Errorf("a body of %d took %d frames, want %d", length, len(payloads), wantFrames)
		}
	}
}

func FuzzParseFrame(f *testing.F) {
	publish := Begin(nil, 1, BasicPublish).Short(0).ShortString("x").ShortString("k").Bits().End()
	f.Add(AppendHeartbeat(AppendBody(AppendContentHeader(publish, 1, "\x00\x00", 9), 1, "some body", 13)), uint16(100))
	for _, c := range malformedFrames {
		f.Add([]byte(c.encoded), uint16(100))
	}

	f.Fuzz(func(t *testing.T, stream []byte, limit uint16) {
		for {
			frame, size, err := ParseFrame(stream, int(limit))
			if size == 0 {
				// A reader's buffer has room for one frame, and must never wait for more.
				if err == nil && len(stream) >= int(limit)+FrameOverhead {
					t.Fatalf("still waiting with %d bytes, for a payload of at most %d", len(stream), limit)
				}
				return
			}
			if err != nil || len(frame.Payload) > int(limit) {
				t.Fatalf("a payload of %d with a limit of %d, error %v", len(frame.Payload), limit, err)
			}
			if _, early, err := ParseFrame(stream[:size-1], int(limit)); early != 0 || err != nil {
				t.Fatalf("a byte short of a frame: size %d, error %v", early, err)
			}
			start := AppendFrameStart(nil, frame.Type, frame.Channel, len(frame.Payload))
			expectBytes(t, append(append(start, frame.Payload...), FrameEnd), string(stream[:size]))
			if frame.Type == FrameHeader {
				checkHeaderRoundTrip(t, frame.Payload)
			}
			stream = stream[size:]
		}
	})
}

func checkHeaderRoundTrip(t *testing.T, payload []byte) {
	header, err := ParseContentHeader(payload)
	if err != nil {
		return
	}
	weight := string(payload[2:4]) // which the protocol leaves unused
	expectBytes(t, Encoder{}.Short(header.Class).Raw(weight).LongLong(header.BodySize).Raw(string(header.Properties)).buf, string(payload))
}
