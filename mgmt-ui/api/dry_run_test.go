package api

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

// fill declares a durable queue, and publishes payloads of ten bytes to it.
func (r *rig) fill(queue, arguments string, count int) {
	r.do(201, "PUT queues/%2F/"+queue, `{"durable":true,"arguments":`+arguments+`}`)
	for range count {
		r.publish(queue, "0123456789", "{}")
	}
}

func (r *rig) ready(queue string) int {
	var view struct {
		Ready int `json:"messages_ready"`
	}
	r.advance(0)
	must(r.t, json.Unmarshal(r.get("queues/%2F/"+queue).Body.Bytes(), &view))
	return view.Ready
}

func TestAPolicysDryRunForetellsWhatGoes(t *testing.T) {
	const eight = `{"pattern":"^(?!parked)","apply-to":"queues","priority":1,"definition":{"max-length":8}}`
	r := newRig(t)
	r.fill("parked", `{}`, 0)
	r.fill("plain", `{}`, 10)
	r.fill("buries", `{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"parked"}`, 11)
	r.fill("astray", `{"x-dead-letter-exchange":"amq.direct"}`, 9)
	r.fill("refuses", `{"x-overflow":"reject-publish"}`, 10)
	r.fill("vip", `{}`, 10)
	r.do(201, "PUT policies/%2F/old", `{"pattern":"^plain$","definition":{"dead-letter-exchange":"","dead-letter-routing-key":"parked"}}`)
	r.do(201, "PUT policies/%2F/high", `{"pattern":"^vip$","priority":2,"definition":{"max-length":99}}`)

	r.do(200, "PUT dry-run/policies/%2F/p", eight).has(`{"queues":5,"exchanges":0,"messages_dropped":3,"messages_dead_lettered":3,"estimated":false,"displaced":["old"],"items":[
		{"name":"buries","messages_dead_lettered":3,"policy_before":null,"policy_after":"p"},
		{"name":"plain","messages_dropped":2,"policy_before":"old","settings_lost":["dead-letter-exchange","dead-letter-routing-key"]},
		{"name":"astray","messages_dropped":1}, {"name":"refuses","messages_dropped":0}, {"name":"vip","policy_after":"high"}]}`)
	r.do(404, "GET policies/%2F/p")
	equal(t, r.ready("plain"), 10)
	r.do(201, "PUT policies/%2F/p", eight)
	equal(t, convert([]string{"plain", "buries", "astray", "refuses", "vip", "parked"}, r.ready), []int{8, 8, 8, 10, 10, 3})

	r.do(200, "DELETE dry-run/policies/%2F/high").has(`{"messages_dropped":2,"displaced":[],"items":[{"name":"vip","policy_after":"p"}]}`)
	r.do(200, "PUT dry-run/policies/%2F/high", `{"pattern":"^none$","definition":{"max-length":99}}`).has(`{"messages_dropped":2}`)
	r.do(200, "PUT dry-run/operator-policies/%2F/high", `{"pattern":"^vip$","definition":{"max-length-bytes":45,"expires":9000}}`).
		has(`{"messages_dropped":6,"estimated":true,"queues_expiring":1,"items":[{"policy_before":null,"expiring":true}]}`)
	equal(t, r.ready("vip"), 10)

	r.do(201, "PUT policies/%2F/x", `{"pattern":"fanout","definition":{"alternate-exchange":"amq.topic"}}`)
	r.do(200, "DELETE dry-run/policies/%2F/x").has(`{"exchanges":1,"items":[{"name":"amq.fanout","kind":"exchange","settings_lost":["alternate-exchange"]}]}`)
	r.do(404, "DELETE dry-run/policies/%2F/absent")
	r.do(400, "PUT dry-run/policies/%2F/p", `{"pattern":"(","definition":{"max-length":1}}`).says("regular expression")
	r.do(400, "PUT dry-run/policies/%2F/p", `{"pattern":"","definition":{"max-size":1}}`).says("max-size")
}

func TestAPolicysDryRunCountsHeldMessages(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT policies/%2F/p", `{"pattern":"q","definition":{"overflow":"reject-publish"}}`)
	r.fill("q", `{"x-max-length":2}`, 0)
	for range 5 {
		r.publish("q", "m", `{"headers":{"x-deliver-in":1000}}`)
	}
	r.advance(time.Second)
	r.do(200, "DELETE dry-run/policies/%2F/p").has(`{"messages_dropped":3}`)
}

