package footprint_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

const (
	memoryLimit = 64 << 20
	direct      = "amq.direct"
)

// rig is a broker on a disk in memory, with a clock that the test moves.
type rig struct {
	*broker.Session
	t      *testing.T
	broker *broker.Broker
	clock  atomic.Int64
	// These are the heap and the shares of the broker when it was new.
	emptyHeap, emptyCharge int64
}

func newRig(t *testing.T) *rig {
	if testing.Short() {
		t.Skip("-short is for the race detector, under which sampling the heap is slow")
	}
	r := &rig{t: t}
	r.clock.Store(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	var err error
	r.broker, err = broker.Open(broker.Options{
		Store: store.Options{Dir: "data", FS: store.NewMemoryFS(), Shares: budget.Divide(memoryLimit), MemTableSize: 16 << 20},
		Now:   func() time.Time { return time.Unix(0, r.clock.Load()) },
		Log:   zerolog.Nop(),
	})
	r.must(err)
	t.Cleanup(func() { r.must(r.broker.Close()) })
	r.Session, err = r.broker.Connect("guest", "/")
	r.must(err)
	r.emptyHeap, r.emptyCharge = r.measure()
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// measure lets the broker come to rest, and returns what it has gained since it was new.
func (r *rig) measure() (heap, charged int64) {
	r.must(r.broker.Quiesce())
	for _, share := range r.broker.Shares().All() {
		charged += share.Used()
	}
	return liveHeap().total() - r.emptyHeap, charged - r.emptyCharge
}

// The heap may exceed the shares by a tenth, which is about what the allocator rounds
// up, and by the buffers that the committer keeps for reuse, which have a fixed bound.
// The shares may exceed the heap by more, since an estimate errs on the safe side.
const (
	heapTolerance, chargeTolerance = 1.1, 1.5
	fixedTolerance                 = 1280 << 10
)

// compare fails the test unless the shares account for the heap, which it returns.
func (r *rig) compare(when string) (heap int64) {
	r.t.Helper()
	heap, charged := r.measure()
	r.t.Logf("%s, the heap has %d KiB and the shares say %d KiB", when, heap>>10, charged>>10)
	if float64(heap) > heapTolerance*float64(charged)+fixedTolerance || float64(charged) > chargeTolerance*float64(heap)+fixedTolerance {
		r.t.Fatalf("they are too far apart. The heap was allocated by:%s", liveHeap())
	}
	return heap
}

func (r *rig) advance(d time.Duration) {
	r.clock.Add(int64(d))
	r.must(r.broker.Quiesce())
}

func number(name string, value int) message.Field {
	return message.Field{Name: name, Value: message.Int(int64(value))}
}

func text(name, value string) message.Field {
	return message.Field{Name: name, Value: message.String(value)}
}

func (r *rig) declare(name string, arguments ...message.Field) {
	_, err := r.Topology.DeclareQueue(queue.Spec{Name: name, Durable: true, Arguments: message.NewTable(arguments...)})
	r.must(err)
}

// declareMany returns the names of so many new queues.
func (r *rig) declareMany(count int, arguments ...message.Field) (names []string) {
	for i := range count {
		names = append(names, "q"+strconv.Itoa(i))
		r.declare(names[i], arguments...)
	}
	return names
}

func (r *rig) bind(name, key string) {
	r.must(r.Topology.Bind(broker.Binding{Source: direct, Destination: name, Key: key}))
}

func (r *rig) purge(name string) {
	_, err := r.Backlog.Purge(name)
	r.must(err)
}

func (r *rig) delete(name string) {
	_, err := r.Topology.DeleteQueue(name, false, false)
	r.must(err)
}

var persistent = message.Properties{}.WithPersistence()

// publish sends so many messages, and lets properties choose those of each.
func (r *rig) publish(exchange, key string, count, size int, properties func(i int) message.Properties) {
	batch, body := r.NewBatch(), strings.Repeat("x", size)
	defer batch.End()
	for i := range count {
		_, err := batch.Publish(message.New(exchange, key, properties(i), body), false)
		r.must(err)
		r.must(batch.Pace())
	}
}

func plain(int) message.Properties { return persistent }

func transient(int) message.Properties { return message.Properties{} }

func eachPriority(i int) message.Properties { return persistent.WithOctet(message.Priority, byte(i)) }

// lease takes up to so many messages by long poll.
func (r *rig) lease(name string, most int) (receipts []string, err error) {
	leased, err := r.Leases.Receive(context.Background(), name, broker.Poll{Max: most, Invisible: time.Minute})
	for _, one := range leased {
		receipts = append(receipts, one.Receipt)
	}
	return receipts, err
}

// consumer is a queue.Sink that keeps a delivery's Ref and not its message, as a connection does.
type consumer struct {
	subscription *broker.Subscription

	mu   sync.Mutex
	refs []queue.Ref
}

func (c *consumer) Deliver(d queue.Delivery) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refs = append(c.refs, d.Ref)
	return true
}

func (*consumer) Flush()     {}
func (*consumer) Cancelled() {}

func (c *consumer) keep(refs []queue.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refs = append(c.refs, refs...)
}

func (c *consumer) takeRefs() (refs []queue.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	refs, c.refs = c.refs, nil
	return refs
}

func (r *rig) consume(name string, prefetch int) *consumer {
	c := &consumer{}
	r.must(r.Consumers.Consume(name, &queue.Consumer{Sink: c, Prefetch: prefetch}, func(s *broker.Subscription) { c.subscription = s }))
	return c
}

func (r *rig) settle(c *consumer, outcome queue.Outcome, refs []queue.Ref) {
	batch := r.NewBatch()
	batch.Settle(c.subscription, outcome, refs...)
	batch.End()
}

// hangUp cancels a consumer, and ends all its deliveries in one way.
func (r *rig) hangUp(c *consumer, outcome queue.Outcome) {
	r.must(r.Consumers.Cancel(c.subscription))
	r.settle(c, outcome, c.takeRefs())
}
