package amqp

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

const tenYearsMillis = int64(10 * 365 * 24 * 60 * 60 * 1000)

func TestBuiltInExchangesExistAndCanBeRedeclared(t *testing.T) {
	c := harness.Connect(t)
	for name, kind := range map[string]string{
		"amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic", "amq.headers": "headers", "amq.match": "headers",
	} {
		c.Must(c.FindExchange(name))
		c.Must(c.DeclareExchange(name, kind, harness.Traits{}))
	}
}

func TestBrokerNamesAnUnnamedQueue(t *testing.T) {
	c := harness.Connect(t)
	seen := map[string]bool{}
	for range 2 {
		queue, err := c.QueueDeclare("", false, false, true, false, nil)
		c.Must(err)
		if !strings.HasPrefix(queue.Name, "amq.gen-") || seen[queue.Name] {
			t.Fatalf("queue is named %q, want a fresh amq.gen- name", queue.Name)
		}
		seen[queue.Name] = true
		c.Send(queue.Name, "a")
		c.WantQueue(queue.Name, "a")
	}
}

func TestBrokerNamesAnUnnamedConsumer(t *testing.T) {
	c := harness.Connect(t)
	w := c.Wire()
	w.Send(harness.BasicConsume.On(1, 0, c.QueueOf("a"), "", harness.Bits(), harness.Long()))
	tag := w.Want(1, harness.BasicConsumeOk).ShortString()
	if !strings.HasPrefix(tag, "amq.ctag-") {
		t.Fatalf("consumer is named %q, want an amq.ctag- name", tag)
	}
	harness.Equal(t, "delivery's consumer tag", w.Want(1, harness.BasicDeliver).ShortString(), tag)
}

func TestEmptyQueueNameMeansTheLastDeclared(t *testing.T) {
	c := harness.Connect(t)
	exchange, earlier, last := c.Exchange("direct"), c.Queue(), c.Queue()
	c.Bind("", exchange, "key")
	c.Bind("", exchange, "") // takes the queue's name as its key
	for _, key := range []string{"key", last, ""} {
		c.MustPublish(exchange, key, harness.Persistent(key))
	}
	harness.Equal(t, "messages", c.Drain(""), []string{"key", last})
	c.Must(harness.ErrOf(c.QueueDelete("", false, false, false)))
	c.WantGone((*harness.Client).FindQueue, last)
	c.WantQueue(earlier)
}

func TestLineBreaksAreStrippedFromAQueueName(t *testing.T) {
	c := harness.Connect(t)
	name := c.Name()
	queue, err := c.QueueDeclare("\n"+name[:4]+"\r\n"+name[4:], true, false, false, false, nil)
	c.Must(err)
	harness.Equal(t, "name", queue.Name, name)
	c.Must(c.FindQueue(name))
}

func TestEquivalentQueueRedeclareKeepsTheQueue(t *testing.T) {
	type row struct{ first, second harness.Traits }
	harness.Each(t, map[string]row{
		"same flags":          {harness.Traits{Transient: true, AutoDelete: true}, harness.Traits{Transient: true, AutoDelete: true}},
		"other integer width": {harness.WithArg("x-message-ttl", int32(3_600_000)), harness.WithArg("x-message-ttl", int64(3_600_000))},
		"classic added":       {harness.Traits{}, harness.WithArg("x-queue-type", "classic")},
		"classic left out":    {harness.WithArg("x-queue-type", "classic"), harness.Traits{}},
		"unknown arguments":   {harness.WithArg("x-colour", "red"), harness.WithArg("x-colour", 7)},
	}, func(t *testing.T, r row) {
		c := harness.Connect(t)
		queue := c.QueueWith(r.first)
		c.Send(queue, "kept")
		c.Must(c.DeclareQueue(queue, r.second))
		c.WantQueue(queue, "kept")
	})
}

func TestInequivalentQueueFlagsAreRefused(t *testing.T) {
	c := harness.Connect(t)
	queue := c.Queue()
	c.WantRefused(c.DeclareQueue(queue, harness.Traits{Transient: true}), 406,
		"inequivalent arg 'durable' for "+c.TheQueue(queue)+": received 'false' but current is 'true'")
	c.WantRefused(c.DeclareQueue(queue, harness.Traits{AutoDelete: true}), 406,
		"inequivalent arg 'auto_delete' for "+c.TheQueue(queue)+": received 'true' but current is 'false'")
}

