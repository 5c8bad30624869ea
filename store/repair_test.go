package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// killed is a folder as the end of its process left it. Its one lane has count messages in a
// table and as many in the log, each from a commit of its own.
type killed struct {
	original *vfs.MemFS
	owner    uint64
	size     int
}

func copyOf(fs *vfs.MemFS) *vfs.MemFS {
	return fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(0, 0))})
}

func newKilled(t *testing.T, count, size int) killed {
	fs := vfs.NewCrashableMem()
	s, _ := open(t, fs)
	// Pebble's first write buffers are small.
	for range 3 {
		must(t, s.db.Flush())
	}
	l := s.NewLane(Series{Owner: s.NewID()}, true, nobody)
	for n := range 2 * count {
		if n == count {
			// This leaves Pebble nothing to do, so that a copy of the folder has no table that is half written or spent.
			must(t, s.db.Compact(t.Context()))
		}
		s.gated(func() { l.Append(Entry{Message: numbered(n, size), Deadline: Never}, 0) })
		must(t, s.Sync())
	}
	return killed{copyOf(fs), l.series.Owner, size}
}

func mustRead(t *testing.T, fs vfs.FS, path string) []byte {
	file, err := fs.Open(path)
	must(t, err)
	content, err := io.ReadAll(file)
	must(t, errors.Join(err, file.Close()))
	return content
}

func rewrite(t *testing.T, fs vfs.FS, path string, edit func([]byte) []byte) {
	content := edit(mustRead(t, fs, path))
	file, err := fs.Create(path, vfs.WriteCategoryUnspecified)
	must(t, err)
	_, err = file.Write(content)
	must(t, errors.Join(err, file.Close()))
}

// eachTwentieth gives visit a copy of the folder with one byte changed, at each twentieth of what each file holds.
func (k killed) eachTwentieth(t *testing.T, visit func(fs vfs.FS, path, place string)) {
	files := filesOf(t, k.original)
	// The newest log is tried, one more for all spent logs, and one table of each size in KiB.
	tried := map[string]bool{}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(files))) {
		path, kind, length := "data/"+name, name, len(strings.TrimRight(files[name], "\x00"))
		switch {
		case strings.HasSuffix(name, ".log") && !tried["newest log"]:
			kind = "newest log"
		case strings.HasSuffix(name, ".log"):
			kind = "spent log"
		case strings.HasSuffix(name, ".sst"):
			kind = fmt.Sprint(length >> 10)
		}
		for twentieths := 0; twentieths <= 20 && length > 0 && !tried[kind]; twentieths++ {
			fs, at := copyOf(k.original), (length-1)*twentieths/20
			rewrite(t, fs, path, func(content []byte) []byte { content[at] ^= 0x55; return content })
			visit(fs, path, fmt.Sprintf("%s at byte %d of %d", name, at, length))
		}
		tried[kind] = true
	}
}

// readBack returns the numbers of the lane's messages, none of which may have a wrong body.
func (k killed) readBack(t *testing.T, options Options) (numbers []int, err error) {
	s, recovered, err := Open(options)
	if err != nil {
		return nil, err
	}
	var bodies []string
	for _, l := range recovered.ClaimLanes(k.owner, nobody) {
		bodies, err = takeAll(s, l)
	}
	for _, body := range bodies {
		var n int
		_, _ = fmt.Sscan(body[strings.LastIndexByte(body, ' ')+1:], &n)
		if body != numbered(n, k.size).Body() || len(numbers) > 0 && n <= numbers[len(numbers)-1] {
			t.Fatalf("the message after %v is wrong", numbers)
		}
		numbers = append(numbers, n)
	}
	return numbers, errors.Join(err, s.Close())
}

func keepAll(found Remains) Plan {
	plan := Plan{Owners: map[uint64]Owner{}}
	for id := range found.Holdings {
		plan.Owners[id] = Owner{}
	}
	return plan
}

func filesOf(t *testing.T, fs vfs.FS) map[string]string {
	names, err := fs.List("data")
	must(t, err)
	files := map[string]string{}
	for _, name := range names {
		files[name] = string(mustRead(t, fs, "data/"+name))
	}
	return files
}

