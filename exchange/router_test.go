package exchange

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

var sample = message.New("", "", message.Properties{}.WithHeaders(table("colour", "red")), "")

// route takes the routing key and any CC keys, separated by spaces.
func (v *vhost) route(from, keys string) []string {
	v.router.Route(v.Graph, v.exchange(from), sample, strings.Split(keys, " "), false)
	return v.router.Queues
}

func (v *vhost) expectRoute(from, keys string, want ...string) {
	v.t.Helper()
	expectSame(v.t, fmt.Sprintf("from %q with %q", from, keys), v.route(from, keys), want)
}

func (v *vhost) bindQueues(source, key string, count int) (queues []string) {
	for i := range count {
		queues = append(queues, v.bind(source, fmt.Sprint("q", i), key).Destination.Name)
	}
	return queues
}

func TestDefaultExchangeRoutesByQueueName(t *testing.T) {
	v := newVhost(t)
	v.expectRoute("", "q1", "q1")
	v.expectRoute("", "missing")
	v.expectRoute("", "missing q1 q2 q1", "q1", "q2")
}

func TestEachTypeRoutesItsOwnWay(t *testing.T) {
	for _, c := range []struct {
		kind, keys string
		want       []string
	}{
		{"direct", "a.b", []string{"q-exact"}},
		{"direct", "A.B", nil},
		{"direct", "none a.b a.* a.b", []string{"q-exact", "q-wild"}},
		{"fanout", "none", []string{"q-exact", "q-wild"}},
		{"topic", "a.c", []string{"q-wild"}},
		{"topic", "none a.c a.b", []string{"q-exact", "q-wild"}},
		{"headers", "a.*", []string{"q-exact"}},
	} {
		v := newVhost(t)
		v.declare(c.kind, c.kind)
		v.declare("delayed "+c.kind, "x-delayed-message", "x-delayed-type", c.kind)
		for _, x := range []string{c.kind, "delayed " + c.kind} {
			v.bind(x, "q-exact", "a.b", "colour", "red")
			v.bind(x, "q-wild", "a.*", "colour", "blue")
			v.expectRoute(x, c.keys, c.want...)
		}
	}
}

func TestConsistentHashUsesTheKeyOrItsHeader(t *testing.T) {
	v := newVhost(t)
	v.declare("by-key", "x-consistent-hash")
	v.declare("by-header", "x-consistent-hash", "hash-header", "colour")
	for x, want := range map[string]int{"by-key": 4, "by-header": 1} {
		v.bindQueues(x, "1", 4)
		used := map[string]bool{}
		for i := range 100 {
			used[strings.Join(v.route(x, fmt.Sprint(i, " cc")), "+")] = true
		}
		if len(used) != want {
			t.Errorf("%s used %v, want %d queues", x, used, want)
		}
	}
}

func TestAQueueGetsOneCopyByAnyNumberOfPaths(t *testing.T) {
	for _, width := range []int{1, 20, 1000} {
		v := newVhost(t)
		v.declareSpec(Spec{Name: "inner", Type: "fanout", Internal: true})
		v.bind("amq.topic", "inner", "#")
		v.bind("inner", "amq.topic", "")
		v.bind("inner", "inner", "")
		v.bindQueues("amq.topic", "*", width)
		v.bindQueues("amq.topic", "k", width)
		v.expectRoute("amq.topic", "k", v.bindQueues("inner", "", 2*width)...)
		v.expectRoute("", "q", "q")
	}
}

func TestAlternates(t *testing.T) {
	v := newVhost(t)
	v.declare("x", "direct", "alternate-exchange", "second")
	v.declare("second", "direct", "alternate-exchange", "third")
	v.declare("empty", "fanout")
	v.bind("x", "q-own", "own")
	v.bind("x", "empty", "nowhere")
	v.bind("second", "q-second", "second")
	v.expectRoute("x", "other")

	v.declare("third", "fanout")
	v.bind("third", "q-third", "")
	v.expectRoute("x", "own", "q-own")
	v.expectRoute("x", "second", "q-second")
	v.expectRoute("x", "other", "q-third")
	v.expectRoute("x", "second own", "q-own")
	v.expectRoute("x", "nowhere")

	// Each exchange on the way is judged by its own bindings, even where those
	// lead to a queue that the message has reached already.
	v.bind("amq.fanout", "q-own", "")
	v.bind("amq.fanout", "x", "")
	v.expectRoute("amq.fanout", "other", "q-own", "q-third")
	v.expectRoute("amq.fanout", "own", "q-own")

	v.delete("third")
	v.declare("third", "fanout", "alternate-exchange", "x")
	v.expectRoute("x", "other")

	v.declare("to-default", "direct", "alternate-exchange", "")
	v.expectRoute("to-default", "q-own")
}

