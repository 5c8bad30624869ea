package queue_test

import (
	"fmt"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// BenchmarkFlow publishes, delivers and acks transient messages, so it times the
// queue and its lanes, and no disk. The queue is empty after each batch.
func BenchmarkFlow(b *testing.B) {
	for _, priorities := range []int{1, 10} {
		for _, batch := range []int{1, 100} {
			b.Run(fmt.Sprintf("priorities=%d/batch=%d", priorities, batch), func(b *testing.B) { benchmarkFlow(b, priorities, batch) })
		}
	}
}

func benchmarkFlow(b *testing.B, priorities, batch int) {
	r := newRig(b, 256<<20)
	q := r.declare(number("x-max-priority", int64(priorities)))
	var refs []queue.Ref
	consumer := &queue.Consumer{Sink: sink(func(d queue.Delivery) bool {
		refs = append(refs, d.Ref)
		return true
	})}
	r.change(q, func() { r.must(q.AddConsumer(consumer)) })
	arrivals := make([]queue.Arrival, priorities)
	for i := range arrivals {
		arrivals[i].Message = message.New("", "q", message.Properties{}.WithOctet(message.Priority, byte(i)), "body")
	}
	b.ResetTimer()
	for sent := 0; sent < b.N; sent += batch {
		r.change(q, func() {
			for i := range batch {
				q.Enqueue(arrivals[(sent+i)%priorities], r.now, &q.effects)
			}
		})
		r.change(q, func() {
			for _, ref := range refs {
				q.Settle(consumer, ref, queue.Acked, r.now)
			}
			refs = refs[:0]
		})
	}
}
