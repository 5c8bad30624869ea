package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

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

func TestASalvageOfASoundFolderSeesWhatPebbleSees(t *testing.T) {
	for seed := range seeds(10) {
		fs, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(seed, 0))
		j, err := OpenJournal(testOptions(fs))
		must(t, err)
		key := func() []byte { return idKey(journalEntry, random.Uint64N(200)) }
		for step := range 400 {
			from := random.Uint64N(200)
			span := pebble.KeyRange{Start: idKey(journalEntry, from), End: idKey(journalEntry, from+1+random.Uint64N(20))}
			switch n := random.IntN(100); {
			case n < 70:
				err = j.db.Set(key(), bytes.Repeat([]byte{byte(step)}, random.IntN(5000)), pebble.Sync)
			case n < 80:
				err = j.db.Delete(key(), pebble.Sync)
			case n < 85:
				err = j.db.DeleteSized(key(), 100, pebble.Sync)
			case n < 90:
				err = j.db.DeleteRange(span.Start, span.End, pebble.Sync)
			case n < 93:
				err = j.db.Excise(t.Context(), span)
			case n < 98:
				err = j.flush()
			default:
				err = j.db.Compact(t.Context(), span.Start, span.End, false)
			}
			must(t, err)
		}
		collect := func(into *[]string) func(key, value []byte) error {
			return func(key, value []byte) error { *into = append(*into, string(key)+string(value)); return nil }
		}
		var want, got []string
		must(t, j.scan(nil, nil, collect(&want)))
		must(t, j.release()) // without a flush, so that the log has some
		e, err := examine(t.Context(), testOptions(fs))
		must(t, err)
		must(t, e.data.each(collect(&got)))
		if e.unlock(); len(e.data.damage) > 0 || len(want) == 0 || !slices.Equal(got, want) {
			t.Fatalf("seed %d: it has %d records, and Pebble %d; the damage is %v", seed, len(got), len(want), e.data.damage)
		}
	}
}

func TestACheckNamesAnyDamageAndARepairLosesOnlyWhatItHit(t *testing.T) {
	if testing.Short() {
		t.Skip("it opens many stores, which is slow under the race detector")
	}
	for size, count := range commitSizes {
		k := newKilled(t, count, size)
		// A block of a table, or the rest of a block of a log.
		mostLost := min(count, 1+blockSize/size)
		k.eachTwentieth(t, `.`, func(fs vfs.FS, path, place string) {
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
		if isTable(name) && len(content) > 4*40_000 {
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

func TestARepairOfANodeTakesFromItsJournalWhatItsTablesLost(t *testing.T) {
	fs := vfs.NewCrashableMem()
	replica, err := OpenReplica(testOptions(fs))
	must(t, err)
	options := testOptions(fs)
	options.Dir = "data/" + JournalFolder
	journal, err := OpenJournal(options)
	must(t, err)
	// The last entry is in the journal alone.
	for index := uint64(1); index <= 3; index++ {
		list := change{key: append(idKey(kindRetained, 1), byte(index)), value: []byte("retained")}.appendTo([]byte{changeListVersion})
		if journal.Add(JournalEntry{Index: index, Term: 1, Data: list}); index < 3 {
			must(t, replica.Apply(Position{Index: index, Term: 1}, list))
		}
	}
	must(t, errors.Join(journal.Commit(true), journal.Close(), replica.Close()))
	found, err := surveyFolder(fs, "data")
	must(t, err)
	must(t, fs.Remove(found.tables[slices.Max(slices.Collect(maps.Keys(found.tables)))]))

	repaired := vfs.NewMem()
	report, err := Repair(t.Context(), testOptions(fs), testOptions(repaired), keepAll)
	must(t, err)
	s, _ := open(t, repaired)
	if kinds := census(t, s); len(report.Damage) != 1 || !maps.Equal(kinds, map[string]int{"v": 3}) {
		t.Errorf("it has %v, after the damage %v", kinds, report.Damage)
	}

	must(t, fs.RemoveAll(options.Dir))
	if report, err = Check(t.Context(), testOptions(fs)); err != nil || len(report.Damage) != 2 || report.Damage[1].Path != options.Dir {
		t.Errorf("without the journal a check finds %v, and the error %v", report.Damage, err)
	}
}
