package broker

import (
	"fmt"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

func TestARepeatIsConfirmedOnlyWithItsFirst(t *testing.T) {
	for name, arguments := range map[string][]any{
		"a window": {"x-deduplication-window", 60_000},
		"a stream": {"x-deduplication-window", 60_000, "x-queue-type", "stream"},
		"held ids": {"x-message-deduplication", true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, roomyBudget)
			r.declare("q", arguments...)
			id := table("x-deduplication-header", "order")
			batch := r.NewBatch()
			first, err := batch.Publish(message.New("", "q", persistent.WithHeaders(id), "first"), false)
			r.must(err)
			// A transient message needs no commit of its own.
			repeat, err := batch.Publish(message.New("", "q", message.Properties{}.WithHeaders(id), "repeat"), false)
			batch.End()
			r.must(err)
			if !repeat.Repeat || repeat.Ticket.Before(first.Ticket) {
				t.Fatalf("the first is %+v, and the repeat %+v", first, repeat)
			}
			r.must(r.broker.Wait(repeat.Ticket))
			r.restart(true, 0)
			if again := r.send(message.New("", "q", persistent.WithHeaders(id), "again")); !again[0].Repeat || r.info("q").Ready != 1 {
				t.Errorf("after a power cut the answer is %+v, and the queue has %+v", again, r.info("q").Counts)
			}
		})
	}
}

func TestANewLeaderHasTheIDsThatWereTakenAndNoOthers(t *testing.T) {
	r := newLeaderRig(t)
	r.must(r.broker.RaiseFormat(store.JobsFormat))
	r.declare("window", "x-deduplication-window", 60_000)
	r.declare("holding", "x-message-deduplication", true)
	isRepeat := func(name, id string) bool {
		return r.send(message.New("", name, withHeaders("x-deduplication-header", id), id))[0].Repeat
	}
	isRepeat("window", "expired")
	r.advance(time.Minute)
	isRepeat("window", "acked")
	r.drain("window")
	isRepeat("holding", "unacked")
	r.get("holding")
	isRepeat("holding", "purged")
	_, err := r.Backlog.Purge("holding")
	r.must(err)
	r.must(r.broker.Close())
	r.clock.Add(-int64(time.Second)) // The next leader's clock is a little behind.
	r.lead()
	got := [...]bool{isRepeat("window", "expired"), isRepeat("window", "acked"), isRepeat("holding", "unacked"), isRepeat("holding", "purged")}
	if want := [...]bool{false, true, true, false}; got != want {
		t.Errorf("the repeats are %v, want %v", got, want)
	}
}

func TestQueuesThatHoldAnIDShareOneBody(t *testing.T) {
	const queues, size = 20, 100 << 10
	r := newRig(t, roomyBudget)
	for i := range queues {
		name := fmt.Sprint("q", i)
		r.declare(name, "x-message-deduplication", i%2 == 0)
		r.must(r.Topology.Bind(Binding{Source: "amq.fanout", Destination: name}))
	}
	m := message.New("amq.fanout", "", withHeaders("x-deduplication-header", "order"), padded("large", size))
	r.send(m)
	r.quiesce()
	if held := r.broker.Shares().Messages.Used(); held > 3*size {
		t.Errorf("the queues hold %d bytes of a message of %d", held, size)
	}
	r.restart(true, 0)
	r.send(m)
	for i := range queues {
		if got, want := len(r.drain(fmt.Sprint("q", i))), 1+i%2; got != want {
			t.Errorf("q%d had %d messages, want %d", i, got, want)
		}
	}
	if again := r.send(m); again[0].Repeat {
		t.Error("a drained queue still holds the id")
	}
}