func TestADelayedMessageStopsAtDelayedExchanges(t *testing.T) {
	v := newVhost(t)
	v.declare("later", "x-delayed-message", "x-delayed-type", "direct", "alternate-exchange", "amq.topic")
	v.bind("later", "q-later", "k")
	v.bind("amq.topic", "q-alternate", "#")
	v.bind("amq.fanout", "q-now", "")
	v.bind("amq.fanout", "later", "one")
	v.bind("amq.fanout", "later", "two")
	for _, c := range []struct {
		from, key        string
		delayed          bool
		queues, delaying []string
	}{
		{"later", "k", true, nil, []string{"later"}},
		{"later", "k", false, []string{"q-later"}, nil},
		{"later", "other", true, nil, []string{"later"}},
		{"later", "other", false, []string{"q-alternate"}, nil},
		{"amq.fanout", "k", true, []string{"q-now"}, []string{"later"}},
		{"", "q-now", true, []string{"q-now"}, nil},
		{"amq.fanout", "k", false, []string{"q-now", "q-later"}, nil},
	} {
		v.router.Route(v.Graph, v.exchange(c.from), sample, []string{c.key}, c.delayed)
		var delaying []string
		for _, x := range v.router.Delaying {
			delaying = append(delaying, x.Name)
		}
		expectSame(t, fmt.Sprintf("queues of %+v", c), v.router.Queues, c.queues)
		expectSame(t, fmt.Sprintf("delaying of %+v", c), delaying, c.delaying)
	}
}

// Celery spells a delay in binary, a word for each of 28 levels. A level keeps
// the message for its share of the time on a 1, and passes it down on a 0.
func TestCeleryDelayLevels(t *testing.T) {
	const levels = 28
	v := newVhost(t)
	below := "delivery"
	v.declare(below, "topic")
	v.bind(below, "q-tasks", "#.tasks")
	for level := range levels {
		x, higherBits := fmt.Sprint("level", level), strings.Repeat("*.", levels-1-level)
		v.declare(x, "topic")
		v.bind(x, fmt.Sprint("q", level), higherBits+"1.#")
		v.bind(x, below, higherBits+"0.#")
		below = x
	}
	key := strings.Repeat("0.", levels-3) + "1.1.0.tasks"
	v.expectRoute("level27", key, "q2")
	v.expectRoute("level1", key, "q1")
	v.expectRoute("level0", key, "q-tasks")
}

// everyPath returns a vhost in which "all" leads through each type of exchange.
func everyPath(t testing.TB, width int) *vhost {
	v := newVhost(t)
	v.declare("all", "direct", "alternate-exchange", "amq.fanout")
	v.declare("hash", "x-consistent-hash", "hash-header", "colour")
	v.declare("later", "x-delayed-message", "x-delayed-type", "fanout")
	for _, x := range []string{"amq.direct", "amq.topic", "amq.headers", "hash", "later"} {
		v.bind("amq.fanout", x, "")
		v.bindQueues(x, "1", width)
	}
	v.bind("amq.topic", "q0", "#.#.1.#")
	v.bind("amq.headers", "q0", "", "colour", "red")
	return v
}

func TestRouteDoesNotAllocate(t *testing.T) {
	// A collection between two routes may take wide scratch, as it is meant to.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for _, width := range []int{1, 50, 2000} {
		v := everyPath(t, width)
		all, keys := v.exchange("all"), []string{"q0", "1", "q1"}
		routes := func() {
			v.router.Route(v.Graph, v.exchange(""), sample, keys[:1], false)
			v.router.Route(v.Graph, v.exchange(""), sample, keys, false)
			v.router.Route(v.Graph, all, sample, keys, true)
		}
		routes()
		if allocations := testing.AllocsPerRun(20, routes); allocations > 0 || len(v.router.Queues) != width {
			t.Errorf("width %d: %v allocations to reach %d queues", width, allocations, len(v.router.Queues))
		}
	}
}

func TestAnIdleRouterLetsGoOfWideScratch(t *testing.T) {
	v := newVhost(t)
	queues := v.bindQueues("amq.fanout", "", 10*narrowRoute)
	v.bind("amq.direct", "q", "k")
	v.expectRoute("amq.fanout", "", queues...)
	v.expectRoute("amq.direct", "k", "q")

	runtime.GC()
	if r := &v.router; r.kept != nil || r.lent.Value() != nil || cap(r.Queues) > narrowRoute {
		t.Error("the router still holds the memory of its wide route")
	}
	v.expectRoute("amq.fanout", "", queues...)
}

// Under the race detector, this shows that routing writes nothing shared.
func TestRoutesRunTogether(t *testing.T) {
	const width = 20
	v := everyPath(t, width)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			var router Router[string]
			for range 100 {
				router.Route(v.Graph, v.exchange("all"), sample, []string{"1"}, false)
				if len(router.Queues) != width {
					t.Errorf("reached %d queues, want %d", len(router.Queues), width)
				}
			}
		})
	}
	group.Wait()
}

func BenchmarkRoute(b *testing.B) {
	for _, c := range []struct {
		name, from string
		width      int
	}{
		{"default", "", 1},
		{"direct", "amq.direct", 1},
		{"topic", "amq.topic", 1},
		{"fanout/20", "amq.fanout", 20},
		{"fanout/100000", "amq.fanout", 100_000},
	} {
		b.Run(c.name, func(b *testing.B) {
			v, keys := newVhost(b), []string{"q0"}
			if c.from != "" {
				v.bindQueues(c.from, keys[0], c.width)
			}
			from := v.exchange(c.from)
			b.ReportAllocs()
			for b.Loop() {
				v.router.Route(v.Graph, from, sample, keys, false)
			}
		})
	}
}
