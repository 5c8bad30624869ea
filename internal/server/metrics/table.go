package metrics

import (
	"encoding/binary"
	"iter"
	"strings"
	"unsafe"

	dto "github.com/prometheus/client_model/go"
)

// There may be hundreds of thousands of queues, each with a sample in over a dozen families. A Prometheus
// registry would hold about a kilobyte for each sample until the answer was written, so such
// families bypass it.
//
// The broker reports a queue at a time, but the format wants all samples of a family together.
// A table turns the one order into the other. It is filled by rows and read by columns, and
// since most values are small numbers, a row takes little more than a pointer to its name:
//
//	vhost  queue    │ messages  ready  unacked …
//	/      orders   │ 12        10     2
//	       payments │ 0         0      0
//
// Each object is read once, so its samples agree with each other, and the broker is done with
// before the first byte is written, however slowly the client reads.

// samplesPerPiece is how many samples are encoded at a time.
const samplesPerPiece = 256

// family is a metric that has a sample for each object of some kind.
type family[Object any] struct {
	name, help string
	kind       dto.MetricType
	// read gives milliseconds if the name has the unit seconds, since a table holds integers.
	read func(*Object) int64
}

// perUnit is how many of what read gives make one of the family's unit.
func (f family[Object]) perUnit() float64 {
	if strings.HasSuffix(strings.TrimSuffix(f.name, "_total"), "_seconds") {
		return 1000
	}
	return 1
}

// table holds the samples of families that have the same labels.
type table[Object any] struct {
	families []family[Object]
	// labels are in alphabetical order. The first one tells the rows of a section apart.
	labels   []string
	sections []section
	// names has each row's value of the first label.
	names []string
	// columns has each family's values as varints.
	columns [][]byte
}

// section is a run of rows that agree in all labels but the first.
type section struct {
	Values []string
	Rows   int
}

func newTable[Object any](families []family[Object], labels ...string) *table[Object] {
	return &table[Object]{families: families, labels: labels, columns: make([][]byte, len(families))}
}

// startSection sets all labels but the first, for the rows that are added next.
func (t *table[Object]) startSection(values ...string) {
	t.sections = append(t.sections, section{Values: values})
}

func (t *table[Object]) add(name string, object *Object) {
	t.sections[len(t.sections)-1].Rows++
	t.names = append(t.names, name)
	for i, f := range t.families {
		t.columns[i] = binary.AppendVarint(t.columns[i], f.read(object))
	}
}

// size returns the bytes that the table holds. The text of the labels is the broker's.
func (t *table[Object]) size() int64 {
	const stringSize, sectionSize = int(unsafe.Sizeof("")), int(unsafe.Sizeof(section{}))
	bytes := cap(t.names)*stringSize + cap(t.sections)*(sectionSize+len(t.labels)*stringSize)
	for _, column := range t.columns {
		bytes += cap(column)
	}
	return int64(bytes)
}

// writeTo writes the families that are wanted. Like a registry, it leaves out one without samples.
func (t *table[Object]) writeTo(e encoder, wanted func(name string) bool) error {
	for i, f := range t.families {
		if len(t.names) == 0 || !wanted(f.name) {
			continue
		}
		head := &dto.MetricFamily{Name: &f.name, Help: &f.help, Type: &f.kind}
		if err := e.encode(head, t.pieces(i)); err != nil {
			return err
		}
	}
	return nil
}

// pieces yields a column's samples, a few at a time. Each piece overwrites the one before.
func (t *table[Object]) pieces(column int) iter.Seq[[]*dto.Metric] {
	return func(yield func([]*dto.Metric) bool) {
		piece, values := t.newPiece(t.families[column].kind)
		names, varints, filled := t.names, t.columns[column], 0
		perUnit := t.families[column].perUnit()
		for _, s := range t.sections {
			for range s.Rows {
				value, size := binary.Varint(varints)
				values[filled] = float64(value) / perUnit
				labels := piece[filled].Label
				labels[0].Value = &names[0]
				for i := range s.Values {
					labels[i+1].Value = &s.Values[i]
				}
				names, varints, filled = names[1:], varints[size:], filled+1
				if filled < len(piece) && len(names) > 0 {
					continue
				}
				if !yield(piece[:filled]) {
					return
				}
				filled = 0
			}
		}
	}
}

// newPiece returns samples whose labels have no values yet, and the numbers that they point to.
func (t *table[Object]) newPiece(kind dto.MetricType) ([]*dto.Metric, []float64) {
	size := min(len(t.names), samplesPerPiece)
	piece, values := make([]*dto.Metric, size), make([]float64, size)
	for i := range piece {
		piece[i] = new(dto.Metric)
		for j := range t.labels {
			piece[i].Label = append(piece[i].Label, &dto.LabelPair{Name: &t.labels[j]})
		}
		if kind == dto.MetricType_COUNTER {
			piece[i].Counter = &dto.Counter{Value: &values[i]}
		} else {
			piece[i].Gauge = &dto.Gauge{Value: &values[i]}
		}
	}
	return piece, values
}
