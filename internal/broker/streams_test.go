package broker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
)

// onStream runs a test on a stream "s", with its pages in memory and again with none kept.
func onStream(t *testing.T, arguments []any, test func(r *rig)) {
	for _, budget := range []int64{roomyBudget, tinyBudget} {
		t.Run(fmt.Sprint("budget ", budget), func(t *testing.T) {
			r := newRig(t, budget)
			r.declare("s", append([]any{"x-queue-type", "stream"}, arguments...)...)
			test(r)
		})
	}
}

// write appends messages whose ids are the numbers from first up to end. They are transient, which a stream ignores.
func (r *rig) write(first, end, size int) {
	var batch []message.Message
	for i := first; i < end; i++ {
		batch = append(batch, message.New("", "s", message.Properties{}, padded(strconv.Itoa(i), size)))
	}
	r.send(batch...)
}

func (r *rig) subscribe(sink queue.Sink, prefetch int, arguments message.Table, started func(*Subscription)) error {
	consumer, err := r.Consumers.New("s", queue.Consumer{Sink: sink, Prefetch: prefetch}, arguments)
	if c, ok := sink.(*collector); ok {
		c.consumer = consumer
	}
	return cmp.Or(err, r.Consumers.Consume("s", consumer, started))
}

func (r *rig) read(prefetch int, arguments ...any) *collector {
	r.t.Helper()
	c := &collector{}
	r.must(r.subscribe(c, prefetch, table(arguments...), func(s *Subscription) { c.from = s }))
	return c
}

func (r *rig) join(prefetch int) *collector {
	return r.read(prefetch, "x-consumer-group", "g", "x-stream-offset", "first")
}

func (r *rig) expect(c *collector, ids string) []Got {
	r.t.Helper()
	r.quiesce()
	got := c.take()
	sorted := slices.Clone(got)
	slices.SortStableFunc(sorted, func(a, b Got) int { return int(a.Partition) - int(b.Partition) })
	if all := strings.Join(idsOf(sorted), " "); all != ids {
		r.t.Fatalf("got %q, want %q", all, ids)
	}
	return sorted
}

func (r *rig) groups() []GroupInfo {
	r.t.Helper()
	r.quiesce()
	groups, err := r.broker.Groups("/", "s")
	r.must(err)
	return groups
}

func (r *rig) expectGroup(want string) {
	r.t.Helper()
	g := r.groups()[0]
	if got := fmt.Sprintf("at %v, lag %d, missed %d", g.Positions, g.Lag, g.Missed); got != want {
		r.t.Fatalf("the group is %s, want %s", got, want)
	}
}

func (r *rig) move(partition int, to stream.Start) {
	r.t.Helper()
	_, err := r.Groups.Move("s", "g", partition, to)
	r.must(err)
}

func TestAReaderStartsWhereItAsks(t *testing.T) {
	onStream(t, nil, func(r *rig) {
		r.write(0, 3, 0)
		r.advance(time.Hour)
		r.write(3, 5, 0)
		r.advance(time.Minute)
		for range 2 {
			for start, ids := range map[any]string{"first": "0 1 2 3 4", "last": "3 4", "next": "", 1: "1 2 3 4", -7: "0 1 2 3 4", 9: "", "2m": "3 4", "2h": "0 1 2 3 4", "1s": ""} {
				r.expect(r.read(10, "x-stream-offset", start), ids)
			}
			r.restart(true, 0)
		}
		byDefault, ahead := r.read(10), r.read(10, "x-stream-offset", 6)
		r.write(5, 8, 0)
		r.expect(ahead, "6 7")
		r.settle(queue.Returned, r.expect(byDefault, "5 6 7")...)
		r.expect(byDefault, "")
	})
}

