package api

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// payloads follows a browse of a queue through all its pages, and counts those.
func (r *rig) payloads(queue, parameters string) (all []string, pages int) {
	r.t.Helper()
	for next := new(""); next != nil; pages++ {
		var page struct {
			Items []struct{ Payload string }
			Next  *string
		}
		must(r.t, json.Unmarshal(r.get("queues/%2F/"+queue+"/messages?columns=next,items.payload&after="+*next+"&"+parameters).Body.Bytes(), &page))
		for _, item := range page.Items {
			all = append(all, item.Payload)
		}
		next = page.Next
	}
	return all, pages
}

// finds checks the payloads of a browse, which are joined by spaces.
func (r *rig) finds(queue, parameters, want string) {
	r.t.Helper()
	if got, _ := r.payloads(queue, parameters); strings.Join(got, " ") != want {
		r.t.Errorf("%s with %q has %.200q, want %.200q", queue, parameters, strings.Join(got, " "), want)
	}
}

// publishNumbers sends the numbers below a count, each followed by some padding, and returns them as text.
func (r *rig) publishNumbers(queue string, count int, padding string) (numbers []string) {
	batch := ok(r.broker.Connect(access.Guest, "/")).NewBatch()
	for n := range count {
		numbers = append(numbers, strconv.Itoa(n))
		must(r.t, batch.Pace())
		ok(batch.Publish(message.New("", queue, message.Properties{}, numbers[n]+padding), false))
	}
	must(r.t, batch.Commit())
	return numbers
}

func (r *rig) lease(user, queue string, count int) {
	leased := ok(ok(r.broker.Connect(user, "/")).Leases.Receive(r.t.Context(), queue, broker.Poll{Max: count, Invisible: time.Hour, Wait: patience}))
	equal(r.t, len(leased), count)
}

func TestFiltersMeanTheSameInEveryKindOfBrowse(t *testing.T) {
	for _, kind := range []struct{ arguments, state string }{{`{}`, "ready"}, {`{}`, "unacked"}, {`{"x-queue-type":"stream"}`, "ready"}} {
		r := newRig(t)
		r.fill("q", kind.arguments, 0)
		r.do(201, "POST bindings/%2F/e/amq.fanout/q/q", "{}")
		r.publish("q", "ann", `{"message_id":"1","headers":{"shop":"a:b","tries":3}}`)
		r.advance(time.Minute)
		r.publish("q", "bob", `{"message_id":"2","headers":{"shop":"a:b","x-death":[{"queue":"p","reason":"expired"}]}}`)
		r.publishTo("amq.fanout", "", "anna")
		r.advance(time.Second)
		if kind.state == "unacked" {
			r.lease(access.Guest, "q", 3)
		}
		for filter, want := range map[string]string{
			"": "ann bob anna", "message_id=2": "bob", "routing_key=q": "ann bob", "routing_key=": "anna", "header=shop:a:b": "ann bob",
			"header=shop:a:b&header=tries:3": "ann", "contains=nn": "ann anna", "contains=nn&newer_than=60000": "anna", "older_than=61000": "ann",
			"older_than=61001": "", "reason=expired": "bob", "dead_lettered=true": "", "dead_lettered=false": "ann bob anna",
		} {
			r.finds("q", "limit=1&state="+kind.state+"&"+filter, want)
		}
		r.get("queues/%2F/q/messages?contains=bob&state=" + kind.state).has(
			`{"items":[{"state":"` + kind.state + `","entered_at":"2030-01-01T00:01:00.000Z"}],"next":null,"scanned":3}`)
	}
}

