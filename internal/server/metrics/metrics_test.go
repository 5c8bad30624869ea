package metrics

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/rs/zerolog"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newHandler(t *testing.T, queues int) (http.Handler, *broker.Broker) {
	b, err := broker.Open(broker.Options{
		Store: store.Options{Dir: "data", FS: store.NewMemoryFS(), MemTableSize: 4 << 20, Shares: budget.Divide(256 << 20)}, Log: zerolog.Nop(),
	})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	var d broker.Definitions
	for i := range queues {
		d.Queues = append(d.Queues, broker.QueueDefinition{VHost: "/", Spec: queue.Spec{Name: fmt.Sprint("orders.", i), Durable: true}})
	}
	_, err = b.Apply(d)
	must(t, err)
	return Handler(Options{
		Broker: b, Timings: NewTimings(), Alarm: new(alarm.Alarm), Descriptors: func() socket.Descriptors { return socket.Descriptors{} },
	}), b
}

func get(h http.Handler, target string, header http.Header) *httptest.ResponseRecorder {
	request, got := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	request.Header = header
	h.ServeHTTP(got, request)
	return got
}

func TestAFamilyInPiecesIsEncodedAsAWholeOneWouldBe(t *testing.T) {
	rows := newTable([]family[int64]{{"some_total", "Two\nlines.", counter, func(n *int64) int64 { return *n }}}, "queue", "vhost")
	whole := &dto.MetricFamily{Name: new("some_total"), Help: new("Two\nlines."), Type: new(counter)}
	for section, count := range []int64{samplesPerPiece + 3, 0, samplesPerPiece - 3, 1} {
		vhost := fmt.Sprint("v", section)
		rows.startSection(vhost)
		for i := range count {
			name, value := fmt.Sprint("\"é\\\n#", i), i*i*i*i*i-1
			rows.add(name, &value)
			whole.Metric = append(whole.Metric, &dto.Metric{
				Label:   []*dto.LabelPair{{Name: new("queue"), Value: &name}, {Name: new("vhost"), Value: &vhost}},
				Counter: &dto.Counter{Value: new(float64(value))},
			})
		}
	}
	for _, kind := range []expfmt.FormatType{expfmt.TypeTextPlain, expfmt.TypeProtoDelim, expfmt.TypeProtoText, expfmt.TypeProtoCompact} {
		var got, want bytes.Buffer
		format := expfmt.NewFormat(kind)
		must(t, rows.writeTo(encoder{&got, format}, func(string) bool { return true }))
		must(t, expfmt.NewEncoder(&want, format).Encode(whole))
		same := bytes.Equal(got.Bytes(), want.Bytes())
		if kind == expfmt.TypeProtoText || kind == expfmt.TypeProtoCompact { // whose spaces vary on purpose
			var parsed dto.MetricFamily
			must(t, prototext.Unmarshal(got.Bytes(), &parsed))
			same = proto.Equal(&parsed, whole) && bytes.Count(got.Bytes(), []byte("\n")) == bytes.Count(want.Bytes(), []byte("\n"))
		}
		if !same {
			t.Errorf("%s:\n got %.300q\nwant %.300q", format, &got, &want)
		}
	}
}

func TestFormatCompressionAndFamiliesAreNegotiated(t *testing.T) {
	h, _ := newHandler(t, 3)
	for _, kind := range []expfmt.FormatType{expfmt.TypeTextPlain, expfmt.TypeProtoDelim} {
		for encodings, compressed := range map[string]bool{
			"": false, "gzip": true, "br, gzip;q=0.5": true, "gzip;q=0": false, "gzip;q=0.5, identity": false, "*": false,
		} {
			got := get(h, "/metrics?name[]=rabbitmq_queues&name[]=cairnmq_queue_paused",
				http.Header{"Accept": {string(expfmt.NewFormat(kind))}, "Accept-Encoding": {encodings}})
			format := expfmt.ResponseFormat(got.Header())
			if format.FormatType() != kind || (got.Header().Get("Content-Encoding") == "gzip") != compressed {
				t.Fatalf("%s with %q: the headers are %v", expfmt.NewFormat(kind), encodings, got.Header())
			}
			var body io.Reader = got.Body
			var err error
			if compressed {
				body, err = gzip.NewReader(body)
				must(t, err)
			}
			var found []string
			for decoder := expfmt.NewDecoder(body, format); ; {
				var f dto.MetricFamily
				err := decoder.Decode(&f)
				if errors.Is(err, io.EOF) {
					break
				}
				must(t, err)
				found = append(found, fmt.Sprint(f.GetName(), " ", len(f.Metric)))
			}
			slices.Sort(found)
			if want := []string{"cairnmq_queue_paused 3", "rabbitmq_queues 1"}; !slices.Equal(found, want) {
				t.Errorf("%s with %q: got %q, want %q", format, encodings, found, want)
			}
		}
	}
}

