package kv

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// journalState is all that a journal should give back.
type journalState struct {
	note    string
	entries []JournalEntry
}

func (s journalState) equal(other journalState) bool {
	return s.note == other.note && slices.EqualFunc(s.entries, other.entries, func(a, b JournalEntry) bool {
		return a.Index == b.Index && a.Term == b.Term && a.Kind == b.Kind && bytes.Equal(a.Data, b.Data)
	})
}

func (s journalState) from(index uint64) journalState {
	return journalState{s.note, slices.DeleteFunc(slices.Clone(s.entries), func(e JournalEntry) bool { return e.Index < index })}
}

func stateOf(t *testing.T, j *Journal) (s journalState) {
	note, err := j.Note("note")
	must(t, err)
	s.note = string(note)
	must(t, j.Scan(0, math.MaxUint64, func(e JournalEntry) bool {
		e.Data = bytes.Clone(e.Data)
		s.entries = append(s.entries, e)
		return true
	}))
	return s
}

func journalOptions(fs vfs.FS) Options {
	options := testOptions(fs)
	options.Dir = "data/" + JournalFolder
	return options
}

// newJournal first makes the node's folder, as its replica would have.
func newJournal(t *testing.T, fs vfs.FS) *Journal {
	must(t, errors.Join(fs.MkdirAll("data", 0o700), syncFolder(fs, "")))
	j, err := OpenJournal(journalOptions(fs))
	must(t, err)
	return j
}

// newSegmented returns an empty journal whose segments are full at so many bytes.
func newSegmented(t *testing.T, fs vfs.FS, segmentSize int64) *Journal {
	j := newJournal(t, fs)
	j.SetNote("identity", []byte("kept"))
	must(t, errors.Join(j.Commit(true), j.Follow(0)))
	j.journalForm.(*segmentJournal).segmentSize = segmentSize
	return j
}

// beforeWrites calls a function before each change to a disk.
func beforeWrites(disk vfs.FS, hook *func()) vfs.FS {
	return errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if *hook != nil && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			(*hook)()
		}
		return nil
	}))
}

func cutPower(disk *vfs.MemFS, random *rand.Rand) *vfs.MemFS {
	return disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: random})
}

// changeAtRandom does to a journal what Raft might, and returns the state that a commit will give it.
func changeAtRandom(j *Journal, s journalState, first uint64, random *rand.Rand) journalState {
	s = s.from(0)
	if n := len(s.entries); n > 0 && random.IntN(5) == 0 {
		s.entries = s.entries[:n-1-random.IntN(min(n, 4))]
		j.Drop(first+uint64(len(s.entries)), math.MaxUint64)
	}
	for range random.IntN(4) {
		e := JournalEntry{first + uint64(len(s.entries)), random.Uint64(), byte(random.IntN(2)), nil}
		e.Data = bytes.Repeat([]byte{byte(random.Uint32())}, []int{0, 100, 9000, 2 * gatheredBytes}[random.IntN(4)])
		s.entries = append(s.entries, e)
		j.Add(e)
	}
	s.note = fmt.Sprint(random.Uint64())
	j.SetNote("note", []byte(s.note))
	return s
}

func TestAPowerCutLeavesSegmentsAtOneCommitOrTheNext(t *testing.T) {
	for seed := range seeds(6) {
		random, disk := rand.New(rand.NewPCG(seed, 0)), vfs.NewCrashableMem()
		var hook func()
		j := newSegmented(t, beforeWrites(disk, &hook), 100<<10)
		var committed, next journalState
		var first uint64
		var lastCut *vfs.MemFS
		check := func() {
			if random.IntN(3) > 0 {
				return
			}
			lastCut = cutPower(disk, random)
			restarted, err := OpenJournal(journalOptions(cutPower(lastCut, random)))
			must(t, err)
			identity, _ := restarted.Note("identity")
			if got := stateOf(t, restarted).from(first); string(identity) != "kept" || !got.equal(committed) && !got.equal(next) {
				t.Fatalf("seed %d: it has %d entries and the note %q, not %d and %q", seed, len(got.entries), got.note, len(committed.entries), committed.note)
			}
			must(t, restarted.Close())
		}
		for step := range 40 {
			hook, next = check, changeAtRandom(j, committed, first, random)
			must(t, j.Commit(true))
			committed = next
			if step%8 == 7 {
				first += uint64(len(committed.entries) / 2)
				committed, next = committed.from(first), next.from(first)
				must(t, j.Forget(first))
			}
			if !stateOf(t, j).from(first).equal(committed) {
				t.Fatalf("seed %d: step %d is not what Scan finds", seed, step)
			}
			if step%10 == 9 { // Go on from a cut in the middle of a commit.
				lastCut, next = nil, changeAtRandom(j, committed, first, random)
				must(t, j.Commit(true))
				hook, disk = nil, cmp.Or(lastCut, cutPower(disk, random))
				var err error
				j, err = OpenJournal(journalOptions(beforeWrites(disk, &hook)))
				must(t, err)
				j.journalForm.(*segmentJournal).segmentSize = 100 << 10
				committed = stateOf(t, j).from(first)
			}
		}
	}
}

