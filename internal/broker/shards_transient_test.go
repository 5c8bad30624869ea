package broker

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// mixedQueues are declared both durable and not. Their dead letters go to the queue "dead".
var mixedQueues = map[string][]any{
	"plain":    nil,
	"priority": {"x-max-priority", 3},
	"keys":     {"x-key-concurrency", 1},
	"window":   {"x-deduplication-window", 3_600_000},
	"held ids": {"x-message-deduplication", true},
	"retries":  {"x-retry-delay", 1000},
}

// mixedTraffic is a client with messages of both modes, whose calls depend only on a seed.
type mixedTraffic struct {
	*rig
	random *rand.Rand
	queues []string
	sent   int
}

func (m *mixedTraffic) declareAll() {
	m.declare("dead")
	m.must(m.Topology.DeclareExchange(exchange.Spec{Name: "all", Type: "fanout"}))
	for kind, arguments := range mixedQueues {
		for _, durable := range []bool{false, true} {
			spec := queue.Spec{Name: fmt.Sprint(kind, " ", durable), Durable: durable, Arguments: table(deadLettersTo("dead", arguments...)...)}
			_, err := m.Topology.DeclareQueue(spec)
			m.must(err)
			m.must(m.Topology.Bind(Binding{Source: "all", Destination: spec.Name}))
			m.queues = append(m.queues, spec.Name)
		}
	}
	slices.Sort(m.queues)
}

func (m *mixedTraffic) publishOne() {
	m.sent++
	key := fmt.Sprint("k", m.random.IntN(3))
	properties := message.Properties{}.WithOctet(message.Priority, byte(m.random.IntN(3))).
		WithHeaders(table("x-key", key, queue.DeduplicationHeader, m.random.IntN(150)))
	if m.random.IntN(3) == 0 {
		properties = properties.WithPersistence()
	}
	if m.random.IntN(4) == 0 {
		properties = properties.WithText(message.Expiration, fmt.Sprint(1000*(1+m.random.IntN(20))))
	}
	m.send(message.New("all", "", properties, padded(fmt.Sprint(key, "-", m.sent), pick(m.random, 10, 10, 3000))))
}

// run leaves nothing unacked, as clients that are disconnected do.
func (m *mixedTraffic) run() {
	for range 12 {
		for range 10 {
			m.publishOne()
		}
		m.advance(time.Duration(m.random.IntN(500)) * time.Millisecond)
	}
	// Which message a queue gives out next may differ after a move, so only the first run takes any.
	for _, name := range m.queues {
		var out []Got
		for i := 0; i < 6 && m.sent <= 120; i++ {
			if got, ok := m.get(name); ok {
				out = append(out, got)
			}
			m.quiesce()
		}
		for _, got := range out {
			m.settle(pick(m.random, queue.Acked, queue.Returned, queue.Discarded, queue.Failed, queue.Interrupted), got)
			m.quiesce()
		}
	}
}

func (m *mixedTraffic) state() (lines []string) {
	for _, name := range append(m.queues, "dead") {
		info := m.info(name)
		lines = append(lines, fmt.Sprintf("%s, durable %t: %+v", name, info.Durable, info.Counts))
	}
	return lines
}

// contents has each queue's messages in order, or each key's where the order among keys is free.
func (m *mixedTraffic) contents() (lines []string) {
	for _, name := range append(m.queues, "dead") {
		all := m.drainAtRest(name)
		ids := idsOf(all)
		switch {
		case name == "dead":
			slices.Sort(ids)
		case strings.HasPrefix(name, "keys"):
			slices.SortStableFunc(ids, func(a, b string) int { return strings.Compare(a[:2], b[:2]) })
		default:
			for i, got := range all {
				ids[i] += fmt.Sprint(" ", got.Redelivered)
			}
		}
		lines = append(lines, fmt.Sprintf("%s: %q", name, ids))
	}
	return lines
}

func TestAMoveChangesNothingOfWhatIsTransient(t *testing.T) {
	for seed := range seeds(6) {
		history := func(route ...int) (lines []string) {
			model := &rig{t: t, budget: []int64{roomyBudget, 64 << 10, tinyBudget}[seed%3]}
			model.clock.Store(startOfTests.UnixNano())
			p := newPair(model, newDisk(vfs.NewCrashableMem()))
			defer p.close()
			m := &mixedTraffic{rig: p.first.connect(), random: rand.New(rand.NewPCG(seed, 0))}
			m.declareAll()
			for _, to := range route {
				m.run()
				if p.shard(to).rig != m.rig {
					p.shard(to).clock.Store(m.clock.Load())
					p.move(to)
					m.rig = p.shard(to).connect()
				}
				lines = append(lines, m.state()...)
			}
			m.advance(5 * time.Second)
			return slices.Concat(lines, m.state(), m.contents(), m.state())
		}
		want := history(0, 0)
		for i, got := range history(1, 0) {
			if got != want[i] {
				t.Fatalf("seed %d, line %d: with moves\n%s\nand without\n%s", seed, i, got, want[i])
			}
		}
	}
}

func TestWhatWasTransientBeforeAMoveEndsAtTheNextStart(t *testing.T) {
	p := newEmptyPair(t)
	r := p.first.connect()
	r.declare("durable")
	_, err := r.Topology.DeclareQueue(queue.Spec{Name: "passing"})
	r.must(err)
	r.must(r.Topology.Bind(Binding{Source: "amq.fanout", Destination: "passing"}))
	r.send(message.New("", "durable", message.Properties{}, "transient"), message.New("", "durable", persistent, "persistent"),
		message.New("", "passing", persistent, "in a queue that is not durable"))
	p.move(1)
	if d := p.second.broker.Export(); len(d.Queues) != 1 || len(d.Bindings) != 0 {
		t.Errorf("the target exports %+v", d)
	}

	p.close()
	p = pairFrom(t, newDisk(vfs.NewCrashableMem()), startOfTests.UnixNano(), p.commits...)
	r = p.second.connect()
	if _, exists := r.counts("passing"); exists {
		t.Error("a queue that is not durable has outlasted a restart")
	}
	r.wantDrained("durable", "persistent")
	_, err = r.Topology.DeleteQueue("durable", false, false)
	r.must(err)
	p.wantNothingLeftIn(1)
}

func TestAMoveThatIsGivenUpLeavesTheSourceWorking(t *testing.T) {
	p := newEmptyPair(t)
	r := p.first.connect()
	r.declare("dead")
	r.declare("q", deadLettersTo("dead", "x-message-ttl", 1000)...)
	r.send(message.New("", "q", message.Properties{}, "expires"))
	moving := p.beginMove(1)
	p.copy(moving)
	p.endMove(moving, 0)
	r = p.first.connect()
	r.advance(2 * time.Second)
	r.wantDrained("dead", "expires")
	p.wantNothingLeftIn(1)
}

func TestAMoveEndsAnAutoDeleteQueueOnlyIfThatIsNotDurable(t *testing.T) {
	for _, durable := range []bool{false, true} {
		p := newEmptyPair(t)
		r := p.first.connect()
		_, err := r.Topology.DeclareQueue(queue.Spec{Name: "q", Durable: durable, AutoDelete: true})
		r.must(err)
		consumer, err := r.consume("q", queue.Consumer{})
		r.must(err)
		moving := p.beginMove(1)
		r.must(r.Consumers.Cancel(consumer.from))
		p.endMove(moving, p.copy(moving))
		if _, exists := p.second.connect().counts("q"); exists != durable {
			t.Errorf("durable %t: the queue exists: %t", durable, exists)
		}
	}
}
