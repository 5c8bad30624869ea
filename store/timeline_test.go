package store

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// addTimed adds messages with ids of every length, and two notes.
func addTimed(line *Timeline, count int) {
	for n := range count {
		properties := message.Properties{}.WithText(message.MessageID, strings.Repeat("\xff", n%256))
		line.Add(Timed{
			Moment: Moment{int64(1 + n*7919%1000), line.store.NewID()},
			Entry:  Entry{Message: message.New("", "", properties, "body"), Deadline: Never}, Note: fmt.Sprint(n % 2),
		})
	}
}

func newIndexedTimeline(s *Store) *Timeline {
	line := s.NewTimeline(1, true, nobody)
	line.IndexByMessageID()
	return line
}

// removeAll takes out every message, as it falls due.
func removeAll(t *testing.T, line *Timeline) (removed int) {
	const now = 1000
	var last Moment
	for line.Count() > 0 {
		must(t, line.store.Sync())
		var read *DueRead
		line.store.gated(func() {
			if line.NeedsRead(now) {
				read = line.StartRead(now)
			}
		})
		if read == nil {
			t.Fatalf("%d messages are counted, and none is due", line.Count())
		}
		must(t, read.Run())
		line.store.gated(func() {
			for _, timed := range read.Install() {
				if !last.before(timed.Moment) {
					t.Fatalf("%v follows %v", timed.Moment, last)
				}
				line.Remove(&timed)
				last, removed = timed.Moment, removed+1
			}
		})
	}
	return removed
}

func TestEveryWayOfEmptyingATimelineLeavesNoRecordBehind(t *testing.T) {
	const count = dueReadRecords + 100
	for name, empty := range map[string]func(*testing.T, *Timeline){
		"remove": func(t *testing.T, line *Timeline) { removeAll(t, line) },
		"purge":  func(_ *testing.T, line *Timeline) { line.store.gated(line.Purge) },
		"add and purge in one epoch": func(_ *testing.T, line *Timeline) {
			line.store.gated(func() { addTimed(line, 10); line.Purge() })
		},
		"purge and add in one epoch": func(t *testing.T, line *Timeline) {
			line.store.gated(func() { line.Purge(); addTimed(line, 10) })
			if removed := removeAll(t, line); removed != 10 {
				t.Fatalf("%d were left", removed)
			}
		},
		"purge during a read": func(t *testing.T, line *Timeline) {
			var read *DueRead
			line.store.gated(func() { read = line.StartRead(1000) })
			must(t, read.Run())
			line.store.gated(func() {
				line.Purge()
				if len(read.Install()) > 0 {
					t.Fatal("the read returned purged messages")
				}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := open(t, vfs.NewMem())
			line := newIndexedTimeline(s)
			s.gated(func() { addTimed(line, count) })
			if stored := census(t, s)[string(rune(kindTimed))]; stored != count {
				t.Fatalf("%d messages are stored", stored)
			}
			empty(t, line)
			if left := census(t, s); len(left) > 0 || line.Count() != 0 {
				t.Fatalf("left behind: %v, and a count of %d", left, line.Count())
			}
		})
	}
}

func TestATimelineIsRecoveredIfClaimedAndOtherwiseDropped(t *testing.T) {
	fs := vfs.NewMem()
	s, _ := open(t, fs)
	s.gated(func() {
		addTimed(newIndexedTimeline(s), 5)
		addTimed(s.NewTimeline(2, false, nobody), 7)
	})
	must(t, s.Close())

	s, recovered := open(t, fs)
	line := recovered.ClaimTimeline(1, nobody)
	line.IndexByMessageID()
	s.gated(recovered.DropUnclaimed)
	must(t, s.Sync())
	if counts := maps.Collect(line.Counts()); !maps.Equal(counts, map[string]int64{"0": 3, "1": 2}) {
		t.Fatalf("recovered %v", counts)
	}
	if removed := removeAll(t, line); removed != 5 {
		t.Fatalf("%d were there", removed)
	}
	if left := census(t, s); len(left) > 0 {
		t.Fatalf("left behind: %v", left)
	}
}

func TestNothingOvertakesAMessageThatIsDueAndNotYetWritten(t *testing.T) {
	s, _ := open(t, vfs.NewMem())
	line := s.NewTimeline(1, true, nobody)
	add := func(due int64) {
		line.Add(Timed{Moment: Moment{due, s.NewID()}, Entry: Entry{Message: message.New("", "", message.Properties{}, "body"), Deadline: Never}})
	}
	s.gated(func() { add(1); add(3) })
	must(t, s.Sync())
	s.gated(func() { // which keeps the commit from coming between
		add(2)
		read := line.StartRead(10)
		must(t, read.Run())
		due := read.Install()
		if len(due) != 1 || due[0].Due != 1 {
			t.Fatalf("the read returned %d messages, want only the first", len(due))
		}
		line.Remove(&due[0])
	})
	if removed := removeAll(t, line); removed != 2 {
		t.Fatalf("%d were left", removed)
	}
}
