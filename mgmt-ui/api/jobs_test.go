package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// deliveries starts a consumer that needs acks, without a prefetch limit.
func (r *rig) deliveries(queue string) <-chan amqp091.Delivery {
	return ok(ok(r.dial("guest", "/").Channel()).Consume(queue, "", false, false, false, false, nil))
}

// publishKeyed sends some messages of one key, which need not be UTF-8.
func (r *rig) publishKeyed(channel *amqp091.Channel, queue, key string, count int) {
	for range count {
		confirm := ok(channel.PublishWithDeferredConfirm("", queue, false, false, amqp091.Publishing{Headers: amqp091.Table{"x-partition-key": key}}))
		receive(r.t, confirm.Done())
	}
}

func (r *rig) confirming() *amqp091.Channel {
	channel := ok(r.dial("guest", "/").Channel())
	must(r.t, channel.Confirm(false))
	return channel
}

func TestAPlainQueueHasNoFieldsForJobs(t *testing.T) {
	r := newRig(t)
	r.fill("q", `{"x-max-length":5}`, 1)
	r.get("queues/%2F/q?columns=at_limit,limited_ms,key_totals,top_keys,keys_full,ids_full,deduplication_ids").exactly(`{}`)
}

func TestAQueueNamesItsLimitAndTheTimeSpentAtIt(t *testing.T) {
	r := newRig(t)
	r.fill("paced", `{"x-rate-limit":1,"x-rate-period":3600000}`, 3)
	r.fill("narrow", `{"x-max-concurrency":1}`, 3)
	r.advance(time.Minute) // without a consumer, which is no time at a limit
	paced := r.deliveries("paced")
	must(t, receive(t, paced).Ack(false))
	receive(t, r.deliveries("narrow"))
	r.awaitUnacked("paced", 0)
	r.advance(20 * time.Second)
	r.get("queues").has(`[
		{"name":"narrow","at_limit":"concurrency","limited_ms":{"rate":0,"concurrency":20000,"keys":0},"consumer_utilisation":1},
		{"name":"paced","at_limit":"rate","limited_ms":{"rate":20000,"concurrency":0,"keys":0},"consumer_utilisation":1,"consumers_stalled_ms":0}]`)

	r.do(204, "DELETE queues/%2F/paced/contents")
	r.advance(time.Second)
	r.get("queues/%2F/paced?columns=at_limit,limited_ms.rate").exactly(`{"limited_ms":{"rate":20000}}`)
}

// awaitUnacked waits for settlements, which AMQP does not answer.
func (r *rig) awaitUnacked(queue string, want int64) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		q, _, err := r.broker.Queue("/", queue)
		must(r.t, err)
		if q.Unacked == want {
			return
		} else if time.Now().After(deadline) {
			r.t.Fatalf("%s has %d unacked, want %d", queue, q.Unacked, want)
		}
	}
}

func TestTopKeysSayWhyTheyWait(t *testing.T) {
	r := newRig(t)
	r.fill("q", `{"x-key-concurrency":1,"x-delayed-retry-type":"all","x-delayed-retry-min":3600000}`, 0)
	r.get("queues/%2F/q").has(`{"key_totals":{"keys":0},"top_keys":[]}`)
	channel, deliveries := r.confirming(), r.deliveries("q")
	r.publishKeyed(channel, "q", "<b>failing</b>", 5)
	must(t, receive(t, deliveries).Reject(true))
	r.awaitUnacked("q", 0)
	r.publishKeyed(channel, "q", "\xff\x00", 4)
	r.publishKeyed(channel, "q", "x"+strings.Repeat("€", 400), 3)
	r.advance(time.Second)
	got := r.get("queues/%2F/q").has(`{"at_limit":"keys","key_totals":{"in_retry":1,"most_waiting":4},"top_keys":[
		{"key":"<b>failing</b>","messages_ready":4,"messages_unacknowledged":0,"messages_delayed":1,"waits_for":"retry"},
		{"key":"Not UTF-8, base64 is: /wA=","messages_ready":3,"messages_unacknowledged":1,"waits_for":"concurrency"},
		{"messages_ready":2}]}`)
	long := parse(t, got.Body.String()).(object)["top_keys"].([]any)[2].(object)["key"].(string)
	if !strings.HasPrefix(long, "x€€€") || len(long) > 1000 {
		t.Errorf("a long key is shown as %q", long)
	}
	equal(t, strings.Contains(r.get("queues").Body.String(), "top_keys"), false)

	r.addUser("viewer", "monitoring")
	r.do(201, "PUT permissions/%2F/viewer", `{"configure":"","write":"","read":"^other$"}`)
	r.as("viewer", "GET queues/%2F/q?columns=top_keys,key_totals.most_waiting").exactly(`{"key_totals":{"most_waiting":4}}`)
}

func TestMessagesBehindTheirKeyAreBrowsedByTheirIDs(t *testing.T) {
	r := newRig(t)
	r.fill("q", `{"x-key-concurrency":1}`, 0)
	channel := r.confirming()
	r.deliveries("q")
	r.publishKeyed(channel, "q", "a", 21)
	r.publishKeyed(channel, "q", "b", 16)
	r.advance(0)
	seen := map[string]bool{}
	for after := any(""); after != nil; {
		page := parse(t, r.get(fmt.Sprint("queues/%2F/q/messages?limit=3&after=", after)).Body.String()).(object)
		for _, item := range page["items"].([]any) {
			seen[item.(object)["id"].(string)] = true
		}
		after = page["next"]
	}
	equal(t, len(seen), 35)
	parked := 0
	for id := range seen {
		parked += strings.Count(id, "-") - 1 // such an id has three numbers
		r.do(200, "POST queues/%2F/q/replay", fmt.Sprintf(`{"ids":[%q]}`, id)).has(`{"skipped_because":[{"cause":"not_dead_letter"}]}`)
	}
	equal(t, parked > 0, true)
}

func TestAQueueSaysThatItStartsNoNewKey(t *testing.T) {
	r := newRig(t)
	r.fill("q", `{"x-key-concurrency":1}`, 0)
	r.deliveries("q")
	channel, keys := r.confirming(), &r.broker.Shares().Keys
	r.publishKeyed(channel, "q", "first", 1)
	keys.Charge(2 * keys.Limit) // a queue with few keys may go some way beyond the limit
	r.publishKeyed(channel, "q", "second", 1)
	r.advance(0)
	r.get("queues").has(`[{"keys_full":true}]`)
	keys.Refund(2 * keys.Limit)
	r.advance(time.Minute)
	r.get("queues?columns=keys_full,messages_ready").exactly(`[{"messages_ready":0}]`)
}
