package amqp

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestRoutingKeysMatchBindings(t *testing.T) {
	type row struct {
		kind, binding string
		hits, misses  []string
	}
	keys := func(keys ...string) []string { return keys }
	words := func(word string, n int) string { return strings.Repeat(word+".", n) }
	harness.Each(t, map[string]row{
		"direct is exact":            {"direct", "a.b", keys("a.b"), keys("A.B", "a", "a.b.c", "")},
		"direct with the empty key":  {"direct", "", keys(""), keys("a")},
		"direct has no wildcards":    {"direct", "a.*", keys("a.*"), keys("a.b")},
		"fanout ignores the key":     {"fanout", "a", keys("a", "b", ""), nil},
		"headers ignores the key":    {"headers", "a", keys("a", "b", ""), nil},
		"topic without wildcards":    {"topic", "a.b", keys("a.b"), keys("A.b", "a", "a.b.", "a.*", "a.#", "#")},
		"star is one word":           {"topic", "*", keys("a", "*", "#"), keys("", ".", "a.b")},
		"star may be an empty word":  {"topic", "*.*", keys("a.b", "a.", ".a", "."), keys("", "a", "..")},
		"star in the middle":         {"topic", "a.*.c", keys("a.b.c", "a..c"), keys("a.c", "a.b.b.c")},
		"hash is anything":           {"topic", "#", keys("", ".", "a", "a.b.c"), nil},
		"hash at the end":            {"topic", "a.#", keys("a", "a.", "a.b.c"), keys("", "ab", "b.a")},
		"hash at the start":          {"topic", "#.c", keys("c", ".c", "a.b.c"), keys("", "c.", "c.d")},
		"hash in the middle":         {"topic", "a.#.c", keys("a.c", "a.b.c", "a.c.b.c"), keys("a", "a.c.b")},
		"several hashes":             {"topic", "#.#.a.#.#", keys("a", "b.a", "b.b.a.b"), keys("", "b.b")},
		"hash then star":             {"topic", "#.*", keys("a", "a.b", "."), keys("")},
		"empty pattern":              {"topic", "", keys(""), keys("a", ".")},
		"empty word in the pattern":  {"topic", "a.", keys("a."), keys("a", "a.b")},
		"wildcards are whole words":  {"topic", "a*.b#", keys("a*.b#"), keys("a.b", "aa.bb")},
		"as long as Celery's delays": {"topic", words("*", 27) + "1.#", keys(words("0", 27) + "1.q"), keys(words("0", 28) + "q")},
	}, func(t *testing.T, r row) {
		c := harness.Connect(t)
		exchange := c.Exchange(r.kind)
		queue := c.BoundQueue(exchange, r.binding)
		for _, key := range append(r.misses, r.hits...) {
			c.MustPublish(exchange, key, harness.Transient(key))
		}
		harness.Equal(t, "keys routed", c.Drain(queue), r.hits)
	})
}

func TestHeadersMatchBindings(t *testing.T) {
	type table = amqp.Table
	type row struct {
		binding      table
		hits, misses []table
	}
	one, both, wrong := table{"a": 1}, table{"a": 1, "b": 2}, table{"a": 2, "b": 1}
	harness.Each(t, map[string]row{
		"all is the default":   {both, []table{both, {"a": 1, "b": 2, "c": 3}}, []table{one, wrong, nil}},
		"all":                  {table{"x-match": "all", "a": 1, "b": 2}, []table{both}, []table{one}},
		"any":                  {table{"x-match": "any", "a": 1, "b": 2}, []table{one, both}, []table{wrong, nil}},
		"all skips x- entries": {table{"x-match": "all", "a": 1, "x-b": 2}, []table{one}, []table{{"x-b": 2}}},
		"any skips x- entries": {table{"x-match": "any", "a": 1, "x-b": 2}, []table{one}, []table{{"x-b": 2}}},
		"all-with-x":           {table{"x-match": "all-with-x", "a": 1, "x-b": 2}, []table{{"a": 1, "x-b": 2}}, []table{one}},
		"any-with-x":           {table{"x-match": "any-with-x", "a": 1, "x-b": 2}, []table{one, {"x-b": 2}}, []table{wrong}},
		"all of nothing":       {table{"x-match": "all"}, []table{one, nil}, nil},
		"any of nothing":       {table{"x-match": "any"}, nil, []table{one, nil}},
		"void means present":   {table{"a": nil}, []table{one, {"a": "text"}, {"a": nil}}, []table{{"b": 1}, nil}},
		"integers": {
			one,
			[]table{{"a": int8(1)}, {"a": uint8(1)}, {"a": int16(1)}, {"a": uint32(1)}, {"a": int64(1)}},
			[]table{{"a": 1.0}, {"a": "1"}, {"a": true}, {"A": 1}},
		},
		"floats":  {table{"a": 1.5}, []table{{"a": 1.5}, {"a": float32(1.5)}}, []table{{"a": 2.5}}},
		"strings": {table{"a": "s"}, []table{{"a": "s"}, {"a": []byte("s")}}, []table{{"a": "S"}}},
		"arrays":  {table{"a": []any{1, 2}}, []table{{"a": []any{1, 2}}}, []table{one, {"a": []any{2, 1}}, {"a": []any{1}}}},
		"tables":  {table{"t": one}, []table{{"t": one}}, []table{{"t": both}, {"t": table{}}}},
	}, func(t *testing.T, r row) {
		c := harness.Connect(t)
		exchange, queue := c.Exchange("headers"), c.Queue()
		c.Must(c.QueueBind(queue, "", exchange, false, r.binding))
		for i, headers := range append(r.hits, r.misses...) {
			c.MustPublish(exchange, "", amqp.Publishing{Headers: headers})
			if routed := len(c.Drain(queue)) > 0; routed != (i < len(r.hits)) {
				t.Errorf("headers %#v: routed is %t", headers, routed)
			}
		}
	})
}

