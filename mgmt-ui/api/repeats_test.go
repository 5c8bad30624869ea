package api

import "testing"

func TestRepeatsAreToldAndCounted(t *testing.T) {
	r := newRig(t)
	r.fill("q", `{"x-deduplication-window":60000}`, 0)
	r.fill("s", `{"x-deduplication-window":60000,"x-queue-type":"stream"}`, 0)
	for _, queue := range []string{"q", "s"} {
		r.publish(queue, "first", `{"message_id":"a"}`).exactly(`{"routed":true}`)
		r.publish(queue, "again", `{"message_id":"a"}`).exactly(`{"routed":true,"repeat":true}`)
		r.sampleNext()
		r.get("queues/%2F/" + queue).has(`{"messages":1,"deduplication_ids":1,"message_stats":{"drop_repeat":1,"drop_repeat_details":{"rate":0.2}}}`)
	}
	r.get("overview").has(`{"message_stats":{"drop_repeat":2}}`)
}

func TestAQueueSaysThatItHasNoMemoryForIDs(t *testing.T) {
	const columns = "queues?columns=ids_full"
	r := newRig(t)
	r.fill("plain", `{}`, 0)
	r.fill("q", `{"x-deduplication-window":60000}`, 0)
	ids := &r.broker.Shares().IDs
	ids.Charge(ids.Limit)
	r.do(400, "POST exchanges/%2F/amq.default/publish", `{"routing_key":"q","payload":"","properties":{"message_id":"a"}}`).says("memory")
	r.get(columns).exactly(`[{},{"ids_full":true}]`)
	ids.Refund(ids.Limit)
	r.get(columns).exactly(`[{},{}]`)
}
