package sqs

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/queue"
)

// A message of SQS is an ordinary persistent message, which any protocol can read:
//
//	MessageId                the property message_id
//	MessageGroupId           the header x-partition-key
//	MessageDeduplicationId   the header x-deduplication-header
//	SequenceNumber           the header x-sequence-number, which a FIFO queue sets
//	a message attribute      a header of that name: a string, a number or a byte array
//	all else                 the table x-sqs
//
// That table has the sender, the time, the trace header, and a note for each attribute that its header
// alone would not bring back exactly. A note has the attribute's name and type. It also has the value if that
// is a number with another spelling, or if the attribute has no header because the broker would act on one of that name.
//
// Any publisher can write x-sqs, and a consumer may change a header and publish the message again. So what
// is read from a message is checked like a request, and a note that disagrees with its header is ignored.
// received.go has what becomes of the bodies and ids that SQS cannot carry.

const (
	sqsHeader = "x-sqs"

	// These are in x-sqs.
	senderField, sentField, traceField, notesField = "sender", "sent", "trace", "attributes"
	// These are in each note.
	nameField, typeField, valueField = "name", "type", "value"
)

var (
	brokersHeaders = []string{
		queue.PartitionKeyHeader, queue.DeduplicationHeader, queue.SequenceHeader, sqsHeader, schedule.DeliverIn, schedule.DeliverAt, schedule.Delay,
		dlx.ReceivesHeader, dlx.LastErrorHeader, "x-death", "x-delivery-count", "x-scheduled-at", "x-omitted-headers", "CC", "BCC",
	}
	brokersPrefixes = []string{"x-schedule-", "x-first-death-", "x-last-death-", "x-stream-", "x-mqtt-"}
)

