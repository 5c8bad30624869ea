package queue_test

import (
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

func TestFilters(t *testing.T) {
	death := message.NewTable(message.Field{Name: "queue", Value: message.String("q")}, message.Field{Name: "reason", Value: message.String("expired")})
	m := message.New("x", "key", persistent.WithText(message.MessageID, "m1").WithHeaders(message.NewTable(
		number("count", -7), message.Field{Name: "name", Value: message.String("a:b")}, message.Field{Name: "vip", Value: message.Bool(true)},
		message.Field{Name: "share", Value: message.Float(0.25)}, message.Field{Name: "x-death", Value: message.Array(message.Nested(death))},
	)), "for Ann Lee")
	header := func(pairs ...string) (f queue.Filter) {
		for i := 0; i < len(pairs); i += 2 {
			f.Headers = append(f.Headers, queue.HeaderMatch{Name: pairs[i], Value: pairs[i+1]})
		}
		return f
	}
	for want, filters := range map[bool][]queue.Filter{
		true: {
			{}, {MessageID: "m1"}, {RoutingKey: new("key")}, {Contains: "Ann L"}, {Reason: dlx.Expired},
			{OlderThan: time.Minute, NewerThan: time.Hour}, header("count", "-7", "name", "a:b", "vip", "true", "share", "0.25"),
		},
		false: {
			{MessageID: "m"}, {RoutingKey: new("")}, {Contains: "ann"}, {Contains: "m1"}, {Reason: dlx.Rejected}, {DeadLettered: true},
			{OlderThan: time.Hour}, {NewerThan: time.Minute}, {MessageID: "m1", Contains: "Bob"},
			header("count", "7"), header("missing", ""), header("vip", "true", "name", "a"), header("share", "x"),
		},
	} {
		for _, f := range filters {
			if f.Matches(m, startOfTests, startOfTests+int64(time.Minute)) != want {
				t.Errorf("%+v must match: %t", f, want)
			}
		}
	}
}
