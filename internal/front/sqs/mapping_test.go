package sqs

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
)

func showAll(m message.Message) receivedMessage {
	all := view{attributes: attributeFilter{"All"}, system: []string{"All"}, fifo: true}
	return all.show(broker.Received{Message: m, Serial: 1, Receives: 1, EnteredAt: time.Unix(1, 0)})
}

func withHeaders(fields ...message.Field) message.Message {
	return message.New("", "q", message.Properties{}.WithHeaders(message.NewTable(fields...)), "body")
}

// The digests are those that Amazon has returned for these attributes.
func TestDigestsAreAmazons(t *testing.T) {
	for want, attributes := range map[string]messageAttributes{
		"adb59cd4678ea5a855436b949cd07ab6": {"MyAttribute": textAttribute("foobar")},
		"d302007e9aa062660afc85fd0a482472": {"attr1": newAttribute(numberType, "99.12")},
		"4c360f3fdafd970e05fae2f149d997f5": {"General": textAttribute("Kenobi"), "Hello": textAttribute("There"), "Help.Me": textAttribute("Me")},
	} {
		if got := attributes.digest(); got != want {
			t.Errorf("%v: got %s, want %s", attributes, got, want)
		}
	}
}

func TestAttributeIsANaturalHeaderAndComesBackExactly(t *testing.T) {
	for _, row := range []struct {
		name, dataType, value string
		header                message.Value
	}{
		{"a", "String", "text", message.String("text")},
		{"a", "String.uuid", "7", message.String("7")},
		{"a", "Binary", "\x00\xff", message.Bytes("\x00\xff")},
		{"a", "Binary.gif", "text", message.Bytes("text")},
		{"a", "Number", "-42", message.Int(-42)},
		{"a", "Number.long", "+007", message.Int(7)},
		{"a", "Number", "99.12", message.Float(99.12)},
		{"a", "Number", "1.50", message.Float(1.5)},
		{"a", "Number", "1e100", message.Float(1e100)},
		{"a", "Number", "0.30000000000000004", message.Float(0.30000000000000004)},
		{"a", "Number", "12345678901234567890123", message.String("12345678901234567890123")},
		{"x-request-id", "String", "r", message.String("r")},
		{"CC", "String", "other", message.Value{}},
		{"BCC", "Binary", "\xff", message.Value{}},
		{"x-deliver-in", "Number", "5000", message.Value{}},
		{"x-schedule-cron", "String", "* * * * *", message.Value{}},
		{"x-partition-key", "String", "k", message.Value{}},
		{strings.Repeat("n", 256), "String", "long", message.Value{}},
	} {
		sent := messageAttributes{row.name: newAttribute(row.dataType, row.value)}
		if err := sent.check(); err != nil {
			t.Fatal(err)
		}
		m := message.New("", "q", envelope{attributes: sent}.properties(), "body")
		if got := m.Headers().Get(row.name); got != row.header {
			t.Errorf("%v has the header %v, want %v", sent, got, row.header)
		}
		if got := showAll(m).MessageAttributes; !reflect.DeepEqual(got, sent) {
			t.Errorf("%v came back as %v", sent, got)
		}
	}
}

func TestHeaderOfAnotherProtocolBecomesAnAttribute(t *testing.T) {
	for header, want := range map[message.Value]attributeValue{
		message.NarrowInt(7):          newAttribute(numberType, "7"),
		message.Float(2):              newAttribute(numberType, "2"),
		message.Timestamp(1700000000): newAttribute(numberType, "1700000000"),
		message.Float(math.NaN()):     newAttribute(stringType, "NaN"),
		message.Float(1e300):          newAttribute(stringType, "1e+300"),
		message.Bool(true):            newAttribute(stringType, "true"),
		message.String("\x00"):        newAttribute(binaryType, "\x00"),
		message.Array(message.Int(1), message.Nested(message.NewTable(textField("a", "b")))): newAttribute(stringType, `[1,{"a":"b"}]`),
		message.String(""): {},
		message.Void():     {},
	} {
		if got := showAll(withHeaders(message.Field{Name: "h", Value: header})).MessageAttributes["h"]; !reflect.DeepEqual(got, want) {
			t.Errorf("%v: got %v, want %v", header, got, want)
		}
	}
}

func TestNoteThatDisagreesWithItsHeaderIsIgnored(t *testing.T) {
	sent := messageAttributes{"price": newAttribute("Number.eur", "1.50"), "count": newAttribute("Number.int", "3")}
	m := message.New("", "q", envelope{attributes: sent}.properties(), "body")
	got := showAll(m.WithHeaders(message.Field{Name: "price", Value: message.Float(2.5)}, textField("count", "many"))).MessageAttributes
	if want := (messageAttributes{"price": newAttribute(numberType, "2.5"), "count": textAttribute("many")}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// FuzzShow checks that whatever another protocol publishes is shown as a message that SQS would have taken.
func FuzzShow(f *testing.F) {
	sent := envelope{group: "g", sender: "u", trace: "t", attributes: messageAttributes{"CC": textAttribute("c"), "n": newAttribute("Number.x", "1.0")}}
	f.Add([]byte(sent.properties().Headers().Encoded()), "order-1", "\x00")
	f.Add([]byte(message.NewTable(textField("a b", "c"), textField(sqsHeader, "d"), textField("x-partition-key", "é f")).Encoded()), "", "")
	f.Fuzz(func(t *testing.T, encoded []byte, id, body string) {
		headers, err := message.ParseTable(encoded)
		if err != nil || len(id) > 255 {
			return
		}
		got := showAll(message.New("", "q", message.Properties{}.WithHeaders(headers).WithText(message.MessageID, id), body))
		if err := got.MessageAttributes.check(); err != nil || !isCarried(got.Body) || !isUUID(got.MessageID) || !isToken(got.Attributes["MessageGroupId"]) {
			t.Fatalf("%+v: %v", got, err)
		}
		if _, marked := got.MessageAttributes[encodingAttribute]; got.Body != body && !marked {
			t.Fatalf("%q is shown as %q, and not marked", body, got.Body)
		}
		for name, value := range got.Attributes {
			if !isCarried(value) {
				t.Fatalf("%s is %q", name, value)
			}
		}
	})
}
