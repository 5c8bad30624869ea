package amqp

import (
	"slices"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestConsistentHashSendsEachSubjectToOneQueueByWeight(t *testing.T) {
	type row struct {
		is      harness.Traits
		address func(subject string, round int) (key string, headers amqp.Table)
	}
	harness.Each(t, map[string]row{
		"routing key": {harness.Traits{}, func(subject string, _ int) (string, amqp.Table) { return subject, nil }},
		"hash-header": {harness.WithArg("hash-header", "customer"), func(subject string, round int) (string, amqp.Table) {
			return strconv.Itoa(round), amqp.Table{"customer": subject}
		}},
	}, func(t *testing.T, r row) {
		const subjects = 200
		c := harness.Connect(t)
		exchange := c.ExchangeWith("x-consistent-hash", r.is)
		light, heavy := c.BoundQueue(exchange, "1"), c.BoundQueue(exchange, "4")
		var rounds [2][2][]string
		for round := range rounds {
			for n := range subjects {
				key, headers := r.address(strconv.Itoa(n), round)
				c.MustPublish(exchange, key, amqp.Publishing{Headers: headers, Body: []byte(strconv.Itoa(n))})
			}
			rounds[round] = [2][]string{c.Drain(light), c.Drain(heavy)}
		}
		harness.Equal(t, "second round", rounds[1], rounds[0])
		few, many := rounds[0][0], rounds[0][1]
		all := slices.Sorted(slices.Values(slices.Concat(few, many)))
		harness.Equal(t, "copies and subjects", []int{len(all), len(slices.Compact(all))}, []int{subjects, subjects})
		if len(few) == 0 || len(few) >= len(many) {
			t.Fatalf("weights 1 and 4 got %d and %d subjects", len(few), len(many))
		}
	})
}

func TestConsistentHashBindingKeyMustBeAWeight(t *testing.T) {
	harness.Each(t, map[string]string{"word": "heavy", "zero": "0"}, func(t *testing.T, key string) {
		c := harness.Connect(t)
		exchange := c.Exchange("x-consistent-hash")
		c.WantRefused(c.QueueBind(c.Queue(), key, exchange, false, nil), 406, "The binding key must be ...")
	})
}
