package kv

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func check(t *testing.T, fs vfs.FS) (Findings, error) {
	e, err := Examine(t.Context(), testOptions(fs))
	if err != nil {
		return Findings{}, err
	}
	defer e.Close()
	return e.Findings(), nil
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
		j, err := openInPebble(testOptions(fs))
		must(t, err)
		key := func() []byte { return entryKey(random.Uint64N(200)) }
		for step := range 400 {
			from := random.Uint64N(200)
			span := pebble.KeyRange{Start: entryKey(from), End: entryKey(from + 1 + random.Uint64N(20))}
			switch n := random.IntN(100); {
			case n < 70:
				err = j.pebble.Set(key(), bytes.Repeat([]byte{byte(step)}, random.IntN(5000)), pebble.Sync)
			case n < 80:
				err = j.pebble.Delete(key(), pebble.Sync)
			case n < 85:
				err = j.pebble.DeleteSized(key(), 100, pebble.Sync)
			case n < 90:
				err = j.pebble.DeleteRange(span.Start, span.End, pebble.Sync)
			case n < 93:
				err = j.pebble.Excise(t.Context(), span)
			case n < 98:
				err = j.Flush()
			default:
				err = j.pebble.Compact(t.Context(), span.Start, span.End, false)
			}
			must(t, err)
		}
		collect := func(into *[]string) func(key, value []byte) error {
			return func(key, value []byte) error { *into = append(*into, string(key)+string(value)); return nil }
		}
		var want, got []string
		must(t, j.DB.Scan(nil, nil, collect(&want)))
		must(t, j.unlockFolder()) // without a flush, so that the log has some
		e, err := Examine(t.Context(), testOptions(fs))
		must(t, err)
		must(t, e.data.each(collect(&got)))
		e.Close()
		if len(e.data.damage) > 0 || len(want) == 0 || !slices.Equal(got, want) {
			t.Fatalf("seed %d: it has %d records, and Pebble %d; the damage is %v", seed, len(got), len(want), e.data.damage)
		}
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
		list := change{key: keyOf(1, int(index)), value: []byte("value")}.appendTo(NoChanges(FirstFormat))
		journal.Add(JournalEntry{Index: index, Term: 1, Data: list})
		if index < 3 {
			must(t, replica.Apply(Position{Index: index, Term: 1}, list))
		}
	}
	must(t, errors.Join(journal.Commit(true), journal.Close(), replica.Close()))
	found, err := surveyFolder(fs, "data")
	must(t, err)
	must(t, fs.Remove(found.tables[slices.Max(slices.Collect(maps.Keys(found.tables)))]))

	repaired := vfs.NewMem()
	e, err := Examine(t.Context(), testOptions(fs))
	must(t, err)
	must(t, Build(testOptions(repaired), FirstFormat, func(b *Builder) error { return e.CopyTo(t.Context(), b, nil) }))
	e.Close()
	var keys [][]byte
	must(t, open(t, repaired).Scan(nil, nil, func(key, _ []byte) error {
		keys = append(keys, bytes.Clone(key))
		return nil
	}))
	if damage := e.Findings().Damage; len(damage) != 1 || !slices.EqualFunc(keys, [][]byte{keyOf(1, 1), keyOf(1, 2), keyOf(1, 3)}, bytes.Equal) {
		t.Errorf("it has %q, after the damage %v", keys, damage)
	}

	must(t, fs.RemoveAll(options.Dir))
	if report, err := check(t, fs); err != nil || len(report.Damage) != 2 || report.Damage[1].Path != options.Dir {
		t.Errorf("without the journal a check finds %v, and the error %v", report.Damage, err)
	}
}