func TestATimeIsFoundInEachPartitionOfAnySegment(t *testing.T) {
	const partitions, rounds, perRound = 3, 40, 7
	onStream(t, []any{"x-stream-partitions", partitions, "x-stream-max-segment-size-bytes", 20_000}, func(r *rig) {
		for i := range rounds {
			r.write(i*perRound, (i+1)*perRound, 300)
			r.clock.Add(int64(time.Second))
		}
		for i := range rounds + 2 {
			r.move(stream.AllPartitions, stream.AtTime(startOfTests.Add(time.Duration(i)*time.Second-time.Duration(i%2))))
			for p, position := range r.groups()[0].Positions {
				if want := (min(i, rounds)*perRound + partitions - 1 - p) / partitions; int(position.Offset) != want {
					t.Fatalf("second %d is at %d in partition %d, want %d", i, position.Offset, p, want)
				}
			}
		}
	})
}

func TestAKeyKeepsItsPartition(t *testing.T) {
	// CRC-32 of "123456789" is 0xCBF43926, and that is 262 modulo 1,000.
	keyed := func(value any) message.Message {
		return message.New("", "s", withHeaders("x-partition-key", value, "x-stream-offset", 5), "m")
	}
	onStream(t, []any{"x-stream-partitions", 1000}, func(r *rig) {
		c := r.read(10)
		r.send(keyed("123456789"), keyed(123456789))
		for i, got := range r.expect(c, "m m") {
			if got.Partition != 262 || got.Offset != uint64(i) || got.Message.Headers().Get(stream.OffsetHeader).Present() {
				t.Errorf("offset %d of partition %d, with headers %v", got.Offset, got.Partition, got.Message.Headers())
			}
		}
	})
	onStream(t, []any{"x-stream-partitions", 1000, "x-stream-partition-by", "routing-key"}, func(r *rig) {
		r.must(r.Topology.Bind(Binding{Source: "amq.fanout", Destination: "s"}))
		c := r.read(10)
		r.send(message.New("amq.fanout", "123456789", withHeaders("x-partition-key", "other"), "m"))
		if got := r.expect(c, "m")[0]; got.Partition != 262 {
			t.Errorf("partition %d", got.Partition)
		}
	})
}

func TestAGroupIsAtItsLowestUnackedOffset(t *testing.T) {
	onStream(t, nil, func(r *rig) {
		r.write(0, 6, 0)
		c := r.join(4)
		got := r.expect(c, "0 1 2 3")
		r.settle(queue.Acked, got[0], got[3])
		r.settle(queue.Discarded, got[1])
		r.expect(c, "4 5")
		r.expectGroup("at [{2 4}], lag 4, missed 0")
		r.settle(queue.Returned, got[2])
		if again := r.expect(c, "2"); !again[0].Redelivered {
			t.Error("a requeued message is not flagged")
		}
		r.advance(time.Second)
		r.restart(true, 0)
		c = r.read(9, "x-consumer-group", "g", "x-stream-offset", "next")
		got = r.expect(c, "2 3 4 5")
		r.settle(queue.Acked, got[0])
		r.settle(queue.Acked, got[1]) // too soon after the last to be saved, but for the stop
		r.restart(false, 0)
		r.expect(r.join(9), "4 5")
	})
}

func TestASlowReaderTakesItsPartitionsInTurn(t *testing.T) {
	onStream(t, []any{"x-stream-partitions", 3}, func(r *rig) {
		r.write(0, 6, 0)
		c := r.join(1)
		for id := range 6 {
			r.settle(queue.Acked, r.expect(c, strconv.Itoa(id))...)
		}
	})
}

func TestANewGroupOutlastsAPowerCut(t *testing.T) {
	onStream(t, nil, func(r *rig) {
		var cut *disk
		r.must(r.subscribe(&collector{}, 1, table("x-consumer-group", "g"), func(*Subscription) { cut = r.disk.afterPowerCut(0, 0) }))
		r.disk = cut
		r.restart(false, 0)
		r.write(0, 1, 0)
		r.expect(r.read(1, "x-consumer-group", "g"), "0")
	})
}

