package broker

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// namedFor returns a message for a queue that has a name, and some more headers.
func namedFor(queueName, name, body string, headers ...any) message.Message {
	return message.New("", queueName, withHeaders(append(headers, schedule.NameHeader, name)...), body)
}

func eachSecond(queueName, name string) message.Message {
	return namedFor(queueName, name, name, "x-schedule-every", 1000, "x-schedule-missed", "all")
}

// secondsOfRuns returns the nominal times of some runs, counted from the start of the test.
func secondsOfRuns(runs []Got) (seconds []int64) {
	for _, got := range runs {
		millis, _ := got.Message.Headers().Get(schedule.ScheduledAtHeader).Int()
		seconds = append(seconds, (millis-startOfTests.UnixMilli())/1000)
	}
	return seconds
}

func TestAPowerCutDuringARunNeitherDoublesNorLosesIt(t *testing.T) {
	cutAtEveryWrite(t, func(r *rig) func() {
		r.declare("q")
		r.send(eachSecond("q", "s"))
		return r.twoSeconds
	}, func(r *rig, _ bool) {
		r.advance(startOfTests.Add(3 * time.Second).Sub(r.broker.Now()))
		if got := secondsOfRuns(r.drain("q")); !slices.Equal(got, []int64{1, 2, 3}) || r.info("q").Scheduled != 1 {
			r.t.Fatalf("it ran for %v, and %d wait", got, r.info("q").Scheduled)
		}
	})
}

func TestAPowerCutDuringAReplacementLeavesOneMessage(t *testing.T) {
	cutAtEveryWrite(t, func(r *rig) func() {
		r.declare("q")
		r.send(namedFor("q", "n", padded("old", movedSize), "x-deliver-in", 1000))
		return func() {
			r.send(namedFor("q", "n", padded("moved", movedSize), "x-deliver-in", 2000))
			r.send(namedFor("q", "n", padded("now", movedSize)))
		}
	}, func(r *rig, finished bool) {
		waiting := r.info("q").Scheduled
		kept := r.send(namedFor("q", "n", "probe", "x-deliver-in", 1000, schedule.ModeHeader, "keep"))[0].Kept
		r.twoSeconds()
		got := slices.DeleteFunc(idsOf(r.drain("q")), func(id string) bool { return id == "probe" })
		if len(got) != 1 || finished && got[0] != "now" || kept != (got[0] != "now") || kept != (waiting == 1) {
			r.t.Fatalf("%v arrived; %d waited, and the name was taken: %t", got, waiting, kept)
		}
	})
}

func TestARunIsNotDeliveredBeforeItsCommit(t *testing.T) {
	for name, arguments := range map[string][]any{"classic": nil, "keyed": {"x-key-concurrency", 1}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, roomyBudget)
			r.declare("q", arguments...)
			sink, err := r.consume("q", queue.Consumer{})
			r.must(err)
			r.send(message.New("", "q", persistent, "first"), eachSecond("q", "s"))
			r.quiesce()
			r.settle(queue.Acked, sink.take()...)
			r.quiesce()

			mayWrite := make(chan struct{})
			stall := func(errorfs.Op) error { <-mayWrite; return nil }
			r.disk.onWrite.Store(&stall)
			r.clock.Add(int64(time.Second))
			r.broker.shard.Tasks().Drain()
			early, ready := sink.take(), r.info("q").Ready
			close(mayWrite)
			r.quiesce()
			if late := sink.take(); len(early) != 0 || ready != 1 || len(late) != 1 {
				t.Fatalf("before the commit %d were ready and %d delivered, and after it %d", ready, len(early), len(late))
			}
		})
	}
}

