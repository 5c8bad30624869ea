package metrics

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/proto"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/task"
)

// In a cluster with shards, one answer covers several brokers, which may be on other nodes. Each gives a
// Reading. Their tables are put end to end, since no vhost is in two, and their other samples are added up.

// Reading is the metrics of one shard, in a form that can be sent as JSON.
type Reading struct {
	// Families are each encoded with protobuf.
	Families [][]byte
	Tables   []tableContents
}

type tableContents struct {
	Sections []section
	Names    []string
	Columns  [][]byte
}

func (t *table[Object]) contents() tableContents {
	return tableContents{t.sections, t.names, t.columns}
}

// extend passes over contents with other columns, which are from a node with another release.
func (t *table[Object]) extend(more tableContents) {
	if len(more.Columns) != len(t.columns) {
		return
	}
	t.sections, t.names = append(t.sections, more.Sections...), append(t.names, more.Names...)
	for i := range t.columns {
		t.columns[i] = append(t.columns[i], more.Columns[i]...)
	}
}

// Read returns the Reading of the broker in the options.
func Read(options Options) (r Reading, _ error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(brokerCollector{collector{options}}, options.SQSCalls.counts)
	families, err := registry.Gather()
	for i := 0; err == nil && i < len(families); i++ {
		var encoded []byte
		encoded, err = proto.Marshal(families[i])
		r.Families = append(r.Families, encoded)
	}
	var bulk task.Bulk
	bulk.Begin()
	defer bulk.End()
	for _, t := range readObjects(options.Broker).tables() {
		r.Tables = append(r.Tables, t.contents())
	}
	return r, err
}

// OfShards is Handler for the shards that a function reads. The options have no broker, and are made for each scrape.
func OfShards(calls *budget.Share, options func() Options, read func(*http.Request) ([]Reading, error)) http.Handler {
	return &handler{calls, func(r *http.Request, bulk *task.Bulk) (objects, prometheus.Gatherer, error) {
		all, node := newObjects(), options()
		readings, err := read(r)
		if err != nil {
			return all, nil, err
		}
		bulk.Begin()
		for _, reading := range readings {
			for i, t := range all.tables()[:min(len(reading.Tables), len(all.tables()))] {
				t.extend(reading.Tables[i])
			}
		}
		registry := newRegistry(node)
		registry.MustRegister(node.Timings.sync, node.Timings.lateness)
		return all, prometheus.Gatherers{registry, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return addUp(readings) })}, nil
	}, make(chan struct{}, maxScrapes)}
}

func addUp(readings []Reading) (sums []*dto.MetricFamily, _ error) {
	families, samples := map[string]*dto.MetricFamily{}, map[string]*dto.Metric{}
	for _, reading := range readings {
		for _, encoded := range reading.Families {
			family := &dto.MetricFamily{}
			if err := proto.Unmarshal(encoded, family); err != nil {
				return nil, err
			}
			name := family.GetName()
			if families[name] == nil {
				families[name] = &dto.MetricFamily{Name: family.Name, Help: family.Help, Type: family.Type}
				sums = append(sums, families[name])
			}
			for _, sample := range family.Metric {
				series := name
				for _, l := range sample.Label {
					series += strconv.Quote(l.GetValue())
				}
				if samples[series] == nil {
					samples[series], families[name].Metric = sample, append(families[name].Metric, sample)
				} else {
					addSample(name, samples[series], sample)
				}
			}
		}
	}
	return sums, nil
}

func addSample(name string, sum, more *dto.Metric) {
	switch {
	case sum.Counter != nil:
		sum.Counter.Value = new(sum.Counter.GetValue() + more.Counter.GetValue())
	case name == longestHold:
		sum.Gauge.Value = new(max(sum.Gauge.GetValue(), more.Gauge.GetValue()))
	default:
		sum.Gauge.Value = new(sum.Gauge.GetValue() + more.Gauge.GetValue())
	}
}
