package client_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/client"
)

// nest returns a value inside so many levels of arrays and tables.
func nest[Table ~map[string]any](levels int, value any) any {
	for i := range levels {
		if i%2 == 0 {
			value = []any{value}
		} else {
			value = Table{"in": value}
		}
	}
	return value
}

func TestWhateverHeadersTheBrokerTakesArrive(t *testing.T) {
	r := newRig(t, anyBroker(t), client.Queue{})
	wide, when := amqp.Table{}, time.Unix(1_700_000_000, 0)
	for i := range 9000 {
		wide[strconv.Itoa(i)] = nil
	}
	for name, c := range map[string]struct{ sent, want any }{
		"deep":       {nest[amqp.Table](63, "core"), nest[map[string]any](63, "core")},
		"long array": {make([]any, 9000), make([]any, 9000)},
		"wide table": {wide, map[string]any(wide)},
		"every type": {
			[]any{true, int8(-1), uint8(255), int16(-2), uint16(65535), int32(-3), uint32(1 << 31), int64(-4),
				float32(0.5), 0.25, amqp.Decimal{Scale: 1, Value: -5}, when, "text", []byte{0}, nil},
			[]any{true, int64(-1), int64(255), int64(-2), int64(65535), int64(-3), int64(1 << 31), int64(-4),
				0.5, 0.25, amqp.Decimal{Scale: 1, Value: -5}, when, "text", []byte{0}, nil},
		},
	} {
		for _, body := range []string{"", strings.Repeat("b", 200_000)} {
			must(t, r.raw().Publish("", r.queue, false, false, amqp.Publishing{
				ContentType: "before", ContentEncoding: "the headers", Headers: amqp.Table{"h": c.sent}, MessageId: "after", Body: []byte(body),
			}))
			got := r.next(r.queue)
			equal(t, name, got.Headers, map[string]any{"h": c.want})
			equal(t, "the rest", []string{got.ContentType, got.ContentEncoding, got.ID, string(got.Body)}, []string{"before", "the headers", "after", body})
		}
	}
}

// CairnMQ leaves out some of the headers that it adds, and RabbitMQ sends a frame above the agreed size.
func TestADeadLetterThatHasOutgrownAFrameArrives(t *testing.T) {
	r := newRig(t, anyBroker(t), client.Queue{})
	padding := strings.Repeat("p", 130_900)
	must(t, r.raw().Publish("", r.queue, false, false, amqp.Publishing{Headers: amqp.Table{"pad": padding}, Expiration: "0", Body: []byte("large")}))
	got := r.next(r.dead)
	equal(t, "body", string(got.Body), "large")
	equal(t, "the header is whole", got.Headers["pad"] == padding, true)
}
