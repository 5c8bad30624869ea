package api

import (
	"bytes"
	"encoding/json"
	"io"
	"iter"
	"reflect"

	"github.com/cairnmq/cairnmq/internal/base/task"
)

// Package encoding/json builds a whole answer in memory before it writes any, and the list of
// 30,000 queues is 36 MB. A jsonWriter takes a reply apart as far as it may be large, has
// encoding/json encode each part, and writes whenever it has gathered enough:
//
//	a slice                  item by item
//	a struct that is large   field by field
//	a selfWriter             as it likes, such as a listing that makes each item when it is needed
//	anything else            whole
//
// The text is the same as encoding/json's. The client's choice of columns is applied on the way.

const (
	// writeSize is how much of an answer is gathered for one write.
	writeSize = 32 << 10
	// writerCost is the memory of a jsonWriter with a long answer: its buffer doubles as it grows.
	writerCost = 2 * writeSize
)

// selfWriter is a value that makes its JSON bit by bit.
type selfWriter interface {
	writeJSON(w *jsonWriter, wanted columns)
}

// large marks a struct that has a field which may be large, and any struct that embeds it.
type large interface{ isLarge() }

type jsonWriter struct {
	out     io.Writer
	buffer  bytes.Buffer
	encoder *json.Encoder
	// bulk is the turn that it takes for a long answer. It may be nil.
	bulk *task.Bulk
	// err is the first failure. Nothing is written after it.
	err error
}

func newJSONWriter(out io.Writer) *jsonWriter {
	w := &jsonWriter{out: out}
	w.encoder = json.NewEncoder(&w.buffer)
	w.encoder.SetEscapeHTML(false)
	return w
}

// write adds the wanted columns of a value.
func (w *jsonWriter) write(value reflect.Value, wanted columns) {
	if value.CanAddr() {
		value = value.Addr() // which goes into an interface without being copied
	}
	whole, inner := value.Interface(), indirect(value)
	_, marshals := whole.(json.Marshaler)
	_, isLarge := whole.(large)
	switch custom, isCustom := whole.(selfWriter); {
	case isCustom:
		custom.writeJSON(w, wanted)
	case inner.Kind() == reflect.Slice && (wanted != nil || !marshals && !inner.IsNil()):
		w.writeArray(func(yield func(reflect.Value) bool) {
			for i := range inner.Len() {
				if !yield(inner.Index(i)) {
					return
				}
			}
		}, wanted)
	case wanted != nil:
		w.writeColumns(inner, wanted)
	case isLarge:
		w.raw("{")
		w.writeFields(inner)
		w.raw("}")
	default:
		w.encode(whole)
	}
}

func (w *jsonWriter) writeArray(items iter.Seq[reflect.Value], wanted columns) {
	w.raw("[")
	separator := ""
	for item := range items {
		w.raw(separator)
		w.write(item, wanted)
		if w.err != nil {
			return
		}
		separator = ","
	}
	w.raw("]")
}

func (w *jsonWriter) writeColumns(value reflect.Value, wanted columns) {
	w.raw("{")
	separator := ""
	for i := range wanted {
		if member := memberOf(value, wanted[i].name); member.IsValid() {
			w.writeMember(separator, &wanted[i].name, member, wanted[i].inner)
			separator = ","
		}
	}
	w.raw("}")
}

// writeFields adds the members of a struct, without the braces around them.
func (w *jsonWriter) writeFields(value reflect.Value) {
	separator, fields := "", jsonFields(value.Type()).inOrder
	for i := range fields {
		if member := fields[i].in(value); member.IsValid() {
			w.writeMember(separator, &fields[i].name, member, nil)
			separator = ","
		}
	}
}

func (w *jsonWriter) writeMember(separator string, name *string, value reflect.Value, wanted columns) {
	w.raw(separator)
	w.encode(name)
	w.raw(":")
	w.write(value, wanted)
}

// encode adds a value whole.
func (w *jsonWriter) encode(value any) {
	if w.err != nil {
		return
	}
	w.err = w.encoder.Encode(value)
	if w.err == nil {
		w.buffer.Truncate(w.buffer.Len() - len("\n"))
	}
}

// encodeUnquoted adds a part of a string.
func (w *jsonWriter) encodeUnquoted(text string) {
	start := w.buffer.Len()
	w.encode(text)
	if w.err == nil {
		quoted := w.buffer.Bytes()[start:]
		w.buffer.Truncate(start + copy(quoted, quoted[1:len(quoted)-1]))
	}
	w.raw("")
}

// raw adds text as it is, and writes if enough has been gathered.
func (w *jsonWriter) raw(text string) {
	w.buffer.WriteString(text)
	if w.buffer.Len() >= writeSize {
		_ = w.flush() // the last flush reports it
	}
}

// await gives up the writer's turn at bulk work, and runs a function that may wait for another node. That may be this one, and need the turn.
func (w *jsonWriter) await(wait func() error) error {
	if w.bulk != nil {
		w.bulk.End()
	}
	return wait()
}

// flush writes what has been gathered, and returns the first failure so far.
func (w *jsonWriter) flush() error {
	if w.err == nil {
		_, w.err = w.buffer.WriteTo(w.out)
	}
	w.buffer.Reset()
	return w.err
}