func TestTheLongestHoldOfTheGateIsInSeconds(t *testing.T) {
	h, b := newHandler(t, 100)
	before := b.LongestHold().Seconds()
	_, line, _ := strings.Cut(get(h, "/metrics", nil).Body.String(), "\ncairnmq_gate_longest_hold_seconds ")
	var got float64
	_, err := fmt.Sscan(line, &got)
	must(t, err)
	if after := b.LongestHold().Seconds(); got == 0 || got < before || got > after {
		t.Errorf("got %v, want from %v to %v", got, before, after)
	}
}

func TestSharesOfMemoryAreReported(t *testing.T) {
	h, b := newHandler(t, 0)
	b.Shares().Partials.Charge(1234)
	page := get(h, "/metrics", nil).Body.String()
	for _, want := range []string{
		`cairnmq_memory_share_bytes{share="partials"} 1234`, `cairnmq_memory_share_bytes{share="other"} `,
		`cairnmq_memory_share_limit_bytes{share="partials"} 6.7108864e+07`,
	} {
		if !strings.Contains(page, "\n"+want) {
			t.Errorf("the page lacks %s", want)
		}
	}
}

// slowScraper keeps nothing of an answer, and calls a function at each write.
type slowScraper struct {
	*httptest.ResponseRecorder
	onWrite func()
}

func (s slowScraper) Write(p []byte) (int, error) {
	s.onWrite()
	return len(p), nil
}

func TestAScrapeAllocatesLittleForEachQueue(t *testing.T) {
	allocated := func(queues int) int64 {
		h, _ := newHandler(t, queues)
		// The store may still be writing, which only ever adds.
		least := int64(1 << 62)
		for range 3 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			h.ServeHTTP(slowScraper{httptest.NewRecorder(), func() {}}, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			runtime.ReadMemStats(&after)
			least = min(least, int64(after.TotalAlloc-before.TotalAlloc))
		}
		return least
	}
	// A registry takes over 10,000 bytes for each.
	if each := (allocated(2500) - allocated(500)) / 2000; each > 500 {
		t.Errorf("a scrape allocates %d bytes for each queue", each)
	}
}

func TestStalledScrapesAreChargedAndLimitedAndHoldNoLock(t *testing.T) {
	h, b := newHandler(t, 10)
	var stalled, scrapers sync.WaitGroup
	resume := make(chan struct{})
	stalled.Add(maxScrapes)
	for range maxScrapes {
		stall := sync.OnceFunc(func() {
			stalled.Done()
			<-resume
		})
		scrapers.Go(func() {
			h.ServeHTTP(slowScraper{httptest.NewRecorder(), stall}, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		})
	}
	stalled.Wait()
	_, err := b.Apply(broker.Definitions{VHosts: []broker.VHost{{Name: "meanwhile"}}})
	status, charged := get(h, "/metrics", nil).Code, b.Shares().Calls.Used()
	close(resume)
	scrapers.Wait()
	must(t, err)
	if left := b.Shares().Calls.Used(); status != http.StatusServiceUnavailable || charged < maxScrapes*scrapeCost || left != 0 {
		t.Errorf("one more scrape got %d; %d bytes were charged, and %d still are", status, charged, left)
	}
}
