package broker

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

func TestOneOfACancellationAndAReleaseWins(t *testing.T) {
	const rounds, perRound = 60, 8
	r := newRig(t, roomyBudget)
	r.declare("q")
	sink, err := r.consume("q", queue.Consumer{AutoAck: true})
	r.must(err)
	for round := range rounds {
		var burst []message.Message
		for n := range perRound {
			id := strconv.Itoa(n)
			burst = append(burst, message.New("", "q", withHeaders("x-deliver-in", 1000).WithText(message.MessageID, id), id))
		}
		var cancelled [perRound]atomic.Int64
		racers := []func(){func() {
			r.clock.Add(int64(time.Second))
			r.broker.shard.Tasks().Drain()
		}}
		succeeded := func(err error) bool {
			if err != nil && !errors.Is(err, fault.NotFound) {
				t.Error(err)
			}
			return err == nil
		}
		for n, published := range r.send(burst...) {
			racers = append(racers, func() {
				if succeeded(r.Scheduled.Cancel(ScheduledFilter{}, published.Scheduled)) {
					cancelled[n].Add(1)
				}
			}, func() {
				if n%2 == 0 {
					succeeded(r.Scheduled.Release(published.Scheduled))
				} else if count, err := r.Scheduled.CancelAll(ScheduledFilter{MessageID: strconv.Itoa(n)}); succeeded(err) {
					cancelled[n].Add(int64(count))
				}
			})
		}
		var racing sync.WaitGroup
		for i := range racers {
			racing.Go(racers[(i+round)%len(racers)])
		}
		racing.Wait()
		r.quiesce()

		var delivered [perRound]int64
		for _, got := range sink.take() {
			delivered[number(got)]++
		}
		for n := range perRound {
			if delivered[n]+cancelled[n].Load() != 1 {
				t.Fatalf("round %d: message %d was cancelled %d times and delivered %d", round, n, cancelled[n].Load(), delivered[n])
			}
		}
		if left := r.Scheduled.Count(); len(left) > 0 {
			t.Fatalf("round %d: the count is %v", round, left)
		}
	}
}

// Each stage has more messages than one slice of its work takes.
func TestManyMessagesPassEveryWaitInOrder(t *testing.T) {
	const count = 2500
	for _, budget := range []int64{roomyBudget, tinyBudget} {
		t.Run(fmt.Sprint("budget ", budget), func(t *testing.T) {
			r := newRig(t, budget)
			r.declare("q", deadLettersTo("dead", "x-dead-letter-strategy", "at-least-once",
				"x-delayed-retry-type", "all", "x-delayed-retry-min", 1000, "x-delivery-limit", 1)...)
			var burst []message.Message
			var want []string
			for n := range count {
				want = append(want, strconv.Itoa(n))
				burst = append(burst, message.New("", "q", withHeaders("x-deliver-in", count-n), strconv.Itoa(count-1-n)))
			}
			expectAll := func(stage string, deliveries []Got) []Got {
				if !slices.Equal(idsOf(deliveries), want) {
					t.Fatalf("%s: %d messages arrived, or not in order", stage, len(deliveries))
				}
				return deliveries
			}
			r.send(burst...)
			r.restart(true, time.Minute)
			worker, err := r.consume("q", queue.Consumer{})
			r.must(err)
			r.quiesce()
			r.settle(queue.Returned, expectAll("released", worker.take())...)
			r.quiesce()
			r.expectCounts("q", queue.Counts{Delayed: count})
			r.advance(time.Second)
			r.settle(queue.Returned, expectAll("retried", worker.take())...)
			r.quiesce()
			r.restart(true, 0)
			r.expectCounts("q", queue.Counts{Stranded: count})
			r.declare("dead", "x-max-length", 10, "x-overflow", "reject-publish")
			r.advance(time.Second) // past the pause that follows the pass at the start
			r.expectCounts("dead", queue.Counts{Ready: 10, Held: count - 10})
			reader, err := r.consume("dead", queue.Consumer{AutoAck: true})
			r.must(err)
			r.quiesce()
			expectAll("held", reader.take())
		})
	}
}

func TestAQuorumQueueDeliversTwentyOneTimesByDefault(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q", "x-queue-type", "quorum")
	r.send(message.New("", "q", persistent, "a"))
	deliveries := 0
	for got, ok := r.get("q"); ok && deliveries < 100; got, ok = r.get("q") {
		r.settle(queue.Returned, got)
		deliveries++
	}
	if deliveries != 21 {
		t.Fatalf("it was delivered %d times", deliveries)
	}
}

func TestAStopIsNoAttempt(t *testing.T) {
	r := newRig(t, roomyBudget)
	deliveries := deliverForRetry(r)
	r.broker.BeginStop()
	r.settle(queue.Failed, deliveries...)
	r.restart(false, 0)
	r.expectCounts("q", queue.Counts{Ready: moved})
	if retried := countRetried(r.drain("q")); retried != 0 {
		t.Fatalf("%d attempts were counted", retried)
	}
}
