package amqp

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestStreamMustBeDurableSharedAndNamed(t *testing.T) {
	c := harness.Connect(t)
	for property, is := range map[string]harness.Traits{
		"non-durable":     {Transient: true},
		"exclusive-owner": {Exclusive: true},
		"auto-delete":     {AutoDelete: true},
	} {
		name := c.Name()
		is.Args = harness.StreamOf(nil).Args
		c.WantRefused(c.DeclareQueue(name, is), 406, "invalid property '"+property+"' for "+c.TheQueue(name))
	}
	c.WantRefused(c.DeclareQueue("", harness.StreamOf(nil)), 406, "...")
}

func TestStreamRefusesTheArgumentsOfQueues(t *testing.T) {
	c := harness.Connect(t)
	for argument, value := range (amqp.Table{
		"x-message-ttl": 1000, "x-expires": 1000, "x-max-length": 10, "x-overflow": "reject-publish", "x-max-priority": 5,
		"x-dead-letter-exchange": "amq.fanout", "x-single-active-consumer": true,
	}) {
		c.WantRefused(c.DeclareQueue(c.Name(), harness.StreamOf(amqp.Table{argument: value})), 406, "invalid arg '"+argument+"'...")
	}
	is := harness.StreamOf(amqp.Table{"x-max-age": "7D", "x-max-length-bytes": 1 << 30, "x-stream-max-segment-size-bytes": 1 << 20})
	name := c.QueueWith(is)
	c.Must(c.DeclareQueue(name, is))
	is.Args["x-max-age"] = "8D"
	c.WantRefused(c.DeclareQueue(name, is), 406, "inequivalent arg 'x-max-age'...")
	harness.OnlyCairnMQ(t, "RabbitMQ answers an age that means nothing with 541")
	c.WantRefused(c.DeclareQueue(c.Name(), harness.StreamOf(amqp.Table{"x-max-age": "soon"})), 406, "invalid arg 'x-max-age'...")
}

func TestStreamIsReadOnlyWithAPrefetchAndAcks(t *testing.T) {
	c := harness.Connect(t)
	name := c.Stream("a")
	c.WantRefused(c.TryConsume(name, "", false), 406, "consumer prefetch count is not set for stream "+c.TheQueue(name))
	for what, try := range map[string]func(*harness.Client) error{
		"auto-ack": func(c *harness.Client) error {
			return harness.ErrOf(c.Consume(name, "", true, false, false, false, nil))
		},
		"purge": func(c *harness.Client) error { return harness.ErrOf(c.QueuePurge(name, false)) },
		"get": func(c *harness.Client) error {
			_, _, err := c.Get(name, false)
			return err
		},
	} {
		doomed := c.NewConnection()
		doomed.Prefetch(1)
		harness.Equal(t, "reply to "+what, harness.ReplyCode(try(doomed)), amqp.NotImplemented)
	}
	c.ReadFrom(name, "first").Want("a")
}

func TestStreamOffsetIsRefusedIfItMeansNothing(t *testing.T) {
	c := harness.Connect(t)
	try := func(queue, argument string, value any) {
		t.Helper()
		c.Prefetch(1)
		c.WantRefused(harness.ErrOf(c.Consume(queue, "", false, false, false, false, amqp.Table{argument: value})), 406, "invalid arg '"+argument+"'...")
	}
	name := c.Stream()
	try(name, "x-stream-offset", "12")
	try(c.Queue(), "x-stream-offset", "first")
	harness.OnlyCairnMQ(t, "RabbitMQ has no groups, and answers the rest with 541")
	try(name, "x-stream-offset", "soon")
	try(name, "x-stream-offset", 1.5)
	try(name, "x-consumer-group", "")
	try(name, "x-consumer-group", 7)
	try(c.Queue(), "x-consumer-group", "g")
}