func TestAPartitionMovesOnceItsOwnerHasSettled(t *testing.T) {
	onStream(t, []any{"x-stream-partitions", 2}, func(r *rig) {
		old := r.join(9)
		r.write(0, 2, 0)
		held := r.expect(old, "0 1")
		joined := r.join(9)
		r.write(2, 4, 0)
		r.expect(old, "2") // the partition that stays does not pause
		r.advance(29 * time.Second)
		r.expect(joined, "")
		r.settle(queue.Acked, held[1])
		r.expect(joined, "3")
	})
}

func TestAPartitionIsTakenFromAnOwnerThatSitsOnIt(t *testing.T) {
	onStream(t, []any{"x-stream-handover-timeout", 5000}, func(r *rig) {
		old := r.join(2)
		r.write(0, 3, 0)
		held := r.expect(old, "0 1")
		r.must(r.Consumers.Cancel(old.from))
		r.advance(time.Hour) // nobody waits for it yet
		next := r.join(9)
		r.advance(4 * time.Second)
		r.expect(next, "")
		r.advance(time.Second)
		r.expect(next, "0 1 2")
		r.settle(queue.Acked, held...)
		r.expectGroup("at [{0 3}], lag 3, missed 0")
	})
}

func TestAShorterHandoverTimeoutAppliesToPartitionsThatAlreadyWait(t *testing.T) {
	onStream(t, nil, func(r *rig) {
		r.setPolicy("p", "^s$", "stream-handover-timeout", int(time.Hour.Milliseconds()))
		old := r.join(1)
		r.write(0, 1, 0)
		r.expect(old, "0")
		r.must(r.Consumers.Cancel(old.from))
		next := r.join(1)
		r.advance(time.Minute)
		r.expect(next, "")
		r.setPolicy("p", "^s$", "stream-handover-timeout", 5000)
		r.expect(next, "0")
	})
}

func TestAsFewPartitionsMoveAsCan(t *testing.T) {
	const partitions = 13
	r := newRig(t, roomyBudget)
	r.declare("s", "x-queue-type", "stream", "x-stream-partitions", partitions)
	var members []*collector
	owners := make([]string, partitions)
	check := func(wantMoved int) {
		t.Helper()
		groups, err := r.broker.Groups("/", "s")
		r.must(err)
		moved, assigned := 0, 0
		for _, m := range groups[0].Members {
			for _, p := range m.Partitions {
				if owners[p] != m.Tag {
					moved, owners[p] = moved+1, m.Tag
				}
			}
			assigned += len(m.Partitions)
			if extra := len(m.Partitions) - partitions/len(members); extra < 0 || extra > 1 {
				t.Fatalf("%d members: one has %v", len(members), m.Partitions)
			}
		}
		if len(groups[0].Members) != len(members) || assigned != partitions || moved != wantMoved {
			t.Fatalf("%d members: %v; %d moved, want %d", len(members), groups[0].Members, moved, wantMoved)
		}
	}
	for len(members) < partitions+2 {
		member := r.join(1)
		member.consumer.Tag = fmt.Sprint(len(members))
		members = append(members, member)
		check(partitions / len(members))
	}
	for len(members) > 1 {
		i := len(members) / 3
		leaver := members[i].from
		had := len(slices.DeleteFunc(slices.Clone(owners), func(tag string) bool { return tag != members[i].consumer.Tag }))
		r.must(r.Consumers.Cancel(leaver))
		members = slices.Delete(members, i, i+1)
		check(had)
	}
}

func TestAGroupIsMovedWhileItRuns(t *testing.T) {
	onStream(t, []any{"x-stream-partitions", 2}, func(r *rig) {
		r.write(0, 4, 0)
		c := r.join(9)
		held := r.expect(c, "0 2 1 3")
		r.move(1, stream.AtOffset(0))
		r.expect(c, "1 3")
		r.settle(queue.Acked, held...) // which says nothing of the second time round
		r.expectGroup("at [{2 0} {0 2}], lag 2, missed 0")
		r.move(stream.AllPartitions, stream.AtOffset(99))
		r.expectGroup("at [{2 0} {2 0}], lag 0, missed 0")
		if err := r.Groups.Delete("s", "g"); !errors.Is(err, fault.Precondition) {
			t.Errorf("deleting a group in use: %v", err)
		}
		r.restart(true, 0)
		r.expectGroup("at [{2 0} {2 0}], lag 0, missed 0")
		r.must(r.Groups.Delete("s", "g"))
		r.restart(true, 0)
		if len(r.groups()) > 0 {
			t.Error("the group came back")
		}
	})
}

