package kv

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// Each release is played by a Layout that reads up to its format. Only format 2 has newKey.
var oldKey, newKey = keyOf(1, 0), []byte{testKind + 1}

func release(reads Format, fs vfs.FS) Options {
	options := testOptions(fs)
	options.Layout.Format = reads
	return options
}

func putting(format Format, key []byte) []byte {
	return change{key: key, value: []byte("value")}.appendTo(NoChanges(format))
}

func has(t *testing.T, d *DB, key []byte) bool {
	t.Helper()
	value, err := d.Get(key)
	must(t, err)
	return value != ""
}

func wantRefusal(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want an error with %q", err, cause)
	}
}

// newReplica has the old record, and in format 2 the new one too.
func newReplica(t *testing.T, fs vfs.FS, format Format) *Replica {
	t.Helper()
	r, err := OpenReplica(release(2, fs))
	must(t, err)
	must(t, r.Apply(Position{Index: 1, Term: 1}, putting(1, oldKey)))
	if format == 2 {
		must(t, r.Apply(Position{Index: 2, Term: 1}, putting(2, newKey)))
	}
	must(t, r.Flush())
	return r
}

// cutsDuring returns the disk as a power cut or a kill would leave it, before each write of some work and after the last.
func cutsDuring(disk *vfs.MemFS, work func(vfs.FS)) (cuts []*vfs.MemFS) {
	var mu sync.Mutex
	var over atomic.Bool
	cut := func() {
		mu.Lock()
		defer mu.Unlock()
		for _, unsynced := range []int{0, 50, 100} {
			cuts = append(cuts, disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: unsynced, RNG: rand.New(rand.NewPCG(uint64(len(cuts)), 0))}))
		}
	}
	work(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && !over.Load() {
			cut()
		}
		return nil
	})))
	over.Store(true)
	cut()
	return cuts
}

// The three ways in which a folder gets its first record of a new format.
var migrations = map[string]func(*testing.T, vfs.FS){
	"a single node opens it": func(t *testing.T, fs vfs.FS) {
		d, err := Open(release(2, fs), loadNothing)
		must(t, err)
		commit(t, d, func(c *Changes) { c.Put(newKey, []byte("value")) })
		must(t, d.Close())
	},
	"a replica applies an entry": func(t *testing.T, fs vfs.FS) {
		r, err := OpenReplica(release(2, fs))
		must(t, err)
		must(t, errors.Join(r.Apply(Position{Index: 2, Term: 1}, putting(2, newKey)), r.Close()))
	},
	"a replica installs a checkpoint": func(t *testing.T, fs vfs.FS) {
		var sent bytes.Buffer
		leader := newReplica(t, vfs.NewMem(), 2)
		must(t, errors.Join(leader.SendCheckpoint(&sent), leader.Close()))
		r, err := OpenReplica(release(2, fs))
		must(t, err)
		checkpoint, err := r.ReceiveCheckpoint(&sent)
		must(t, err)
		must(t, errors.Join(checkpoint.Install(), checkpoint.Discard(), r.Close()))
	},
}

func TestACrashAtAnyWriteOfAMigrationLosesNothingAndShowsTheOldReleaseNothingNew(t *testing.T) {
	if testing.Short() {
		t.Skip("it opens a store for every write, which is slow under the race detector")
	}
	for name, migrate := range migrations {
		t.Run(name, func(t *testing.T) {
			disk := vfs.NewCrashableMem()
			d, err := Open(release(1, disk), loadNothing)
			must(t, err)
			commit(t, d, func(c *Changes) { c.Put(oldKey, []byte("value")) })
			must(t, d.Close())

			outcomes := map[string]int{}
			for _, cut := range cutsDuring(disk, func(fs vfs.FS) { migrate(t, fs) }) {
				outcomes[examineCut(t, cut)]++
			}
			if outcomes["old"] == 0 || outcomes["raised"] == 0 || outcomes["new"] == 0 {
				t.Errorf("the cuts have missed a stage: %v", outcomes)
			}
		})
	}
}

