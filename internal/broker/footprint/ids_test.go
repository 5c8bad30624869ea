package footprint_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

func eachWithID(i int) message.Properties {
	return persistent.WithHeaders(message.NewTable(text("x-deduplication-header", strconv.Itoa(i))))
}

func (r *rig) wantNoIDs(when string) {
	r.t.Helper()
	r.compare(when)
	if held := r.broker.Shares().IDs.Held(); held != 0 {
		r.t.Errorf("%s, ids take %d bytes", when, held)
	}
}

func TestAnIDInAWindowTakesUnder32Bytes(t *testing.T) {
	const count = 250_000
	r := newRig(t)
	r.declare("q", number("x-deduplication-window", 60_000))
	r.publish("", "q", count, 0, eachWithID)
	r.purge("q")
	if heap := r.compare("with a full window"); heap < 16*count || heap > 32*count {
		t.Errorf("%d ids take %d KiB", count, heap>>10)
	}
	r.advance(time.Minute)
	r.wantNoIDs("when the window has passed")
}

func TestManySmallWindowsCostLittleAndOnlyWhileTheyHaveIDs(t *testing.T) {
	const queues, slices = 1000, 10
	r := newRig(t)
	names := r.declareMany(queues, number("x-deduplication-window", 10_000), number("x-max-length", 0))
	for _, name := range names {
		r.bind(name, "all")
	}
	for slice := range slices {
		r.publish(direct, "all", 1, 0, func(int) message.Properties { return eachWithID(slice) })
		r.advance(1001 * time.Millisecond)
	}
	r.compare("with an id in each tenth of each window")
	if each := r.broker.Shares().IDs.Held() / queues; each < slices*16 || each > 4<<10 {
		t.Errorf("each queue's ids take %d bytes", each)
	}
	r.advance(10 * time.Second)
	r.wantNoIDs("when the queues have been idle")
}

func TestTheIDsThatMessagesHoldAreCounted(t *testing.T) {
	r := newRig(t)
	r.declare("q", message.Field{Name: "x-message-deduplication", Value: message.Bool(true)})
	r.publish("", "q", 60_000, 0, eachWithID)
	r.compare("when all are ready")
	c := r.consume("q", 0)
	r.advance(0)
	// A connection would be charged for the Refs that this consumer keeps.
	const refBytes = 40
	r.broker.Shares().Deliveries.Charge(60_000 * refBytes)
	r.compare("when all are unacked")
	r.hangUp(c, queue.Acked)
	r.broker.Shares().Deliveries.Refund(60_000 * refBytes)
	r.wantNoIDs("when all are acked")
}