func TestDefaultExchangeRoutesByQueueName(t *testing.T) {
	c := harness.Connect(t)
	queue, other := c.QueueOf("a"), c.Queue()
	d := c.MustGet(queue)
	harness.Equal(t, "exchange and key", []string{d.Exchange, d.RoutingKey}, []string{"", queue})
	c.WantQueue(other)
}

func TestEveryMatchingQueueGetsOneCopyUntilUnbound(t *testing.T) {
	for _, kind := range []string{"direct", "fanout", "topic", "headers"} {
		t.Run(kind, func(t *testing.T) {
			c := harness.Connect(t)
			exchange := c.Exchange(kind)
			staying, leaving := c.BoundQueue(exchange, "a.b", "a.*", "#"), c.BoundQueue(exchange, "a.b")
			c.MustPublish(exchange, "a.b", harness.Persistent("first"))
			c.Must(c.QueueUnbind(leaving, "a.b", exchange, nil))
			c.MustPublish(exchange, "a.b", harness.Persistent("second"))
			c.WantQueue(staying, "first", "second")
			c.WantQueue(leaving, "first")
		})
	}
}

func TestExchangeBindingForwardsTheMessageAsPublished(t *testing.T) {
	c := harness.Connect(t)
	source, inner := c.Exchange("topic"), c.ExchangeWith("direct", harness.Traits{Internal: true})
	c.BindExchange(inner, source, "a.*")
	queue := c.BoundQueue(inner, "a.b", "z.z")
	for _, key := range []string{"z.z", "a.c", "a.b"} {
		c.MustPublish(source, key, harness.Persistent(key))
	}
	d := c.MustGet(queue)
	harness.Equal(t, "exchange and key", []string{d.Exchange, d.RoutingKey}, []string{source, "a.b"})
	c.Must(c.ExchangeUnbind(inner, "a.*", source, false, nil))
	c.MustPublish(source, "a.b", harness.Persistent("unbound"))
	c.WantQueue(queue)
}

func TestSeveralPathsAndCyclesStillGiveOneCopy(t *testing.T) {
	c := harness.Connect(t)
	exchanges := []string{c.Exchange("fanout"), c.Exchange("fanout"), c.Exchange("fanout")}
	queue := c.Queue()
	for _, source := range exchanges {
		c.Bind(queue, source, "")
		for _, destination := range exchanges {
			c.BindExchange(destination, source, "")
		}
	}
	c.MustPublish(exchanges[0], "", harness.Persistent("a"))
	c.WantQueue(queue, "a")
}

func TestAlternateExchangeGetsOnlyWhatMatchedNoBinding(t *testing.T) {
	c := harness.Connect(t)
	alternate := c.Exchange("fanout")
	exchange := c.WithAlternate(alternate)
	matched, leftovers := c.BoundQueue(exchange, "queue"), c.BoundQueue(alternate, "")
	c.BindExchange(c.Exchange("fanout"), exchange, "dead end")
	for _, key := range []string{"queue", "dead end", "other"} {
		c.MustPublish(exchange, key, harness.Persistent(key))
	}
	c.WantQueue(matched, "queue")
	c.WantQueue(leftovers, "other")
}

func TestAlternateExchangesChain(t *testing.T) {
	c := harness.Connect(t)
	last := c.Exchange("fanout")
	first, queue := c.WithAlternate(c.WithAlternate(last)), c.BoundQueue(last, "")
	harness.Equal(t, "returned", c.IsReturned(first, "k"), false)
	d := c.MustGet(queue)
	harness.Equal(t, "exchange and key", []string{d.Exchange, d.RoutingKey}, []string{first, "k"})
}

func TestMissingOrCircularAlternateLeavesAMessageUnroutable(t *testing.T) {
	c := harness.Connect(t)
	alternate := c.Name()
	exchange := c.WithAlternate(alternate)
	harness.Equal(t, "returned while missing", c.IsReturned(exchange, "k"), true)
	c.Must(c.DeclareExchange(alternate, "direct", harness.WithArg("alternate-exchange", exchange)))
	harness.Equal(t, "returned while circular", c.IsReturned(exchange, "k"), true)
}
