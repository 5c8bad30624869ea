package broker

import (
	"fmt"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// backlog is enough messages of one key for the later ones to be parked.
const backlog = 20

// run returns the bodies of a key's messages, such as a01.
func run(key string, first, last int) (bodies []string) {
	for n := first; n <= last; n++ {
		bodies = append(bodies, fmt.Sprintf("%s%02d", key, n))
	}
	return bodies
}

// sendKeyed sends to the queue "keyed". The first letter of a body is its key.
func (r *rig) sendKeyed(bodies ...string) {
	r.t.Helper()
	var messages []message.Message
	for _, body := range bodies {
		messages = append(messages, message.New("", "keyed", withHeaders(queue.PartitionKeyHeader, body[:1]), body))
	}
	r.send(messages...)
}

func identifiedBy(id, name, body string) message.Message {
	return message.New("", name, withHeaders("x-deduplication-header", id), body)
}

// wantNext takes a message, and leaves it unsettled.
func (r *rig) wantNext(name, want string) Got {
	r.t.Helper()
	r.quiesce()
	got, found := r.get(name)
	if !found {
		r.t.Fatalf("%s gives nothing, want %q", name, want)
	} else if idOf(got.Message) != want {
		r.t.Fatalf("%s gives %q, want %q", name, idOf(got.Message), want)
	}
	return got
}

// furnishJobs stores what format 2 has added. Key a waits for a retry, and key b has a message out. Both have more parked.
func (r *rig) furnishJobs() {
	r.declare("keyed", "x-key-concurrency", 1, "x-delayed-retry-type", "failed", "x-delayed-retry-min", 60_000)
	r.sendKeyed(slices.Concat(run("a", 1, backlog), run("b", 1, backlog), run("c", 1, 1))...)
	r.settle(queue.Failed, r.wantNext("keyed", "a01"))
	r.wantNext("keyed", "b01")
	r.settle(queue.Acked, r.wantNext("keyed", "c01"))
	r.sendKeyed("d01")

	r.declare("window", "x-deduplication-window", 3_600_000)
	r.declare("live", "x-message-deduplication", true)
	r.send(identifiedBy("id", "window", "acked"), identifiedBy("id", "live", "first"))
	r.drainAtRest("window")
}

func (r *rig) wantDrained(name string, want ...string) {
	r.t.Helper()
	if got := idsOf(r.drainAtRest(name)); !slices.Equal(got, want) {
		r.t.Errorf("%s has %q, want %q", name, got, want)
	}
}

// wantJobsWhole looks for all that furnishJobs put in.
func (r *rig) wantJobsWhole() {
	r.sendKeyed(run("a", backlog+1, backlog+1)...)
	first, other := r.wantNext("keyed", "b01"), r.wantNext("keyed", "d01")
	if !first.Redelivered {
		r.t.Error("b01 is not flagged as redelivered")
	}
	r.wantDrained("keyed")
	r.settle(queue.Acked, first, other)
	r.wantDrained("keyed", run("b", 2, backlog)...)
	r.advance(time.Minute)
	r.wantDrained("keyed", run("a", 1, backlog+1)...)

	again := func(body string) { r.send(identifiedBy("id", "window", body), identifiedBy("id", "live", body)) }
	again("repeat")
	r.wantDrained("window")
	r.wantDrained("live", "first")
	r.advance(2 * time.Hour)
	again("later")
	r.wantDrained("window", "later")
	r.wantDrained("live", "later")
}
