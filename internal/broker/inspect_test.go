package broker

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/queue"
)

func TestExplainAgreesWithRouting(t *testing.T) {
	r, random := newRig(t, roomyBudget), rand.New(rand.NewPCG(1, 4))
	queues, exchanges := []string{"1", "2", "3", "4"}, []string{"a", "b", "c", "d"}
	for _, name := range queues {
		r.declare(name)
	}
	for range 30 {
		for _, name := range exchanges {
			kind := pick(random, "direct", "fanout", "topic", "headers", "x-consistent-hash", "x-delayed-message")
			arguments := table("x-delayed-type", "topic", "alternate-exchange", pick(random, "", "a", "b", "missing"))
			r.must(errors.Join(r.Topology.DeleteExchange(name, false), r.Topology.DeclareExchange(exchange.Spec{Name: name, Type: kind, Arguments: arguments})))
		}
		for range 9 {
			b := Binding{pick(random, exchanges...), pick(random, queues...), false, pick(random, "1", "2", "*", "1.#"), table("h", random.IntN(2))}
			if random.IntN(3) == 0 {
				b.Destination, b.ToExchange = pick(random, exchanges...), true
			}
			_ = r.Topology.Bind(b) // a consistent hash takes only numbers
		}
		for range 10 {
			headers := table("h", random.IntN(3)).With(stored.Texts(pick(random, "CC", "BCC", "other"), []string{"2"}))
			m := message.New(pick(random, "", "a", "b", "c", "d"), pick(random, "1", "2", "1.2", "9"), message.Properties{}.WithHeaders(headers), "")
			explained, steps, err := r.Topology.Explain(m)
			r.must(err)
			var stepped []string
			for _, step := range steps {
				if step.Kind == exchange.Followed && !step.ToExchange {
					stepped = append(stepped, step.Destination)
				}
			}
			slices.Sort(stepped)
			r.send(m)
			reached := slices.DeleteFunc(slices.Clone(queues), func(name string) bool { return len(r.drain(name)) != 1 })
			if !slices.Equal(explained, reached) || !slices.Equal(slices.Compact(stepped), reached) || len(steps) == 0 {
				t.Fatalf("reached %v, but explained %v by %+v", reached, explained, steps)
			}
		}
	}
}

func TestAPolicysPatternMayLookAheadButNotForEver(t *testing.T) {
	r := newRig(t, roomyBudget)
	long := strings.Repeat("a", 200) + "!"
	r.declare(long)
	r.declare("q.dlq")
	r.setPolicy("p", `^(?!.*\.dlq$)`, "max-length", 1)
	_, err := r.broker.Apply(Definitions{Policies: []Policy{{"/", "p", false, `^(?=a)(a+)+$`, applyToAll, 0, table("max-length", 1)}}})
	if !errors.Is(err, fault.Precondition) {
		t.Fatal(err)
	}
	infos, err := r.broker.Queues("/")
	r.must(err)
	for _, info := range infos {
		if (info.Policy == "p") != (info.Name == long) {
			t.Errorf("%s is under '%s'", info.Name, info.Policy)
		}
	}
}

func TestTotalsAddUpAndOutliveTheirQueue(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q", deadLettersTo("nowhere", "x-max-length", 3, "x-overflow", "reject-publish")...)
	m, lost := message.New("", "q", persistent, "a"), message.New("", "none", persistent, "")
	later := message.New("", "none", withHeaders("x-deliver-in", 1000), "")
	r.must(r.Scheduled.Cancel(ScheduledFilter{}, r.send(later, later, m, m, m, m, lost)[0].Scheduled))
	for _, outcome := range []queue.Outcome{queue.Returned, queue.Acked, queue.Discarded} {
		got, _ := r.get("q")
		r.settle(outcome, got)
	}
	r.advance(time.Second)
	want := Totals{
		Queues:   queue.Totals{Published: 3, Refused: 1, Got: 3, Redelivered: 1, Acked: 1, DeadLettered: queue.Deaths{Rejected: 1}},
		Received: 7, UnroutableDropped: 1, Scheduled: 2, Released: 1, ReleasedUnroutable: 1, Cancelled: 1, DeadLettersDropped: 1,
	}
	for _, ready := range []int64{1, 0} {
		if info, err := r.broker.VHost("/"); err != nil || info.Totals != want || info.Counts != (queue.Counts{Ready: ready}) {
			t.Errorf("%+v, %v", info, err)
		}
		r.must(errorOf(r.Topology.DeleteQueue("q", false, false)))
		want.QueuesDeleted = 1
	}
	if x, err := r.broker.Exchange("/", ""); err != nil || x.PublishedIn != 7 || x.PublishedOut != 3 {
		t.Errorf("%+v, %v", x, err)
	}
}