func TestABrowseRefusesWhatItWouldIgnore(t *testing.T) {
	r := newRig(t)
	r.fill("q", `{}`, 1)
	r.fill("s", `{"x-queue-type":"stream","x-stream-partitions":2}`, 1)
	for target, why := range map[string]string{
		"q?customer=17": `unknown parameter "customer"`, "q?contains=a&contains=b": "contains is given 2 times", "q?contains=a;b": "cannot read the parameters",
		"q?contains=": "contains is empty", "q?message_id=": "message_id is empty", "q?header=shop": "must be NAME:VALUE", "q?reason=odd": "reason is",
		"q?" + strings.Repeat("header=a:b&", maxHeaderFilters+1): "header has 17 values", "q?dead_lettered=yes": "true or false",
		"q?older_than=1h": "older_than is", "q?newer_than=0": "newer_than is 0", "q?older_than=9223372036854775807": "older_than is",
		"q?state=dead": "state is", "q?offset=0": "is not a stream", "q?state=unacked&after=x": "is not the id",
		"s?state=unacked": "all ready", "s?partition=2": "has no partition 2", "s?offset=-1": "offset is", "s?since=today": "since is",
		"s?offset=0&since=2030-01-01T00:00:00Z": "not both", "s?after=-1-0": "is not the id",
	} {
		r.do(400, "GET queues/%2F/"+strings.Replace(target, "?", "/messages?", 1)).says(why)
	}
	r.addUser("writer", access.Management)
	r.do(201, "PUT permissions/%2F/writer", `{"configure":".*","write":".*","read":""}`)
	for _, target := range []string{"q/messages", "q/messages?state=unacked", "s/messages"} {
		r.as("writer", "GET queues/%2F/"+target).is(401)
		r.do(404, "GET queues/%2F/missing-"+target)
	}
}

func TestUnackedMessagesShowTheirHoldersToThoseWhoMayKnowThem(t *testing.T) {
	r := newRig(t)
	for user, tag := range map[string]string{"worker": access.Management, "colleague": access.Management, "watcher": access.Monitoring} {
		r.addUser(user, tag)
		r.do(201, "PUT permissions/%2F/"+user, everyRight)
	}
	r.fill("q", `{}`, 0)
	r.fill("other", `{}`, 1)
	r.publishNumbers("q", 6, "")
	connection := r.dial("worker", "/")
	receive(t, r.consume(connection, "q", 1))
	r.advance(time.Second)
	channel := ok(connection.Channel())
	must(t, channel.Qos(1, 0, false))
	receive(t, ok(channel.Consume("q", "gone", false, false, false, false, nil)))
	must(t, channel.Cancel("gone", false))
	r.advance(time.Second)
	got, _, err := channel.Get("q", false)
	must(t, err)
	r.advance(time.Second)
	r.lease("worker", "q", 1)
	receive(t, r.consume(connection, "other", 1))

	at := fmt.Sprintf(`"user":"worker","connection":%q`, nameOf(connection))
	const line = "GET queues/%2F/q/messages?state=unacked&columns=items.holder"
	for _, user := range []string{"worker", "watcher"} {
		r.as(user, line).exactly(`{"items":[{"holder":{"kind":"consumer",` + at + `,"channel":1,"consumer_tag":"q"}},
			{"holder":{"kind":"consumer",` + at + `,"channel":2,"consumer_tag":"gone"}},
			{"holder":{"kind":"get",` + at + `,"channel":2}}, {"holder":{"kind":"lease","user":"worker"}}]}`)
	}
	r.as("colleague", line).exactly(`{"items":[{"holder":{"kind":"consumer",` + at + `,"channel":1,"consumer_tag":"q"}},
		{"holder":{"kind":"consumer"}}, {"holder":{"kind":"get"}}, {"holder":{"kind":"lease"}}]}`)
	r.get("queues/%2F/q/messages?state=unacked").has(`{"items":[{"delivered_at":"2030-01-01T00:00:00.000Z"},{"delivered_at":"2030-01-01T00:00:01.000Z"},
		{"delivered_at":"2030-01-01T00:00:02.000Z"},{"delivered_at":"2030-01-01T00:00:03.000Z","entered_at":"2030-01-01T00:00:00.000Z"}]}`)

	// An ack in a transaction settles nothing before the commit. Setting the prefetch waits until the ack has been read.
	must(t, channel.Tx())
	must(t, got.Ack(false))
	must(t, channel.Qos(1, 0, false))
	r.finds("q", "state=unacked", "0 1 2 3")
	must(t, channel.TxCommit())
	r.finds("q", "state=unacked", "0 1 3")
	must(t, connection.Close())
	r.awaitUnacked("q", 1)
	r.finds("q", "state=unacked", "3")
	r.finds("q", "", "0 1 4 5")
}