func TestACheckNamesAnyDamageAndARepairLosesOnlyWhatItHit(t *testing.T) {
	if testing.Short() {
		t.Skip("it opens many stores, which is slow under the race detector")
	}
	// Commits that share a block, and commits that span several.
	for size, count := range map[int]int{100: 100, 64 << 10: 12} {
		k := newKilled(t, count, size)
		// A block of a table, or the rest of a block of a log.
		mostLost := min(count, 1+(32<<10)/size)
		k.eachTwentieth(t, func(fs vfs.FS, path, place string) {
			before, repaired := filesOf(t, fs), testOptions(vfs.NewMem())
			checked, err := Check(t.Context(), testOptions(fs))
			must(t, err)
			report, err := Repair(t.Context(), testOptions(fs), repaired, keepAll)
			must(t, err)
			if !maps.Equal(filesOf(t, fs), before) {
				t.Fatalf("%s: the damaged folder was changed", place)
			}
			numbers, err := k.readBack(t, repaired)
			must(t, err)
			lost, named := 2*count-len(numbers), len(checked.Damage) == 1 && checked.Damage[0].Path == path
			if lost > mostLost || !named && (lost > 0 || len(checked.Damage) > 0) || report.Tallies[0].Saved != int64(len(numbers)) {
				t.Errorf("%s: %d are lost, the check says %v, and the repair %+v", place, lost, checked.Damage, report.Tallies)
			}
			// Nothing has counted the last commit but itself.
			if lost > 0 && numbers[len(numbers)-1] == 2*count-1 && report.Tallies[0].Counted != int64(2*count) {
				t.Errorf("%s: %d are lost, and the repair says %+v", place, lost, report.Tallies)
			}
			if !named && !strings.HasSuffix(path, ".sst") {
				if numbers, err := k.readBack(t, testOptions(fs)); err != nil || len(numbers) != 2*count {
					t.Errorf("%s: the check finds nothing, and a start has %d messages and the error %v", place, len(numbers), err)
				}
			}
		})
	}
}

func TestARepairSavesATableWithoutItsEndAndDoesWithoutOneThatIsMissing(t *testing.T) {
	original := vfs.NewCrashableMem()
	options := testOptions(original)
	options.MemTableSize = 16 << 20
	s, _, err := Open(options)
	must(t, err)
	// So few fit Pebble's first write buffer, and make one table with a block for each.
	fill(t, s, 4, 40_000, false, s.NewLane(Series{Owner: s.NewID()}, true, nobody))
	must(t, s.Close())
	var table string
	for name, content := range filesOf(t, original) {
		if strings.HasSuffix(name, ".sst") && len(content) > 4*40_000 {
			table = "data/" + name
		}
	}
	for want, harm := range map[string]func(vfs.FS){
		"is missing; it is a table of queued messages: 0 of 4": func(fs vfs.FS) { must(t, fs.Remove(table)) },
		"the first 2 of its blocks are sound; it is a table of queued messages: 2 of 4": func(fs vfs.FS) {
			rewrite(t, fs, table, func(content []byte) []byte { return content[:len(content)/2+1000] })
		},
	} {
		fs := copyOf(original)
		harm(fs)
		report, err := Repair(t.Context(), testOptions(fs), testOptions(vfs.NewMem()), keepAll)
		must(t, err)
		if got := fmt.Sprintf("%v: %d of %d", report.Damage[0], report.Tallies[0].Saved, report.Tallies[0].Counted); !strings.HasSuffix(got, want) {
			t.Errorf("got %q, want it to end in %q", got, want)
		}
	}
}

func TestARepairThatIsInterruptedLeavesNoFolderToServe(t *testing.T) {
	k, to := newKilled(t, 10, 100), vfs.NewCrashableMem()
	ctx, interrupt := context.WithCancel(t.Context())
	var crashed vfs.FS
	_, err := Repair(ctx, testOptions(k.original), testOptions(to), func(found Remains) Plan {
		crashed = copyOf(to)
		interrupt()
		return keepAll(found)
	})
	if left := filesOf(t, to); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Fatalf("it ended with %v, and left %d files", err, len(left))
	}
	if _, _, err := Open(testOptions(crashed)); err == nil || !strings.Contains(err.Error(), "did not finish") {
		t.Fatalf("a start after a crash gave %v", err)
	}
}
