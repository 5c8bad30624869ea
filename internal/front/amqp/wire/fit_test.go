package wire

import (
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

func TestHeadersAreLeftOutInOrderOfPrecedence(t *testing.T) {
	// Each takes 100 bytes, the count 23, and the rest of the properties 7.
	var fields []message.Field
	for _, name := range []string{"x-first-death-queue", "x-death", "one", "x-delivery-count", "two"} {
		fields = append(fields, message.Field{Name: name, Value: message.String(strings.Repeat("v", 94-len(name)))})
	}
	whole := message.Properties{}.WithPersistence().WithHeaders(message.NewTable(fields...))
	for room, want := range map[int]string{
		506: "one two x-delivery-count x-death x-omitted-headers='1'",
		430: "one two x-delivery-count x-death x-omitted-headers='1'",
		429: "one two x-delivery-count x-omitted-headers='2'",
		230: "one two x-omitted-headers='3'",
		229: "one two",
		207: "one two",
		206: "one x-omitted-headers='4'",
		129: "x-omitted-headers='5'",
	} {
		fitted, _ := FitProperties(whole, room)
		var names []string
		for name, value := range fitted.Headers().All() {
			if name == OmittedHeader {
				name += "=" + value.String()
			}
			names = append(names, name)
		}
		if got := strings.Join(names, " "); got != want || len(fitted.Encoded()) > room || !fitted.Has(message.DeliveryMode) {
			t.Errorf("in %d bytes: got %q in %d, want %q", room, got, len(fitted.Encoded()), want)
		}
	}
}
