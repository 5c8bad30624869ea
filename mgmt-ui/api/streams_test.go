package api

import (
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

func TestGroupsAreListedMovedAndForgotten(t *testing.T) {
	const groups, group = "streams/%2F/s/groups", "streams/%2F/s/groups/a%2Fb"
	r := newRig(t)
	r.do(201, "PUT queues/%2F/s", `{"durable":true,"arguments":{"x-queue-type":"stream","x-stream-partitions":2}}`)
	r.get(groups).exactly(`[]`)
	var between time.Time
	for i := range 5 {
		r.advance(time.Minute)
		if i == 2 {
			between = r.broker.Now()
		}
		r.publish("s", "m", "{}")
	}
	r.do(201, "PUT "+group, `{"offset":"first"}`)
	r.get(groups).exactly(`[{"name":"a/b","lag":5,"missed":0,"members":[],"positions":[{"partition":0,"offset":0,"lag":3},{"partition":1,"offset":0,"lag":2}]}]`)
	for _, step := range []struct{ move, lag string }{
		{`{"offset":"next","partition":1}`, "3"}, {`{"offset":2}`, "1"}, {`{"offset":"next"}`, "0"},
		{`{"offset":"` + between.In(time.FixedZone("", 3600)).Format(time.RFC3339Nano) + `"}`, "3"}, {`{"offset":"9999-01-01T00:00:00Z"}`, "0"}, {`{"offset":"0001-01-01T00:00:00Z"}`, "5"},
	} {
		r.do(204, "PUT "+group, step.move)
		r.get(groups).has(`[{"lag":` + step.lag + `}]`)
	}
	for move, reason := range map[string]string{
		`{}`: "'offset' is missing", `{"offset":-1}`: "offset is -1", `{"offset":1.5}`: "offset is 1.5", `{"offset":"soon"}`: `offset is "soon"`,
		`{"offset":0,"partition":2}`: "has no partition 2", `{"offset":0,"partition":-1}`: "below 0", `{"offset":0,"partitions":1}`: "partitions",
	} {
		r.do(400, "PUT "+group, move).says(reason)
	}

	r.do(201, "PUT "+groups+"/z", `{"offset":"next"}`)
	r.get(groups + "?sort=lag").has(`[{"name":"z"},{"name":"a/b"}]`)
	r.do(204, "DELETE "+groups+"/z")

	ch := ok(r.dial("guest", "/").Channel())
	must(t, ch.Qos(1, 0, false))
	ok(ch.Consume("s", "worker", false, false, false, false, amqp091.Table{"x-consumer-group": "a/b"}))
	r.get(groups).has(`[{"members":[{"consumer_tag":"worker","channel":1,"partitions":[0,1]}]}]`)
	r.do(400, "DELETE "+group).says("stop them first")
	must(t, ch.Close())
	r.do(204, "DELETE "+group)
	r.do(404, "DELETE "+group)

	r.do(404, "GET streams/%2F/missing/groups")
	r.do(201, "PUT queues/%2F/q")
	r.do(400, "GET streams/%2F/q/groups").says("is not a stream")
	r.do(400, "PUT streams/%2F/q/groups/g", `{"offset":0}`).says("is not a stream")
}
