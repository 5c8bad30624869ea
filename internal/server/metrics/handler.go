package metrics

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/task"
)

const (
	// maxScrapes bounds the memory of scrapes. They are charged to the share for calls, but never
	// refused because it is full: that is when an operator needs them most.
	maxScrapes = 4
	// scrapeCost is what a scrape holds beside its tables, and gzipCost what compressing it adds.
	scrapeCost, gzipCost = 256 << 10, 1 << 20
)

// handler answers in two parts. Prometheus's own handler chooses the format and writes the
// families of the node, which are few. The tables of objects follow in the same format.
type handler struct {
	calls *budget.Share
	// read may wait for other nodes. It begins the bulk work when it no longer does.
	read    func(*http.Request, *task.Bulk) (objects, prometheus.Gatherer, error)
	scrapes chan struct{}
}

func newRegistry(options Options) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{options}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// Handler answers scrapes. It asks for no login.
func Handler(options Options) http.Handler {
	registry := newRegistry(options)
	registry.MustRegister(options.Timings.sync, options.Timings.lateness)
	if options.SQSCalls != nil {
		registry.MustRegister(options.SQSCalls.counts)
	}
	return &handler{&options.Broker.Shares().Calls, func(_ *http.Request, bulk *task.Bulk) (objects, prometheus.Gatherer, error) {
		bulk.Begin()
		return readObjects(options.Broker), registry, nil
	}, make(chan struct{}, maxScrapes)}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case h.scrapes <- struct{}{}:
		defer func() { <-h.scrapes }()
	default:
		http.Error(w, fmt.Sprintf("Limit of concurrent requests reached (%d), try again later.", maxScrapes), http.StatusServiceUnavailable)
		return
	}
	var bulk task.Bulk
	defer bulk.End()
	objects, families, err := h.read(r, &bulk)
	if err != nil {
		bulk.End()
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	client := bulk.Writer(w)
	out, cost := &response{ResponseWriter: w, body: client}, scrapeCost+objects.size()
	if prefersGzip(r.Header) {
		compressor, _ := gzip.NewWriterLevel(client, gzip.BestSpeed) // the level is valid
		out.body, cost = compressor, cost+gzipCost
		w.Header().Set("Content-Encoding", "gzip")
	}
	h.calls.Charge(cost)
	defer h.calls.Refund(cost)

	w.Header().Add("Vary", "Accept-Encoding")
	// Prometheus's handler may wait for the disk, and writes its errors itself.
	bulk.End()
	// Both parts must go through one compressor.
	promhttp.HandlerFor(families, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(out, r)
	if out.failed {
		return
	}
	bulk.Begin()
	names := r.URL.Query()["name[]"]
	err = objects.writeTo(encoder{out, expfmt.Format(w.Header().Get("Content-Type"))}, func(name string) bool {
		return len(names) == 0 || slices.Contains(names, name)
	})
	if compressor, compresses := out.body.(*gzip.Writer); compresses && err == nil {
		err = compressor.Close()
	}
	if err != nil {
		panic(http.ErrAbortHandler) // or the client might take the families that it has for all
	}
}

// response sends the body of a success through a compressor, if there is one.
type response struct {
	http.ResponseWriter
	body   io.Writer
	failed bool
}

func (r *response) WriteHeader(status int) {
	if status != http.StatusOK {
		r.Header().Del("Content-Encoding")
		r.body, r.failed = r.ResponseWriter, true
	}
	r.ResponseWriter.WriteHeader(status)
}

func (r *response) Write(p []byte) (int, error) { return r.body.Write(p) }

// prefersGzip reports whether a client rates gzip higher than no compression.
func prefersGzip(header http.Header) bool {
	weights := map[string]float64{}
	for offer := range strings.SplitSeq(strings.Join(header.Values("Accept-Encoding"), ","), ",") {
		coding, parameter, _ := strings.Cut(offer, ";")
		weight := 1.0
		if text, given := strings.CutPrefix(strings.TrimSpace(parameter), "q="); given {
			weight, _ = strconv.ParseFloat(text, 64) // what is no number counts as 0
		}
		weights[strings.TrimSpace(coding)] = weight
	}
	return weights["gzip"] > max(weights["identity"], weights["*"])
}
