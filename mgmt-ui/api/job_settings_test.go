package api

import (
	"fmt"
	"strings"
	"testing"
)

func policyOf(applyTo, definition string) string {
	return fmt.Sprintf(`{"pattern":"^q","apply-to":%q,"definition":%s}`, applyTo, definition)
}

func importOf(list, members string) string {
	return fmt.Sprintf(`{%q:[{"vhost":"/","name":"q",%s}]}`, list, members)
}

// importedPolicy and importedOperatorPolicy put a policy into a file of definitions.
func importedPolicy(policy string) string { return importOf("policies", policy[1:len(policy)-1]) }

func importedOperatorPolicy(policy string) string {
	return importOf("parameters", `"component":"operator_policy","value":`+policy)
}

func TestABadSettingForJobsIsRefusedByName(t *testing.T) {
	r := newRig(t)
	for _, bad := range []struct {
		key, value, why string
		isLimit         bool
	}{
		{"key-concurrency", "0", "below the minimum", true},
		{"key-rate-limit", "1.5", "expected an integer", true},
		{"rate-limit", `"10"`, "expected an integer", true},
		{"max-concurrency", "1000000001", "above the maximum", true},
		{"rate-period", "500", "it needs", true},
		{"rate-burst", "5", "it needs", true},
		{"key-fair", `"yes"`, "expected a boolean", false},
		{"key-from", `"body"`, "expected header:NAME or routing-key", false},
		{"key-from", `"routing-key"`, "it needs", false},
		{"deduplication-window", "0", "below the minimum", false},
		{"message-deduplication", "1", "expected a boolean", false},
	} {
		refused := func(line, body, name string) {
			t.Helper()
			got := r.do(400, line, body)
			got.says("'" + name + "'")
			got.says(bad.why)
		}
		queue := fmt.Sprintf(`"durable":true,"arguments":{"x-%s":%s}`, bad.key, bad.value)
		refused("PUT queues/%2F/q", "{"+queue+"}", "x-"+bad.key)
		refused("POST definitions", importOf("queues", queue), "x-"+bad.key)
		policy := policyOf("queues", fmt.Sprintf(`{%q:%s}`, bad.key, bad.value))
		refused("PUT policies/%2F/q", policy, bad.key)
		refused("PUT dry-run/policies/%2F/q", policy, bad.key)
		refused("POST definitions", importedPolicy(policy), bad.key)
		if bad.isLimit {
			refused("PUT operator-policies/%2F/q", policy, bad.key)
			refused("POST definitions", importedOperatorPolicy(policy), bad.key)
		} else {
			r.do(400, "PUT operator-policies/%2F/q", policy).says("'" + bad.key + "' is not a recognised")
		}
	}
	for _, list := range []string{"queues", "policies", "operator-policies"} {
		r.get(list).exactly("[]")
	}
}

func TestASettingForJobsIsRefusedWhereNothingCouldTakeIt(t *testing.T) {
	r := newRig(t)
	r.do(400, "PUT queues/%2F/q", `{"durable":true,"arguments":{"x-queue-type":"stream","x-rate-limit":5}}`).says("'x-rate-limit'")
	r.do(400, "PUT policies/%2F/p", policyOf("streams", `{"key-fair":true}`)).says("'key-fair' has no effect on streams")
	r.do(400, "PUT operator-policies/%2F/p", policyOf("streams", `{"rate-limit":5}`)).says("'rate-limit' has no effect on streams")
	r.do(400, "POST definitions", importedPolicy(policyOf("exchanges", `{"deduplication-window":5}`))).says("'deduplication-window' has no effect on exchanges")
	r.do(201, "PUT policies/%2F/p", policyOf("streams", `{"deduplication-window":5}`))
}

