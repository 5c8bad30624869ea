package api

import (
	"testing"
	"time"
)

func TestAReleaseWithNoRouteIsRefused(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	r.do(201, "POST "+directToQ, `{"routing_key":"k"}`)
	id := r.do(200, "POST exchanges/%2F/amq.direct/publish", `{"routing_key":"k","payload":"kept","properties":{"headers":{"x-deliver-in":9000}}}`).
		has(`{"due_at":"2030-01-01T00:00:09.000Z"}`).text("scheduled_id")
	r.do(204, "DELETE "+directToQ+"/k")
	r.do(409, "POST scheduled/%2F/"+id+"/release").says("with the key 'k', to no queue")

	r.do(201, "POST "+directToQ, `{"routing_key":"k"}`)
	r.advance(time.Minute)
	r.get("queues/%2F/q/messages").has(`{"items":[{"payload":"kept"}]}`)
}

func TestScheduledMessagesAreFoundByEitherID(t *testing.T) {
	const likeAnID = "0123456789abcdef0123456789abcdef"
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	r.publish("q", "other", `{"headers":{"x-deliver-in":9000}}`)
	id := r.publish("q", "sought", `{"message_id":"`+likeAnID+`","headers":{"x-deliver-in":9000}}`).text("scheduled_id")
	for _, text := range []string{id, likeAnID} {
		r.get("scheduled/%2F?search=" + text).has(`{"items":[{"payload":"sought"}],"next":null,"hidden_count":0}`)
		r.get("scheduled/%2F?exchange=amq.topic&search=" + text).has(`{"items":[]}`)
	}
	r.do(400, "GET scheduled/%2F?search=a&message_id=b")
}
