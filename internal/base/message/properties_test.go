package message

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"
)

// everyProperty lists the properties in wire order, each with a sample.
var everyProperty = []struct {
	property      Property
	prefix, value string
}{
	{ContentType, "\x0a", "text/plain"},
	{ContentEncoding, "\x04", "gzip"},
	{Headers, "\x00\x00\x00\x04", "\x01at\x01"},
	{DeliveryMode, "", "\x02"},
	{Priority, "", "\x09"},
	{CorrelationID, "\x00", ""},
	{ReplyTo, "\x07", "answers"},
	{Expiration, "\x03", "500"},
	{MessageID, "\x02", "id"},
	{SentAt, "", "\x00\x00\x00\x00\x00\x00\x01\x00"},
	{Type, "\x05", "order"},
	{UserID, "\x05", "guest"},
	{AppID, "\x04", "shop"},
	{ClusterID, "\x01", "c"},
}

// sampleProperties encodes the samples of the properties in flags.
func sampleProperties(flags Property) []byte {
	encoded := binary.BigEndian.AppendUint16(nil, uint16(flags))
	for i, c := range everyProperty {
		if flags&(1<<(15-i)) != 0 {
			encoded = append(append(encoded, c.prefix...), c.value...)
		}
	}
	return encoded
}

// with sets a property by the method for its type.
func with(p Properties, property Property, value string) Properties {
	switch property {
	case Headers:
		return p.WithHeaders(Table{value})
	case DeliveryMode, Priority:
		return p.WithOctet(property, value[0])
	case SentAt: // which only publishers set
		return p.splice(property, p.flags()|property, "", value)
	default:
		return p.WithText(property, value)
	}
}

func TestEveryCombinationOfProperties(t *testing.T) {
	for combination := range 1 << len(everyProperty) {
		flags := Property(combination << 2)
		encoded := sampleProperties(flags)
		if persistent, err := checkProperties(encoded); err != nil || persistent != (flags&DeliveryMode != 0) {
			t.Fatalf("flags %#x: persistent is %v, error %v", flags, persistent, err)
		}
		p := Properties{string(encoded)}
		for _, c := range everyProperty {
			present, want := flags&c.property != 0, ""
			if present {
				want = c.value
			}
			if p.Has(c.property) != present || p.Get(c.property) != want {
				t.Fatalf("flags %#x: property %#x is %q, want %q", flags, c.property, p.Get(c.property), want)
			}
			if got := with(p, c.property, c.value).Encoded(); got != string(sampleProperties(flags|c.property)) {
				t.Fatalf("flags %#x: setting %#x gave %q", flags, c.property, got)
			}
			if got := p.Without(c.property).Encoded(); got != string(sampleProperties(flags&^c.property)) {
				t.Fatalf("flags %#x: removing %#x gave %q", flags, c.property, got)
			}
		}
	}
}

func TestZeroPropertiesHaveNone(t *testing.T) {
	var p Properties
	if p.Encoded() != "\x00\x00" || p.Has(knownProperties) || !p.Headers().Empty() || p.Without(Headers) != p {
		t.Error("the zero Properties are not empty")
	}
}

func TestReplacingAPropertyWithOneOfAnotherLength(t *testing.T) {
	p := Properties{}.WithText(AppID, "shop").WithText(ReplyTo, "a long name").WithPersistence().WithText(ReplyTo, "r")
	if want := "\x12\x08" + "\x02" + "\x01r" + "\x04shop"; p.Encoded() != want {
		t.Errorf("got %q, want %q", p.Encoded(), want)
	}
}

var malformedProperties = map[string]string{
	"the continuation flag":   "\x00\x01\x00\x00",
	"an unknown flag":         "\x00\x02\x00",
	"a byte after the last":   "\x10\x00\x02\x00",
	"headers of 4 GiB":        "\x20\x00\xff\xff\xff\xff",
	"a malformed header":      "\x20\x00\x00\x00\x00\x03\x01a?",
	"a header past its table": "\x30\x00\x00\x00\x00\x03\x01at\x02",
	"headers nested too deep": Properties{}.WithHeaders(nested(MaxNesting+1, inTable)).Encoded(),
}

func TestMalformedPropertiesAreRefused(t *testing.T) {
	for name, encoded := range malformedProperties {
		if _, err := checkProperties([]byte(encoded)); err == nil {
			t.Errorf("accepted %s", name)
		}
	}
	whole := sampleProperties(knownProperties)
	for end := range whole {
		if _, err := checkProperties(whole[:end:end]); !errors.Is(err, errShortProperties) {
			t.Errorf("cut to %d bytes: got %v", end, err)
		}
	}
}

func FuzzProperties(f *testing.F) {
	f.Add(sampleProperties(0))
	f.Add(sampleProperties(knownProperties))
	f.Add([]byte(Properties{}.WithHeaders(Table{withAlias}).Encoded()))
	for _, c := range everyProperty {
		f.Add(sampleProperties(c.property))
	}
	for _, encoded := range malformedProperties {
		f.Add([]byte(encoded))
	}

	f.Fuzz(func(t *testing.T, encoded []byte) {
		var builder Builder
		builder.Start([]byte("exchange"), []byte("key"))
		if builder.SetProperties(slices.Clone(encoded)) != nil {
			return
		}
		m := builder.Finish(nil, []byte("body"))
		expectSameButForAlias(t, m.Properties().Encoded(), encoded)

		// Taking the properties apart and putting them together in the opposite
		// order must give the same message, flags included.
		remaining, moved := m.Properties(), Properties{}
		for _, c := range slices.Backward(everyProperty) {
			if remaining.Has(c.property) {
				moved = with(moved, c.property, remaining.Get(c.property))
				remaining = remaining.Without(c.property)
			}
		}
		if moved.Has(Headers) {
			moved = moved.WithHeaders(rebuilt(t, m.Headers()))
		}
		if again := New("exchange", "key", moved, "body"); again != m || remaining.Encoded() != "\x00\x00" {
			t.Fatalf("%q was rebuilt as %q, leaving %q", m.Record(), again.Record(), remaining.Encoded())
		}
	})
}