func TestStreamIsReadFromAnOffsetOfAnyKind(t *testing.T) {
	c := harness.Connect(t)
	name := c.Stream("0", "1", "2")
	starts := map[any]string{
		"first": "0", "last": "2", "next": "3", "1h": "0", int64(-5): "0", int64(4): "4",
		int8(1): "1", uint8(1): "1", int16(1): "1", int32(1): "1", int64(1): "1",
		time.Now().Add(-time.Hour): "0",
	}
	readers := map[any]harness.Consumer{}
	for start := range starts {
		readers[start] = c.ReadFrom(name, start)
	}
	byDefault := c.MustConsume(name)
	c.Send(name, "3", "4")
	byDefault.Want("3", "4")
	for start, want := range starts {
		d := harness.Receive(t, readers[start].Deliveries)
		harness.Equal(t, fmt.Sprintf("from %T %[1]v", start), fmt.Sprint(harness.Summary(d), " at ", d.Headers["x-stream-offset"]), want+" at "+want)
	}
}

func TestStreamIsReadFromATimestamp(t *testing.T) {
	c := harness.Connect(t)
	name := c.Stream("before")
	second := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(second)) // a timestamp has whole seconds
	c.Send(name, "after", "later")
	c.ReadFrom(name, second).Want("after", "later")
}

func TestSettlingAStreamsMessageOnlyMakesRoom(t *testing.T) {
	c := harness.Connect(t)
	name := c.Stream("a", "b", "c", "d")
	c.Prefetch(1)
	reader := c.Subscribe(name, false, amqp.Table{"x-stream-offset": "first"})
	c.Must(reader.Want("a").Nack(false, true))
	c.Must(reader.Want("b").Reject(false))
	c.Must(reader.Want("c").Ack(false))
	reader.Want("d")
	c.ReadFrom(name, "first").Want("a", "b", "c", "d")
}

func TestStreamIsBoundTakesDeadLettersAndStartsAgainWhenRecreated(t *testing.T) {
	c := harness.Connect(t)
	name, exchange := c.Stream(), c.Exchange("topic")
	c.Bind(name, exchange, "order.*")
	c.MustPublish(exchange, "order.paid", harness.Persistent("routed"))
	c.Send(c.DyingQueue(name, amqp.Table{"x-message-ttl": 0}), "dead")
	reader := c.ReadFrom(name, "first")
	d := reader.Want("routed")
	harness.Equal(t, "address", []string{d.Exchange, d.RoutingKey}, []string{exchange, "order.paid"})
	harness.Equal(t, "cause of death", reader.Want("dead").Headers["x-first-death-reason"], any("expired"))

	c.Must(harness.ErrOf(c.QueueDelete(name, false, false, false)))
	c.Must(c.DeclareQueue(name, harness.StreamOf(nil)))
	c.Send(name, "new")
	harness.Equal(t, "offset", c.ReadFrom(name, "first").Want("new").Headers["x-stream-offset"], any(int64(0)))
}

func TestStreamAddsOnlyThePlaceToAMessage(t *testing.T) {
	b := harness.Private(t)
	c := b.Connect(t)
	full, headerless, stamped := harness.FullMessage(), harness.FullMessage(), harness.Headed("", amqp.Table{"x-stream-offset": "old", "x-stream-partition": 9})
	maps.Copy(full.Headers, amqp.Table{
		"bool": true, "int8": int8(-1), "uint8": uint8(255), "int16": int16(-2), "int32": int32(-3), "int64": int64(-4),
		"float32": float32(1.5), "float64": 2.25, "decimal": amqp.Decimal{Scale: 2, Value: 314},
		"text": "text", "bytes": []byte{0, 0xFF}, "time": time.Unix(1_700_000_000, 0), "void": nil,
	})
	headerless.Headers = nil
	messages := []amqp.Publishing{full, headerless, stamped, {Body: []byte("bare")}, {Body: harness.Noise(1, 40<<10)}, {Body: harness.Noise(2, 3<<20)}}
	name := c.Stream()
	check := func(reader harness.Consumer) {
		t.Helper()
		for offset, want := range messages {
			got := harness.AsPublished(harness.Receive(t, reader.Deliveries))
			harness.Equal(t, fmt.Sprint("body ", offset, " is whole"), bytes.Equal(got.Body, want.Body), true)
			headers := amqp.Table{}
			maps.Copy(headers, want.Headers)
			headers["x-stream-offset"], headers["x-stream-partition"] = int64(offset), int64(0)
			got.Body, want.Body, want.Headers = nil, nil, headers
			harness.Equal(t, fmt.Sprint("message ", offset), got, want)
		}
	}
	atTail := c.ReadFrom(name, "next")
	for _, msg := range messages {
		c.MustPublish("", name, msg)
	}
	check(atTail)
	b.Restart(t, syscall.SIGKILL)
	check(b.Connect(t).ReadFrom(name, "first"))
}