func TestAPowerCutDuringAConversionLosesNothing(t *testing.T) {
	random, disk := rand.New(rand.NewPCG(1, 0)), vfs.NewCrashableMem()
	var converting atomic.Bool
	var mu sync.Mutex // Pebble writes on goroutines of its own
	var cuts []*vfs.MemFS
	hook := func() {
		mu.Lock()
		defer mu.Unlock()
		if converting.Load() {
			cuts = append(cuts, cutPower(disk, random))
		}
	}
	j := newJournal(t, beforeWrites(disk, &hook))
	var want journalState
	for len(want.entries) < 10 {
		want = changeAtRandom(j, want, 0, random)
		must(t, j.Commit(true))
	}
	must(t, j.journalForm.(*pebbleJournal).Flush())
	converting.Store(true)
	must(t, errors.Join(j.Follow(3), j.Close()))
	forms := map[bool]int{}
	for _, cut := range append(cuts, disk) {
		j, err := OpenJournal(journalOptions(cut))
		must(t, err)
		forms[j.Lags(segmentFormat)]++
		if j.Lags(segmentFormat) {
			must(t, j.Follow(3))
		}
		names, _ := cut.List("data/raft")
		if !stateOf(t, j).equal(want.from(3)) || j.InDoubt() || slices.ContainsFunc(names, isPebbles) {
			t.Fatalf("it has other entries, or is in doubt, or has Pebble's files among %v", names)
		}
		must(t, j.Close())
	}
	if forms[true] == 0 || forms[false] == 0 {
		t.Errorf("the cuts left the forms %v", forms)
	}
}

// tenCommits returns a node's folder, and its segments. Each commit has one entry, which puts one key.
func tenCommits(t *testing.T) (disk *vfs.MemFS, segments []string) {
	disk = vfs.NewCrashableMem()
	replica, err := OpenReplica(testOptions(disk))
	must(t, err)
	j := newSegmented(t, disk, 500)
	for index := uint64(1); index <= 10; index++ {
		j.Add(JournalEntry{Index: index, Term: 1, Data: change{key: keyOf(1, int(index)), value: fmt.Appendf(nil, "entry %02d%50s", index, "")}.appendTo(NoChanges(FirstFormat))})
		must(t, j.Commit(true))
	}
	must(t, errors.Join(j.Close(), replica.Close()))
	names, err := disk.List("data/raft")
	must(t, err)
	for _, id := range segmentsAmong(names) {
		segments = append(segments, "data/raft/"+id.name())
	}
	return disk, segments
}

func replaceFile(t *testing.T, disk vfs.FS, path string, content []byte) {
	file, err := disk.Create(path, vfs.WriteCategoryUnspecified)
	must(t, err)
	_, err = file.Write(content)
	must(t, errors.Join(err, file.Close()))
}

func spoilEntry(t *testing.T, disk vfs.FS, segments []string, index int) (path string) {
	for _, path := range segments {
		if content := mustRead(t, disk, path); bytes.Contains(content, fmt.Appendf(nil, "entry %02d", index)) {
			replaceFile(t, disk, path, bytes.Replace(content, fmt.Appendf(nil, "entry %02d", index), []byte("spoilt!!"), 1))
			return path
		}
	}
	t.Fatal("no segment has the entry")
	return ""
}

func wantDamage(t *testing.T, disk vfs.FS, cause string) {
	t.Helper()
	if _, err := OpenJournal(journalOptions(disk)); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), nodeRemedy) {
		t.Fatalf("got %v, want an error with %q", err, cause)
	}
	if found, err := check(t, disk); err != nil || len(found.Damage) == 0 || !strings.Contains(found.Damage[0].Error(), cause) {
		t.Fatalf("a check finds %v, and the error %v", found.Damage, err)
	}
}

func TestDamageToASegmentIsToldFromABrokenWrite(t *testing.T) {
	for index := 1; index <= 10; index++ {
		disk, segments := tenCommits(t)
		path := spoilEntry(t, disk, segments, index)
		wantDamage(t, disk, path+" is damaged")
		// Without the marks, only what follows it proves that a commit was synced.
		must(t, disk.Remove("data/raft/"+marksName))
		if index < 10 {
			wantDamage(t, disk, path+" is damaged")
			continue
		}
		for range 2 { // The doubt outlasts the write, which the second start does not take for damage.
			j, err := OpenJournal(journalOptions(disk))
			must(t, err)
			if entries := stateOf(t, j).entries; len(entries) != 9 || !j.InDoubt() {
				t.Fatalf("it has %d entries, and InDoubt is %v", len(entries), j.InDoubt())
			}
			j.SetNote("note", nil)
			must(t, j.Close())
		}
	}
}

