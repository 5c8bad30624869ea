package store

import (
	"errors"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// browseFrom returns the first run of messages from a sequence on, and the bytes that it read.
func browseFrom(t *testing.T, l *Lane, from uint64, use func([]Seen)) (read int) {
	for look, done := (*Look)(nil), false; !done; {
		l.store.gated(func() {
			var seen []Seen
			seen, from, look = l.Browse(from, look)
			done = len(seen) > 0 || from == l.End()
			if done {
				use(seen)
				l.Tidy()
			}
		})
		if look != nil {
			must(t, look.Run())
			for _, c := range look.read.paged {
				read += c.size
			}
		}
	}
	return read
}

func TestBrowsingReadsLittleOfALongBacklog(t *testing.T) {
	for size, count := range map[int]int{8: 20_000, 40 << 10: 300} {
		s, _ := open(t, vfs.NewMem())
		l := s.NewLane(Series{Owner: 1}, true, nobody)
		fill(t, s, count, size, false, l)
		s.gated(func() { l.Tidy(); l.Shed(); l.Tidy() })
		for _, from := range []int{0, 1, count / 2, count - 1} {
			read := browseFrom(t, l, uint64(from), func(seen []Seen) {
				if len(seen) == 0 || seen[0].Message != numbered(from, size) {
					t.Errorf("message %d of %d bytes was not the first seen", from, size)
				}
			})
			if read == 0 || read > 3*maxChunkBytes || s.Resident() > 0 {
				t.Errorf("from %d: read %d bytes, and kept %d", from, read, s.Resident())
			}
		}
	}
}

func TestRemovingEveryMessageWhereItStandsLeavesNoRecordBehind(t *testing.T) {
	for _, size := range []int{8, 40 << 10} {
		for _, timed := range []bool{false, true} {
			t.Run(fmt.Sprint(size, timed), func(t *testing.T) {
				const count = 120
				s, _ := open(t, vfs.NewMem())
				lanes := []*Lane{s.NewLane(Series{Owner: 1}, true, nobody), s.NewLane(Series{Owner: 2}, true, nobody)}
				fill(t, s, count, size, timed, lanes...)
				for _, l := range lanes {
					s.gated(l.Shed)
					for i := range count {
						n := i * 49 % count
						browseFrom(t, l, uint64(n), func(seen []Seen) {
							if len(seen) == 0 || seen[0].Message != numbered(n, size) {
								t.Fatalf("message %d is missing", n)
							}
							l.Remove(seen[0].Ref)
						})
					}
				}
				if left := census(t, s); len(left) != 1 || left[string(rune(kindLane))] != len(lanes) {
					t.Fatalf("left behind: %v", left)
				}
			})
		}
	}
}

func TestWhatWasDoneInTheHoldThatFailedIsNotCommitted(t *testing.T) {
	fs := vfs.NewCrashableMem()
	s, _, err := Open(testOptions(fs))
	must(t, err)
	s.gated(func() {
		s.Define(s.NewID(), message.NewTable(message.Field{Name: "half", Value: message.Void()}))
		s.request(s.Epoch())
		for s.Gate.TryRLock() { // until the committer waits for the gate
			s.Gate.RUnlock()
		}
		s.Fail(errors.New("half-way"))
	})
	<-s.committerDone
	if _, recovered := open(t, fs.CrashClone(vfs.CrashCloneCfg{})); len(recovered.Definitions) > 0 {
		t.Fatal("it is on disk")
	}
}

func TestARunOfRemovalsLeavesNothingForAProbeToReadThrough(t *testing.T) {
	const count, kept = 300, 200
	s, _ := open(t, vfs.NewMem())
	l := s.NewLane(Series{Owner: 1}, true, nobody)
	fill(t, s, count, 40<<10, false, l) // one to a chunk
	s.gated(func() { l.Tidy(); l.Shed(); l.Tidy() })
	var look *Look
	for from := uint64(0); from < count; {
		var wanted *Look
		s.gated(func() {
			var seen []Seen
			seen, from, wanted = l.Browse(from, look)
			for _, one := range seen {
				if one.Sequence() != kept {
					l.RemoveThrough(look, one.Ref)
				}
			}
		})
		if wanted != nil {
			look = wanted
			must(t, look.Run())
		}
	}
	if l.Count() != 1 || l.gap.front.from != kept {
		t.Errorf("%d messages are left, and a probe would start at %d", l.Count(), l.gap.front.from)
	}
}
