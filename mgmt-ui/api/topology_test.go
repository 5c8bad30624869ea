package api

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

func TestRefusals(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q", `{"durable":"true"}`)
	r.publish("q", "", "{}")
	nested := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }
	r.do(201, "PUT queues/%2F/deep", `{"arguments":`, nested(63), `}`)
	long := strings.Repeat("n", 256)
	for _, c := range []struct {
		line, body   string
		status       int
		name, reason string
	}{
		{"GET queues/%2F/none", "", 404, "Object Not Found", ""},
		{"GET queues/none", "", 404, "Object Not Found", ""},
		{"DELETE exchanges/%2F/none", "", 404, "Object Not Found", ""},
		{"GET users/none/permissions", "", 404, "Object Not Found", ""},
		{"PUT queues/none/q", "", 404, "not_found", "none"},
		{"PATCH queues/%2F/q", "", 405, "method_not_allowed", ""},
		{"PUT queues/%2F/q", "{}", 400, "bad_request", "inequivalent arg 'durable'"},
		{"PUT queues/%2F/amq.q", "", 401, "not_authorised", "reserved"},
		{"PUT queues/%2F/a%0Ab", "", 400, "bad_request", "line end"},
		{"PUT queues/%2F/" + long, "", 400, "bad_request", "255"},
		{"PUT queues/%2F/n", `{"durable":3}`, 400, "bad_request", "'durable' cannot be a JSON 3"},
		{"PUT queues/%2F/n", `[1]`, 400, "bad_request", "expected a JSON object"},
		{"PUT queues/%2F/n", `{"arguments":` + nested(65) + `}`, 400, "bad_request", "nest deeper"},
		{"PUT queues/%2F/n", `{"arguments":{"` + long + `":1}}`, 400, "bad_request", "256 bytes"},
		{"PUT queues/%2F/n", `{"arguments":{"a":9223372036854775808}}`, 400, "bad_request", "64 bits"},
		{"PUT queues/%2F/n", strings.Repeat(" ", defaultBodyLimit+1), 413, "payload_too_large", ""},
		{"DELETE queues/%2F/q?if-empty=true", "", 400, "bad_request", "not empty"},
		{"PUT exchanges/%2F/x", `{"type":"odd"}`, 400, "bad_request", "unknown exchange type"},
		{"PUT policies/%2F/p", `{"pattern":"","definition":{"ha-mode":"all"}}`, 400, "bad_request", "ha-mode"},
		{"PUT permissions/%2F/guest", `{"read":""}`, 400, "bad_request", "'configure'"},
		{"PUT permissions/none/guest", everyRight, 400, "bad_request", "vhost_or_user_not_found"},
		{"PUT users/u", `{"tags":"","password_hash":"AAAA"}`, 400, "bad_request", "3 bytes"},
		{"GET queues?page=2", "", 400, "page_out_of_range", ""},
		{"GET queues?page=1&page_size=501", "", 400, "invalid_pagination_parameters", "500"},
		{"GET queues?name=(&use_regex=true", "", 400, "bad_request", "regular expression"},
	} {
		r.do(c.status, c.line, c.body).has(fmt.Sprintf(`{"error":%q}`, c.name)).says(c.reason)
	}
}

func TestPathsKeepTheirSlashes(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2f/a%2F..%2Fb|é+/")
	r.get("queues/%2F/").has(`[{"name":"a/../b|é+","vhost":"/","arguments":{"x-queue-type":"classic"},"policy":null}]`)
	r.do(200, "POST exchanges/%2F//explain", `{"routing_key":"a/../b|é+"}`).has(`{"queues":["a/../b|é+"]}`)
}

func TestListsArePagedFilteredSortedAndCut(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"c", "Ab", "b", "aa"} {
		r.do(201, "PUT queues/%2F/"+name)
	}
	r.publish("b", "", "{}")
	r.sampleNext()
	r.publish("c", "", "{}")
	r.publish("c", "", "{}")
	r.get("queues?page=2&page_size=3&pagination=false").has(`{"items":[{"name":"c"}],"page":2,"page_count":2,"page_size":3,"item_count":1,"filtered_count":4,"total_count":4}`)
	r.get("queues?page=1&name=A").has(`{"items":[{"name":"Ab"},{"name":"aa"}],"filtered_count":2,"total_count":4}`)
	r.get("queues?page=1&name=%5E(?!a)&use_regex=true").has(`{"items":[{"name":"b"},{"name":"c"}]}`)
	r.get("queues?page=1&name=z").has(`{"items":[],"page_count":0}`)
	r.get("queues?page=1&page_size=2&sort=messages&sort_reverse=true").has(`{"items":[{"name":"c"},{"name":"b"}]}`)
	r.get("queues?page=1&page_size=1&sort=message_stats.publish_details.rate&sort_reverse=true").has(`{"items":[{"name":"b"}]}`)
	r.get("queues?name=c&columns=name,policy,none,owner_pid_details,name.none,message_stats.publish,arguments.x-queue-type").
		exactly(`[{"name":"c","policy":null,"message_stats":{"publish":2},"arguments":{"x-queue-type":"classic"}}]`)
	r.get("overview?columns=listeners.port").exactly(`{"listeners":[{"port":5672}]}`)
}

