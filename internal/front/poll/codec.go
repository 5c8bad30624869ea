package poll

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxValues bounds the values in a request. Each takes two bytes to send and
// up to hundreds once decoded, so they are counted first.
const maxValues = 250_000

var errTooManyValues = fmt.Errorf("messages: the request has more than %d values, those in headers included", maxValues)

type binaryCodec struct{}

func (binaryCodec) Name() string { return "proto" }

func (binaryCodec) Marshal(reply any) ([]byte, error) { return proto.Marshal(reply.(proto.Message)) }

// MarshalAppend lets Connect reuse its buffers.
func (binaryCodec) MarshalAppend(buffer []byte, reply any) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend(buffer, reply.(proto.Message))
}

func (binaryCodec) Unmarshal(encoded []byte, request any) error {
	m := request.(proto.Message)
	if countValues(encoded, m.ProtoReflect().Descriptor(), maxDepth) > maxValues {
		return errTooManyValues
	}
	return proto.UnmarshalOptions{RecursionLimit: maxDepth}.Unmarshal(encoded, m)
}

// maxDepth has room for headers that nest as deep as AMQP's may, at three messages a level.
const maxDepth = 256

// countValues passes over what is malformed or too deep, which the decoder refuses.
func countValues(encoded []byte, of protoreflect.MessageDescriptor, depth int) (count int) {
	for ; len(encoded) > 0 && count <= maxValues && depth >= 0; count++ {
		number, kind, size := protowire.ConsumeField(encoded)
		if size < 0 {
			break
		}
		if field := of.Fields().ByNumber(number); field != nil && field.Message() != nil && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(encoded)
			nested, _ := protowire.ConsumeBytes(encoded[tagSize:])
			count += countValues(nested, field.Message(), depth-1)
		}
		encoded = encoded[size:]
	}
	return count
}

// jsonCodec refuses an unknown field, which Connect's own ignores: a misspelt delay would be none.
type jsonCodec string

func (c jsonCodec) Name() string { return string(c) }

// Marshal gives an empty reply its empty list or zero, which spares a script a special case.
func (jsonCodec) Marshal(reply any) ([]byte, error) {
	m, empty := reply.(proto.Message), true
	m.ProtoReflect().Range(func(protoreflect.FieldDescriptor, protoreflect.Value) bool {
		empty = false
		return false
	})
	return protojson.MarshalOptions{EmitDefaultValues: empty}.Marshal(m)
}

var jsonDecoder = protojson.UnmarshalOptions{RecursionLimit: maxDepth}

func (jsonCodec) Unmarshal(text []byte, request any) error {
	// Those within strings count too, but a body in base64 has none.
	if bytes.Count(text, []byte(","))+bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxValues {
		return errTooManyValues
	}
	m := request.(proto.Message)
	err := jsonDecoder.Unmarshal(text, m)
	if err != nil {
		if field := badField(text, m.ProtoReflect()); field != "" {
			return fmt.Errorf("%.100s: %.200s", field, err.Error())
		}
		return fmt.Errorf("%.200s", err.Error())
	}
	return nil
}

// badField returns the path of a member that does not decode, or "". The decoder often tells only its column.
func badField(text []byte, of protoreflect.Message) string {
	var members map[string]json.RawMessage
	if json.Unmarshal(text, &members) != nil {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		quoted, _ := json.Marshal(name) // any string can be
		if jsonDecoder.Unmarshal(fmt.Appendf(nil, "{%s:%s}", quoted, members[name]), of.New().Interface()) == nil {
			continue
		}
		var items []json.RawMessage
		if field := of.Descriptor().Fields().ByJSONName(name); field != nil && field.IsList() && field.Message() != nil && json.Unmarshal(members[name], &items) == nil {
			for i, item := range items {
				if inner := badField(item, of.NewField(field).List().NewElement().Message()); inner != "" {
					return fmt.Sprintf("%s[%d].%s", name, i, inner)
				}
			}
		}
		return name
	}
	return ""
}