func TestInequivalentQueueArgumentsAreRefused(t *testing.T) {
	for arg, values := range map[string][2]any{
		"x-message-ttl":            {1000, 2000},
		"x-expires":                {3_600_000, 7_200_000},
		"x-max-length":             {1, 2},
		"x-max-length-bytes":       {1, 2},
		"x-max-priority":           {1, 2},
		"x-dead-letter-exchange":   {"", "other"},
		"x-overflow":               {"drop-head", "reject-publish"},
		"x-queue-mode":             {"default", "lazy"},
		"x-single-active-consumer": {false, true},
	} {
		t.Run(arg, func(t *testing.T) {
			c := harness.Connect(t)
			with, without := c.QueueWith(harness.WithArg(arg, values[0])), c.Queue()
			detail := func(queue string) string { return "inequivalent arg '" + arg + "' for " + c.TheQueue(queue) + ": ..." }
			c.WantRefused(c.DeclareQueue(with, harness.WithArg(arg, values[1])), 406, detail(with))
			c.WantRefused(c.DeclareQueue(with, harness.Traits{}), 406, detail(with))
			c.WantRefused(c.DeclareQueue(without, harness.WithArg(arg, values[0])), 406, detail(without))
		})
	}
}

func TestInequivalentDeadLetterKeyIsRefused(t *testing.T) {
	c := harness.Connect(t)
	queue := c.DyingQueue("target", nil)
	c.WantRefused(c.DeclareQueue(queue, harness.WithArg("x-dead-letter-exchange", "")), 406,
		"inequivalent arg 'x-dead-letter-routing-key' for "+c.TheQueue(queue)+": ...")
}

func TestExchangeRedeclareMustBeEquivalent(t *testing.T) {
	c := harness.Connect(t)
	exchange := c.Exchange("direct")
	c.Must(c.DeclareExchange(exchange, "direct", harness.WithArg("x-colour", "red")))
	for _, r := range []struct {
		arg, kind string
		is        harness.Traits
		values    string
	}{
		{"type", "topic", harness.Traits{}, "received 'topic' but current is 'direct'"},
		{"durable", "direct", harness.Traits{Transient: true}, "received 'false' but current is 'true'"},
		{"auto_delete", "direct", harness.Traits{AutoDelete: true}, "received 'true' but current is 'false'"},
		{"internal", "direct", harness.Traits{Internal: true}, "received 'true' but current is 'false'"},
		{"alternate-exchange", "direct", harness.WithArg("alternate-exchange", "other"), "..."},
	} {
		c.WantRefused(c.DeclareExchange(exchange, r.kind, r.is), 406,
			"inequivalent arg '"+r.arg+"' for "+c.TheExchange(exchange)+": "+r.values)
	}
}

func TestPassiveDeclareComparesNothing(t *testing.T) {
	c := harness.Connect(t)
	c.Must(harness.ErrOf(c.QueueDeclarePassive(c.Queue(), false, true, true, false, amqp.Table{"x-message-ttl": 1})))
	c.Must(c.ExchangeDeclarePassive(c.Exchange("direct"), "topic", false, true, true, false, amqp.Table{"alternate-exchange": "other"}))
}

func TestQueueArgumentsAreValidated(t *testing.T) {
	type values struct{ good, bad []any }
	for arg, v := range map[string]values{
		"x-message-ttl": {
			[]any{0, int8(1), uint8(1), int16(1), uint16(1), uint32(1), tenYearsMillis},
			[]any{-1, "1000", 1000.0, true, 2 * tenYearsMillis},
		},
		"x-expires":                   {[]any{3_600_000}, []any{0, -1, "1000"}},
		"x-max-length":                {[]any{0}, []any{-1, "1"}},
		"x-max-length-bytes":          {[]any{0}, []any{-1, 1.0}},
		"x-max-priority":              {[]any{0, 255}, []any{-1, 256, "1"}},
		"x-dead-letter-exchange":      {[]any{"", "not-declared"}, nil},
		"x-dead-letter-routing-key":   {nil, []any{"without an exchange"}},
		"x-overflow":                  {[]any{"drop-head", "reject-publish", "reject-publish-dlx"}, []any{"explode", 1}},
		"x-queue-type":                {[]any{"classic"}, []any{"pile", 1}},
		"x-queue-mode":                {[]any{"lazy"}, []any{1}},
		"x-single-active-consumer":    {[]any{true, false}, []any{"yes"}},
		"x-max-age":                   {nil, []any{"1h"}}, // for streams only
		"x-quorum-initial-group-size": {nil, []any{1}},    // for quorum queues only
	} {
		t.Run(arg, func(t *testing.T) {
			c := harness.Connect(t)
			for _, value := range v.good {
				t.Logf("accepting %#v", value)
				c.QueueWith(harness.WithArg(arg, value))
			}
			for _, value := range v.bad {
				t.Logf("refusing %#v", value)
				queue := c.Name()
				c.WantRefused(c.DeclareQueue(queue, harness.WithArg(arg, value)), 406, "invalid arg '"+arg+"' for "+c.TheQueue(queue)+"...")
				c.WantGone((*harness.Client).FindQueue, queue)
			}
		})
	}
}