func TestASeriesMakesUpForOnlySoManyRuns(t *testing.T) {
	if testing.Short() {
		t.Skip("each run has a commit of its own")
	}
	const missed = schedule.MaxMadeUp + 500
	r := newRig(t, roomyBudget)
	r.declare("q")
	r.send(eachSecond("q", "s"))
	r.restart(false, missed*time.Second)
	r.advance(time.Second)
	got := secondsOfRuns(r.drain("q"))
	if want := []int64{schedule.MaxMadeUp - 1, missed, missed + 1}; len(got) != schedule.MaxMadeUp+1 || !slices.Equal(got[len(got)-3:], want) {
		t.Fatalf("it made %d runs, the last for %v", len(got), got[max(len(got)-3, 0):])
	}
}

// Publishers race with each other, with commits and with releases.
func TestRacingPublishersLeaveOneMessageForEachName(t *testing.T) {
	const publishers, names, rounds = 4, 5, 40
	r := newRig(t, roomyBudget)
	r.declare("reminders")
	r.declare("runs")
	var racing sync.WaitGroup
	for p := range publishers {
		racing.Go(func() {
			for round := range rounds {
				name := strconv.Itoa((round + p) % names)
				if _, err := r.publish(namedFor("reminders", name, name, "x-deliver-in", 3_600_000+round), eachSecond("runs", "s")); err != nil {
					t.Error(err)
				}
				if p == 0 {
					r.clock.Add(int64(time.Second))
					r.broker.shard.Tasks().Drain()
				}
			}
		})
	}
	racing.Wait()
	r.quiesce()
	runs := secondsOfRuns(r.drain("runs"))
	for i, second := range runs {
		if len(runs) != rounds || second != int64(i+1) {
			t.Fatalf("the series ran for %v", runs)
		}
	}
	if cancelled, err := r.Scheduled.CancelAll(ScheduledFilter{Name: "s"}); cancelled != 1 || err != nil {
		t.Fatalf("cancelled %d: %v", cancelled, err)
	}
	r.restart(true, 2*time.Hour)
	if got := slices.Sorted(slices.Values(idsOf(r.drain("reminders")))); fmt.Sprint(got) != "[0 1 2 3 4]" || len(r.Scheduled.Count()) > 0 {
		t.Fatalf("%v arrived, and %v wait", got, r.Scheduled.Count())
	}
	if left := r.recordKinds()['x']; left > 0 {
		t.Fatalf("%d names are still stored", left)
	}
}

func (r *rig) recordKinds() map[byte]int {
	kinds := map[byte]int{}
	for _, record := range r.recordsNow() {
		kinds[record.key[0]]++
	}
	return kinds
}

func TestManyParkedSeriesResumeInSlices(t *testing.T) {
	const count = 1500
	r := newRig(t, roomyBudget)
	r.declare("q")
	var burst []message.Message
	for n := range count {
		burst = append(burst, eachSecond("q", strconv.Itoa(n)))
	}
	r.send(burst...)
	r.apply(Definitions{Permissions: []Permission{{"/", "guest", Everything, "", Everything}}})
	r.advance(time.Second)
	if census := r.vhost.plane.Sums().Census; census.Paused != count || r.info("q").Ready != 0 {
		t.Fatalf("%+v, and %d have run", census, r.info("q").Ready)
	}
	r.apply(Definitions{Permissions: []Permission{{"/", "guest", Everything, Everything, Everything}}})
	r.quiesce()
	if census := r.vhost.plane.Sums().Census; census != (schedule.Census{Named: count, Series: count}) || r.info("q").Ready != count {
		t.Fatalf("%+v, and %d have run", census, r.info("q").Ready)
	}
}

func TestASeriesNeedsItsTopicPermission(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q")
	r.must(r.Topology.Bind(Binding{Source: "amq.topic", Destination: "q", Key: "#"}))
	for _, key := range []string{"allowed", "denied"} {
		r.send(message.New("amq.topic", key, withHeaders(schedule.NameHeader, "s", "x-schedule-every", 1000), key))
	}
	r.apply(Definitions{TopicPermissions: []TopicPermission{{VHost: "/", User: "guest", Exchange: "amq.topic", Write: "^allowed$", Read: Everything}}})
	r.advance(time.Second)
	r.wantDrained("q", "allowed")
	if parked := r.named("s")[1]; parked.Series.Paused != schedule.PausedForPermission || !parked.ID.Parked() {
		t.Fatalf("the other is %+v", parked.Series)
	}
}