func TestPartitionsGoByKeyOrInTurn(t *testing.T) {
	harness.OnlyCairnMQ(t, "RabbitMQ's streams have no partitions")
	c := harness.Connect(t)
	const partitions = 5
	for _, count := range []any{0, 1025, "2"} {
		c.WantRefused(c.DeclareQueue(c.Name(), harness.StreamOf(amqp.Table{"x-stream-partitions": count})), 406, "invalid arg 'x-stream-partitions'...")
	}
	byHeader := c.QueueWith(harness.StreamOf(amqp.Table{"x-stream-partitions": partitions}))
	c.WantRefused(c.DeclareQueue(byHeader, harness.StreamOf(nil)), 406, "inequivalent arg 'x-stream-partitions'...")
	byKey, exchange := c.QueueWith(harness.StreamOf(amqp.Table{"x-stream-partitions": partitions, "x-stream-partition-by": "routing-key"})), c.Exchange("fanout")
	c.Bind(byHeader, exchange, "")
	c.Bind(byKey, exchange, "")

	readers, ends := map[string]harness.Consumer{byHeader: c.ReadFrom(byHeader, "next"), byKey: c.ReadFrom(byKey, "next")}, map[string]*[partitions]int64{byHeader: {}, byKey: {}}
	wantIn := func(stream string, partition uint32) {
		t.Helper()
		d := harness.Receive(t, readers[stream].Deliveries)
		harness.Equal(t, "place", []any{d.Headers["x-stream-partition"], d.Headers["x-stream-offset"]}, []any{int64(partition), ends[stream][partition]})
		ends[stream][partition]++
	}
	for i := range 12 {
		header, key := fmt.Sprint("customer-", i%6), fmt.Sprint("region-", i)
		c.MustPublish(exchange, key, harness.Headed("", amqp.Table{"x-partition-key": header}))
		wantIn(byHeader, crc32.ChecksumIEEE([]byte(header))%partitions)
		wantIn(byKey, crc32.ChecksumIEEE([]byte(key))%partitions)
		c.Send(byHeader, "no key")
		wantIn(byHeader, uint32(i%partitions))
	}
}

func TestGroupSharesPartitionsAndInheritsFromAMemberThatDies(t *testing.T) {
	harness.OnlyCairnMQ(t, "RabbitMQ's streams have no groups")
	c := harness.Connect(t)
	name, doomed := c.QueueWith(harness.StreamOf(amqp.Table{"x-stream-partitions": 2})), c.NewConnection()
	first, second := c.Join(name, "g"), doomed.Join(name, "g")
	c.Send(name, "0", "1", "2", "3")
	c.Must(first.Want("0", "2").Ack(true))
	c.Must(second.Want("1").Ack(false))
	second.Want("3")
	doomed.Inspect(name) // by when the broker has the ack
	c.Must(doomed.Socket.Close())
	c.Must(first.Want("3*").Nack(false, true))
	c.Must(first.Want("3*").Reject(false))
	c.Send(name, "4")
	first.Want("4")
}