func TestABindingsLocationLeadsToIt(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	const between = "bindings/%2F/e/amq.topic/q/"
	for body, location := range map[string]string{
		`{}`: "q/~", `{"routing_key":"a.#"}`: "q/a.%2523", `{"routing_key":"~ /"}`: "q/%257E%2B%252F", `{"routing_key":"k","arguments":{"n":1}}`: "q/k~",
	} {
		got := r.do(201, "POST "+between+"q", body).Header().Get("Location")
		equal(t, strings.HasPrefix(got, location), true)
		r.get(between + got).has(body)
		r.do(204, "DELETE "+between+got)
		r.do(404, "DELETE "+between+got)
	}
}

func TestOnlyAVHostsCreatorGetsAPermission(t *testing.T) {
	r := newRig(t)
	r.addUser("second", access.Administrator)
	r.do(201, "PUT vhosts/v")
	r.do(204, "PUT permissions/v/guest", `{"configure":"","write":"","read":"a"}`)
	r.do(204, "PUT vhosts/v", `{"default_queue_type":"quorum"}`)
	r.as("second", "PUT vhosts/v").is(204)
	r.get("vhosts/v/permissions").has(`[{"user":"guest","read":"a"}]`)
}

func TestEffectiveSettingsNameTheirSource(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q", `{"durable":true,"arguments":{"x-queue-type":"quorum","x-max-length":5}}`)
	r.get("queues/%2F/q").has(`{"delivery_limit":20,"effective_policy_definition":{}}`)
	r.do(201, "PUT policies/%2F/p", `{"pattern":"q","definition":{"max-length":9,"delivery-limit":-1,"message-ttl":900}}`)
	r.do(201, "PUT operator-policies/%2F/o", `{"pattern":"q","definition":{"message-ttl":100}}`)
	sources := object{}
	for _, s := range parse(t, r.get("queues/%2F/q").has(`{"delivery_limit":-1}`).Body.String()).(object)["effective_settings"].([]any) {
		sources[s.(object)["name"].(string)] = s.(object)["source"]
	}
	equal(t, sources, object{"queue-type": "argument", "max-length": "argument", "delivery-limit": "policy", "message-ttl": "operator_policy"})
}

func TestRatesAndSamples(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	r.sampleNext()
	for range 10 {
		r.publish("q", "", "{}")
	}
	r.sampleNext()
	equal(t, r.get("queues/%2F/q").has(`{"messages_details":{"rate":2},"message_stats":{"publish":10,"publish_details":{"rate":2}}}`).text("idle_since"), "")
	r.get("exchanges/%2F/amq.default").has(`{"message_stats":{"publish_in_details":{"rate":2}}}`)
	r.do(204, "DELETE queues/%2F/q/contents")
	r.sampleNext()
	samples := fmt.Sprintf(`"messages_details":{"rate":-2,"avg":2.5,"samples":[{"sample":0,"timestamp":%d},{"sample":10},{"sample":0},{"sample":0}]}`,
		startOfTests.Add(15*time.Second).UnixMilli())
	r.get("queues/%2F/q?lengths_age=60&lengths_incr=5").has("{" + samples + "}")
	r.get("vhosts/%2F?lengths_age=60&lengths_incr=5").has("{" + samples + "}")
	r.get("overview?lengths_age=60&msg_rates_age=10&msg_rates_incr=10").
		has(`{"queue_totals":{` + samples + `},"message_stats":{"confirm":10,"publish_details":{"rate":0,"avg_rate":1,"samples":[{"sample":10},{"sample":0}]}}}`)
}

func TestTheSamplerKeepsOnlyRecentChanges(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"unused", "resting", "busy", "deleted"} {
		r.do(201, "PUT queues/%2F/"+name)
	}
	r.publish("resting", "", "{}")
	r.publish("deleted", "", "{}")
	r.sampleNext()
	r.do(204, "DELETE queues/%2F/deleted")
	for range roundsKept + 5 {
		r.publish("busy", "", "{}")
		r.sampleNext()
	}
	changesByLength := map[int64]int{}
	for of, h := range r.sampler.histories {
		if of.kind == ofQueue {
			changesByLength[h.latest[messages]] += len(h.changes)
		}
	}
	equal(t, changesByLength, map[int64]int{1: 0, int64(roundsKept + 5): roundsKept})
	r.do(201, "PUT queues/%2F/young")
	const idle = `{"idle_since":"2030-01-01T00:00:05.000Z"}`
	r.get("queues?columns=idle_since").exactly(`[{},` + idle + `,` + idle + `,{}]`)
	r.get("queues/%2F/busy?lengths_age=9999&lengths_incr=300").has(`{"messages_details":{"samples":[{"sample":125},{"sample":65},{"sample":5}]}}`)
}

func BenchmarkTenThousandQueues(b *testing.B) {
	r := newRig(b)
	var d broker.Definitions
	for i := range 10_000 {
		d.Queues = append(d.Queues, broker.QueueDefinition{VHost: "/", Spec: queue.Spec{Name: fmt.Sprintf("orders.%d", i), Durable: true}})
	}
	ok(r.broker.Apply(d))
	r.sampleNext()
	for name, query := range map[string]string{"page": "", "search": "&name=.99", "sorted": "&sort=message_stats.publish_details.rate"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				got := httptest.NewRecorder()
				r.ServeHTTP(got, requestAs(access.Guest, "GET queues?page=1"+query, ""))
				equal(b, got.Code, 200)
			}
		})
	}
	b.Run("sample", func(b *testing.B) {
		for b.Loop() {
			r.sampleNext()
		}
	})
}
