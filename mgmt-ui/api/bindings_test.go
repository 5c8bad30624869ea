package api

import (
	"fmt"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

const directToQ = "bindings/%2F/e/amq.direct/q/q"

// These keys are those that RabbitMQ 4.2.5 gives the same bindings.
func TestABindingHasRabbitMQsKey(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	for arguments, key := range map[string]string{
		`{"x":"y"}`: "k~FO7NeQ",
		`{"x-match":"any","format":"a text of more than two blocks","none":""}`:   "k~k0JM1Q",
		`{"n":[0,-1,134217727,134217728,-134217728,-134217729,9007199254740993]}`: "k~htMxjw",
		`{"t":{"b":[true,false,[]],"a":2.5,"c":{}}}`:                              "k~9FdzrQ",
	} {
		equal(t, r.do(201, "POST "+directToQ, `{"routing_key":"k","arguments":`+arguments+"}").Header().Get("Location"), "q/"+key)
		r.get(directToQ).has(fmt.Sprintf(`[{"properties_key":%q}]`, key))
		r.do(404, "DELETE "+directToQ+"/k")
		r.do(204, "DELETE "+directToQ+"/"+key)
	}
	must(t, ok(r.dial(access.Guest, "/").Channel()).QueueBind("q", "k", "amq.direct", false, amqp091.Table{
		"a": int8(-1), "b": byte(2), "c": int16(3), "d": int32(4), "e": float32(0.1), "f": []byte("6"), "g": nil,
		"h": time.Unix(1e9, 0), "i": amqp091.Decimal{Scale: 2, Value: 314},
	}))
	r.get(directToQ).has(`[{"properties_key":"k~7AeEQw"}]`)
}

// The last key is the one that earlier releases of CairnMQ gave.
func TestABindingIsFoundByEverySpellingOfItsKey(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	for _, key := range []string{"a.%2523~FO7NeQ", "a.%23~FO7NeQ", "a.%2523%7EFO7NeQ", "a.%2523~Vqd3SmBazbr2"} {
		r.do(201, "POST "+directToQ, `{"routing_key":"a.#","arguments":{"x":"y"}}`)
		r.do(204, "DELETE "+directToQ+"/"+key)
	}
}

func TestTwoBindingsWithOneKeyAreNotMistakenForEachOther(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	var twins []message.Table
	for _, text := range []string{"31612", "50840"} {
		r.do(201, "POST "+directToQ, `{"arguments":{"x":"`+text+`"}}`)
		twins = append(twins, message.NewTable(message.Field{Name: "x", Value: message.String(text)}))
	}
	shared, second := "~"+shortHash(twins[0]), "~"+longHash(twins[1])
	r.do(400, "DELETE "+directToQ+"/"+shared).says(second)
	r.do(204, "DELETE "+directToQ+"/"+second)
	r.do(204, "DELETE "+directToQ+"/"+shared)
}
