package exchange

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// vhost is a graph in which a queue is its name, and every name that starts
// with q is a queue.
type vhost struct {
	*Graph[string]
	t      testing.TB
	router Router[string]
}

func newVhost(t testing.TB) *vhost {
	return &vhost{t: t, Graph: NewGraph("/", func(name string) (string, bool) { return name, isQueue(name) })}
}

func isQueue(name string) bool { return strings.HasPrefix(name, "q") }

// table builds a table of strings from alternating names and values.
func table(pairs ...string) message.Table {
	var fields []message.Field
	for pair := range slices.Chunk(pairs, 2) {
		fields = append(fields, message.Field{Name: pair[0], Value: message.String(pair[1])})
	}
	return message.NewTable(fields...)
}

func (v *vhost) must(err error) {
	if err != nil {
		v.t.Helper()
		v.t.Fatal(err)
	}
}

func (v *vhost) declare(name, kind string, arguments ...string) {
	v.declareSpec(Spec{Name: name, Type: kind, Arguments: table(arguments...)})
}

func (v *vhost) declareAutoDelete(names ...string) {
	for _, name := range names {
		v.declareSpec(Spec{Name: name, Type: "fanout", AutoDelete: true})
	}
}

func (v *vhost) declareSpec(spec Spec) {
	_, _, err := v.Declare(spec)
	v.must(err)
}

func (v *vhost) exchange(name string) *Exchange[string] {
	x, err := v.Lookup(name)
	v.must(err)
	return x
}

func (v *vhost) destination(name string) Destination[string] {
	if isQueue(name) {
		return Destination[string]{Name: name, Queue: name}
	}
	return Destination[string]{Name: name, Exchange: v.exchange(name)}
}

func (v *vhost) bind(source, to, key string, arguments ...string) *Binding[string] {
	b, _, err := v.Bind(v.exchange(source), v.destination(to), key, table(arguments...))
	v.must(err)
	return b
}

func (v *vhost) unbind(source, to, key string, arguments ...string) Removed[string] {
	removed, err := v.Unbind(v.exchange(source), v.destination(to), key, table(arguments...))
	v.must(err)
	return whole(removed)
}

func (v *vhost) delete(name string) Removed[string] {
	removed, err := v.Delete(name, false)
	v.must(err)
	return whole(removed)
}

func whole(r *Removal[string]) Removed[string] {
	removed, _ := r.Next(math.MaxInt)
	return removed
}

// expectRemoved takes exchanges by name and bindings as source>destination.
func (v *vhost) expectRemoved(removed Removed[string], want ...string) {
	v.t.Helper()
	var got []string
	for _, x := range removed.Exchanges {
		got = append(got, x.Name)
	}
	for _, b := range removed.Bindings {
		got = append(got, b.Source.Name+">"+b.Destination.Name)
	}
	expectSame(v.t, "removed", got, want)
}

