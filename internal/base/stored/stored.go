// Package stored writes and reads definitions as they are on disk: as AMQP field
// tables with a "kind", so that a later release can add fields to them.
package stored

import (
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// New returns a definition of some kind.
func New(kind string, fields ...message.Field) message.Table {
	return message.NewTable(append(fields, Text("kind", kind))...)
}

// Text returns a field with a string.
func Text(name, value string) message.Field {
	return message.Field{Name: name, Value: message.String(value)}
}

// Texts returns a field with a list of strings.
func Texts(name string, values []string) message.Field {
	items := make([]message.Value, len(values))
	for i, value := range values {
		items[i] = message.String(value)
	}
	return message.Field{Name: name, Value: message.Array(items...)}
}

// Flag returns a field with a boolean.
func Flag(name string, value bool) message.Field {
	return message.Field{Name: name, Value: message.Bool(value)}
}

// Integer returns a field with a number.
func Integer(name string, value int64) message.Field {
	return message.Field{Name: name, Value: message.Int(value)}
}

// Arguments returns the field for the arguments of a queue, an exchange, a binding or a policy.
func Arguments(table message.Table) message.Field {
	return message.Field{Name: "arguments", Value: message.Nested(table)}
}

// CheckArguments refuses arguments that could not be read back, since a definition adds a level to them.
func CheckArguments(table message.Table) error {
	if _, err := message.ParseTable([]byte(message.NewTable(Arguments(table)).Encoded())); err != nil {
		return fault.Precondition.Errorf("arguments may nest %d levels deep at most", message.MaxNesting-1)
	}
	return nil
}

// Fields reads a definition. A field that is absent gives the zero value.
type Fields struct{ message.Table }

// Kind returns what New was given.
func (f Fields) Kind() string { return f.Text("kind") }

// Text reads a string.
func (f Fields) Text(name string) string {
	value, _ := f.Get(name).Text()
	return value
}

// Texts reads a list of strings.
func (f Fields) Texts(name string) (values []string) {
	for item := range f.Get(name).Items() {
		value, _ := item.Text()
		values = append(values, value)
	}
	return values
}

// Flag reads a boolean.
func (f Fields) Flag(name string) bool {
	value, _ := f.Get(name).Bool()
	return value
}

// Integer reads a number.
func (f Fields) Integer(name string) int64 {
	value, _ := f.Get(name).Int()
	return value
}

// Arguments reads what the function of that name wrote.
func (f Fields) Arguments() message.Table {
	value, _ := f.Get("arguments").Table()
	return value
}