func TestGroupsKeepTheirPlaceThroughAKill(t *testing.T) {
	const count, acked = 40, 15
	b := harness.Private(t)
	c := b.Connect(t)
	name := c.Stream()
	var bodies []string
	for i := range count {
		bodies = append(bodies, strconv.Itoa(i))
	}
	c.Prefetch(1)
	c.Subscribe(name, false, amqp.Table{"x-consumer-group": "idle"})
	c.Send(name, bodies...)

	member := c.NewChannel()
	reader := member.Join(name, "busy")
	member.Must(reader.Want(bodies[:acked]...).Ack(true))
	member.Must(reader.Want(bodies[acked : acked+2]...).Ack(false)) // which leaves a gap
	// A group's position is saved when a member leaves. Once a later publish is confirmed, that position is on disk.
	member.Must(member.Close())
	c.Send(name, "last")

	b.Restart(t, syscall.SIGKILL)
	c = b.Connect(t)
	c.Join(name, "busy").Want(append(bodies[acked:], "last")...)
	c.Prefetch(1)
	c.Subscribe(name, false, amqp.Table{"x-consumer-group": "idle"}).Want("0")
}

func TestGroupsCommand(t *testing.T) {
	admin, c := harness.Operated(t)
	admin.Run("queues declare events --type stream --arg x-stream-partitions=2")
	c.Send("events", "0", "1", "2", "3", "4")
	const group = "a/b c%2F"
	admin.Run("groups move events", group, "first")
	admin.WantShown(group+" 0 5 0 0 0", "groups events")
	admin.Run("groups move events --partition 1", group, "1")
	admin.WantShown(group+" 0 4 0 0 1", "groups list events")
	admin.Run("groups move events", group, "2100-01-01T00:00:00Z")
	admin.WantShown(group+" 0 0 0 3 2", "groups events")

	reader := c.Join("events", group)
	admin.Run("groups move events --partition 0", group, "2000-01-01T00:00:00+01:00")
	reader.Want("0", "2", "4")
	admin.WantShown(group+" 1 3 0 0 2", "groups events")
	admin.WantFailure("stop them first", "groups delete events", group)
	admin.WantFailure("no partition 2", "groups move events g first --partition 2")
	admin.WantFailure("must be first, next", "groups move events g yesterday")
	admin.WantFailure("not a stream", "groups", c.Queue())
	c.Must(c.Cancel(reader.Tag, false))
	admin.Run("groups delete events", group)
	admin.WantFailure("404", "groups delete events", group)
	harness.Equal(t, "groups", admin.Column("name", "groups events"), nil)
}

func TestMetricsShowAGroupsLagAndWhatItMissed(t *testing.T) {
	admin, c := harness.Operated(t)
	c.Must(c.DeclareQueue("events", harness.StreamOf(amqp.Table{"x-max-length-bytes": 25_000})))
	admin.Run("groups move events away first")
	for i := range 5 {
		c.MustPublish("", "events", amqp.Publishing{Body: harness.Noise(i, 10_000)})
	}
	c.WantReady("events", 2)
	c.Must(harness.Receive(t, c.Join("events", "here").Deliveries).Ack(false))
	c.Broker.WantSeries(t,
		harness.GroupSeries("lag", "events", "away", 2), harness.GroupSeries("missed_total", "events", "away", 3), harness.GroupSeries("members", "events", "away", 0),
		harness.GroupSeries("lag", "events", "here", 1), harness.GroupSeries("missed_total", "events", "here", 0), harness.GroupSeries("members", "events", "here", 1),
		`rabbitmq_queue_messages{queue="events",vhost="/"} 2`)
}

func TestBenchWritesAndReadsAStream(t *testing.T) {
	admin, c := harness.Operated(t)
	output := admin.Run("bench --scenario stream-write,stream-read --messages 3000 --url", c.Broker.URL, "--peer", c.Broker.URL)
	harness.Equal(t, "a comparison in "+output, benchOfStreams.MatchString(output), true)
	harness.Equal(t, "queues left", admin.Column("name", "queues"), nil)
}

var benchOfStreams = regexp.MustCompile(`(?s)Peer, stream.*stream-write( +\| +[\d,]+/s){2}.*stream-read( +\| +[\d,]+/s){2}`)
