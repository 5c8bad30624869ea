package kv

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// killed is a folder as the end of its process left it. It has count records in a
// table and as many in the log, each from a commit of its own.
type killed struct {
	original    *vfs.MemFS
	count, size int
}

func copyOf(fs *vfs.MemFS) *vfs.MemFS {
	return fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(0, 0))})
}

func newKilled(t *testing.T, count, size int) killed {
	fs := vfs.NewCrashableMem()
	d := open(t, fs)
	// Pebble's first write buffers are small.
	for range 3 {
		must(t, d.Flush())
	}
	for n := range 2 * count {
		if n == count {
			// This leaves Pebble nothing to do, so that a copy of the folder has no table that is half written or spent.
			must(t, d.Compact(t.Context()))
		}
		commit(t, d, func(c *Changes) { c.Put(keyOf(1, n), numbered(n, size)) })
	}
	return killed{copyOf(fs), count, size}
}

func rewrite(t *testing.T, fs vfs.FS, path string, edit func([]byte) []byte) {
	content, err := readFile(fs, path)
	must(t, err)
	file, err := fs.Create(path, vfs.WriteCategoryUnspecified)
	must(t, err)
	_, err = file.Write(edit(content))
	must(t, err)
	must(t, file.Close())
}

func (k killed) newestLog(t *testing.T) (path string, log logContent) {
	found, err := surveyFolder(k.original, "data")
	must(t, err)
	number := slices.Max(found.liveLogs())
	content, err := readFile(k.original, found.logs[number])
	must(t, err)
	return found.logs[number], logContent{content, uint32(number)}
}

// eachTwentieth gives visit a copy of the folder with one byte changed, at each twentieth of what each of some files holds.
func (k killed) eachTwentieth(t *testing.T, files string, visit func(fs vfs.FS, path, place string)) {
	names, err := k.original.List("data")
	must(t, err)
	newest, log := k.newestLog(t)
	// One file stands for all spent logs, and one for the tables of each size in KiB.
	tried := map[string]bool{}
	for _, name := range slices.Sorted(slices.Values(names)) {
		path, kind := "data/"+name, name
		length := len(bytes.TrimRight(mustRead(t, k.original, path), "\x00"))
		switch {
		case path == newest:
			length = log.soundTo() // the rest is an older log's
		case isLog(name):
			kind = "spent"
		case isTable(name):
			kind = fmt.Sprint(length >> 10)
		}
		if tried[kind] {
			continue
		}
		tried[kind] = true
		for twentieths := 0; twentieths <= 20 && length > 0 && regexp.MustCompile(files).MatchString(name); twentieths++ {
			fs, at := copyOf(k.original), (length-1)*twentieths/20
			rewrite(t, fs, path, func(content []byte) []byte { content[at] ^= 0x55; return content })
			visit(fs, path, fmt.Sprintf("%s at byte %d of %d", name, at, length))
		}
	}
}

// readBack returns the numbers of the records, none of which may have a wrong value.
func (k killed) readBack(t *testing.T, options Options) (numbers []int, err error) {
	d, err := Open(options, loadNothing)
	if err != nil {
		return nil, err
	}
	err = d.Scan(keyOf(1, 0), keyOf(2, 0), func(key, value []byte) error {
		n := int(binary.BigEndian.Uint64(key[ownerKeySize:]))
		if !bytes.Equal(value, numbered(n, k.size)) {
			t.Errorf("the record after %v is wrong", numbers)
		}
		numbers = append(numbers, n)
		return nil
	})
	if closeErr := d.Close(); closeErr != nil {
		err = closeErr
		_ = d.unlockFolder() // or Pebble would go on trying to compact the file
	}
	return numbers, err
}

func (k killed) wantNamed(t *testing.T, fs vfs.FS, path, place string) {
	t.Helper()
	if numbers, err := k.readBack(t, testOptions(fs)); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), "cairnmq repair") {
		t.Errorf("%s: %d of %d records, and the error %v", place, len(numbers), 2*k.count, err)
	}
}

// Commits that share a block, and commits that span several.
var commitSizes = map[int]int{100: 100, 64 << 10: 12}