// isReserved reports whether a name cannot be both an attribute's and its header's: the broker reads or writes such a header, or AMQP has no room for it.
func isReserved(name string) bool {
	return len(name) > fault.MaxNameLength || slices.Contains(brokersHeaders, name) ||
		slices.ContainsFunc(brokersPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// envelope is what a send says of a message, beside its body. Empty texts are absent.
type envelope struct {
	id, group, deduplicationID, sender, trace string
	// sent is in Unix milliseconds.
	sent       int64
	attributes messageAttributes
}

var persistent = message.Properties{}.WithPersistence()

// properties converts an envelope whose parts have been checked.
func (e envelope) properties() message.Properties {
	headers := make([]message.Field, 0, maxAttributes+3)
	var notes []message.Value
	for _, name := range e.attributes.sortedNames() {
		header, note := splitAttribute(name, e.attributes[name])
		headers = append(headers, message.Field{Name: name, Value: header})
		if note.Present() {
			notes = append(notes, note)
		}
	}
	var noted message.Field
	if len(notes) > 0 {
		noted = message.Field{Name: notesField, Value: message.Array(notes...)}
	}
	own := message.NewTable(textField(senderField, e.sender), message.Field{Name: sentField, Value: message.Int(e.sent)}, textField(traceField, e.trace), noted)
	headers = append(headers, textField(queue.PartitionKeyHeader, e.group), textField(queue.DeduplicationHeader, e.deduplicationID),
		message.Field{Name: sqsHeader, Value: message.Nested(own)})
	properties := persistent
	if e.id != "" {
		properties = properties.WithText(message.MessageID, e.id)
	}
	return properties.WithHeaders(message.NewTable(headers...))
}

// textField is left out of its table if the text is empty.
func textField(name, text string) message.Field {
	if text == "" {
		return message.Field{}
	}
	return message.Field{Name: name, Value: message.String(text)}
}

// splitAttribute returns an attribute's header and its note. Either may be absent.
func splitAttribute(name string, a attributeValue) (header, note message.Value) {
	var plain attributeValue
	if !isReserved(name) {
		header = headerOf(a)
		plain = attributeOf(header)
	}
	value := a.value()
	if value == plain.value() {
		if a.DataType == plain.DataType {
			return header, message.Value{}
		}
		value = ""
	}
	noted := textField(valueField, value)
	if value != "" && a.baseType() == binaryType {
		noted.Value = message.Bytes(value)
	}
	return header, message.Nested(message.NewTable(textField(nameField, name), textField(typeField, a.DataType), noted))
}

// headerOf leaves a number as text if AMQP's numbers would lose some of its digits.
func headerOf(a attributeValue) message.Value {
	// A float64 tells apart all numbers of up to so many digits.
	const safeDigits = 15
	switch a.baseType() {
	case binaryType:
		return message.Bytes(string(a.BinaryValue))
	case numberType:
		if n, err := strconv.ParseInt(a.StringValue, 10, 64); err == nil {
			return message.Int(n)
		}
		f, _ := strconv.ParseFloat(a.StringValue, 64) // the attribute has been checked
		if digits, _ := precisionOf(a.StringValue); digits <= safeDigits || strconv.FormatFloat(f, 'f', -1, 64) == a.StringValue {
			return message.Float(f)
		}
	}
	return message.String(a.StringValue)
}

// attributeOf returns what a header is without a note. Its value is empty if the header has none that SQS can carry.
func attributeOf(header message.Value) attributeValue {
	text, isText := header.Text()
	switch {
	case header.Tag() == message.TagBytes:
		return newAttribute(binaryType, text)
	case isText:
		return textAttribute(text)
	}
	switch value := tablejson.Value(header).(type) {
	case nil:
		return attributeValue{}
	case string: // NaN and the infinities
		return textAttribute(value)
	case int64:
		return newAttribute(numberType, strconv.FormatInt(value, 10))
	case uint64:
		return newAttribute(numberType, strconv.FormatUint(value, 10))
	case json.Number:
		f, _ := value.Float64() // it was a finite float, or a decimal of 32 bits
		plain := strconv.FormatFloat(f, 'f', -1, 64)
		if _, valid := precisionOf(plain); valid {
			return newAttribute(numberType, plain)
		}
		return textAttribute(value.String())
	default: // a boolean, a table or an array
		encoded, _ := json.Marshal(value) // tablejson returns nothing that cannot be
		return textAttribute(string(encoded))
	}
}

func textAttribute(text string) attributeValue {
	if isCarried(text) {
		return newAttribute(stringType, text)
	}
	return newAttribute(binaryType, text)
}

// addAttributes adds those of a message that a receive wants, in the order of its headers, until there are as many as SQS allows.
func (m messageAttributes) addAttributes(headers message.Table, wanted attributeFilter) {
	isWanted := func(name string) bool {
		_, has := m[name]
		return !has && len(m) < maxAttributes && wanted.wants(name) && checkAttributeName(name) == nil
	}
	notes := notesIn(headers)
	for name, header := range headers.All() {
		if isReserved(name) || !isWanted(name) {
			continue
		}
		if a := joinAttribute(name, header, notes); a.check(name) == nil {
			m[name] = a
		}
	}
	for _, n := range notes {
		if a := newAttribute(n.dataType, n.value); isReserved(n.name) && isWanted(n.name) && a.check(n.name) == nil {
			m[n.name] = a
		}
	}
}

type note struct{ name, dataType, value string }

func notesIn(headers message.Table) (notes []note) {
	for item := range sqsTable(headers).Get(notesField).Items() {
		if len(notes) == maxAttributes {
			break
		}
		fields, _ := item.Table()
		notes = append(notes, note{textIn(fields, nameField), textIn(fields, typeField), textIn(fields, valueField)})
	}
	return notes
}

// joinAttribute undoes splitAttribute for one that has a header.
func joinAttribute(name string, header message.Value, notes []note) attributeValue {
	plain := attributeOf(header)
	for _, n := range notes {
		if n.name != name {
			continue
		}
		if noted := newAttribute(n.dataType, cmp.Or(n.value, plain.value())); noted.check(name) == nil && headerOf(noted).Equal(header) {
			return noted
		}
	}
	return plain
}

// sqsTable is empty unless the message has one.
func sqsTable(headers message.Table) message.Table {
	table, _ := headers.Get(sqsHeader).Table()
	return table
}

// textIn returns "" unless the field is a text.
func textIn(table message.Table, name string) string {
	text, _ := table.Get(name).Text()
	return text
}
