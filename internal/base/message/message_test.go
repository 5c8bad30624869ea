package message

import (
	"strings"
	"testing"
)

func TestAMessageReturnsItsParts(t *testing.T) {
	longest := strings.Repeat("n", 255)
	for _, c := range []struct {
		exchange, key string
		properties    Properties
		body          string
	}{
		{},
		{"exchange", "key", Properties{}.WithText(Type, "order"), "body"},
		{longest, longest, Properties{string(sampleProperties(knownProperties))}, strings.Repeat("b", 1<<17)},
	} {
		m := New(c.exchange, c.key, c.properties, c.body)
		if m.Exchange() != c.exchange || m.Key() != c.key || m.Properties().Encoded() != c.properties.Encoded() ||
			m.Headers() != c.properties.Headers() || m.Body() != c.body {
			t.Errorf("the message for exchange %q lost a part", c.exchange)
		}
		if want := appendShort(appendShort(nil, c.exchange), c.key); m.Address() != string(want) {
			t.Errorf("the address is %q, want %q", m.Address(), want)
		}
		if restored, err := FromRecord(m.Record()); restored != m || err != nil {
			t.Errorf("the message for exchange %q was not restored: %v", c.exchange, err)
		}
	}
}

// Records are on users' disks: changing this needs a new format version.
func TestRecordLayout(t *testing.T) {
	const want = "\x03" + "\x00\x00\x00\x0d" + "\x01x" + "\x02ke" + "\x10\x00\x02" + "body"
	if m := NewDeadLetter("x", "ke", Properties{}.WithPersistence(), "body"); m.Record() != want || m.Size() != len(want) {
		t.Errorf("got %q, want %q", m.Record(), want)
	}
}

func TestFromRecordRefusesOneCutShortOfItsBody(t *testing.T) {
	record := New("exchange", "key", Properties{}, "").Record()
	for end := range len(record) {
		if _, err := FromRecord(record[:end]); err == nil {
			t.Errorf("accepted %d bytes of %d", end, len(record))
		}
	}
}

func TestOnlyDeliveryModeTwoIsPersistent(t *testing.T) {
	for mode := range byte(4) {
		if got := New("", "", Properties{}.WithOctet(DeliveryMode, mode), "").Persistent(); got != (mode == 2) {
			t.Errorf("mode %d: persistent is %v", mode, got)
		}
	}
}

func TestWithPropertiesKeepsTheRestOfTheMessage(t *testing.T) {
	before, after := Properties{}.WithPersistence(), Properties{}.WithOctet(Priority, 200)
	for deadLettered, construct := range map[bool]func(string, string, Properties, string) Message{false: New, true: NewDeadLetter} {
		original := construct("x", "k", before, "body")
		m := original.WithProperties(after)
		if m != construct("x", "k", after, "body") || m.DeadLettered() != deadLettered || m.Persistent() {
			t.Errorf("got %q", m.Record())
		}
		if original.Priority() != 0 || m.Priority() != 200 {
			t.Errorf("the priority went from %d to %d", original.Priority(), m.Priority())
		}
	}
}

func TestABuilderCarriesNothingOver(t *testing.T) {
	var (
		builder   Builder
		got, want []Message
	)
	for _, properties := range []Properties{
		Properties{}.WithPersistence(),
		{},
		Properties{}.WithHeaders(NewTable(Field{"large", String(strings.Repeat("h", 2*maxIdleHead))})),
		Properties{}.WithText(Type, "order"),
	} {
		builder.Start([]byte("refused"), nil)
		if builder.SetProperties([]byte("\x10\x00\x02 and more")) == nil {
			t.Fatal("accepted malformed properties")
		}

		builder.Start([]byte("x"), []byte("k"))
		if err := builder.SetProperties([]byte(properties.Encoded())); err != nil {
			t.Fatal(err)
		}
		last := []byte("three")
		got = append(got, builder.Finish([][]byte{[]byte("one "), nil, []byte("two ")}, last))
		want = append(want, New("x", "k", properties, "one two three"))
		clear(last)
		if cap(builder.head) > maxIdleHead {
			t.Errorf("the builder keeps %d bytes between messages", cap(builder.head))
		}
	}
	for i := range want {
		if got[i] != want[i] {
			t.Errorf("message %d: got %q, want %q", i, got[i].Record(), want[i].Record())
		}
	}
}

func TestABuilderAllocatesOnceAMessage(t *testing.T) {
	var builder Builder
	name, properties, body := []byte("name"), sampleProperties(knownProperties), make([]byte, 1024)
	allocations := testing.AllocsPerRun(100, func() {
		builder.Start(name, name)
		if err := builder.SetProperties(properties); err != nil {
			t.Fatal(err)
		}
		builder.Finish(nil, body)
	})
	if allocations != 1 {
		t.Errorf("%v allocations", allocations)
	}
}
