package broker

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/store"
)

const jobsFixture = "fixtures/format-2.zip"

func openJobsFixture(t *testing.T) *rig {
	return openRig(t, loadFixture(t, jobsFixture), roomyBudget, startOfTests.UnixNano())
}

func TestARepairOfASoundFolderKeepsKeysAndIDs(t *testing.T) {
	if testing.Short() {
		t.Skip("a repair has one goroutine, and is slow under the race detector")
	}
	repaired, report, notes := repairDisk(t, loadFixture(t, jobsFixture))
	if len(report.Damage)+len(report.Doubts)+len(notes) > 0 || slices.ContainsFunc(report.Tallies, func(t store.Tally) bool { return t.Saved != t.Counted }) {
		t.Fatal(report, notes)
	}
	wantFormat(t, repaired, store.JobsFormat)
	openRig(t, repaired, roomyBudget, startOfTests.UnixNano()).wantJobsWhole()
}

func TestAfterARepairALostMessageCanBePublishedAgain(t *testing.T) {
	if testing.Short() {
		t.Skip("a repair has one goroutine, and is slow under the race detector")
	}
	r := openJobsFixture(t)
	_, notes := r.loseAndRepair(func(key, value []byte) bool { return key[0] == 'c' && bytes.Contains(value, []byte("first")) })
	r.send(identifiedBy("id", "live", "again"), identifiedBy("id", "window", "again"))
	r.wantDrained("live", "again")
	r.wantDrained("window", "again")
	if !strings.Contains(notes, "ids of de-duplication are forgotten") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestParkedMessagesKeepTheirPlacesWhenTheRecordsOfTheirLanesAreLost(t *testing.T) {
	if testing.Short() {
		t.Skip("a repair has one goroutine, and is slow under the race detector")
	}
	r := openJobsFixture(t)
	// This leaves nothing of the queue's own lane.
	r.loseAndRepair(func(key, value []byte) bool {
		return key[0] == 'l' || key[0] == 'k' || key[0] == 'c' && (bytes.Contains(value, []byte("b01")) || bytes.Contains(value, []byte("d01")))
	})
	r.sendKeyed("a99", "b99")
	saved := r.drainAtRest("keyed")
	first := backlog + 2 - len(saved)
	if got := idsOf(saved); first > backlog || !slices.Equal(got, append(run("b", first, backlog), "b99")) {
		t.Errorf("the queue gives %q", got)
	}
	r.advance(time.Minute)
	r.wantDrained("keyed", slices.Concat(run("a", 1, 1), run("a", first, backlog), run("a", 99, 99))...)
}

func TestParkedMessagesAreAdoptedWhenTheirLineOrTheirQueueIsLost(t *testing.T) {
	if testing.Short() {
		t.Skip("a repair has one goroutine, and is slow under the race detector")
	}
	for name, c := range map[string]struct {
		lost   func(key, value []byte) bool
		queues int
	}{
		"line": {
			func(key, _ []byte) bool { return key[0] == 'q' },
			3,
		},
		"queue": {
			func(key, value []byte) bool { return key[0] == 'd' && bytes.Contains(value, []byte("keyed")) },
			1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := openJobsFixture(t)
			r.loseAndRepair(c.lost)
			r.advance(time.Minute)
			var got, queues []string
			r.eachQueue(func(name string, _ bool) {
				if name == "keyed" || strings.HasPrefix(name, "recovered-") {
					got, queues = append(got, idsOf(r.drainAtRest(name))...), append(queues, name)
				}
			})
			slices.Sort(got)
			if len(queues) != c.queues || !slices.Equal(got, slices.Concat(run("a", 1, backlog), run("b", 1, backlog), run("d", 1, 1))) {
				t.Errorf("the queues %q have %q", queues, got)
			}
		})
	}
}
