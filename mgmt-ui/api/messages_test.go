package api

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
)

func (r *rig) take(queue, ackMode string, count int) reply {
	r.t.Helper()
	return r.do(200, "POST queues/%2F/"+queue+"/get", fmt.Sprintf(`{"count":"%d","ackmode":%q,"encoding":"auto"}`, count, ackMode))
}

func (r reply) itemID(i int) string {
	return parse(r.t, r.Body.String()).(object)["items"].([]any)[i].(object)["id"].(string)
}

func TestPropertiesGoInAndOut(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	const properties = `{"content_type":"a","content_encoding":"b","delivery_mode":2,"priority":0,"correlation_id":"c","reply_to":"d",
		"expiration":"60000","message_id":"e","timestamp":5,"type":"f","user_id":"guest","app_id":"g","cluster_id":"h",
		"headers":{"big":9007199254740993,"whole":2.0,"void":null,"list":[true,"é",{"a":-1.5}]}}`
	r.publish("q", "héllo", properties).exactly(`{"routed":true}`)
	r.take("q", "ack_requeue_true", 1).exactly(`[{"exchange":"","routing_key":"q","redelivered":false,"message_count":0,
		"payload":"héllo","payload_encoding":"string","payload_bytes":6,"properties":` + properties + `}]`)
	r.get("queues/%2F/q/messages?truncate=2").has(`{"items":[{"payload":"h","payload_encoding":"string","payload_bytes":6}]}`)
	delivery, _, err := ok(r.dial("guest", "/").Channel()).Get("q", true)
	must(t, err)
	equal(t, delivery.Headers, amqp091.Table{"big": int64(9007199254740993), "whole": 2.0, "void": nil, "list": []any{true, "é", amqp091.Table{"a": -1.5}}})
}

func TestEveryFieldTypeHasAJSONForm(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	ch := ok(r.dial("guest", "/").Channel())
	must(t, ch.Publish("", "q", false, false, amqp091.Publishing{Body: []byte{0xff}, Headers: amqp091.Table{
		"b": int8(-1), "B": byte(255), "s": int16(-2), "I": int32(-3), "f": float32(0.1), "nan": math.NaN(),
		"D": amqp091.Decimal{Scale: 2, Value: -314}, "x": []byte{0xff}, "T": time.Unix(7, 0),
	}}))
	ok(ch.QueueDeclarePassive("q", false, false, false, false, nil))
	r.take("q", "ack_requeue_false", 1).has(`[{"payload":"/w==","payload_encoding":"base64","properties":{"headers":
		{"b":-1,"B":255,"s":-2,"I":-3,"f":0.1,"nan":"NaN","D":-314e-2,"x":"Not UTF-8, base64 is: /w==","T":7}}}]`)
}

func TestPublishRefusals(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q", `{"arguments":{"x-max-length":0,"x-overflow":"reject-publish"}}`)
	const line = "POST exchanges/%2F/amq.default/publish"
	long := strings.Repeat("n", 256)
	for members, reason := range map[string]string{
		`"routing_key":"q"`:                                                     "refused",
		`"properties":null`:                                                     "'properties'",
		`"routing_key":"` + long + `"`:                                          "routing key has 256 bytes",
		`"properties":{"type":"` + long + `"}`:                                  "'type'",
		`"properties":{"priority":256}`:                                         "0 to 255",
		`"properties":{"headers":"x"}`:                                          "expected an object",
		`"properties":{"user_id":"other"}`:                                      "authenticated user",
		`"properties":{"headers":{"x-deliver-in":"no"}}`:                        "x-deliver-in",
		`"payload":"!","payload_encoding":"base64"`:                             "base64",
		`"properties":{"headers":{"a":"` + strings.Repeat("n", 128<<10) + `"}}`: "frame",
		`"payload":"` + strings.Repeat("n", maxTestMessage+1) + `"`:             "max size",
	} {
		r.do(400, line, `{"routing_key":"","payload":"","properties":{},`, members, `}`).says(reason)
	}
	r.publish("none", "", "[]").exactly(`{"routed":false}`)
	r.do(404, "POST exchanges/%2F/none/publish", everyBody)
	r.alarm.Set(alarm.Memory, true)
	r.do(503, line, everyBody)
}

func TestGetKeepsOrderAndCountsNoAttempt(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q", `{"durable":true,"arguments":{"x-queue-type":"quorum","x-delivery-limit":1}}`)
	r.publish("q", "a", "{}")
	r.publish("q", "b", "{}")
	r.take("q", "ack_requeue_true", 5).has(`[{"payload":"a","redelivered":false,"message_count":1},{"payload":"b"}]`)
	r.take("q", "reject_requeue_true", 5)
	r.take("q", "ack_requeue_false", 1).has(`[{"payload":"a","redelivered":true}]`)
	r.get("queues/%2F/q/messages").has(`{"items":[{"payload":"b","attempts":0}]}`)
}

func TestGetHoldsOnlySoManyBytes(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	for range maxGetBytes/maxTestMessage + 1 {
		r.publish("q", strings.Repeat("n", maxTestMessage), "{}")
	}
	r.do(200, "POST queues/%2F/q/get", `{"count":100,"ackmode":"ack_requeue_false","truncate":0}`)
	r.get("queues/%2F/q").has(`{"messages":1}`)
}

func TestBrowseTouchesNothing(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	for _, payload := range []string{"a", "b", "c"} {
		r.publish("q", payload, "{}")
	}
	next := r.get("queues/%2F/q/messages?limit=2").has(`{"items":[{"payload":"a","dead_lettered":false},{"payload":"b"}]}`).text("next")
	r.get("queues/%2F/q/messages?limit=2&after=" + next).has(`{"items":[{"payload":"c"}],"next":null}`)
	r.do(400, "GET queues/%2F/q/messages?after=x")
	r.take("q", "ack_requeue_false", 1).has(`[{"payload":"a","redelivered":false}]`)
}