func TestADamagedFileIsNamedAndGivesNoWrongValue(t *testing.T) {
	if testing.Short() {
		t.Skip("it opens many stores, which is slow under the race detector")
	}
	harmlessOrNamed := func(k killed) func(vfs.FS, string, string) {
		return func(fs vfs.FS, path, place string) {
			if numbers, err := k.readBack(t, testOptions(fs)); err == nil && len(numbers) != 2*k.count || err != nil && !strings.Contains(err.Error(), path) {
				t.Errorf("%s: %d of %d records, and the error %v", place, len(numbers), 2*k.count, err)
			}
		}
	}
	// The tables are small, since Pebble answers a bad block by trying each of its bits.
	small := newKilled(t, 10, 100)
	small.eachTwentieth(t, `.`, harmlessOrNamed(small))
	for size, count := range commitSizes {
		k := newKilled(t, count, size)
		newest, _ := k.newestLog(t)
		k.eachTwentieth(t, `\.log$|^MANIFEST`, func(fs vfs.FS, path, place string) {
			if path == newest || strings.Contains(path, "MANIFEST") {
				k.wantNamed(t, fs, path, place)
			} else {
				harmlessOrNamed(k)(fs, path, place)
			}
		})
	}
}

// loseMarks does what a power cut may. A folder of the first release has none either.
func (k killed) loseMarks(t *testing.T) {
	must(t, k.original.Remove("data/"+marksName))
	must(t, syncFolder(k.original, "data"))
	if marks := readSyncMarks(copyOf(k.original), "data"); marks != nil {
		t.Fatalf("a copy still has the marks %v", marks)
	}
}

func TestWithoutSyncMarksOnlyTheLastCommitsOfALogAreInDoubt(t *testing.T) {
	const blind = 4
	for size, count := range commitSizes {
		k := newKilled(t, count, size)
		k.loseMarks(t)
		newest, _ := k.newestLog(t)
		k.eachTwentieth(t, k.original.PathBase(newest), func(fs vfs.FS, path, place string) {
			found, err := surveyFolder(fs, "data")
			must(t, err)
			if len(found.damage) > 0 {
				k.wantNamed(t, fs, path, place)
			} else if kept := len(slices.Collect(logContent{mustRead(t, fs, path), uint32(fileNumber(fs.PathBase(path)))}.recordsBeforeDamage)); found.doubt == nil || kept < count-blind {
				t.Errorf("%s: %d of %d commits would be kept, and the doubt is %v", place, kept, count, found.doubt)
			}
		})
	}
}

func TestWithoutSyncMarksABadHeaderHidesNoLaterCommit(t *testing.T) {
	k := newKilled(t, 100, 100)
	k.loseMarks(t)
	path, log := k.newestLog(t)
	fragments := slices.Collect(log.search(0))
	early, last := fragments[5].start, fragments[len(fragments)-1].start
	for name, c := range map[string]struct {
		harm   func(content []byte)
		proven bool
	}{
		"a sector of zeros":            {func(content []byte) { clear(content[early:][:sectorSize]) }, true},
		"a length":                     {func(content []byte) { content[early+4] ^= 0x55 }, true},
		"the last commit's type":       {func(content []byte) { content[last+6] ^= 0x55 }, false},
		"the last commit's log number": {func(content []byte) { content[last+7] ^= 0x55 }, false},
	} {
		fs := copyOf(k.original)
		rewrite(t, fs, path, func(content []byte) []byte { c.harm(content); return content })
		found, err := surveyFolder(fs, "data")
		must(t, err)
		if c.proven {
			k.wantNamed(t, fs, path, name)
		} else if found.doubt == nil {
			t.Errorf("%s: there is no doubt, and the damage is %v", name, found.damage)
		}
	}
}

func mustRead(t *testing.T, fs vfs.FS, path string) []byte {
	content, err := readFile(fs, path)
	must(t, err)
	return content
}

func (l logContent) recordsBeforeDamage(yield func([]byte) bool) {
	logContent{l.bytes[:l.soundTo()], l.number}.records(yield)
}

