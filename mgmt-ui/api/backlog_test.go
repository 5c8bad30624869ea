package api

import (
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/alarm"
)

const (
	deleteLine = "POST queues/%2F/q/messages/delete"
	moveLine   = "POST queues/%2F/q/messages/move"
	retryLine  = "POST queues/%2F/q/messages/retry"
)

// newBacklog has the numbers below a count in the queue q, and an empty queue p.
func newBacklog(t *testing.T, count int) *rig {
	r := newRig(t)
	r.fill("q", `{"x-delayed-retry-type":"all","x-delayed-retry-min":3600000}`, 0)
	r.fill("p", `{}`, 0)
	r.publishNumbers("q", count, "")
	return r
}

func TestDeleteTakesIDsAFilterOrAll(t *testing.T) {
	r := newBacklog(t, 13)
	r.lease(access.Guest, "q", 1)
	unacked, ready := r.get("queues/%2F/q/messages?state=unacked").itemID(0), r.get("queues/%2F/q/messages").itemID(1)
	r.do(200, deleteLine, `{"ids":[]}`).exactly(`{"deleted":0,"skipped":0}`)
	r.do(200, deleteLine, `{"ids":["`, unacked, `","`, ready, `"]}`).has(`{"deleted":1,"skipped":1,"skipped_because":[{"cause":"not_found"}]}`)
	r.do(200, deleteLine, `{"filter":{"contains":"1"},"dry_run":true}`).exactly(`{"deleted":4,"skipped":0}`)
	r.do(200, deleteLine, `{"filter":{"contains":"1"},"limit":3}`).exactly(`{"deleted":3,"skipped":0}`)
	r.finds("q", "", "3 4 5 6 7 8 9 12")
	r.publish("q", "x", `{"headers":{"a":"1","b":"2"}}`)
	r.publish("q", "y", `{"headers":{"a":"1"}}`)
	r.do(200, deleteLine, `{"filter":{"header":["a:1","b:2"]}}`).has(`{"deleted":1}`)
	r.do(200, deleteLine, `{"filter":{"header":"a:1"}}`).has(`{"deleted":1}`)
	r.do(200, deleteLine, `{"all":true}`).has(`{"deleted":8}`)
	r.get("queues/%2F/q").has(`{"messages_ready":0,"messages_unacknowledged":1}`)
}

func TestARequestThatMayPickMoreThanWasMeantIsRefused(t *testing.T) {
	r := newBacklog(t, 2)
	for body, why := range map[string]string{
		``: "give ids or a filter", `{"all":false}`: "give ids or a filter", `{"ids":null}`: "give ids or a filter", `{"all":true,"ids":[]}`: "give ids or a filter",
		`{"filter":{}}`: "filter is empty", `{"filter":{"dead_lettered":false}}`: "can only be true", `{"filter":{"customer":"17"}}`: `unknown field "customer"`,
		`{"filter":{"contains":""}}`: "contains is empty", `{"filter":{"contains":"0","message_id":null}}`: "message_id is null",
		`{"filter":{"header":[]}}`: "header has 0 values", `{"filter":{"header":7}}`: "a string or a list", `{"filter":{"older_than":0}}`: "older_than is 0",
		`{"all":true,"dryrun":true}`: `unknown field "dryrun"`, `{"all":true,"limit":0}`: "limit must", `{"all":true,"rate":0}`: "rate must",
		`{"all":true,"state":"dead"}`: "state is", `{"all":true,"state":"unacked"}`: "always skipped", `{"ids":["x"]}`: "is not the id",
		`{"all":true,"dry_run":true,"background":true}`: "not both", `{"all":true,"to":{"queue":"p"}}`: `unknown field "to"`,
	} {
		r.do(400, deleteLine, body).says(why)
	}
	r.do(400, deleteLine+"?dry_run=true", `{"all":true}`).says("in the body")
	r.do(400, retryLine, `{"all":true,"state":"ready"}`).says("only messages in the state 'retrying'")
	r.do(400, moveLine, `{"all":true}`).says("'to' is missing")
	for _, to := range []string{`{}`, `{"queue":""}`, `{"queue":"p","exchange":""}`, `{"queue":"p","routing_key":"k"}`, `{"routing_key":"k"}`} {
		r.do(400, moveLine, `{"all":true,"to":`, to, `}`).says("'to' must name")
	}
	r.do(400, moveLine, `{"all":true,"to":{"exchange":"","key":"p"}}`).says(`unknown field "key"`)
	r.do(400, "POST queues/%2F/q/replay", `{"reason":"expired","filter":{"reason":"expired"}}`).says("not both")
	r.finds("q", "", "0 1")
}

