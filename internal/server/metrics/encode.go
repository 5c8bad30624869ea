package metrics

import (
	"bytes"
	"io"
	"iter"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// encoder writes a family whose samples come in pieces. Prometheus's own encoders take only a whole
// family, so it has them encode each piece as a family, and joins the results into one.
type encoder struct {
	out    io.Writer
	format expfmt.Format
}

// encode writes the samples under a head, which has the family's name, help and type.
func (e encoder) encode(head *dto.MetricFamily, pieces iter.Seq[[]*dto.Metric]) error {
	switch e.format.FormatType() {
	case expfmt.TypeProtoDelim:
		return e.encodeBinary(head, pieces)
	case expfmt.TypeProtoText, expfmt.TypeProtoCompact:
		return e.encodeProtoText(head, pieces)
	default:
		return e.encodeText(head, pieces)
	}
}

// encodeText keeps the lines of HELP and TYPE only for the first piece.
func (e encoder) encodeText(head *dto.MetricFamily, pieces iter.Seq[[]*dto.Metric]) error {
	var buffer bytes.Buffer
	isFirst := true
	for head.Metric = range pieces {
		buffer.Reset()
		if _, err := expfmt.MetricFamilyToText(&buffer, head); err != nil {
			return err
		}
		text := buffer.Bytes()
		for !isFirst && bytes.HasPrefix(text, []byte("#")) {
			_, text, _ = bytes.Cut(text, []byte("\n"))
		}
		if _, err := e.out.Write(text); err != nil {
			return err
		}
		isFirst = false
	}
	return nil
}

// parts yields the head, and then each piece as a message with nothing but samples. Protobuf
// reads messages that lie end to end as one, in which their repeated fields are joined.
func parts(head *dto.MetricFamily, pieces iter.Seq[[]*dto.Metric]) iter.Seq[*dto.MetricFamily] {
	return func(yield func(*dto.MetricFamily) bool) {
		if !yield(head) {
			return
		}
		for piece := range pieces {
			if !yield(&dto.MetricFamily{Metric: piece}) {
				return
			}
		}
	}
}

// encodeBinary goes over the samples twice, since the family's length comes first.
func (e encoder) encodeBinary(head *dto.MetricFamily, pieces iter.Seq[[]*dto.Metric]) (err error) {
	length := 0
	for part := range parts(head, pieces) {
		length += proto.Size(part)
	}
	buffer := protowire.AppendVarint(nil, uint64(length))
	for part := range parts(head, pieces) {
		buffer, err = proto.MarshalOptions{}.MarshalAppend(buffer, part)
		if err != nil {
			return err
		}
		if _, err := e.out.Write(buffer); err != nil {
			return err
		}
		buffer = buffer[:0]
	}
	return nil
}

// encodeProtoText ends a family as Prometheus does: with an empty line, or in the compact form with its only line end.
func (e encoder) encodeProtoText(head *dto.MetricFamily, pieces iter.Seq[[]*dto.Metric]) error {
	var buffer bytes.Buffer
	whole := expfmt.NewEncoder(&buffer, e.format)
	for part := range parts(head, pieces) {
		buffer.Reset()
		if err := whole.Encode(part); err != nil {
			return err
		}
		buffer.Truncate(buffer.Len() - len("\n"))
		if e.format.FormatType() == expfmt.TypeProtoCompact {
			buffer.WriteByte(' ')
		}
		if _, err := buffer.WriteTo(e.out); err != nil {
			return err
		}
	}
	_, err := io.WriteString(e.out, "\n")
	return err
}