func TestReplay(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/dead")
	r.do(201, "PUT queues/%2F/q", `{"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"}}`)
	for _, payload := range []string{"a", "b", "c"} {
		r.publish("q", payload, "{}")
	}
	r.take("q", "reject_requeue_false", 3)
	r.advance(0)
	r.publish("dead", "forged", `{"headers":{"x-death":[{"queue":"q","reason":"rejected"}]}}`)
	last := r.get("queues/%2F/dead/messages").has(`{"items":[{"dead_lettered":true},{},{},{"dead_lettered":false}]}`).itemID(2)
	r.get("queues/%2F/dead").has(`{"messages_ready":4,"messages_dead_lettered":3}`)
	r.get("queues/%2F/dead/messages?dead_lettered=true&after=" + last).has(`{"items":[],"next":null}`)
	const line = "POST queues/%2F/dead/replay"
	for _, body := range []string{`{"limit":0}`, `{"filter":{}}`, `{"reason":"odd"}`, `{"ids":["x"]}`, `{"id":["0-0"]}`} {
		r.do(400, line, body)
	}
	r.do(200, line, `{"ids":[]}`).has(`{"replayed":0}`)
	r.do(200, line, `{"reason":"expired"}`).has(`{"replayed":0}`)
	r.do(200, line, `{"ids":["`, last, `"]}`).exactly(`{"replayed":1,"skipped":0}`)
	r.do(200, line, `{"limit":1}`).exactly(`{"replayed":1,"skipped":0}`)
	r.do(200, line, `{}`).exactly(`{"replayed":1,"skipped":1,
		"skipped_because":[{"cause":"not_dead_letter","count":1,"text":"not dead-lettered by the broker"}]}`)
	r.get("queues/%2F/q/messages").has(`{"items":[{"payload":"c"},{"payload":"a"},{"payload":"b"}]}`)
	r.get("queues/%2F/q").has(`{"message_stats":{"dead_letter":3}}`)
}

func TestPauseAndResume(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	deliveries := ok(ok(r.dial("guest", "/").Channel()).Consume("q", "", true, false, false, false, nil))
	r.do(204, "POST queues/%2F/q/pause")
	r.publish("q", "a", "{}")
	r.get("queues/%2F/q").has(`{"paused":true,"messages_ready":1}`)
	r.do(204, "POST queues/%2F/q/resume")
	equal(t, string(receive(t, deliveries).Body), "a")
}

func TestScheduledMessages(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	delay := func(name string, millis int) string {
		return r.publish("q", name, fmt.Sprintf(`{"message_id":%q,"headers":{"x-deliver-in":%d}}`, name, millis)).text("scheduled_id")
	}
	r.publish("nowhere", "", `{"headers":{"x-deliver-in":9000}}`).exactly(`{"routed":false}`)
	late, cancelled, _, _ := delay("late", 90_000), delay("cancelled", 1500), delay("named", 2000), delay("kept", 15_000)
	next := r.get("scheduled/%2F?limit=3").
		has(`{"items":[{"id":"` + cancelled + `","due_at":"2030-01-01T00:00:01.500Z","message_id":"cancelled","exchange":""},{},{}],"total_count":4}`).text("next")
	r.get("scheduled/%2F?exchange=amq.default&after=" + next).has(`{"items":[{"payload":"late"}],"next":null}`)
	r.get("scheduled/%2F?exchange=amq.topic").has(`{"items":[],"total_count":0}`)
	r.get("scheduled/%2F?message_id=kept").has(`{"items":[{"payload":"kept"}]}`)
	r.get("scheduled/%2F/forecast?period=10&periods=3").exactly(`{"start":"2030-01-01T00:00:00.000Z","period":10,"counts":[2,1,0],"later":1}`)
	r.get("exchanges/%2F/amq.default").has(`{"messages_scheduled":4}`)
	r.get("overview").has(`{"queue_totals":{"messages_scheduled":4}}`)

	r.do(400, "DELETE scheduled/%2F")
	for _, line := range []string{"DELETE scheduled/%2F/" + cancelled, "DELETE scheduled/%2F?message_id=named", "POST scheduled/%2F/" + late + "/release"} {
		r.do(204, line)
		r.do(404, line)
	}
	r.advance(time.Hour)
	r.get("queues/%2F/q/messages").has(`{"items":[{"payload":"late"},{"payload":"kept"}]}`)
}

func TestExplain(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	r.do(201, "PUT exchanges/%2F/x", `{"type":"topic","arguments":{"alternate-exchange":"amq.headers"}}`)
	r.do(201, "POST bindings/%2F/e/amq.headers/q/q", `{"arguments":{"n":1}}`)
	r.do(200, "POST exchanges/%2F/x/explain", `{"routing_key":"k","headers":{"n":1}}`).has(`{"queues":["q"],"steps":[
		{"kind":"no_match","exchange":"x","text":"Exchange 'x' has no bindings."},
		{"kind":"alternate","destination":"amq.headers","destination_type":"exchange"},
		{"kind":"binding","exchange":"amq.headers","destination":"q","destination_type":"queue","arguments":{"n":1}}]}`)
	r.do(200, "POST exchanges/%2F/amq.headers/explain").has(`{"queues":[],"steps":[{"kind":"no_match"}]}`)
	r.get("queues/%2F/q").has(`{"messages":0}`)
}
