package client_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/cairnmq/cairnmq/cairnmqtest"
	"github.com/cairnmq/cairnmq/client"
)

func TestAPrefetchKeepsOrderAndEachResult(t *testing.T) {
	r := newRig(t, anyBroker(t), client.Queue{})
	must(t, errOf(r.PublishBatch(r.ctx, r.batchOf(numbers(500)...))))
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	var got []string
	must(t, r.Consume(ctx, r.queue, func(_ context.Context, d *client.Delivery) error {
		got = append(got, string(d.Body))
		switch len(got) {
		case 30:
			return client.Permanent(errors.New("bad"))
		case 500:
			stop()
		}
		return nil
	}, client.WithPrefetch(64)))
	equal(t, "handled", got, numbers(500))
	equal(t, "left", r.ready(r.queue), 0)
	equal(t, "dead letter", string(r.next(r.dead).Body), "29")
}

func TestAnAckIsNotHeldBackBehindASlowHandler(t *testing.T) {
	r := newRig(t, cairnmqtest.Start(t).URL(), client.Queue{KeyConcurrency: 1})
	batch := r.batchOf("first", "slow", "second")
	batch[0].PartitionKey, batch[1].PartitionKey, batch[2].PartitionKey = "a", "b", "a"
	must(t, errOf(r.PublishBatch(r.ctx, batch)))
	probe := r.raw()
	done := make(chan struct{})
	r.consume(func(ctx context.Context, d *client.Delivery) error {
		// The second is given out only once the first has been acked.
		for string(d.Body) == "slow" && r.ctx.Err() == nil {
			if q, err := probe.QueueDeclarePassive(r.queue, true, false, false, false, nil); err != nil || q.Messages == 0 {
				close(done)
				return err
			}
		}
		return nil
	}, client.WithPrefetch(100))
	await(t, done)
}

func TestAPrefetchBelowTheConcurrencyIsRefused(t *testing.T) {
	r := newRig(t, anyBroker(t), client.Queue{})
	none := func(context.Context, *client.Delivery) error { return nil }
	wantSays(t, r.Consume(r.ctx, r.queue, none, client.WithPrefetch(3), client.WithConcurrency(4)), "the prefetch is 3")
	wantSays(t, r.ConsumeStream(r.ctx, r.queue, "g", client.First(), none, client.WithPrefetch(0)), "the prefetch is 0")
}

func TestMembersWithAPrefetchKeepEachPartitionsOrderThroughFailures(t *testing.T) {
	const count = 2000
	for _, members := range []int{1, 3} {
		r := newStreamRig(t, cairnmqtest.Start(t).URL(), client.Stream{Partitions: 4})
		must(t, errOf(r.PublishBatch(r.ctx, r.batchOf(numbers(count)...))))
		ctx, stop := context.WithCancel(r.ctx)
		var mu sync.Mutex
		next, failed, handled := map[int]int64{}, map[int]bool{}, 0
		must(t, r.ConsumeStream(ctx, r.queue, "g", client.First(), func(_ context.Context, d *client.Delivery) error {
			mu.Lock()
			defer mu.Unlock()
			n, _ := strconv.Atoi(string(d.Body))
			deliveries := 1
			if failed[n] {
				deliveries = 2
			}
			if d.Offset != next[d.Partition] || d.DeliveryCount != deliveries {
				t.Errorf("partition %d gave offset %d as delivery %d, want %d as %d", d.Partition, d.Offset, d.DeliveryCount, next[d.Partition], deliveries)
				stop()
			}
			if n%97 == 5 && !failed[n] {
				failed[n] = true
				return client.RetryAfter(0, nil)
			}
			next[d.Partition]++
			handled++
			if handled == count {
				stop()
			}
			return nil
		}, client.WithPrefetch(50), client.WithConcurrency(members)))
		stop()
		equal(t, fmt.Sprint("handled by ", members), handled, count)
	}
}

func TestWithoutAGroupNothingIsHandledAfterAFailure(t *testing.T) {
	r := newStreamRig(t, anyBroker(t), client.Stream{})
	must(t, errOf(r.PublishBatch(r.ctx, r.batchOf(numbers(100)...))))
	failure := errors.New("bad")
	var got []string
	wantIs(t, r.ConsumeStream(r.ctx, r.queue, "", client.First(), func(_ context.Context, d *client.Delivery) error {
		got = append(got, string(d.Body))
		if d.Offset == 4 {
			return failure
		}
		return nil
	}, client.WithPrefetch(50)), failure)
	equal(t, "handled", got, numbers(5))
}
