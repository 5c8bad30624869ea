package api

import (
	"testing"

	"github.com/cairnmq/cairnmq/internal/access"
)

const redriveToDead = `"{\"deadLetterTargetArn\": \"arn:aws:sqs:us-east-1:000000000000:dead\", \"maxReceiveCount\": 3}"`

func TestSQSAttributesAreChangedAndExplained(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/dead", `{"durable":true}`)
	r.do(201, "PUT queues/%2F/q", `{"durable":true,"arguments":{"x-delivery-limit":9,"x-max-priority":2}}`)
	r.get("queues/%2F/q?columns=sqs").exactly(`{}`)
	r.do(204, "POST queues/%2F/q/sqs", `{"attributes":{"RedrivePolicy":`+redriveToDead+`},"tags":{"a":"1","b":"2"}}`)
	r.do(204, "POST queues/%2F/q/sqs", `{"untag":["a"]}`)

	r.do(400, "POST queues/%2F/q/sqs", `{"attributes":{"DelaySeconds":"5"},"tags":{"":""}}`).says("Tag keys")
	r.do(400, "POST queues/%2F/q/sqs", `{"attributes":{"Delay":"5"}}`).says("Unknown Attribute Delay")
	r.do(400, "POST queues/%2F/q/sqs", `{"settings":{}}`).says("settings")
	r.do(400, "POST queues/%2F/q/sqs", `{}`).says("give attributes")
	r.do(404, "POST queues/%2F/absent/sqs", `{"untag":["a"]}`)
	r.addUser("reader", access.Management)
	r.do(201, "PUT permissions/%2F/reader", `{"configure":"","write":".*","read":".*"}`)
	r.as("reader", "POST queues/%2F/q/sqs", `{"untag":["b"]}`).is(401)

	r.get("queues/%2F?columns=sqs").exactly(`[{},{"sqs":{"fifo":false,"fair":false,"dead_letter_queue":"dead"}}]`)
	r.get("queues/%2F/q?columns=sqs.tags").exactly(`{"sqs":{"tags":{"b":"2"}}}`)
	r.get("queues/%2F/q").has(`{
		"delivery_limit":2, "sqs":{"attributes":{"DelaySeconds":"0","MessageRetentionPeriod":"0","RedrivePolicy":` + redriveToDead + `}},
		"effective_settings":[{"name":"max-priority","source":"argument"},{"name":"dead-letter-exchange","value":"","source":"sqs"},
			{"name":"dead-letter-routing-key","value":"dead"},{"name":"dead-letter-strategy","value":"at-least-once"},{"name":"delivery-limit","value":2}],
		"default_settings":[],
		"ignored_settings":[{"name":"x-delivery-limit","reason":"the queue's SQS attributes overrule it"}]}`)
}

func TestSQSAttributesAreExportedAndImported(t *testing.T) {
	const fifo = `{"attributes":{"FifoQueue":"true","VisibilityTimeout":"5"},"tags":{"k":"v"}}`
	const fair = `{"attributes":{"RedrivePolicy":` + redriveToDead + `},"fair":true}`
	r := newRig(t)
	r.do(204, "POST definitions/%2F", `{"queues":[{"name":"a.fifo","sqs":`+fifo+`},{"name":"b.c","sqs":`+fair+`},{"name":"plain"}]}`).warns()
	exported := r.get("definitions/%2F").Body.String()
	r.do(204, "POST definitions/%2F", exported).warns()
	r.do(201, "PUT vhosts/copy")
	r.do(204, "POST definitions/copy", exported).warns()
	r.get("definitions/copy?columns=queues.sqs").exactly(`{"queues":[{"sqs":` + fifo + `},{"sqs":` + fair + `},{}]}`)
	r.get("queues/copy/a.fifo").has(`{"sqs":{"fifo":true,"attributes":{"MessageRetentionPeriod":"0"}},"key_totals":{"keys":0}}`)

	r.do(204, "POST definitions/%2F", `{"queues":[{"name":"plain","sqs":{"attributes":{"DelaySeconds":"1"}}}]}`).
		warns("kept the existing queue 'plain' in vhost '/': A queue already exists with the same name and a different value for attribute DelaySeconds")
	for members, why := range map[string]string{
		`"sqs":{"attributes":{"DelaySeconds":"x"}}`: "queue 'q' in vhost '/': Invalid value for the parameter DelaySeconds",
		`"sqs":{"attributes":{"FifoQueue":"true"}}`: "must end with .fifo",
		`"sqs":{"fifo":true}`:                       "fifo",
		`"sqs":{},"durable":false`:                  "only a durable",
	} {
		r.do(400, "POST definitions", importOf("queues", members)).says(why)
	}
}
