package broker

import (
	"bytes"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

const fifoQueue = "q.fifo"

// declareFIFO makes a queue that goes by content, with a delay in seconds.
func (r *rig) declareFIFO(delay int) {
	r.t.Helper()
	r.must(r.Attributes.Create(fifoQueue, map[string]string{"FifoQueue": "true", "ContentBasedDeduplication": "true", "DelaySeconds": strconv.Itoa(delay)}, nil))
}

// sendFIFO sends a message of one group. A delay of 0 stands for the queue's.
func (r *rig) sendFIFO(body string, delay time.Duration) Sent {
	r.t.Helper()
	m := message.New("", fifoQueue, withHeaders(queue.PartitionKeyHeader, "group"), body)
	sent, err := r.Sender.Send(fifoQueue, []Outgoing{{Message: m, Delay: delay, HasDelay: true}})
	r.must(err)
	return sent[0]
}

func TestASendNeedsWriteOnTheQueueOrOnTheDefaultExchange(t *testing.T) {
	r := newRig(t, roomyBudget)
	s := r.login("ann")
	r.declare("q")
	_, err := r.Topology.DeclareQueue(queue.Spec{Name: "private", Exclusive: true})
	r.must(err)
	// It is neither persistent nor addressed to the queue, and becomes both.
	messages := []Outgoing{{Message: message.New("elsewhere", "key", message.Properties{}, "a")}}
	if _, err := s.Sender.Send("private", messages); !errors.Is(err, fault.Locked) {
		t.Errorf("another's exclusive queue answers %v", err)
	}
	for write, want := range map[string]error{"^q$": nil, `^amq\.default$`: nil, "^other$": fault.AccessRefused} {
		r.permit("ann", Everything, write, Everything)
		if _, err := s.Sender.Send("q", messages); !errors.Is(err, want) {
			t.Errorf("with write on %s the answer is %v", write, err)
		}
	}
	if totals := r.vhost.plane.Sums().Totals; totals.Received != 2 || totals.Confirmed != 2 || totals.Queues.Published != 2 {
		t.Errorf("the totals are %+v", totals)
	}
	r.restart(true, 0)
	if got := r.drain("q"); len(got) != 2 || got[0].Message.Exchange() != "" || got[0].Message.Key() != "q" {
		t.Errorf("the queue has %v", got)
	}
}

func TestAFIFOQueueNumbersAllThatEntersAndAnswersARepeatAsTheFirst(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declareFIFO(0)
	first := r.sendFIFO("a", 0)
	r.restart(true, time.Minute)
	if again := r.sendFIFO("a", 0); first.Repeat || again != (Sent{MessageID: first.MessageID, Sequence: first.Sequence, Repeat: true}) {
		t.Errorf("the first is %+v, and its repeat %+v", first, again)
	}
	forged := withHeaders(queue.SequenceHeader, 1)
	r.declare("dying", deadLettersTo(fifoQueue, "x-max-length", 0)...)
	r.declare("moving")
	r.send(message.New("", fifoQueue, forged, "published"), message.New("", "moving", forged, "moved"), message.New("", "dying", forged, "dead"))
	r.quiesce()
	_, err := r.Backlog.Move(t.Context(), "moving", Selection{}, MoveTarget{Queue: fifoQueue})
	r.must(err)
	got := r.drainAtRest(fifoQueue)
	if len(got) != 4 {
		t.Fatalf("the queue has %q", idsOf(got))
	}
	const digestOfA = "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"
	if m := got[0].Message; m.Properties().Get(message.MessageID) != first.MessageID || m.Headers().Get(queue.DeduplicationHeader) != message.String(digestOfA) {
		t.Errorf("%+v has become %s", first, describe(got[0]))
	}
	var last int64
	for i, one := range got {
		sequence, _ := one.Message.Headers().Get(queue.SequenceHeader).Int()
		if sequence <= last || i == 0 && uint64(sequence) != first.Sequence {
			t.Errorf("%s follows %d", describe(one), last)
		}
		last = sequence
	}

}

func TestFIFOMessageIDsDifferBetweenBrokersAndNeedMemory(t *testing.T) {
	r, other := newRig(t, roomyBudget), newRig(t, roomyBudget)
	r.restart(false, 0)
	r.declareFIFO(0)
	first := r.sendFIFO("a", 0)
	other.shares = func() *budget.Shares { return budget.Divide(64 << 20) }
	other.restart(false, 0)
	other.declareFIFO(0)
	if twin := other.sendFIFO("a", 0); twin.Sequence != first.Sequence || twin.MessageID == first.MessageID {
		t.Errorf("two brokers with one history answer %+v and %+v", first, twin)
	}
	ids := &other.broker.Shares().IDs
	ids.Charge(ids.Limit)
	if refused := other.sendFIFO("b", 0); !errors.Is(refused.Err, ErrNoRoom) {
		t.Errorf("without memory for ids, the answer is %+v", refused)
	}
}

func TestDelayedMessagesCanBeSearchedAndMovedAndOutlastABackupAndARepair(t *testing.T) {
	if testing.Short() {
		t.Skip("a repair has one goroutine, and is slow under the race detector")
	}
	r := newRig(t, tinyBudget)
	r.declareFIFO(60)
	r.declare("other")
	r.sendFIFO("own", time.Hour)
	first := r.sendFIFO("first", 0)
	r.sendFIFO("moved", 0)
	r.sendFIFO("second", 0)
	found, err := r.search(fifoQueue, Query{State: queue.StateRetrying, Limit: 1})
	r.must(err)
	if len(found) != 4 || found[3].Redelivered || found[0].DueAt != startOfTests.Add(time.Minute).UnixNano() {
		t.Fatalf("a search finds %+v", found)
	}
	which := Selection{State: queue.StateRetrying, Positions: []queue.Position{found[1].Position}}
	r.wantOutcome(1, nil)(r.Backlog.Move(t.Context(), fifoQueue, which, MoveTarget{Queue: "other"}))
	r.wantDrained("other", "moved")

	var backup bytes.Buffer
	r.must(r.broker.Backup(&backup))
	restored := newDisk(vfs.NewCrashableMem())
	r.must(store.Restore(store.Options{Dir: "data", FS: restored, MemTableSize: restored.memTableSize}, &backup))
	repaired, _, _ := repairDisk(t, restored)
	r = r.after(repaired)
	if again := r.sendFIFO("first", 0); !again.Repeat || again.MessageID != first.MessageID {
		t.Errorf("after a backup and a repair of the sound folder, a repeat gets %+v", again)
	}
	r.loseAndRepair(func(key, _ []byte) bool { return key[0] == 'k' || key[0] == 'l' })
	if info := r.info(fifoQueue); info.NewDelayed != 3 || info.Delayed != 3 || info.OldestAge != 0 {
		t.Errorf("with its counts lost, the queue has %+v with %d new, and the age %v", info.Counts, info.NewDelayed, info.OldestAge)
	}
	r.advance(time.Minute)
	r.wantDrained(fifoQueue, "first", "second")
	r.advance(time.Hour)
	r.wantDrained(fifoQueue, "own")
}

func TestAnOwnDelayIsRefusedUntilTheClusterIsUpgraded(t *testing.T) {
	r := newLeaderRig(t)
	r.declare("q")
	m := message.New("", "q", persistent, "a")
	sent, err := r.Sender.Send("q", []Outgoing{{Message: m}, {Message: m, Delay: time.Second, HasDelay: true}})
	r.must(err)
	if sent[0].Err != nil || !errors.Is(sent[1].Err, fault.Unsupported) || r.info("q").Counts != (queue.Counts{Ready: 1}) {
		t.Errorf("the answers are %+v", sent)
	}
}
