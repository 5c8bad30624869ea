package api

import (
	"strings"
	"testing"
)

func TestAProtectedVHostIsNotDeleted(t *testing.T) {
	r := newRig(t)
	const protection = "vhosts/v/deletion/protection"
	r.do(404, "POST "+protection)
	r.do(404, "DELETE "+protection)
	r.do(201, "PUT vhosts/v", `{"description":"live"}`)
	older := r.get("definitions").Body.String()
	r.do(204, "POST "+protection)
	r.get("vhosts/v").has(`{"description":"live","protected_from_deletion":true,"metadata":{"protected_from_deletion":true}}`)

	// Nothing that is silent about the protection lifts it, and neither does a PUT.
	r.do(204, "PUT vhosts/v", `{"description":"other"}`).warns()
	equal(t, len(r.do(204, "PUT vhosts/v", `{"protected_from_deletion":false}`).warnings()), 1)
	r.do(204, "POST definitions", older)
	r.do(412, "DELETE vhosts/v").exactly(`{"error":"precondition_failed","reason":"Refusing to delete virtual host 'v' because it is protected from deletion"}`)

	export := r.get("definitions").Body.String()
	r.do(204, "DELETE "+protection)
	r.get("vhosts").has(`[{"protected_from_deletion":false},{"protected_from_deletion":false}]`)
	r.do(204, "DELETE vhosts/v")

	r.do(204, "POST definitions", export).warns()
	r.do(412, "DELETE vhosts/v")
	r.do(204, "POST definitions", strings.ReplaceAll(export, `deletion":true`, `deletion":false`))
	r.do(204, "DELETE vhosts/v")
}

func TestAVHostsSettingsAreReadWhereRabbitMQHasHadThem(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT vhosts/old", `{"defaultqueuetype":"quorum","tracing":true}`).warns(noTracing)
	r.get("vhosts/old").has(`{"default_queue_type":"quorum"}`)
	r.do(204, "POST definitions", `{"vhosts":[{"name":"v","description":"outer","tags":"a",
		"metadata":{"description":"inner","tags":["b"],"default_queue_type":"rabbit_stream_queue","protected_from_deletion":true}}]}`)
	r.get("vhosts/v").has(`{"description":"inner","tags":["b"],"default_queue_type":"stream","protected_from_deletion":true}`)
}

func TestLimitsInsideAVHostAreWarnedOfUnlessAParameterHasThem(t *testing.T) {
	newRig(t).do(204, "POST definitions", `{"vhosts":[
		{"name":"a","limits":{"max-queues":1}}, {"name":"b","limits":[["max-queues",1]]}, {"name":"c","limits":[]}],
		"parameters":[{"vhost":"b","component":"vhost-limits","name":"limits","value":{"max-queues":1}}]}`).
		warns("vhost 'a': ignored 'limits', which count only as a parameter of the component vhost-limits")
}

func TestAPutCanAskOnlyToCreateOrOnlyToReplace(t *testing.T) {
	r := newRig(t)
	for _, path := range []string{"vhosts/v", "users/u"} {
		put := func(header, tag string) reply {
			asked := requestAs("guest", "PUT "+path, `{"tags":"`+tag+`"}`)
			asked.Header.Set(header, "*")
			return r.send(asked)
		}
		put("If-Match", "first").is(412).says("There is no ")
		put("If-None-Match", "second").is(201)
		put("If-None-Match", "third").is(412).says("There is already a ")
		r.get(path).has(`{"tags":["second"]}`)
		put("If-Match", "fourth").is(204)
	}
}
