package footprint_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// A step of a workload is done to every queue of one group. What one queue leaks
// would vanish in the tolerance, and what a whole group leaks does not.
const (
	groupCount, groupSize = 3, 120
	seeds, steps          = 3, 20
)

type group struct {
	key       string // binds all its queues to the direct exchange
	queues    []string
	consumers []*consumer
	receipts  map[string][]string
}

type workload struct {
	*rig
	random *rand.Rand
	groups []*group
}

func TestTheSharesAccountForTheHeapUnderRandomWorkloads(t *testing.T) {
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &workload{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 0))}
			w.run()
		})
	}
}

func (w *workload) run() {
	w.declare("dead", number("x-max-length", 1000))
	for i := range groupCount {
		g := &group{key: "g" + strconv.Itoa(i)}
		w.declareGroup(g)
		w.groups = append(w.groups, g)
	}
	whenNew := w.compare("when the queues are new")
	for step := range steps {
		g := oneOf(w, w.groups...)
		what := w.step(g)
		w.compare(fmt.Sprintf("after step %d (%s %s)", step, g.key, what))
	}

	for _, g := range w.groups {
		w.hangUpAll(g, queue.Acked)
	}
	w.advance(time.Hour) // Every lease lapses, and every message with a deadline expires.
	for _, g := range w.groups {
		w.purgeAll(g)
	}
	w.purge("dead")
	for range 2 {
		w.advance(time.Minute)
	}
	// Each queue keeps one lane.
	if idle := w.compare("when all are empty and idle"); idle > whenNew+groupCount*groupSize<<10+fixedTolerance {
		w.t.Errorf("the empty queues have grown from %d KiB to %d KiB", whenNew>>10, idle>>10)
	}

	for _, g := range w.groups {
		w.fill(g)
		w.consumeAll(g)
		w.leaseAll(g)
		w.deleteAll(g)
	}
	w.delete("dead")
	w.compare("when all are deleted")
	if _, charged := w.measure(); charged != 0 {
		for _, share := range w.broker.Shares().All() {
			w.t.Errorf("%s: %d bytes", share.Name, share.Used())
		}
		w.t.Errorf("the shares have %d bytes more than at the start", charged)
	}
}

func oneOf[T any](w *workload, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *workload) declareGroup(g *group) {
	arguments := []message.Field{number("x-max-priority", oneOf(w, 1, 10, 255))}
	arguments = append(arguments, oneOf(w,
		nil,
		[]message.Field{number("x-message-ttl", 90_000)},
		[]message.Field{text("x-delayed-retry-type", "all"), number("x-delayed-retry-min", 30_000)},
		[]message.Field{number("x-max-length", 200), text("x-dead-letter-exchange", ""), text("x-dead-letter-routing-key", "dead")},
	)...)
	g.queues, g.receipts = nil, map[string][]string{}
	for i := range groupSize {
		name := g.key + "." + strconv.Itoa(i)
		w.declare(name, arguments...)
		w.bind(name, g.key)
		g.queues = append(g.queues, name)
	}
}

func (w *workload) step(g *group) (what string) {
	outcome := oneOf(w, queue.Acked, queue.Acked, queue.Failed, queue.Discarded)
	switch w.random.IntN(12) {
	case 0, 1, 2:
		return w.fill(g)
	case 3:
		// A burst that is over leaves whatever was sized for it.
		for _, each := range w.groups {
			w.purgeAll(each)
			w.publish(direct, each.key, 250, 16, transient)
			w.purgeAll(each)
			w.publish(direct, each.key, 1, 16, transient)
		}
		return "and all others have a burst, then a trickle"
	case 4:
		w.purgeAll(g)
		return "is purged"
	case 5:
		w.consumeAll(g)
		return "is consumed"
	case 6:
		for _, c := range g.consumers {
			refs := c.takeRefs()
			// The first stays unacked, and pins its chunk.
			w.settle(c, outcome, refs[min(1, len(refs)):])
			c.keep(refs[:min(1, len(refs))])
		}
		return "settles most deliveries"
	case 7:
		w.hangUpAll(g, outcome)
		return "loses its consumers"
	case 8:
		w.leaseAll(g)
		return "is leased"
	case 9:
		for name, receipts := range g.receipts {
			_, err := w.Leases.Settle(name, receipts, outcome)
			w.must(err)
		}
		clear(g.receipts)
		return "settles its leases"
	case 10:
		w.advance(time.Duration(w.random.IntN(100)) * time.Second)
		return "waits"
	default:
		w.deleteAll(g)
		w.declareGroup(g)
		return "is deleted and declared"
	}
}

func (w *workload) fill(g *group) (what string) {
	base := oneOf(w, persistent, persistent, message.Properties{})
	switch w.random.IntN(4) {
	case 0:
		w.publishToEach(g, 40, 16, func(i int) message.Properties { return base.WithOctet(message.Priority, byte(i)) })
		return "gets many priorities"
	case 1:
		w.publishToEach(g, 30, 200, func(int) message.Properties {
			return base.WithText(message.Expiration, strconv.Itoa(1000*w.random.IntN(200)))
		})
		return "gets mixed times to live"
	case 2:
		w.publishToEach(g, 1, 70_000, func(int) message.Properties { return base })
		return "gets large bodies"
	default:
		w.publish(direct, g.key, 4, 200_000, func(int) message.Properties { return base })
		return "gets shared bodies"
	}
}

func (w *workload) publishToEach(g *group, count, size int, properties func(int) message.Properties) {
	for _, name := range g.queues {
		w.publish("", name, count, size, properties)
	}
}

func (w *workload) purgeAll(g *group) {
	for _, name := range g.queues {
		w.purge(name)
	}
}

func (w *workload) consumeAll(g *group) {
	prefetch := oneOf(w, 1, 50)
	for _, name := range g.queues {
		g.consumers = append(g.consumers, w.consume(name, prefetch))
	}
}

func (w *workload) hangUpAll(g *group, outcome queue.Outcome) {
	for _, c := range g.consumers {
		w.hangUp(c, outcome)
	}
	g.consumers = nil
}

func (w *workload) leaseAll(g *group) {
	for _, name := range g.queues {
		receipts, err := w.lease(name, 20)
		w.must(err)
		g.receipts[name] = append(g.receipts[name], receipts[:len(receipts)/2]...) // The others lapse.
	}
}

// deleteAll deletes the queues under their consumers and leases.
func (w *workload) deleteAll(g *group) {
	for _, name := range g.queues {
		w.delete(name)
	}
	w.hangUpAll(g, queue.Failed)
}