func TestAFileThatIsShortenedOrMissingIsNamed(t *testing.T) {
	k := newKilled(t, 10, 100)
	newest, log := k.newestLog(t)
	lastCommit := slices.Collect(log.fragments)[k.count-1].start
	found, err := surveyFolder(k.original, "data")
	must(t, err)
	manifest := slices.Collect(found.manifest.fragments)
	tables, err := found.listedTables()
	must(t, err)
	table := found.pathOf(tables[0])
	cut := func(path string, length int) func(vfs.FS) {
		return func(fs vfs.FS) { rewrite(t, fs, path, func(content []byte) []byte { return content[:length] }) }
	}
	for name, c := range map[string]struct {
		path string
		harm func(vfs.FS)
	}{
		"a log cut between two commits": {newest, cut(newest, lastCommit)},
		"an emptied log":                {newest, cut(newest, 0)},
		"a log whose end is zeros": {newest, func(fs vfs.FS) {
			rewrite(t, fs, newest, func(content []byte) []byte { clear(content[lastCommit:]); return content })
		}},
		"a deleted log":                      {newest, func(fs vfs.FS) { must(t, fs.Remove(newest)) }},
		"a manifest cut between two records": {found.manifestPath, cut(found.manifestPath, manifest[len(manifest)-1].start)},
		"a deleted manifest":                 {found.manifestPath, func(fs vfs.FS) { must(t, fs.Remove(found.manifestPath)) }},
		"a deleted table":                    {table, func(fs vfs.FS) { must(t, fs.Remove(table)) }},
		"a deleted marker": {"data/marker.format-version", func(fs vfs.FS) {
			for name := range filesOf(t, fs) {
				if strings.HasPrefix(name, "marker.format-version") {
					must(t, fs.Remove("data/"+name))
				}
			}
		}},
		"a copy without the empty files": {"data/marker.manifest", func(fs vfs.FS) {
			names, err := fs.List("data")
			must(t, err)
			for _, name := range names {
				if len(mustRead(t, fs, "data/"+name)) == 0 {
					must(t, fs.Remove("data/"+name))
				}
			}
		}},
	} {
		fs := copyOf(k.original)
		c.harm(fs)
		// A refusal must leave the evidence.
		k.wantNamed(t, fs, c.path, name)
		k.wantNamed(t, fs, c.path, name+", at the second start")
		if report, err := check(t, fs); err != nil || len(report.Damage) == 0 || !strings.HasPrefix(report.Damage[0].Path, c.path) {
			t.Errorf("%s: the check finds %v, and the error %v", name, report.Damage, err)
		}
	}
}

func TestAPowerCutThatKeepsUnsyncedPagesOutOfOrderStarts(t *testing.T) {
	for size, count := range commitSizes {
		k := newKilled(t, count, size)
		d := open(t, k.original)
		// One commit is synced, and those after it reach the file as they fill its blocks.
		for n := range 2 + 100_000/size {
			must(t, d.pebble.Set(keyOf(2, n), bytes.Repeat([]byte("x"), size), &pebble.WriteOptions{Sync: n == 0}))
		}
		path, _ := k.newestLog(t)
		for _, log := k.newestLog(t); log.soundTo() < size+2*logBlockSize; _, log = k.newestLog(t) {
		}
		doubts := 0
		for seed := range uint64(20) {
			fs := k.original.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 70, RNG: rand.New(rand.NewPCG(seed, 0))})
			found, err := surveyFolder(fs, "data")
			must(t, err)
			if len(found.damage) > 0 {
				t.Fatalf("seed %d: %v", seed, found.damage)
			} else if found.doubt != nil && found.doubt.Path == path {
				doubts++
			}
			// Pebble's search for a flipped bit makes a start on a torn block slow.
			if seed == 0 && size == 100 {
				if numbers, err := k.readBack(t, testOptions(fs)); err != nil || len(numbers) != 2*count {
					t.Fatalf("%d records, and the error %v", len(numbers), err)
				}
			}
		}
		if doubts == 0 {
			t.Errorf("no cut left a hole among commits of %d bytes", size)
		}
	}
}

func TestABodyThatLooksLikeACommitIsNotTakenForOne(t *testing.T) {
	k := newKilled(t, 10, 100)
	_, log := k.newestLog(t)
	fragments := slices.Collect(log.fragments)
	// A torn fragment, whose header never reached the disk, has three sound ones for its payload.
	torn := logContent{slices.Concat(log.bytes[:fragments[1].start], make([]byte, 100), log.bytes[fragments[2].start:fragments[9].end]), log.number}
	if len(slices.Collect(torn.records)) != 1 {
		t.Fatalf("it has %d commits", len(slices.Collect(torn.records)))
	}
}
