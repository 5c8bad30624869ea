package store

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// leftOnDisk is what is not worth a compaction, and some slack.
const leftOnDisk = 1<<20 + 256<<10

// tableBytes sums the files that are not write-ahead logs, which are reused and so never shrink.
func tableBytes(t *testing.T, fs vfs.FS) (total int64) {
	names, err := fs.List("data")
	must(t, err)
	for _, name := range names {
		if info, err := fs.Stat(fs.PathJoin("data", name)); err == nil && !strings.HasSuffix(name, ".log") {
			total += info.Size()
		}
	}
	return total
}

func awaitTableBytes(t *testing.T, fs vfs.FS, most int64) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); tableBytes(t, fs) > most; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes are still on disk, want %d at most", tableBytes(t, fs), most)
		}
	}
}

// takeAll settles and returns the bodies of all that a lane has.
func takeAll(s *Store, l *Lane) (bodies []string, err error) {
	for l.Count() > 0 && err == nil {
		var read *Read
		s.gated(func() {
			for m, ref, ok := l.Head(); ok; m, ref, ok = l.Head() {
				bodies = append(bodies, m.Body())
				l.Take(ref)
				l.Settle(ref)
			}
			read = l.StartRead(0)
		})
		if read == nil && l.Count() > 0 && l.gap.empty() {
			err = errMissingMessage
		} else if read == nil {
			err = s.Sync()
		} else if err := read.Run(); err != nil {
			return bodies, err
		} else {
			s.gated(func() { _, err = read.Install() })
		}
	}
	return bodies, err
}

func TestSpaceComesBackAfterADrainOrAPurge(t *testing.T) {
	for name, c := range map[string]struct {
		lanes, count, size int
		purge              bool
	}{
		"a drain": {1, 4000, 1024, false}, "a purge": {1, 4000, 1024, true},
		"a drain of shared bodies": {2, 100, 40_000, false}, "a drain of many small queues": {40, 100, 1024, false},
	} {
		t.Run(name, func(t *testing.T) {
			fs := vfs.NewMem()
			s, _ := open(t, fs)
			lanes := make([]*Lane, c.lanes)
			for i := range lanes {
				lanes[i] = s.NewLane(Series{Owner: s.NewID()}, true, nobody)
			}
			if c.lanes == 2 {
				fill(t, s, c.count, c.size, false, lanes...)
			} else {
				for _, l := range lanes {
					fill(t, s, c.count, c.size, false, l)
				}
			}
			must(t, s.Sync())
			must(t, s.db.Compact(t.Context()))
			if size := tableBytes(t, fs); size < 3<<20 {
				t.Fatalf("only %d bytes were written", size)
			}
			for _, l := range lanes {
				if c.purge {
					s.gated(l.Purge)
				} else if bodies, err := takeAll(s, l); err != nil || len(bodies) != c.count {
					t.Fatal(len(bodies), err)
				}
			}
			must(t, s.Sync())
			awaitTableBytes(t, fs, leftOnDisk)
		})
	}
}

func TestAFailedFlushStopsTheStoreUnlessItsCauseCanPass(t *testing.T) {
	for cause, passes := range map[error]bool{syscall.EIO: false, syscall.EROFS: false, syscall.ENOSPC: false, syscall.EMFILE: true} {
		t.Run(cause.Error(), func(t *testing.T) {
			var failures atomic.Int32
			s, _, err := Open(testOptions(errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
				if op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, ".sst") && failures.Add(1) <= 2 {
					return cause
				}
				return nil
			}))))
			must(t, err)
			fill(t, s, 10, 100, false, s.NewLane(Series{Owner: s.NewID()}, true, nobody))
			must(t, s.Sync())
			flushed, closed := s.db.Flush(), s.Close()
			if passes && (flushed != nil || closed != nil || failures.Load() <= 2) || !passes && !errors.Is(closed, cause) {
				t.Fatalf("the flush gave %v, and closing %v", flushed, closed)
			}
		})
	}
}

func TestSpaceComesBackFromRecordsOfUnknownSize(t *testing.T) {
	const count, size = 2000, 2000
	filler := message.NewTable(message.Field{Name: "filler", Value: message.String(strings.Repeat("x", size))})
	for name, c := range map[string]struct{ put, remove func(s *Store, n uint64) }{
		"retained messages": {
			func(s *Store, n uint64) {
				s.Retain(1, message.New("", fmt.Sprint(n), message.Properties{}, strings.Repeat("x", size)), Never)
			},
			func(s *Store, n uint64) { s.Unretain(1, fmt.Sprint(n)) },
		},
		"definitions": {func(s *Store, n uint64) { s.Define(n, filler) }, (*Store).Undefine},
		"bookmarks": {
			func(s *Store, n uint64) { s.Mark(Bookmark{n, "group", make([]uint64, size)}) },
			func(s *Store, n uint64) { s.Mark(Bookmark{Owner: n, Name: "group"}) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			fs := vfs.NewMem()
			s, _ := open(t, fs)
			each := func(change func(*Store, uint64)) {
				for n := range uint64(count) {
					s.gated(func() { change(s, n) })
				}
				must(t, s.Sync())
			}
			each(c.put)
			must(t, s.db.Compact(t.Context()))
			if size := tableBytes(t, fs); size < 3<<20 {
				t.Fatalf("only %d bytes were written", size)
			}
			each(c.remove)
			awaitTableBytes(t, fs, leftOnDisk)
		})
	}
}

func TestAStartOrARestoreThatCannotFlushEndsWithTheCause(t *testing.T) {
	crashed := vfs.NewCrashableMem()
	s, _ := open(t, crashed)
	fill(t, s, 100, 100, false, s.NewLane(Series{Owner: s.NewID()}, true, nobody))
	left := crashed.CrashClone(vfs.CrashCloneCfg{})
	fill(t, s, 400, 16_000, false, s.NewLane(Series{Owner: s.NewID()}, true, nobody))
	var backup bytes.Buffer
	must(t, s.Backup(&backup))

	start := func(o Options) error { _, _, err := Open(o); return err }
	for name, c := range map[string]struct {
		fs    vfs.FS
		cause error
		run   func(Options) error
	}{
		"a start on a full disk":      {left.CrashClone(vfs.CrashCloneCfg{}), syscall.ENOSPC, start},
		"a start without descriptors": {left.CrashClone(vfs.CrashCloneCfg{}), syscall.EMFILE, start},
		"a restore to a full disk":    {vfs.NewMem(), syscall.ENOSPC, func(o Options) error { return Restore(o, &backup) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			err := c.run(testOptions(errorfs.Wrap(c.fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, ".sst") && t.Context().Err() == nil {
					return c.cause
				}
				return nil
			}))))
			if !errors.Is(err, c.cause) {
				t.Fatalf("it ended with %v", err)
			}
		})
	}
}
