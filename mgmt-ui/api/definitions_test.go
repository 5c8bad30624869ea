package api

import (
	"os"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/importfile"
)

func testdata(name string) string { return string(ok(os.ReadFile("testdata/" + name))) }

func TestAnExportGivesTheSameObjectsBack(t *testing.T) {
	plain := testdata("current.json")
	for _, document := range []string{plain, "\uFEFF" + strings.ReplaceAll(plain, "\n", "\r\n")} {
		r := newRig(t)
		for range 2 {
			equal(t, r.do(204, "POST definitions", document).Header().Values(warningHeader), nil)
		}
		export := r.get("definitions").has(plain).Body.String()
		r.as("courier", "GET whoami").is(200)
		r.get("cluster-name").exactly(`{"name":"depots"}`)

		other := newRig(t)
		equal(t, ok(Import(other.broker, importfile.File{Text: []byte(export)})), nil)
		other.get("definitions").exactly(export)
	}
}

func TestAVHostsExportImportsIntoAnother(t *testing.T) {
	r := newRig(t)
	r.do(204, "POST definitions", testdata("current.json"))
	r.do(201, "PUT queues/%2F/elsewhere", `{"durable":true}`)
	export := r.get("definitions/depot%2Fnorth").has(`{"queues":[{},{},{}],"parameters":[{},{}]}`).Body.String()
	equal(t, strings.Contains(export, `"vhost"`) || strings.Contains(export, `"users"`), false)
	r.do(404, "POST definitions/copy", export)
	r.do(201, "PUT vhosts/copy")
	r.do(204, "POST definitions/copy", export)
	r.get("definitions/copy").exactly(export)
}

func TestAnOldExportImportsWithWarnings(t *testing.T) {
	r := newRig(t)
	equal(t, r.do(204, "POST definitions", testdata("version3.json")).warnings(), []string{
		"ignored the unknown list 'plugins'",
		"policy 'mirror' in vhost 'old': ignored the key 'ha-mode'",
		"ignored policy 'mirror' in vhost 'old': it has no key that applies",
		"policy 'short' in vhost 'old': ignored the key 'ha-sync-mode'",
		"ignored shovel parameter 'move' in vhost 'old': dest-uri: expected amqp://USER:PASSWORD@HOST:PORT/VHOST, or amqp:///VHOST for this broker, with special characters percent-encoded",
		"ignored federation-upstream parameter 'south' in vhost 'old'",
		"ignored the binding from 'amq.rabbitmq.trace' to 'slips' in vhost 'old': there are no log, trace or event exchanges",
		"ignored exchange 'amq.rabbitmq.trace' in vhost 'old': exchange name 'amq.rabbitmq.trace' contains reserved prefix 'amq.*'",
	})
	r.as("clerk", "GET whoami").exactly(`{"name":"clerk","tags":["management","policymaker"]}`)
	r.get("queues/old/slips").has(`{"durable":true,"policy":"short","effective_policy_definition":{"message-ttl":1000}}`)
}

func TestADocumentAsPeopleWriteItLosesNothingUnsaid(t *testing.T) {
	r := newRig(t)
	equal(t, ok(Import(r.broker, importfile.File{Text: []byte(`{
		"users": [{"name": "Zoë", "tags": ["Management", "own-tag"]}],
		"queues": [{"name": "café", "vhost": "/", "durable": null}, {"name": "Café", "vhost": "/", "durable": false}]
	}`)})), []string{"user 'Zoë': kept the tag 'Management', which has no effect unless it is spelt 'management'"})
	r.get("queues").has(`[{"name":"Café","durable":false},{"name":"café","durable":true}]`)
}

func TestABadDocumentChangesNothingAndSaysWhy(t *testing.T) {
	r := newRig(t)
	before := r.get("definitions").Body.String()
	const start = `{"vhosts":[{"name":"v"}],` + "\n"
	for document, reason := range map[string]string{
		"":                   "invalid JSON at line 1, column 1",
		"\xff\xfe{\x00}\x00": "not UTF-8 at line 1, column 1: if it is UTF-16",
		"{\x00}\x00":         "not UTF-8 at line 1, column 2",
		start + "\"queues\":[{\"name\":\"caf\xe9\"}]}":                                       "not UTF-8 at line 2, column 23",
		start + `"vhosts":[{"name":"w"}]}`:                                                   "'vhosts' cannot be a JSON array twice",
		start + `"Queues":[]}`:                                                               "'Queues' must be spelt 'queues'",
		start + `"bindings":[{"source":"s","routingKey":"k"}]}`:                              "object 's', number 1 of its list: 'routingKey' must be spelt 'routing_key'",
		start + `"policies":[{"name":"p","pattern":"","apply_to":"queues"}]}`:                "'apply_to' must be spelt 'apply-to'",
		start + `"exchanges":[{"name":"x","vhost":"v","type":"Topic"}]}`:                     "unknown exchange type 'Topic'",
		start + `"queues":[,]}`:                                                              "invalid JSON at line 2, column 11: invalid character ','",
		start + `"queues":"no"}`:                                                             "'queues' cannot be a JSON string",
		start + `"queues":[{"name":"q","vhost":"v","durable":"yes"}]}`:                       "object 'q', number 1 of its list: 'durable'",
		start + `"queues":[{"name":"q","vhost":"none"}]}`:                                    "queue 'q' in vhost 'none'",
		start + `"queues":[{"name":"q","vhost":"v","arguments":{"x-expires":0}}]}`:           "queue 'q' in vhost 'v'",
		start + `"policies":[{"name":"p","vhost":"v","definition":{"expires":1}}]}`:          "object 'p', number 1 of its list: 'pattern' is missing",
		start + `"parameters":[{"component":"operator_policy","vhost":"v","value":{}}]}`:     "'pattern' is missing",
		start + `"users":[{"name":"u","limits":{"max-channels":null}}]}`:                     "the limit 'max-channels' is null",
		start + `"users":[{"name":"u","password_hash":"?"}]}`:                                "user 'u'",
		start + `"bindings":[{"source":"amq.topic","vhost":"v","destination":"q"}]}`:         "destination_type",
		start + `"parameters":[{"component":"vhost-limits","vhost":"v","value":{"a":"b"}}]}`: "vhost-limits parameter",
	} {
		r.do(400, "POST definitions", document).says(reason)
	}
	r.get("definitions").exactly(before)
}