func TestDeadLetterExchangeMustBeAString(t *testing.T) {
	c := harness.Connect(t)
	// RabbitMQ words this refusal unlike the others.
	c.WantRefused(c.DeclareQueue(c.Name(), harness.WithArg("x-dead-letter-exchange", 1)), 406, "invalid ...")
}

func TestRemovingWhatIsNotThereSucceeds(t *testing.T) {
	c := harness.Connect(t)
	queue, exchange, missing := c.Queue(), c.Exchange("direct"), c.Name()
	c.Must(harness.ErrOf(c.QueueDelete(missing, false, false, false)))
	c.Must(c.ExchangeDelete(missing, false, false))
	c.Must(c.QueueUnbind(queue, "k", exchange, nil))
	c.Must(c.QueueUnbind(missing, "k", exchange, nil))
	c.Must(c.QueueUnbind(queue, "k", missing, nil))
	c.Must(c.ExchangeUnbind(exchange, "k", "amq.direct", false, nil))
	c.Must(c.ExchangeUnbind(missing, "k", exchange, false, nil))
	c.Must(c.Cancel("unknown", false))
}

func TestBindingTwiceMakesOneBinding(t *testing.T) {
	c := harness.Connect(t)
	w, exchange, queue := c.Wire(), c.Exchange("direct"), c.Queue()
	a, b := harness.Field("a", 't', true), harness.Field("b", 't', true)
	for _, args := range [][]byte{harness.Long(a, b), harness.Long(a, b), harness.Long(b, a)} {
		w.Send(harness.QueueBind.On(1, 0, queue, exchange, "k", harness.Bits(1), args))
	}
	w.Sync(1)
	c.MustPublish(exchange, "k", harness.Persistent("bound"))
	c.Must(c.QueueUnbind(queue, "k", exchange, amqp.Table{"a": true, "b": true}))
	c.MustPublish(exchange, "k", harness.Persistent("unbound"))
	c.WantQueue(queue, "bound")
}

func TestBindingsThatDifferOnlyInArgumentsAreDistinct(t *testing.T) {
	c := harness.Connect(t)
	exchange := c.Exchange("direct")
	queue := c.BoundQueue(exchange, "k")
	c.Must(c.QueueBind(queue, "k", exchange, false, amqp.Table{"a": 1}))
	c.Must(c.QueueUnbind(queue, "k", exchange, nil))
	c.MustPublish(exchange, "k", harness.Persistent("one left"))
	c.Must(c.QueueUnbind(queue, "k", exchange, amqp.Table{"a": 1}))
	c.MustPublish(exchange, "k", harness.Persistent("none left"))
	c.WantQueue(queue, "one left")
}

func TestCountsCoverReadyMessagesOnly(t *testing.T) {
	c := harness.Connect(t)
	queue := c.QueueOf("a", "b", "c", "d")
	harness.Equal(t, "left after get", c.MustGet(queue).MessageCount, 3)
	c.Prefetch(1)
	c.MustConsume(queue).Want("b")
	harness.Equal(t, "declare-ok", c.Inspect(queue), amqp.Queue{Name: queue, Messages: 2, Consumers: 1})
	purged, err := c.QueuePurge(queue, false)
	c.Must(err)
	harness.Equal(t, "purged", purged, 2)
	c.Send(queue, "e")
	deleted, err := c.QueueDelete(queue, false, false, false)
	c.Must(err)
	harness.Equal(t, "deleted", deleted, 1)
}

func TestPurgeLeavesUnackedMessagesAlone(t *testing.T) {
	c := harness.Connect(t)
	queue := c.QueueOf("a", "b")
	held := c.MustGet(queue)
	c.Must(harness.ErrOf(c.QueuePurge(queue, false)))
	c.Must(held.Reject(true))
	c.WantQueue(queue, "a*")
}