func TestAPolicysDryRunForetellsAStreamsRetention(t *testing.T) {
	for _, definition := range []string{`{"max-age":"5m"}`, `{"max-age":"1s"}`, `{"max-length-bytes":12000}`} {
		r := newRig(t)
		r.fill("s", `{"x-queue-type":"stream","x-stream-partitions":2,"x-stream-max-segment-size-bytes":1}`, 0)
		for range 10 {
			r.publish("s", strings.Repeat("m", 3000), "{}")
			r.advance(time.Minute)
		}
		body := `{"pattern":"s","definition":` + definition + `}`
		foretold := r.do(200, "PUT dry-run/policies/%2F/p", body)
		r.do(201, "PUT policies/%2F/p", body)
		r.advance(0)
		r.advance(time.Second) // retention pauses between its deletions
		if r.ready("s") == 10 {
			t.Errorf("%s removed nothing", definition)
		}
		foretold.has(fmt.Sprintf(`{"messages_dropped":%d,"estimated":false}`, 10-r.ready("s")))
	}
}

func TestADeletionsDryRunNamesWhatDependsOnAQueue(t *testing.T) {
	r := newRig(t)
	r.fill("q", `{"x-dead-letter-exchange":"dlx"}`, 0)
	r.fill("other", `{}`, 0)
	for queue, target := range map[string]string{
		"by-name": `"","x-dead-letter-routing-key":"q"`, "by-key": `"dlx","x-dead-letter-routing-key":"q"`, "any-key": `"dlx"`,
		"other-key": `"dlx","x-dead-letter-routing-key":"other"`, "by-alternate": `"front"`, "nowhere": `"absent"`,
	} {
		r.fill(queue, `{"x-dead-letter-exchange":`+target+`}`, 0)
	}
	r.do(201, "PUT exchanges/%2F/front", `{"type":"direct","arguments":{"alternate-exchange":"dlx"}}`)
	for _, exchange := range []string{"dlx", "inner", "outer"} {
		r.do(201, "PUT exchanges/%2F/"+exchange, `{"type":"direct","auto_delete":true}`)
	}
	for binding, key := range map[string]string{"dlx/q/q": "q", "dlx/q/other": "other", "inner/q/q": "", "outer/e/inner": ""} {
		r.do(201, "POST bindings/%2F/e/"+binding, `{"routing_key":"`+key+`"}`)
	}
	r.do(200, "POST exchanges/%2F/outer/publish", `{"routing_key":"","payload":"","properties":{"headers":{"x-deliver-in":9000}}}`)
	r.do(200, "DELETE dry-run/queues/%2F/q").
		exactly(`{"bindings":2,"auto_delete_exchanges":["inner","outer"],"messages_scheduled":1,"dead_letter_sources":["any-key","by-alternate","by-key","by-name"]}`)
	r.do(204, "DELETE queues/%2F/q")
	r.do(404, "GET exchanges/%2F/outer")
	r.get("exchanges/%2F/dlx")
	r.do(404, "DELETE dry-run/queues/%2F/q")
}

func TestAPurgeCountsAllThatWent(t *testing.T) {
	r := newRig(t)
	r.fill("q", `{"x-delayed-retry-type":"all","x-delayed-retry-min":9000,"x-dead-letter-exchange":"absent","x-dead-letter-strategy":"at-least-once"}`, 5)
	ch := ok(r.dial("guest", "/").Channel())
	for _, requeue := range []bool{true, false} {
		delivery, _, err := ch.Get("q", false)
		must(t, err)
		must(t, delivery.Reject(requeue))
	}
	must(t, ch.Close())
	r.advance(0)
	r.get("queues/%2F/q").has(`{"messages_ready":3,"messages_delayed":1,"messages_stranded":1}`)
	equal(t, r.do(204, "DELETE queues/%2F/q/contents").Header().Get(purgedHeader), "5")
}

func TestSettingsTellDefaultsAndWhatIsIgnored(t *testing.T) {
	r := newRig(t)
	r.fill("plain", `{}`, 0)
	r.get("queues/%2F/plain").has(`{"default_settings":[],"ignored_settings":[]}`)
	r.fill("s", `{"x-queue-type":"stream"}`, 0)
	r.get("queues/%2F/s").has(`{"default_settings":[{"name":"stream-partitions","value":1},{"name":"stream-handover-timeout","value":30000}]}`)
	r.fill("q", `{"x-queue-type":"quorum","x-max-length":5,"x-mesage-ttl":7,"x-delayed-retry-min":9}`, 0)
	r.get("queues/%2F/q").has(`{"default_settings":[{"name":"overflow","value":"drop-head"},{"name":"delivery-limit","value":20,"source":"default"}]}`)
	r.do(201, "PUT policies/%2F/p", `{"pattern":"q","definition":{"delivery-limit":3,"max-age":"1D","dead-letter-routing-key":"k"}}`)
	r.get("queues/%2F/q").has(`{"default_settings":[{"name":"overflow"}],"ignored_settings":[
		{"name":"x-mesage-ttl","value":7,"source":"argument","reason":"no such argument is known"},
		{"name":"max-age","source":"policy","reason":"it has no effect on a quorum queue"},
		{"name":"dead-letter-routing-key","reason":"the queue has no dead-letter exchange"},
		{"name":"x-delayed-retry-min","reason":"retries are not turned on"}]}`)
}
