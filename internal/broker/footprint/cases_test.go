package footprint_test

import (
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/queue"
)

// Each of these workloads once took memory that no share knew of.

func TestLanesThatWereUsedOnceAreFreed(t *testing.T) {
	r := newRig(t)
	names := r.declareMany(40, number("x-max-priority", 255))
	before := r.compare("when the queues are new")
	for _, name := range names {
		r.publish("", name, 256, 16, eachPriority)
		c := r.consume(name, 0)
		r.advance(0)
		r.hangUp(c, queue.Acked)
	}
	r.compare("when they have been drained")
	r.advance(time.Minute)
	r.advance(time.Minute)
	if after := r.compare("when they have been idle"); after > before+fixedTolerance {
		t.Errorf("the empty queues have grown from %d KiB to %d KiB", before>>10, after>>10)
	}
}

func TestAMessageAtEachPriorityOfManyQueuesTakesBoundedMemory(t *testing.T) {
	r := newRig(t)
	for _, name := range r.declareMany(150, number("x-max-priority", 255)) {
		r.publish("", name, 256, 16, eachPriority)
	}
	if heap := r.compare("with 38,400 messages"); heap > memoryLimit*3/10 {
		t.Errorf("they take %d KiB", heap>>10)
	}
}

func TestTheSpareCapacityOfChunksIsCounted(t *testing.T) {
	r := newRig(t)
	for _, name := range r.declareMany(300) {
		r.publish("", name, 250, 16, plain)
		r.purge(name)
		r.publish("", name, 1, 16, plain)
	}
	r.compare("with one message in each queue")
}

func TestQueuesThatReadASharedBodyHoldOneCopy(t *testing.T) {
	const size = 256 << 10
	r := newRig(t)
	names := r.declareMany(24)
	for _, name := range names {
		r.bind(name, "all")
	}
	r.publish(direct, "all", 1, size, plain)
	r.declare("filler")
	for range 2 { // which pushes the body out of memory
		r.publish("", "filler", 1, memoryLimit/8, plain)
		r.advance(0)
	}
	r.delete("filler")
	if heap := r.compare("before it is read"); heap >= size {
		t.Fatalf("the body has not left memory: the heap has %d KiB", heap>>10)
	}
	for _, name := range names {
		r.consume(name, 1)
	}
	if heap := r.compare("when each has delivered it"); heap < size || heap > 2*size {
		t.Errorf("the heap has %d KiB, for a body of %d KiB", heap>>10, size>>10)
	}
}

func TestLeasesAndWhatTheyPinAreCounted(t *testing.T) {
	const count = 30_000
	r := newRig(t)
	r.declare("q")
	r.publish("", "q", count, 16, plain)
	var receipts []string
	for leased := 0; leased < count; leased += len(receipts) {
		var err error
		receipts, err = r.lease("q", 1000)
		r.must(err)
	}
	r.compare("with all leased")
	for range 2 {
		r.advance(time.Minute)
	}
	r.compare("when the leases have lapsed")
	r.purge("q")
	r.compare("after a purge")
}