// examineCut opens a folder with each release, and says how far its migration had come.
func examineCut(t *testing.T, cut *vfs.MemFS) (stage string) {
	stage = "old"
	if old, err := OpenReplica(release(1, copyOf(cut))); err != nil {
		wantRefusal(t, err, `it has format "2"`)
		stage = "raised"
	} else if !has(t, old.DB, oldKey) || has(t, old.DB, newKey) || old.Close() != nil {
		t.Fatal("the old release opened a folder that it does not read whole")
	}
	r, err := OpenReplica(release(2, cut))
	must(t, err)
	defer func() { must(t, r.Close()) }()
	if !has(t, r.DB, oldKey) {
		t.Fatal("the old record is lost")
	} else if has(t, r.DB, newKey) {
		return "new"
	}
	return stage
}

func TestBackupsCheckpointsAndChecksSayTheFormatOfWhatTheyHold(t *testing.T) {
	for _, format := range []Format{1, 2} {
		t.Run(format.String(), func(t *testing.T) {
			var backup, checkpoint bytes.Buffer
			disk := vfs.NewMem()
			r := newReplica(t, disk, format)
			must(t, errors.Join(r.Backup(&backup), r.SendCheckpoint(&checkpoint), r.Detach(), r.Close()))
			restored := vfs.NewMem()
			must(t, Restore(release(2, restored), bytes.NewReader(backup.Bytes())))
			for _, fs := range []vfs.FS{disk, restored} {
				if got := formatFound(t, fs); got != format {
					t.Errorf("a check finds format %v", got)
				}
			}

			old, err := OpenReplica(release(1, vfs.NewMem()))
			must(t, err)
			defer func() { must(t, old.Close()) }()
			_, receiving := old.ReceiveCheckpoint(&checkpoint)
			for subject, err := range map[string]error{
				"the backup":        Restore(release(1, vfs.NewMem()), &backup),
				"the leader":        receiving,
				"the cluster's log": old.Apply(Position{Index: 1, Term: 1}, NoChanges(format)),
			} {
				if format == 1 {
					must(t, err)
				} else {
					wantRefusal(t, err, fmt.Sprint(subject, ` has format "2", and this CairnMQ reads up to format 1`))
				}
			}
		})
	}
}

func formatFound(t *testing.T, fs vfs.FS) Format {
	t.Helper()
	e, err := Examine(t.Context(), release(2, fs))
	must(t, err)
	defer e.Close()
	return e.Findings().Format
}

// A repair applies the journal too, so what it makes must have the journal's format.
func TestANodeHasTheFormatOfItsJournalIfThatIsLater(t *testing.T) {
	disk := vfs.NewMem()
	must(t, newReplica(t, disk, 1).Close())
	options := release(2, disk)
	options.Dir = "data/" + JournalFolder
	for _, format := range []Format{1, 2} {
		journal, err := OpenJournal(options)
		must(t, err)
		journal.Add(JournalEntry{Index: 2, Term: 1, Data: NoChanges(format)})
		must(t, errors.Join(journal.Commit(true), journal.Close()))
		if got := formatFound(t, disk); got != format {
			t.Errorf("with an entry of format %v, a check finds format %v", format, got)
		}
	}
}

func TestAnEmptyFolderBringsNoFormatIntoACluster(t *testing.T) {
	disk := vfs.NewMem()
	d, err := Open(release(2, disk), loadNothing)
	must(t, err)
	must(t, d.Close())
	r, err := OpenReplica(release(2, disk))
	must(t, err)
	must(t, r.Close())
	if r.Format() != FirstFormat || formatFound(t, disk) != FirstFormat {
		t.Errorf("it has format %v, and its marker says %v", r.Format(), formatFound(t, disk))
	}
}