func TestMoveGoesToAQueueOrAnExchange(t *testing.T) {
	r := newBacklog(t, 6)
	r.fill("small", `{"x-max-length":1}`, 0)
	r.do(201, "POST bindings/%2F/e/amq.direct/q/p", `{"routing_key":"q"}`)
	r.do(404, moveLine, `{"all":true,"to":{"queue":"missing"}}`).says("missing")
	r.do(200, moveLine, `{"all":true,"to":{"exchange":"amq.direct","routing_key":"nowhere"}}`).has(`{"moved":0,"skipped_because":[{"cause":"no_route","count":6}]}`)
	for _, to := range []string{`{"queue":"p"}`, `{"exchange":"amq.direct"}`, `{"exchange":"amq.default","routing_key":"p"}`} {
		r.do(200, moveLine, `{"all":true,"limit":1,"to":`, to, `}`).exactly(`{"moved":1,"skipped":0}`)
	}
	r.get("queues/%2F/p/messages").has(`{"items":[{"payload":"0","exchange":"","routing_key":"q"},
		{"payload":"1","exchange":"amq.direct","routing_key":"q"},{"payload":"2","exchange":"","routing_key":"p"}]}`)
	for _, dryRun := range []string{"true", "false"} {
		r.do(200, moveLine, `{"all":true,"to":{"queue":"small"},"dry_run":`, dryRun, `}`).exactly(`{"moved":1,"skipped":2,
			"skipped_because":[{"cause":"queue_full","queue":"small","count":2,"text":"queue 'small' is full"}]}`)
	}
	r.finds("q", "", "4 5")

	r.addUser("reader", access.Management)
	r.do(201, "PUT permissions/%2F/reader", `{"configure":"","write":"","read":".*"}`)
	r.as("reader", moveLine, `{"all":true,"to":{"queue":"p"}}`).is(401)
	r.alarm.Set(alarm.Disk, true)
	r.do(503, moveLine, `{"all":true,"to":{"queue":"p"}}`)
	r.do(200, moveLine, `{"all":true,"to":{"queue":"p"},"dry_run":true}`).has(`{"moved":2}`)
	r.as("reader", deleteLine, `{"all":true}`).is(200).has(`{"deleted":2}`)
}

func TestRetriesAreSeenHurriedMovedAndDeleted(t *testing.T) {
	r := newBacklog(t, 4)
	channel := ok(r.dial(access.Guest, "/").Channel())
	for range 4 {
		got, _, err := channel.Get("q", false)
		must(t, err)
		must(t, got.Reject(true))
	}
	r.awaitUnacked("q", 0)
	r.advance(time.Minute)
	r.get("queues/%2F/q/messages?state=retrying&limit=1").has(
		`{"items":[{"state":"retrying","attempts":1,"entered_at":"2030-01-01T00:00:00.000Z","due_at":"2030-01-01T01:00:00.000Z"}]}`)
	r.do(200, deleteLine, `{"all":true}`).has(`{"deleted":0}`)
	r.do(200, retryLine, `{"filter":{"contains":"2"}}`).exactly(`{"retried":1,"skipped":0}`)
	r.do(200, deleteLine, `{"filter":{"contains":"0"},"state":"retrying"}`).has(`{"deleted":1}`)
	r.do(200, moveLine, `{"filter":{"contains":"1"},"state":"retrying","to":{"queue":"p"}}`).has(`{"moved":1}`)
	r.finds("q", "", "2")
	r.finds("p", "", "1")
	r.finds("q", "state=retrying", "3")
}

func TestALetterFromAnotherBrokerIsReplayedByAFilter(t *testing.T) {
	r := newBacklog(t, 0)
	for _, payload := range []string{"ann", "bob"} {
		r.publish("q", payload, `{"headers":{"x-death":[{"queue":"p","reason":"rejected","exchange":"","routing-keys":["p"]}]}}`)
	}
	const line = "POST queues/%2F/q/replay"
	r.do(200, line, `{"dry_run":true,"trust_x_death":true}`).exactly(`{"replayed":2,"skipped":0}`)
	r.do(200, line, `{"reason":"rejected","filter":{"contains":"bob"},"rate":10,"trust_x_death":true}`).exactly(`{"replayed":1,"skipped":0}`)
	r.finds("p", "", "bob")
	if !strings.Contains(r.log.String(), `/replay","replayed":1`) {
		t.Errorf("the log does not tell of the replay: %s", &r.log)
	}
}

func TestACallThatIsCutShortSaysHowFarItCame(t *testing.T) {
	for status, cut := range map[int]func(*rig){
		503: func(r *rig) { r.broker.BeginStop() },
		404: func(r *rig) {
			r.do(204, "DELETE queues/%2F/p")
			r.advance(time.Second)
		},
	} {
		r := newBacklog(t, 3)
		arrivals := r.deliveries("p")
		answered := make(chan reply)
		go func() {
			got := reply{httptest.NewRecorder(), t, moveLine}
			r.ServeHTTP(got, requestAs(access.Guest, moveLine, `{"all":true,"to":{"queue":"p"},"rate":1}`))
			answered <- got
		}()
		receive(t, arrivals)
		cut(r)
		receive(t, answered).is(status).says("; 1 had been moved by then")
		r.finds("q", "", "1 2")
	}
}
