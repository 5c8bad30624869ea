package store

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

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
		} else if err = read.Run(); err == nil {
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
			must(t, s.db.Compact(t.Context(), []byte{0}, []byte{0xff}, false))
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
			awaitTableBytes(t, fs, reclaimBytes+256<<10)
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
			flushed, closed := s.flush(), s.Close()
			if passes && (flushed != nil || closed != nil || failures.Load() <= 2) || !passes && !errors.Is(closed, cause) {
				t.Fatalf("the flush gave %v, and closing %v", flushed, closed)
			}
		})
	}
}

// filled returns a disk on which a lane has count messages in a table, and as many more after it.
func filled(t *testing.T, count, size int, stopCleanly bool) damageCase {
	fs := vfs.NewCrashableMem()
	s, _ := open(t, fs)
	l := s.NewLane(Series{Owner: s.NewID()}, true, nobody)
	fill(t, s, count, size, false, l)
	must(t, s.db.Flush())
	if fill(t, s, count, size, false, l); stopCleanly {
		must(t, s.Close())
	}
	return damageCase{fs.CrashClone(vfs.CrashCloneCfg{}), l.series.Owner, count, size}
}

type damageCase struct {
	original    *vfs.MemFS
	owner       uint64
	count, size int
}

func TestADamagedFileIsNamedAndGivesNoWrongMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("it opens many stores, which is slow under the race detector")
	}
	// Small, since Pebble answers a bad block by trying each of its bits.
	filled(t, 10, 100, true).check(t, regexp.MustCompile(`.`), 0, 3, 5, 7, 9)
	// Damage in the last commits before a crash cannot be told from a write that it cut off.
	filled(t, 300, 1024, false).check(t, regexp.MustCompile(`\.log$`), 0, 1)
}

// check damages some files in turn, at so many tenths of their lengths.
func (c damageCase) check(t *testing.T, files *regexp.Regexp, places ...int) {
	names, err := c.original.List("data")
	must(t, err)
	noticed := false
	for _, name := range names {
		for _, tenths := range places {
			fs := c.original.CrashClone(vfs.CrashCloneCfg{})
			if !files.MatchString(name) || !damage(t, fs, "data/"+name, tenths) {
				continue
			}
			bodies, err := readBack(fs, c.owner)
			for i, body := range bodies {
				if body != numbered(i%c.count, c.size).Body() {
					t.Fatalf("%s at %d/10: message %d is wrong", name, tenths, i)
				}
			}
			if err == nil && len(bodies) != 2*c.count || err != nil && !strings.Contains(err.Error(), name) {
				t.Errorf("%s at %d/10: %d messages, and the error %v", name, tenths, len(bodies), err)
			}
			noticed = noticed || err != nil
		}
	}
	if !noticed {
		t.Errorf("no damage was noticed in %v", files)
	}
}

// damage flips a byte some way into what a file holds, and reports false if it holds nothing.
func damage(t *testing.T, fs vfs.FS, path string, tenths int) bool {
	file, err := fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return false // it was never synced
	}
	defer func() { must(t, file.Close()) }()
	content, err := io.ReadAll(file)
	must(t, err)
	if content = bytes.TrimRight(content, "\x00"); len(content) == 0 {
		return false
	}
	at := len(content) * tenths / 10
	_, err = file.WriteAt([]byte{content[at] ^ 0x55}, int64(at))
	must(t, err)
	return true
}

func readBack(fs vfs.FS, owner uint64) (bodies []string, err error) {
	s, recovered, err := Open(testOptions(fs))
	if err != nil {
		return nil, err
	}
	for _, l := range recovered.ClaimLanes(owner, nobody) {
		bodies, err = takeAll(s, l)
	}
	if closeErr := s.Close(); closeErr != nil {
		err = closeErr
		_ = s.release() // or Pebble would go on trying to compact the file
	}
	return bodies, err
}
