package shovel

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
)

// rewrite returns a message as the target is to get it.
func (r *runner) rewrite(m message.Message) message.Message {
	c := r.config
	if c.verbatim {
		return m
	}
	exchange, key, properties := m.Exchange(), m.Key(), m.Properties()
	if c.Target.Exchange != nil {
		exchange = *c.Target.Exchange
	}
	if c.Target.Key != nil {
		key = *c.Target.Key
	}
	for _, set := range c.setProperties {
		properties = set(properties)
	}
	if added := r.forwardHeaders(properties.Headers()); len(added) > 0 {
		properties = properties.WithHeaders(properties.Headers().With(added...))
	}
	if c.Target.Queue == "" {
		return message.New(exchange, key, properties, m.Body())
	}
	rewritten := message.New("", c.Target.Queue, properties, m.Body())
	// At the default exchange, the keys of a CC header would be taken for other queues.
	// Another broker cannot be told to pass over them.
	if _, isRemote := r.target.(*remoteTarget); isRemote && properties.Headers().Get("CC").Present() {
		return rewritten.WithHeaders(message.Field{Name: "CC"})
	}
	return rewritten.WithoutCopies()
}

// forwardHeaders returns RabbitMQ's, as far as they are asked for.
func (r *runner) forwardHeaders(headers message.Table) (added []message.Field) {
	if r.config.addsTimestamp {
		added = append(added, message.Field{Name: "x-shovelled-timestamp", Value: message.Int(r.Broker.Now().Unix())})
	}
	if !r.config.addsHistory {
		return added
	}
	fields := []message.Field{
		text("shovelled-by", r.Broker.ClusterName(r.ClusterName)), text("shovel-type", "dynamic"), text("shovel-name", r.stored.Name), text("shovel-vhost", r.stored.VHost),
	}
	fields = slices.Concat(fields, r.config.Source.describe("src-"), r.config.Target.describe("dest-"))
	history := slices.AppendSeq([]message.Value{message.Nested(message.NewTable(fields...))}, headers.Get("x-shovelled").Items())
	// A message that goes round between two brokers must not outgrow a frame.
	const longestHistory = 16
	return append(added, message.Field{Name: "x-shovelled", Value: message.Array(history[:min(len(history), longestHistory)]...)})
}

func text(name, value string) message.Field {
	return message.Field{Name: name, Value: message.String(value)}
}

func (s *Side) describe(prefix string) []message.Field {
	fields := []message.Field{text(prefix+"uri", s.URI())}
	if s.Queue != "" {
		fields = append(fields, text(prefix+"queue", s.Queue))
	}
	if s.Exchange != nil {
		fields = append(fields, text(prefix+"exchange", *s.Exchange))
	}
	if s.Key != nil {
		fields = append(fields, text(prefix+"exchange-key", *s.Key))
	}
	return fields
}

func (r *runner) consumerTag() string {
	tag := "shovel " + r.stored.Name
	return strings.ToValidUTF8(tag[:min(len(tag), fault.MaxNameLength)], "")
}

type propertySetter func(message.Properties) message.Properties

var textProperties = map[string]message.Property{
	"content_type": message.ContentType, "content_encoding": message.ContentEncoding, "correlation_id": message.CorrelationID,
	"reply_to": message.ReplyTo, "expiration": message.Expiration, "message_id": message.MessageID, "type": message.Type,
	"user_id": message.UserID, "app_id": message.AppID, "cluster_id": message.ClusterID,
}

// setterFor returns nil if there is no such property, or it cannot have the value.
func setterFor(name string, value any) propertySetter {
	given, isText := value.(string)
	if property, known := textProperties[name]; known && isText && len(given) <= fault.MaxNameLength {
		return func(p message.Properties) message.Properties { return p.WithText(property, given) }
	}
	if object, isObject := value.(map[string]any); isObject && name == "headers" {
		if headers, err := tablejson.Table(object); err == nil {
			return func(p message.Properties) message.Properties { return p.WithHeaders(headers) }
		}
	}
	number, _ := value.(json.Number)
	switch n, err := number.Int64(); {
	case err != nil || n < 0:
		return nil
	case name == "timestamp":
		return func(p message.Properties) message.Properties { return p.WithSentAt(n) }
	case name == "priority" && n <= 255:
		return func(p message.Properties) message.Properties { return p.WithOctet(message.Priority, byte(n)) }
	case name == "delivery_mode" && (n == 1 || n == 2):
		return func(p message.Properties) message.Properties { return p.WithOctet(message.DeliveryMode, byte(n)) }
	default:
		return nil
	}
}
