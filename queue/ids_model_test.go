package queue_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// A message may be parked behind its key, retried, paged out or expire where it stands. Its id must follow it all the way.
func TestAnIDIsTakenJustWhileItsMessageIsInAKeyedQueue(t *testing.T) {
	const seeds, steps, ids, keys = 6, 150, 80, 3
	for seed := range uint64(seeds) {
		random, r := rand.New(rand.NewPCG(seed, 0)), newRig(t, scriptMemory)
		text := func(name, value string) message.Field { return message.Field{Name: name, Value: message.String(value)} }
		q := r.declare(message.Field{Name: "x-message-deduplication", Value: message.Bool(true)}, number("x-key-concurrency", 1+int64(seed%2)),
			text("x-delayed-retry-type", "failed"), number("x-delayed-retry-min", 1000), text("x-dead-letter-exchange", "dlx"))
		// A message's body is its id.
		inQueue, unacked := map[string]bool{}, map[string]queue.Ref{}
		publish := func(id string) {
			properties := persistent.WithHeaders(message.NewTable(text("x-deduplication-header", id), text(queue.PartitionKeyHeader, fmt.Sprint(random.IntN(keys)))))
			if random.IntN(4) == 0 {
				properties = properties.WithText(message.Expiration, strconv.Itoa(1+random.IntN(4000)))
			}
			if admitted := r.publish(q, properties, id); admitted == inQueue[id] {
				t.Fatalf("seed %d: %s is in the queue: %t, and is admitted: %t", seed, id, inQueue[id], admitted)
			}
			inQueue[id] = true
		}
		for step := range steps {
			switch n := random.IntN(100); {
			case n < 20:
				for range random.IntN(30) {
					publish(strconv.Itoa(random.IntN(ids)))
				}
			case n < 45:
				if d, found := r.get(q, false); found {
					unacked[d.Message.Body()] = d.Ref
				}
			case n < 70 && len(unacked) > 0:
				id := slices.Sorted(maps.Keys(unacked))[random.IntN(len(unacked))]
				outcome := []queue.Outcome{queue.Acked, queue.Discarded, queue.Returned, queue.Failed}[random.IntN(4)]
				r.change(q, func() { q.Settle(nil, unacked[id], outcome, r.now) })
				delete(unacked, id)
				if outcome == queue.Acked {
					delete(inQueue, id)
				}
			case n < 82:
				r.wait(700 * time.Millisecond)
			case n < 94:
				r.shed()
			case n < 96:
				r.change(q, func() { q.Purge() })
				maps.DeleteFunc(inQueue, func(id string, _ bool) bool { _, out := unacked[id]; return !out })
			default:
				r.restart(false)
				clear(unacked)
			}
			r.rest()
			for _, letter := range q.dead {
				delete(inQueue, letter.Message.Body())
			}
			q.dead = nil
			if q.IDs() != int64(len(inQueue)) {
				t.Fatalf("seed %d, step %d: the queue has %d ids and %+v, want %d", seed, step, q.IDs(), q.Counts(), len(inQueue))
			}
		}
	}
}
