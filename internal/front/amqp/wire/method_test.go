package wire

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

func payloadOf(frame []byte) []byte { return frame[frameStartSize : len(frame)-1] }

func TestMethodNames(t *testing.T) {
	for method, want := range map[Method]string{
		10<<16 | 10:  "connection.start",
		40<<16 | 51:  "exchange.unbind-ok",
		60<<16 | 120: "basic.nack",
		40<<16 | 41:  "method 41 of class 40",
		0:            "method 0 of class 0",
	} {
		if method.String() != want || method.Known() == strings.HasPrefix(want, "method") {
			t.Errorf("got %s, known %v; want %s", method, method.Known(), want)
		}
	}
}

// Begin writes only the low byte of each id, which must be all there is.
func TestEveryMethodRoundTrips(t *testing.T) {
	for method := range methodNames {
		var d Decoder
		if got := d.Reset(payloadOf(Begin(nil, 0, method).End())); got != method || d.Finish() != nil {
			t.Errorf("%s came back as %s", method, got)
		}
	}
}

// everyArgument is a method payload with one argument of each type, in the
// order of everyKind.
const (
	everyArgument = "\x00\x32\x00\x0a" + "\x01" + "\x02\x03" + "\x04\x05\x06\x07" + "\x08\x09\x0a\x0b\x0c\x0d\x0e\x0f" +
		"\x05" + "\x01\xff" + "\x02é" + "\x00\x00\x00\x04long" + "\x00\x00\x00\x04\x01at\x01"
	everyKind = "oslqbSNLT"
)

var sampleTable = message.NewTable(message.Field{Name: "a", Value: message.Bool(true)})

func TestEncoder(t *testing.T) {
	got := Begin([]byte("before"), 0x0102, QueueDeclare).
		Octet(1).Short(0x0203).Long(0x04050607).LongLong(0x08090a0b0c0d0e0f).Bits(true, false, true).
		ShortString("\xff").ShortString("é").LongString("long").Table(sampleTable).End()
	expectBytes(t, got, "before"+"\x01\x01\x02\x00\x00\x00\x29"+everyArgument+"\xce")
}