// expectSame compares two lists in any order.
func expectSame(t testing.TB, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

func expectRefusal(t *testing.T, err error, kind fault.Kind, text string) {
	t.Helper()
	if !errors.Is(err, kind) || err.Error() != text {
		t.Errorf("got %v, want %s: %s", err, kind, text)
	}
}

const onDefault = "operation not permitted on the default exchange"

func TestBuiltInExchanges(t *testing.T) {
	v := newVhost(t)
	for name, kind := range map[string]string{
		"amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic", "amq.headers": "headers", "amq.match": "headers",
	} {
		x, created, err := v.Declare(Spec{Name: name, Type: kind, Durable: true})
		if err != nil || created || x != v.exchange(name) {
			t.Errorf("redeclaring %s: created is %v, error %v", name, created, err)
		}
	}
	if x := v.exchange(""); x.Type != "direct" || !x.Durable {
		t.Errorf("the default exchange is %+v", x.Spec)
	}
	_, err := v.Lookup("x")
	expectRefusal(t, err, fault.NotFound, "no exchange 'x' in vhost '/'")
}

func TestDeclareRefusals(t *testing.T) {
	number := func(name string) message.Table {
		return message.NewTable(message.Field{Name: name, Value: message.Int(1)})
	}
	const noDelayedType = "Invalid argument, 'x-delayed-type' must be an existing exchange type"
	for _, c := range []struct {
		spec Spec
		kind fault.Kind
		text string
	}{
		{Spec{Type: "direct", Durable: true}, fault.AccessRefused, onDefault},
		{Spec{Name: "amq.x", Type: "direct"}, fault.AccessRefused, "exchange name 'amq.x' contains reserved prefix 'amq.*'"},
		{Spec{Name: "x", Type: "t"}, fault.Precondition, "unknown exchange type 't'"},
		{Spec{Name: "amq.direct", Type: "t"}, fault.Precondition, "unknown exchange type 't'"},
		{Spec{Name: "x", Type: "direct", Arguments: number("alternate-exchange")}, fault.Precondition,
			"invalid arg 'alternate-exchange' for exchange 'x' in vhost '/': expected a string, received '1'"},
		{Spec{Name: "x", Type: "x-consistent-hash", Arguments: number("hash-header")}, fault.Precondition,
			"invalid arg 'hash-header' for exchange 'x' in vhost '/': expected a string, received '1'"},
		{Spec{Name: "x", Type: "x-delayed-message"}, fault.Precondition, noDelayedType},
		{Spec{Name: "x", Type: "x-delayed-message", Arguments: number("x-delayed-type")}, fault.Precondition, noDelayedType},
		{Spec{Name: "x", Type: "x-delayed-message", Arguments: table("x-delayed-type", "t")}, fault.Precondition, noDelayedType},
		{Spec{Name: "x", Type: "x-delayed-message", Arguments: table("x-delayed-type", "x-delayed-message")}, fault.Precondition,
			"Invalid argument, 'x-delayed-message' can't be used for 'x-delayed-type'"},
	} {
		v := newVhost(t)
		_, _, err := v.Declare(c.spec)
		expectRefusal(t, err, c.kind, c.text)
		if len(v.exchanges) != len(builtIn) {
			t.Errorf("%+v was refused, and kept", c.spec)
		}
	}
}

func TestRedeclare(t *testing.T) {
	v := newVhost(t)
	original := Spec{Name: "x", Type: "x-delayed-message", Arguments: table("x-delayed-type", "topic", "alternate-exchange", "a")}
	first, created, err := v.Declare(original)
	if err != nil || !created {
		t.Fatalf("created is %v, error %v", created, err)
	}

	same := original
	same.Arguments = table("alternate-exchange", "a", "unknown", "ignored", "x-delayed-type", "topic")
	if x, created, err := v.Declare(same); x != first || created || err != nil {
		t.Errorf("an equivalent declaration: created is %v, error %v", created, err)
	}

	for _, c := range []struct {
		argument, received, current string
		change                      func(*Spec)
	}{
		{"type", "'topic'", "'x-delayed-message'", func(s *Spec) { s.Type = "topic" }},
		{"durable", "'true'", "'false'", func(s *Spec) { s.Durable = true }},
		{"auto_delete", "'true'", "'false'", func(s *Spec) { s.AutoDelete = true }},
		{"internal", "'true'", "'false'", func(s *Spec) { s.Internal = true }},
		{"alternate-exchange", "none", "'a'", func(s *Spec) { s.Arguments = table("x-delayed-type", "topic") }},
		{"x-delayed-type", "'direct'", "'topic'", func(s *Spec) {
			s.Arguments = table("x-delayed-type", "direct", "alternate-exchange", "a")
		}},
	} {
		spec := original
		c.change(&spec)
		_, _, err := v.Declare(spec)
		expectRefusal(t, err, fault.Precondition, fmt.Sprintf(
			"inequivalent arg '%s' for exchange 'x' in vhost '/': received %s but current is %s", c.argument, c.received, c.current))
	}
}

func TestDeleteRefusals(t *testing.T) {
	v := newVhost(t)
	v.declare("x", "direct")
	v.declare("y", "direct")
	v.bind("x", "y", "")

	_, err := v.Delete("", false)
	expectRefusal(t, err, fault.AccessRefused, onDefault)
	_, err = v.Delete("amq.topic", false)
	expectRefusal(t, err, fault.AccessRefused, "deletion of system exchange 'amq.topic' in vhost '/' not allowed")
	_, err = v.Delete("x", true)
	expectRefusal(t, err, fault.Precondition, "exchange 'x' in vhost '/' in use")

	removed, err := v.Delete("y", true) // a binding to an exchange is no use of it
	v.must(err)
	v.expectRemoved(whole(removed), "y", "x>y")
}

func TestDeleteTakesTheBindingsBothWays(t *testing.T) {
	v := newVhost(t)
	v.declare("x", "fanout")
	v.bind("amq.fanout", "x", "")
	v.bind("amq.fanout", "q2", "")
	v.bind("x", "x", "")
	v.bind("x", "q1", "")
	v.expectRemoved(v.delete("x"), "x", "amq.fanout>x", "x>x", "x>q1")
	v.expectRemoved(v.delete("x"))

	v.declare("x", "fanout")
	v.expectRoute("x", "")
	v.bind("x", "q3", "")
	v.expectRoute("amq.fanout", "", "q2")
}

func TestBindRefusals(t *testing.T) {
	v := newVhost(t)
	for _, ends := range [][2]string{{"", "q"}, {"", "amq.direct"}, {"amq.direct", ""}} {
		_, _, err := v.Bind(v.exchange(ends[0]), v.destination(ends[1]), "", table())
		expectRefusal(t, err, fault.AccessRefused, onDefault)
		_, err = v.Unbind(v.exchange(ends[0]), v.destination(ends[1]), "", table())
		expectRefusal(t, err, fault.AccessRefused, onDefault)
	}

	v.declare("hash", "x-consistent-hash")
	_, _, err := v.Bind(v.exchange("hash"), v.destination("q"), "a", table())
	expectRefusal(t, err, fault.Precondition, `The binding key must be an integer: "a"`)
	_, _, err = v.Bind(v.exchange("amq.headers"), v.destination("q"), "", table("x-match", "a"))
	expectRefusal(t, err, fault.Precondition, `Invalid x-match field value "a"; expected all, any, all-with-x, or any-with-x`)
	v.expectRemoved(whole(v.RemoveQueue("q")))
}

func TestABindingIsItsEndsKeyAndArguments(t *testing.T) {
	v := newVhost(t)
	first := v.bind("amq.direct", "q", "k", "a", "1", "b", "2")
	if b, created, err := v.Bind(v.exchange("amq.direct"), v.destination("q"), "k", table("b", "2", "a", "1")); b != first || created || err != nil {
		t.Fatalf("binding again: created is %v, error %v", created, err)
	}
	if _, created, err := v.Bind(v.exchange("amq.direct"), v.destination("q"), "k", table()); !created || err != nil {
		t.Fatalf("binding with other arguments: created is %v, error %v", created, err)
	}

	v.expectRemoved(v.unbind("amq.direct", "q", "other"))
	v.expectRemoved(v.unbind("amq.direct", "q", "k", "a", "1"))
	v.expectRemoved(v.unbind("amq.direct", "q", "k", "b", "2", "a", "1"), "amq.direct>q")
	v.expectRoute("amq.direct", "k", "q")
	v.expectRemoved(v.unbind("amq.direct", "q", "k"), "amq.direct>q")
	v.expectRoute("amq.direct", "k")
}

func TestAutoDeleteFollowsTheLastOutgoingBinding(t *testing.T) {
	v := newVhost(t)
	v.declareAutoDelete("a", "b", "c", "never-bound")
	v.expectRemoved(v.unbind("never-bound", "q1", ""))

	v.bind("amq.fanout", "a", "")
	v.bind("a", "b", "")
	v.bind("b", "q1", "")
	v.bind("b", "q2", "")
	v.bind("c", "never-bound", "")
	v.expectRemoved(v.unbind("b", "q1", ""), "b>q1")
	v.expectRemoved(whole(v.RemoveQueue("q2")), "b>q2", "b", "a>b", "a", "amq.fanout>a")
	v.expectRemoved(v.unbind("c", "never-bound", ""), "c>never-bound", "c")
	v.exchange("never-bound")
}

func TestBindingsThatAwaitRemovalAreNeitherFollowedNorListed(t *testing.T) {
	for _, kind := range []string{"direct", "fanout", "topic", "headers", "x-consistent-hash"} {
		v := newVhost(t)
		v.declare("x", kind, "alternate-exchange", "amq.fanout")
		v.declare("y", "fanout")
		v.bind("amq.fanout", "q-alternate", "")
		v.bind("x", "q1", "1000")
		v.bind("x", "y", "1000")
		v.bind("y", "q2", "")
		removals := []*Removal[string]{v.RemoveQueue("q1"), v.RemoveExchange(v.exchange("y"))}
		v.expectRoute("x", "1000", "q-alternate")
		steps := v.Explain(v.exchange("x"), message.New("x", "1000", message.Properties{}, ""), []string{"1000"})()
		if len(steps) != 3 || steps[0] != (Step{Kind: Unmatched, Exchange: "x"}) {
			t.Errorf("%s: the steps are %+v", kind, steps)
		}
		v.bind("x", "q3", "1000")
		v.expectRoute("x", "1000", "q3")
		v.expectRemoved(Removed[string]{Bindings: slices.Collect(v.Bindings().All)}, "amq.fanout>q-alternate", "x>q3")
		v.expectRemoved(Removed[string]{Bindings: slices.Collect(v.BindingsTo(v.destination("q2")).All)})

		if removed, done := removals[1].Next(1); done || len(removed.Bindings) != 1 {
			t.Errorf("%s: asked for one binding of two, got %d, and done is %v", kind, len(removed.Bindings), done)
		}
		v.expectRemoved(whole(removals[0]), "x>q1")
		v.expectRemoved(whole(removals[1]), "y>q2")
	}
}

func TestAutoDeleteCascadesRoundALongCycle(t *testing.T) {
	const length = 10_000
	v := newVhost(t)
	for i := range length {
		v.declareAutoDelete(fmt.Sprint("x", i))
	}
	for i := range length {
		v.bind(fmt.Sprint("x", i), fmt.Sprint("x", (i+1)%length), "")
	}
	v.expectRoute("x0", "")
	if removed := v.delete("x0"); len(removed.Exchanges) != length || len(removed.Bindings) != length {
		t.Errorf("removed %d exchanges and %d bindings", len(removed.Exchanges), len(removed.Bindings))
	}
}

// The broker stores only what the graph reports, so a ledger of those reports
// must be enough to predict every route.
func TestReportedChangesPredictEveryRoute(t *testing.T) {
	for seed := range uint64(50) {
		v, random := newVhost(t), rand.New(rand.NewPCG(seed, 0))
		name := func(prefix string, n int) string { return fmt.Sprint(prefix, random.IntN(n)) }
		ledger := map[*Binding[string]]bool{}
		record := func(removed Removed[string]) {
			for _, b := range removed.Bindings {
				if !ledger[b] {
					t.Fatalf("seed %d: a binding was removed twice", seed)
				}
				delete(ledger, b)
			}
		}
		someExchange := func() string {
			x := name("x", 10)
			if v.exchanges[x] == nil {
				v.declareSpec(Spec{Name: x, Type: "direct", AutoDelete: random.IntN(2) == 0,
					Arguments: table("alternate-exchange", name("x", 20))})
			}
			return x
		}
		for range 400 {
			source, to, key := someExchange(), name("q", 15), name("k", 2)
			if random.IntN(3) == 0 {
				to = someExchange()
			}
			expectSame(t, fmt.Sprint("seed ", seed), v.route(source, key), v.predict(ledger, source, key, map[string]bool{}))
			switch action := random.IntN(30); {
			case action == 0:
				record(v.delete(source))
			case action == 1:
				record(whole(v.RemoveQueue(name("q", 15))))
			case action < 15:
				record(v.unbind(source, to, key))
			default:
				ledger[v.bind(source, to, key)] = true
			}
		}
		for i := range 10 {
			record(v.delete(fmt.Sprint("x", i)))
		}
		if left := len(ledger) + len(v.bindings) + len(v.incoming) + len(v.gone); left > 0 {
			t.Fatalf("seed %d: %d entries outlived their exchanges", seed, left)
		}
	}
}

// predict routes through direct exchanges by scanning the ledger.
func (v *vhost) predict(ledger map[*Binding[string]]bool, at, key string, seen map[string]bool) (queues []string) {
	if seen[at] {
		return nil
	}
	seen[at] = true
	if isQueue(at) {
		return []string{at}
	}
	matched := false
	for b := range ledger {
		if b.Source.Name == at && b.Key == key {
			matched, queues = true, append(queues, v.predict(ledger, b.Destination.Name, key, seen)...)
		}
	}
	if x := v.exchanges[at]; x != nil && !matched {
		alternate, _ := x.Arguments.Get("alternate-exchange").Text()
		return v.predict(ledger, alternate, key, seen)
	}
	return queues
}