func TestRoutingKeysThatNameNoQueueTakeLittleMemory(t *testing.T) {
	const keys = 5000
	r := newRig(t, roomyBudget)
	var burst []message.Message
	for n := range keys {
		burst = append(burst, message.New("", strconv.Itoa(n), withHeaders("x-deliver-in", 1000), ""))
	}
	r.send(burst...)
	r.declare("q")
	r.send(message.New("", "q", withHeaders("x-deliver-in", 1000), ""))
	share := &r.broker.Shares().Scheduled
	if share.Used() == 0 || share.Used() > 128<<10 || r.info("q").Scheduled != 1 || r.Scheduled.Count()[""] != keys+1 {
		t.Fatalf("%d bytes count %v, and %d for the queue", share.Used(), r.Scheduled.Count(), r.info("q").Scheduled)
	}
	r.advance(time.Second)
	if share.Used() != 0 {
		t.Fatalf("%d bytes are left", share.Used())
	}
}

func TestNamesWaitForTheUpgradeAndOldMessagesAreCountedAfterIt(t *testing.T) {
	r := newLeaderRig(t)
	r.declare("q")
	if _, err := r.publish(namedFor("q", "n", "")); !errors.Is(err, fault.Precondition) || !strings.Contains(err.Error(), "'x-schedule-name' cannot be used until") {
		t.Fatalf("a name got %v", err)
	}
	for _, delay := range []int{1000, 2000, 3000} {
		r.send(message.New("", "q", withHeaders("x-deliver-in", delay), "old"))
	}
	r.must(r.broker.RaiseFormat(store.JobsFormat))
	r.send(namedFor("q", "n", "new", "x-deliver-in", 4000))
	r.quiesce()
	for want := int64(4); want >= 0; want-- {
		if want == 2 {
			r.must(r.broker.Close())
			r.lead()
			r.quiesce()
		}
		if got := r.info("q").Scheduled; got != want {
			t.Fatalf("the queue awaits %d, want %d", got, want)
		}
		r.advance(time.Second)
	}
}

func TestARepairRebuildsNamesAndKeepsTheNewerOfTwo(t *testing.T) {
	if testing.Short() {
		t.Skip("a repair has one goroutine, and is slow under the race detector")
	}
	r := newRig(t, roomyBudget)
	r.declare("q")
	r.send(namedFor("q", "sooner", "replaced", "x-deliver-in", 900), namedFor("q", "later", "replaced", "x-deliver-in", 100))
	replaced := slices.DeleteFunc(r.recordsNow(), func(s storedRecord) bool { return s.key[0] != 't' })
	r.send(namedFor("q", "sooner", "a", "x-deliver-in", 200), namedFor("q", "later", "b", "x-deliver-in", 800), eachSecond("q", "s"))
	r.send(namedFor("q", "lost", "gone for good", "x-deliver-in", 500))
	r.loseAndRepair(func(key, value []byte) bool {
		return key[0] == 'x' && !bytes.Contains(key, []byte("lost")) || bytes.Contains(value, []byte("gone for good"))
	}, replaced...)
	kept := map[string]bool{}
	for _, name := range []string{"sooner", "later", "s", "lost"} {
		kept[name] = r.send(namedFor("q", name, "again", "x-deliver-in", 500, schedule.ModeHeader, "keep"))[0].Kept
	}
	if !maps.Equal(kept, map[string]bool{"sooner": true, "later": true, "s": true, "lost": false}) || r.info("q").Scheduled != 4 {
		t.Errorf("these names were taken: %v, and %d wait", kept, r.info("q").Scheduled)
	}
	r.advance(time.Second)
	r.wantDrained("q", "a", "again", "b", "s")
}