func TestRetentionBySizeCountsWhatAGroupMissed(t *testing.T) {
	onStream(t, []any{"x-max-length-bytes", 100_000}, func(r *rig) {
		r.move(stream.AllPartitions, stream.AtOffset(0))
		r.write(0, 1000, 1000)
		r.advance(time.Second)
		counts, _ := r.counts("s")
		first := 1000 - counts.Ready
		if first < 900 || first > 910 {
			t.Fatalf("it keeps from %d on", first)
		}
		for range 2 {
			r.expectGroup(fmt.Sprintf("at [{%d %d}], lag %[2]d, missed %[1]d", first, 1000-first))
			r.restart(true, 0)
		}
		r.expect(r.join(1), fmt.Sprint(first))
	})
}

func TestRetentionByAgeEmptiesAnIdleStreamAndKeepsItsOffsets(t *testing.T) {
	onStream(t, nil, func(r *rig) {
		r.setPolicy("p", "^s$", "max-age", "1h")
		r.write(0, 2, 0)
		r.advance(30 * time.Minute)
		r.write(2, 3, 0)
		r.advance(29 * time.Minute)
		r.expect(r.read(9, "x-stream-offset", "first"), "0 1 2")
		r.advance(time.Minute)
		r.expect(r.read(9, "x-stream-offset", "first"), "2")
		r.restart(true, 30*time.Minute)
		r.restart(true, 0)
		c := r.read(9, "x-stream-offset", "first")
		r.write(3, 4, 0)
		if got := r.expect(c, "3")[0]; got.Offset != 3 {
			t.Errorf("offset %d", got.Offset)
		}
	})
}

func TestARecreatedStreamStartsAgain(t *testing.T) {
	onStream(t, nil, func(r *rig) {
		r.write(0, 2, 0)
		held := r.expect(r.join(9), "0 1")
		_, err := r.Topology.DeleteQueue("s", false, false)
		r.must(err)
		r.settle(queue.Acked, held...)
		r.declare("s", "x-queue-type", "stream")
		r.restart(true, 0)
		r.write(7, 8, 0)
		if got := r.expect(r.join(9), "7")[0]; got.Offset != 0 {
			t.Errorf("offset %d", got.Offset)
		}
	})
}

func TestAReaderFarBehindLeavesTheTailInMemory(t *testing.T) {
	const budget = 1 << 20
	r := newRig(t, budget)
	r.declare("s", "x-queue-type", "stream")
	r.write(0, 4000, 1000)
	atTail := r.read(1)
	r.write(4000, 4002, 1000)
	held := r.expect(atTail, "4000")
	behind := r.read(3900, "x-stream-offset", "first")
	r.quiesce()
	if len(behind.take()) != 3900 || r.broker.shard.Store().Resident() > budget {
		t.Fatalf("%d bytes are resident, or it did not catch up", r.broker.shard.Store().Resident())
	}
	r.broker.shard.Tasks().Stop() // so nothing more can be read from the disk
	r.settle(queue.Acked, held...)
	if len(atTail.take()) != 1 {
		t.Error("the tail was evicted")
	}
}

func TestAStreamTakesDeadLettersAndPauses(t *testing.T) {
	onStream(t, nil, func(r *rig) {
		r.declare("work", deadLettersTo("s", "x-message-ttl", 1000)...)
		c := r.read(9)
		r.must(r.Topology.PauseQueue("s", true))
		r.send(message.New("", "work", persistent, "late"))
		r.advance(time.Second)
		r.expect(c, "")
		r.must(r.Topology.PauseQueue("s", false))
		r.expect(c, "late")
	})
}
