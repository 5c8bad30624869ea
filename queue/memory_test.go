package queue_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// The rig has no shedder, so these bounds are the ones that queues keep by themselves.

func TestARestartReadsTheHeadsOfLanesAFewAtATime(t *testing.T) {
	const size, priorities = 256 << 10, 64
	// The mean size is a good guess at the head's in one case, and a very bad one in the other.
	for name, smallOnes := range map[string]int{"alone": 0, "ahead of small ones": 50} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 8<<20)
			q := r.declare(number("x-max-priority", priorities), number("x-message-ttl", 60_000))
			for priority := range priorities {
				r.publish(q, withPriority(priority), strings.Repeat("x", size))
				for range smallOnes {
					r.publish(q, withPriority(priority), "x")
				}
			}
			r.restart(true)
			largestRead := int64(0)
			for busy := true; busy; {
				r.store.Gate.RLock()
				read := q.StartRead(r.now)
				r.store.Gate.RUnlock()
				if read == nil {
					busy = r.work(q)
					continue
				}
				r.must(read.Run())
				r.change(q, func() {
					r.must(read.Finish(r.now))
					largestRead = max(largestRead, int64(q.Shed()))
				})
			}
			if largestRead < size || largestRead > 8*size {
				t.Errorf("one read brought in %d KiB", largestRead>>10)
			}
			r.wait(time.Minute)
			if q.TotalsAt(r.now).Dropped.Expired != int64(priorities*(1+smallOnes)) {
				t.Errorf("%d have expired", q.TotalsAt(r.now).Dropped.Expired)
			}
			if r.peak > 2*r.store.PagingBudget() {
				t.Errorf("%d KiB were resident, with a budget of %d", r.peak>>10, r.store.PagingBudget()>>10)
			}
		})
	}
}

// withLargeMessages returns queues that each have a message of 1.5 MiB on disk, and a consumer that wants it.
func withLargeMessages(t *testing.T, count int, deliver sink) *rig {
	r := newRig(t, 16<<20)
	for range count {
		r.publish(r.declare(), persistent, strings.Repeat("x", 3<<19))
	}
	r.restart(true)
	for _, q := range r.queues {
		r.change(q, func() { r.must(q.AddConsumer(&queue.Consumer{Sink: deliver, AutoAck: true})) })
	}
	return r
}

func TestWhatIsReadForSlowConsumersDoesNotPileUp(t *testing.T) {
	offered := 0
	r := withLargeMessages(t, 6, func(queue.Delivery) bool {
		offered++
		return false
	})
	r.rest()
	if offered == 0 || r.peak > 2*r.store.PagingBudget() {
		t.Errorf("%d were offered, and %d KiB were resident, with a budget of %d", offered, r.peak>>10, r.store.PagingBudget()>>10)
	}
}

func TestLargeReadsWaitForEachOtherAndSmallOnesDoNot(t *testing.T) {
	delivered := 0
	r := withLargeMessages(t, 2, func(queue.Delivery) bool {
		delivered++
		return true
	})
	first, second, small := r.queues[0], r.queues[1], r.declare()
	r.publish(small, persistent, "small")
	r.shed()
	var read queue.Read
	r.change(first, func() { read = first.StartRead(r.now) })
	if r.work(second) {
		t.Fatal("a second large read began, or its queue asked to run again at once")
	}
	if _, found := r.get(small, true); !found {
		t.Fatal("the small message is missing")
	}
	r.must(read.Run())
	r.change(first, func() {
		r.woken.Store(false)
		r.must(read.Finish(r.now))
		if !r.woken.Load() {
			t.Error("the end of the read woke nobody")
		}
	})
	r.rest()
	if delivered != 2 {
		t.Errorf("%d of 2 were delivered", delivered)
	}
}

func TestOnlyAQueueWithManyLeasesIsRefusedMore(t *testing.T) {
	r := newRig(t, 1<<20)
	greedy, modest := r.declare(), r.declare()
	leaseAllItMay := func(q *rigQueue) (count int) {
		for ; q.MayLease() && count < 10_000; count++ {
			r.publish(q, persistent, "x")
			d, _ := r.get(q, false)
			r.change(q, func() { q.Lease(d, new(queue.Holder), r.now+int64(time.Minute)) })
		}
		return count
	}
	share := &r.store.Shares().Deliveries
	if count := leaseAllItMay(greedy); !share.Full() || share.Used() > share.Limit+1024 {
		t.Fatalf("%d leases take %d bytes of %d", count, share.Used(), share.Limit)
	}
	if count := leaseAllItMay(modest); count != 64 {
		t.Errorf("another queue got %d leases", count)
	}
	r.wait(time.Minute)
	if !greedy.MayLease() {
		t.Error("the queue is refused after its leases have lapsed")
	}
	for _, q := range r.queues {
		r.change(q, func() { q.Delete() })
	}
	if share.Used() != 0 {
		t.Errorf("%d bytes are left when the queues are deleted", share.Used())
	}
}

func TestABusyQueueKeepsItsLanesAndAnIdleOneFreesThem(t *testing.T) {
	r := newRig(t, 256<<20)
	share := &r.store.Shares().Lanes
	q := r.declare(number("x-max-priority", 3), number("x-delayed-retry-min", 1),
		message.Field{Name: "x-delayed-retry-type", Value: message.String("all")})
	r.publish(q, persistent, "x")
	r.get(q, true)
	oneLane := share.Used()
	for range 20 {
		for priority := range 4 {
			r.publish(q, withPriority(priority), "x")
			r.get(q, true)
		}
		r.wait(time.Second)
		if share.Used() != 4*oneLane {
			t.Fatalf("four busy lanes take %d bytes, and one took %d", share.Used(), oneLane)
		}
	}
	r.publish(q, persistent, "retried")
	d, _ := r.get(q, false)
	r.change(q, func() { q.Settle(nil, d.Ref, queue.Failed, r.now) })
	r.wait(time.Second)
	if _, found := r.get(q, true); !found {
		t.Fatal("the retry is missing")
	}
	r.wait(time.Minute)
	if share.Used() != oneLane {
		t.Errorf("the idle queue takes %d bytes, and one lane took %d", share.Used(), oneLane)
	}
	r.restart(true)
	if used := r.store.Shares().Lanes.Used(); used != oneLane {
		t.Errorf("%d bytes of lanes were recovered, and one takes %d", used, oneLane)
	}
}