func TestNoByteOfASegmentGoesUnchecked(t *testing.T) {
	disk, segments := tenCommits(t)
	path := segments[len(segments)-2]
	content := bytes.TrimRight(mustRead(t, disk, path), "\x00")
	for at := range content {
		changed := bytes.Clone(content)
		changed[at] ^= 4
		replaceFile(t, disk, path, changed)
		if found, err := surveySegments(disk, "data/raft", false); err != nil || len(found.damage) != 1 || found.damage[0].Path != path {
			t.Fatalf("with byte %d changed it finds %v, and the error %v", at, found.damage, err)
		}
	}
}

func TestASegmentThatIsMissingOrCutShortIsDamage(t *testing.T) {
	for _, fromEnd := range []int{1, 2} {
		disk, segments := tenCommits(t)
		path := segments[len(segments)-fromEnd]
		replaceFile(t, disk, path, mustRead(t, disk, path)[:2*recordHeaderSize])
		wantDamage(t, disk, path+" is damaged")
		must(t, disk.Remove(path))
		wantDamage(t, disk, "-*.segment is missing")
	}
}

func TestAnEntryThatIsDamagedLaterHaltsTheJournal(t *testing.T) {
	disk, segments := tenCommits(t)
	j, err := OpenJournal(journalOptions(disk))
	must(t, err)
	path := spoilEntry(t, disk, segments, 5)
	if err := j.Scan(0, 99, func(JournalEntry) bool { return true }); err == nil || !strings.Contains(err.Error(), path+" is damaged") || j.Err() == nil {
		t.Fatalf("got %v, and the journal has %v", err, j.Err())
	}
}

func TestARepairSavesTheEntriesAroundADamagedOne(t *testing.T) {
	disk, segments := tenCommits(t)
	spoilEntry(t, disk, segments, 5)
	e, err := Examine(t.Context(), testOptions(disk))
	must(t, err)
	defer e.Close()
	saved := map[uint64]bool{}
	must(t, e.eachEntry(func(entry JournalEntry) error { saved[entry.Index] = true; return nil }))
	if got := slices.Sorted(maps.Keys(saved)); !slices.Equal(got, []uint64{1, 2, 3, 4, 6, 7, 8, 9, 10}) {
		t.Errorf("it has saved %v", got)
	}
}

func TestForgottenSegmentsAreDeletedAndTheNotesStay(t *testing.T) {
	disk, segments := tenCommits(t)
	j, err := OpenJournal(journalOptions(disk))
	must(t, err)
	must(t, errors.Join(j.Forget(11), j.Close()))
	names, err := disk.List("data/raft")
	must(t, err)
	// A copy of the folder may leave out the marker, which is empty.
	must(t, removeFiles(journalOptions(disk), func(name string) bool { return strings.HasPrefix(name, "marker.") }))
	j, err = OpenJournal(journalOptions(disk))
	must(t, err)
	if identity, _ := j.Note("identity"); len(segments) < 3 || len(segmentsAmong(names)) != 1 || string(identity) != "kept" {
		t.Errorf("of %d segments %v are left, with the note %q", len(segments), names, identity)
	}
}

func TestARepairTakesNoPartOfABrokenWrite(t *testing.T) {
	disk, _ := tenCommits(t)
	j, err := OpenJournal(journalOptions(disk))
	must(t, err)
	j.Add(JournalEntry{Index: 11, Term: 1, Kind: 1, Data: []byte("entry 11")})
	j.Add(JournalEntry{Index: 12, Term: 1, Kind: 1})
	must(t, j.Commit(true))
	spoilEntry(t, disk, []string{j.journalForm.(*segmentJournal).pathOf(j.journalForm.(*segmentJournal).active.segmentID)}, 11)
	must(t, errors.Join(j.Close(), disk.Remove("data/raft/"+marksName)))
	found, err := surveySegments(disk, "data/raft", true)
	must(t, err)
	if last := found.index.places[len(found.index.places)-1].index; last != 10 || found.doubt == nil {
		t.Errorf("the last entry is %d, and the doubt %v", last, found.doubt)
	}
}

func TestACheckMissesTheOldestSegmentsIfTheDataNeedsThem(t *testing.T) {
	disk, segments := tenCommits(t)
	must(t, errors.Join(disk.Remove(segments[0]), disk.Remove(segments[1])))
	if found, err := check(t, disk); err != nil || len(found.Damage) != 1 || !strings.Contains(found.Damage[0].Error(), "lacks the entries from 1 to") {
		t.Errorf("a check finds %v, and the error %v", found.Damage, err)
	}
}

func TestAStartThatChangesNothingLeavesNoSegment(t *testing.T) {
	disk, segments := tenCommits(t)
	j, err := OpenJournal(journalOptions(disk))
	must(t, err)
	j.SetNote("identity", []byte("kept"))
	must(t, errors.Join(j.Commit(true), j.Close()))
	if names, _ := disk.List("data/raft"); len(segmentsAmong(names)) != len(segments) {
		t.Errorf("it had %d segments, and has %v", len(segments), names)
	}
}
