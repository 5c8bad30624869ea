package packet

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

// FuzzDecode checks that every refusal has a reason code, and that a PUBLISH is encoded as it was decoded.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		"\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01a",
		"\x10\x25\x00\x04MQTT\x05\xee\x00\x3c\x05\x11\x00\x00\x00\x09\x00\x01a\x05\x18\x00\x00\x00\x01\x00\x01w\x00\x01x\x00\x01u\x00\x00",
		"\x10\x0f\x00\x06MQIsdp\x03\xc2\x00\x3c\x00\x01a",
		"\x30\x04\x00\x01ab",
		"\x30\x84\x00\x00\x01ab",
		"\x3d\x1d\x00\x01a\x00\x07\x16\x01\x01\x02\x00\x00\x00\x05\x09\x00\x02\xff\x00\x23\x00\x01\x26\x00\x01k\x00\x01vb",
		"\x50\x08\x00\x01\x80\x04\x1f\x00\x01r",
		"\x82\x0b\x00\x01\x02\x0b\x09\x00\x03a/#\x2d",
		"\xa2\x06\x00\x01\x00\x00\x01a",
		"\xe0\x07\x04\x05\x11\x00\x00\x00\x01",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, version := range []Version{V31, V311, V5} {
			err := decodeAny(t, version, data)
			if refusal, ok := errors.AsType[*Error](err); err != nil && (!ok || refusal.Code < Unspecified || refusal.Reason == "") {
				t.Fatalf("refused with %#v", err)
			}
		}
	})
}

func decodeAny(t *testing.T, version Version, data []byte) error {
	header, err := ParseHeader(data)
	if err != nil || header.Size == 0 || header.Size > len(data) {
		return err
	}
	if err := header.Check(version); err != nil {
		return err
	}
	switch body := data[header.Length:header.Size]; header.Type {
	case TypeConnect:
		_, err = DecodeConnect(body)
	case TypeDisconnect:
		_, _, err = DecodeDisconnect(version, body)
	case TypeSubscribe, TypeUnsubscribe:
		var s Subscribe
		s, err = DecodeSubscribe(version, header.Type, body)
		if err == nil && (s.ID == 0 || len(s.Filters) == 0 || slices.ContainsFunc(s.Filters, func(f Filter) bool { return f.QoS > 2 })) {
			t.Fatalf("accepted %+v", s)
		}
	case TypePublish:
		p, err := DecodePublish(version, header.Flags, body)
		if err != nil || header.Check(V5) != nil || p.QoS == 0 && header.Flags&dupFlag != 0 {
			return err // what only an older version allows is not encoded again
		}
		out := Outgoing{p.Topic, p.QoS, header.Flags&dupFlag != 0, p.Retain, p.ID, p.Properties.AppendTo(nil, version), len(p.Payload)}
		if again := append(out.AppendTo(nil), p.Payload...); !bytes.Equal(again, data[:header.Size]) || out.Size() != header.Size {
			t.Fatalf("%x became %x, said to have %d bytes", data[:header.Size], again, out.Size())
		}
	default:
		_, _, err = DecodeAck(version, body)
	}
	return err
}