func TestManyUnackedMessagesArePagedInOrder(t *testing.T) {
	const leased, consumed = 2500, 6500
	r := newRig(t)
	r.fill("q", `{}`, 0)
	numbers := r.publishNumbers("q", leased+consumed, "")
	r.lease(access.Guest, "q", leased)
	connection := r.dial(access.Guest, "/")
	r.consume(connection, "q", consumed/2)
	deliveries := r.consume(connection, "q", consumed/2)
	r.awaitUnacked("q", leased+consumed)
	acked := receive(t, deliveries)
	must(t, acked.Ack(false))
	r.awaitUnacked("q", leased+consumed-1)

	r.finds("q", "state=unacked&limit=1000", strings.Join(slices.DeleteFunc(numbers, func(n string) bool { return n == string(acked.Body) }), " "))
	found, pages := r.payloads("q", "state=unacked&contains=8999")
	equal(t, found, []string{"8999"})
	equal(t, pages, 3)
}

func TestUnackedMessagesAreReadBackFromTheDisk(t *testing.T) {
	const count, size = 24, 512 << 10
	r := newRig(t)
	r.fill("q", `{}`, 0)
	r.publishNumbers("q", count, ":"+strings.Repeat(".", size))
	channel := ok(r.dial(access.Guest, "/").Channel())
	var last amqp091.Delivery
	for range count {
		last, _, _ = channel.Get("q", false)
	}
	r.advance(0)
	if inMemory := r.broker.Shares().Messages.Used(); inMemory >= count*size {
		t.Fatalf("%d bytes are in memory, so none need be read", inMemory)
	}
	r.finds("q", "state=unacked&truncate=2&contains=3:", "3: 13 23")
	must(t, last.Ack(true))
	r.awaitUnacked("q", 0)
	r.finds("q", "state=unacked", "")
}

func TestAStreamIsBrowsedFromAnOffsetOrATime(t *testing.T) {
	r := newRig(t)
	r.fill("s", `{"x-queue-type":"stream","x-stream-partitions":2}`, 0)
	r.finds("s", "", "")
	for n := range 6 {
		r.publish("s", strconv.Itoa(n), "{}")
		r.advance(time.Minute)
	}
	for parameters, want := range map[string]string{
		"": "0 2 4 1 3 5", "offset=1": "2 4 3 5", "offset=3": "", "partition=0": "0 2 4", "partition=1&offset=2": "5",
		"since=2030-01-01T00:03:00Z": "4 3 5", "since=2030-01-01T01:00:30%2B01:00&partition=0": "2 4", "since=2031-01-01T00:00:00Z": "",
	} {
		r.finds("s", parameters, want)
		r.finds("s", "limit=1&"+parameters, want)
	}
	r.get("queues/%2F/s/messages?limit=1").has(`{"items":[{"id":"0-0","partition":0,"offset":0}],"next":"0-0"}`)
	r.get("queues/%2F/s/messages?contains=5").has(`{"items":[{"partition":1,"offset":2,"entered_at":"2030-01-01T00:05:00.000Z"}]}`)
	r.do(400, "POST queues/%2F/s/messages/delete", `{"all":true}`).says("is a stream")
}

func TestABrowseOfAStreamCrossesSegmentsAndStartsWhereRetentionHasCome(t *testing.T) {
	r := newRig(t)
	r.fill("s", `{"x-queue-type":"stream","x-stream-max-segment-size-bytes":400000,"x-max-age":"1h"}`, 0)
	numbers := r.publishNumbers("s", 1500, strings.Repeat(" ", 1000))
	found, _ := r.payloads("s", "truncate=4&limit=700")
	equal(t, convert(found, strings.TrimSpace), numbers)
	r.advance(2 * time.Hour)
	r.publish("s", "new", "{}")
	r.advance(time.Minute)
	r.get("queues/%2F/s/messages?after=0-7").has(`{"items":[{"payload":"new","offset":1500}],"next":null}`)
}