func TestDecoder(t *testing.T) {
	var (
		d    Decoder
		bits [3]bool
	)
	got := []any{d.Reset([]byte(everyArgument)), d.Octet(), d.Short(), d.Long(), d.LongLong()}
	d.Bits(&bits[0], &bits[1], &bits[2])
	got = append(got, bits, d.ShortString(), d.Name(), string(d.LongBytes()), d.Table(), d.Finish())

	want := []any{QueueDeclare, byte(1), uint16(0x0203), uint32(0x04050607), uint64(0x08090a0b0c0d0e0f),
		[3]bool{true, false, true}, "\xff", "é", "long", sampleTable, nil}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestShortStringsAreCutBetweenCharacters(t *testing.T) {
	for padding, want := range map[int]int{251: 255, 252: 252, 254: 254, 255: 255, 300: 255} {
		text := strings.Repeat("a", padding) + "𝄞" // of four bytes
		expectBytes(t, Encoder{}.ShortString(text).buf, string([]byte{byte(want)})+text[:want])
	}
}

// transcode reads arguments of the given kinds from a method payload, and returns
// them encoded again.
func transcode(t *testing.T, payload []byte, kinds string) ([]byte, error) {
	var d Decoder
	e := Encoder{}.Long(uint32(d.Reset(payload)))
	for _, kind := range []byte(kinds) {
		switch kind {
		case 'o':
			e = e.Octet(d.Octet())
		case 's':
			e = e.Short(d.Short())
		case 'l':
			e = e.Long(d.Long())
		case 'q':
			e = e.LongLong(d.LongLong())
		case 'b':
			var b [8]bool
			d.Bits(&b[0], &b[1], &b[2], &b[3], &b[4], &b[5], &b[6], &b[7])
			e = e.Bits(b[:]...)
		case 'S':
			e = e.ShortString(d.ShortString())
		case 'N':
			name := d.Name()
			if !utf8.ValidString(name) && d.Finish() == nil {
				t.Fatalf("accepted the name %q", name)
			}
			e = e.ShortString(name)
		case 'L':
			e = e.LongString(string(d.LongBytes()))
		case 'T':
			var fields []message.Field
			for name, value := range d.Table().All() {
				fields = append(fields, message.Field{Name: name, Value: value})
			}
			e = e.Table(message.NewTable(fields...))
		}
	}
	return e.buf, d.Finish()
}

func TestDecoderRefusals(t *testing.T) {
	for end := range len(everyArgument) {
		if _, err := transcode(t, []byte(everyArgument[:end]), everyKind); !errors.Is(err, errShortArguments) {
			t.Errorf("cut to %d bytes: got %v", end, err)
		}
	}
	for _, c := range []struct{ arguments, kinds, complaint string }{
		{"\x01\x02", "o", errLongArguments.Error()},
		{"\xff\xff\xff\xffabc", "L", errShortArguments.Error()},
		{"\x01\xff", "Nq", errNotUTF8.Error()}, // the first error is the one kept
		{"\x00\x00\x00\x03\x01a?", "T", "unknown field type '?'"},
	} {
		payload := append(binary.BigEndian.AppendUint32(nil, uint32(QueueDeclare)), c.arguments...)
		if _, err := transcode(t, payload, c.kinds); err == nil || err.Error() != c.complaint {
			t.Errorf("%q: got %v, want %s", c.arguments, err, c.complaint)
		}
	}
}

func TestAFailedDecoderReadsZeroesUntilReset(t *testing.T) {
	var d Decoder
	d.Reset([]byte("\x00\x3c\x00\x50\x01\x02"))
	if d.LongLong() != 0 || d.Octet() != 0 || d.Finish() == nil {
		t.Error("the decoder read on after an error")
	}
	if d.Reset([]byte("\x00\x5a\x00\x0a")) != TxSelect || d.Finish() != nil {
		t.Error("the error outlived Reset")
	}
}

func TestTheCodecDoesNotAllocate(t *testing.T) {
	buf := make([]byte, 0, 256)
	allocations := testing.AllocsPerRun(100, func() {
		buf = Begin(buf[:0], 1, BasicPublish).Short(0).ShortString("x").ShortString("k").Bits(true).End()
		buf = AppendBody(AppendContentHeader(buf, 1, "\x00\x00", 4), 1, "body", 4096)

		frame, _, err := ParseFrame(buf, 4096)
		var d Decoder
		var mandatory bool
		_, _, _, _ = d.Reset(frame.Payload), d.Short(), d.ShortBytes(), d.ShortBytes()
		d.Bits(&mandatory)
		if err != nil || d.Finish() != nil || !mandatory {
			t.Fatal("the publish did not come back")
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// FuzzDecoder also varies the kinds of the arguments, and so covers every method.
func FuzzDecoder(f *testing.F) {
	f.Add([]byte(everyArgument), everyKind)
	f.Add(payloadOf(Begin(nil, 1, BasicAck).LongLong(1).Bits(true).End()), "qb")
	f.Add(payloadOf(Begin(nil, 1, QueueDeclare).Short(0).ShortString("q").Bits().Table(sampleTable).End()), "sNbT")
	f.Add([]byte("\x00\x0a\x00\x0b\x00\x00\x00\x0b\x01aL\x00\x00\x00\x00\x00\x00\x00\x01"), "T")

	f.Fuzz(func(t *testing.T, sent []byte, kinds string) {
		// The decoder rewrites the tag L in place, so compare with what it leaves.
		payload := slices.Clone(sent)
		if again, err := transcode(t, payload, kinds); err == nil {
			expectBytes(t, again, string(payload))
			if _, err := transcode(t, payload[:len(payload)-1], kinds); err == nil {
				t.Fatalf("accepted %q without its last byte", payload)
			}
			if _, err := transcode(t, append(payload, 0), kinds); err == nil {
				t.Fatalf("accepted %q with a byte too many", payload)
			}
		}
	})
}
