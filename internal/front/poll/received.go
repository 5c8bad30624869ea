package poll

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
	pb "github.com/cairnmq/cairnmq/proto/cairnmq/v1"
)

const (
	// maxExact is the last of the integers that a float64 holds without a gap.
	maxExact = 1 << 53
	// maxLevels keeps headers within the 100 nested messages that protobuf's
	// decoders in other languages take. Each level is three.
	maxLevels = 30
)

// received converts a message. Invariant: the result can be encoded, whatever AMQP
// published. One that could not would fail its whole batch at every delivery.
func received(leased broker.Leased) *pb.ReceivedMessage {
	m, properties := leased.Message, leased.Message.Properties()
	text := func(property message.Property) string { return tablejson.Readable(properties.Get(property)) }
	out := &pb.ReceivedMessage{
		Receipt: leased.Receipt, DeliveryCount: int32(min(leased.DeliveryCount, math.MaxInt32)), EnteredAt: timestamppb.New(leased.EnteredAt),
		Exchange: tablejson.Readable(m.Exchange()), RoutingKey: tablejson.Readable(m.Key()),
		Body: []byte(m.Body()), Transient: !m.Persistent(),
		MessageId: text(message.MessageID), CorrelationId: text(message.CorrelationID),
		ContentType: text(message.ContentType), ContentEncoding: text(message.ContentEncoding),
		ReplyTo: text(message.ReplyTo), Type: text(message.Type), AppId: text(message.AppID), UserId: text(message.UserID),
	}
	if headers := properties.Headers(); !headers.Empty() {
		out.Headers = structOf(tablejson.Members(headers), 1)
	}
	if properties.Has(message.Priority) {
		out.Priority = new(uint32(m.Priority()))
	}
	if properties.Has(message.SentAt) {
		sentAt := &timestamppb.Timestamp{Seconds: int64(binary.BigEndian.Uint64([]byte(properties.Get(message.SentAt))))}
		if sentAt.IsValid() {
			out.Timestamp = sentAt
		}
	}
	if ttl, _ := m.TTL(); ttl >= 0 { // a bad one was refused when it was published
		out.Ttl = durationpb.New(ttl)
	}
	return out
}

func structOf(members map[string]any, level int) *structpb.Struct {
	fields := make(map[string]*structpb.Value, len(members))
	for name, member := range members {
		fields[tablejson.Readable(name)] = valueOf(member, level)
	}
	return &structpb.Struct{Fields: fields}
}

// valueOf converts what tablejson.Value returns.
func valueOf(value any, level int) *structpb.Value {
	switch value := value.(type) {
	case string:
		return structpb.NewStringValue(value)
	case bool:
		return structpb.NewBoolValue(value)
	case int64:
		return integerOf(value, value >= -maxExact && value <= maxExact)
	case uint64:
		return integerOf(value, value <= maxExact)
	case json.Number:
		number, _ := value.Float64() // it was a finite float, or a decimal of 32 bits
		return structpb.NewNumberValue(number)
	case map[string]any:
		if level < maxLevels {
			return structpb.NewStructValue(structOf(value, level+1))
		}
	case []any:
		if level < maxLevels {
			items := make([]*structpb.Value, len(value))
			for i, item := range value {
				items[i] = valueOf(item, level+1)
			}
			return structpb.NewListValue(&structpb.ListValue{Values: items})
		}
	}
	return structpb.NewNullValue()
}

func integerOf[N int64 | uint64](n N, exact bool) *structpb.Value {
	if exact {
		return structpb.NewNumberValue(float64(n))
	}
	return structpb.NewStringValue(fmt.Sprint(n))
}