func TestSettingsForJobsShowTheirSourcesAndDefaults(t *testing.T) {
	r := newRig(t)
	r.fill("q", `{"x-key-concurrency":1}`, 0)
	r.do(201, "PUT policies/%2F/p", policyOf("queues", `{"key-concurrency":4,"key-rate-limit":30,"rate-limit":1000,"rate-period":60000}`))
	r.do(201, "PUT operator-policies/%2F/p", policyOf("queues", `{"key-rate-limit":1,"rate-limit":10}`))
	r.get("queues/%2F/q").has(`{"ignored_settings":[],"effective_settings":[
		{"name":"key-concurrency","value":1,"source":"argument"},
		{"name":"key-rate-limit","value":30,"source":"policy"},
		{"name":"rate-limit","value":600,"source":"operator_policy"},
		{"name":"rate-period","value":60000}],
		"default_settings":[{"name":"key-from","value":"header:x-partition-key"},{"name":"rate-burst","value":1}]}`)
}

func TestAPolicysDryRunNamesUnboundConsumersAndIgnoredSettings(t *testing.T) {
	r := newRig(t)
	r.fill("q", `{}`, 0)
	r.fill("q-stream", `{"x-queue-type":"stream"}`, 0)
	channel := ok(r.dial("guest", "/").Channel())
	for tag, autoAck := range map[string]bool{"careless": true, "careful": false} {
		_, err := channel.Consume("q", tag, autoAck, false, false, false, nil)
		must(t, err)
	}
	r.do(200, "PUT dry-run/policies/%2F/p", policyOf("queues", `{"rate-limit":5}`)).has(`{"consumers_unbound":0}`)
	limit := policyOf("queues", `{"max-concurrency":5,"deduplication-window":1000}`)
	r.do(200, "PUT dry-run/policies/%2F/p", limit).has(`{"consumers_unbound":1,"items":[
		{"name":"q","settings_ignored":[]},{"name":"q-stream","settings_ignored":["max-concurrency"]}]}`)

	r.do(201, "PUT policies/%2F/p", limit)
	r.get("consumers?columns=consumer_tag,unbound").exactly(`[{"consumer_tag":"careful"},{"consumer_tag":"careless","unbound":true}]`)
	r.get("queues/%2F/q").has(`{"consumer_details":[{},{"unbound":true}]}`)
	r.do(200, "DELETE dry-run/policies/%2F/p").has(`{"consumers_unbound":0,"items":[
		{"name":"q","settings_lost":["max-concurrency","deduplication-window"]},{"settings_lost":["deduplication-window"]}]}`)
}

func TestRetrySettingsWithoutRetriesGetAWarning(t *testing.T) {
	const (
		queue    = `"durable":true,"arguments":{"x-delayed-retry-min":9}`
		ofQueue  = "queue 'q' in vhost '/': 'x-delayed-retry-min' has no effect unless x-delayed-retry-type, or a policy, turns retries on"
		ofPolicy = "policy 'q' in vhost '/': 'delayed-retry-jitter' has no effect unless delayed-retry-type, or a queue's argument, turns retries on"
	)
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q", "{"+queue+"}").warns(ofQueue)
	r.get("queues/%2F/q").has(`{"effective_settings":[],"ignored_settings":[{"name":"x-delayed-retry-min"}]}`)
	r.do(204, "POST definitions", importOf("queues", queue)).warns(ofQueue)
	idle := policyOf("queues", `{"delayed-retry-jitter":5}`)
	r.do(201, "PUT policies/%2F/q", idle).warns(ofPolicy)
	r.do(204, "POST definitions", importedPolicy(idle)).warns(ofPolicy)
	equal(t, strings.Contains(r.log.String(), ofPolicy), true)

	r.do(204, "PUT policies/%2F/q", policyOf("queues", `{"delayed-retry-type":"all","delayed-retry-min":5}`)).warns()
	r.do(204, "PUT queues/%2F/q", "{"+queue+"}").warns()
	r.get("queues/%2F/q").has(`{"effective_settings":[{"name":"delayed-retry-type"},{"value":9}],"ignored_settings":[]}`)
}
