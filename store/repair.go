package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// Report is what a check or a repair has found.
type Report struct {
	Damage []Damage
	// Doubts are the ends of logs that a power cut can explain, and that a start would drop.
	Doubts []Damage
	// OfCluster is set for the folder of a cluster's node.
	OfCluster bool
	// Tallies come from a repair, and are in order of owner.
	Tallies []Tally
}

// examined is a data folder that is locked, and has been read through.
type examined struct {
	data    *salvage
	journal *salvage // nil unless it is a node's
	locked  []*disk
}

func examine(ctx context.Context, options Options) (e *examined, err error) {
	e = &examined{}
	d := newDisk(options, "")
	if e.data, err = e.read(ctx, d); err != nil {
		return e, fmt.Errorf("data folder %s: %w", d.dir, err)
	}
	options.Dir = d.fs.PathJoin(d.dir, JournalFolder)
	if names, _ := d.fs.List(d.dir); slices.Contains(names, JournalFolder) {
		if e.journal, err = e.read(ctx, newDisk(options, "")); errors.Is(err, errNoStore) {
			e.data.found(options.Dir, "is empty")
		} else if err != nil {
			return e, fmt.Errorf("data folder %s: %w", options.Dir, err)
		}
	}
	return e, nil
}

var errNoStore = errors.New("no broker has kept data in it")

func (e *examined) read(ctx context.Context, d *disk) (*salvage, error) {
	names, err := d.fs.List(d.dir)
	if err != nil {
		return nil, err
	} else if !slices.ContainsFunc(names, func(name string) bool { return isManifest(name) || isTable(name) }) {
		return nil, errNoStore
	}
	// A system makes a failing disk read-only, and then no broker can be using it.
	if err := d.lockFolder(); errors.Is(err, ErrInUse) {
		return nil, fmt.Errorf("%w: stop that one first", ErrInUse)
	} else if err != nil && !errors.Is(err, syscall.EROFS) {
		return nil, err
	}
	e.locked = append(e.locked, d)
	version, err := atomicfs.ReadMarker(d.fs, d.dir, formatMarker)
	if err = cmp.Or(err, checkFormat(cmp.Or(version, formatVersion))); err != nil {
		return nil, err
	}
	found, err := surveyFolder(d.fs, d.dir)
	if err != nil {
		return nil, err
	}
	return newSalvage(ctx, found)
}

func (e *examined) unlock() {
	for _, d := range e.locked {
		_ = d.release() // nothing was written
	}
}

func (e *examined) report() Report {
	r := Report{OfCluster: e.journal != nil}
	for _, s := range []*salvage{e.data, e.journal} {
		if s == nil {
			continue
		}
		if r.Damage = append(r.Damage, s.damage...); s.doubt != nil {
			r.Doubts = append(r.Doubts, *s.doubt)
		}
	}
	return r
}

// Check reads all of a data folder that no broker is using, and changes nothing in it.
func Check(ctx context.Context, options Options) (Report, error) {
	e, err := examine(ctx, options)
	defer e.unlock()
	if err != nil {
		return Report{}, err
	}
	return e.report(), nil
}

// Repair makes a single node's data folder, in one that is new or empty, from what can be read of
// another, which it does not change. The store does not know what its definitions mean, and asks plan.
func Repair(ctx context.Context, from, to Options, plan func(Remains) Plan) (Report, error) {
	e, err := examine(ctx, from)
	defer e.unlock()
	if err != nil {
		return Report{}, err
	}
	var tallies []Tally
	err = buildFolder(to, func(b *builder) error {
		if err := e.copyTo(ctx, b); err != nil {
			return err
		}
		found := e.report()
		tallies, err = mend(ctx, b, len(found.Damage)+len(found.Doubts) > 0, plan)
		return err
	})
	report := e.report()
	report.Tallies = tallies
	return report, err
}

// copyTo writes the records that could be read, less those that mending works out anew.
func (e *examined) copyTo(ctx context.Context, b *builder) error {
	apply := func(c change) error {
		if err := ctx.Err(); err != nil || slices.Contains([]byte{kindBodyCount, kindBodyRefs, kindTimedIndex, kindSweep}, c.key[0]) {
			return err
		}
		return b.apply(c)
	}
	var at Position
	err := e.data.each(func(key, value []byte) error {
		if key[0] == kindPosition {
			return at.read(key, value)
		}
		return apply(change{key: key, value: value})
	})
	if err == nil && e.journal != nil {
		err = e.replayJournal(at, apply)
	} else if err == nil && at.Index > 0 {
		e.data.found(e.data.fs.PathJoin(e.data.dir, JournalFolder), "is missing, and with it the latest commits of this node")
	}
	if err != nil {
		return err
	}
	return b.commit()
}

// replayJournal applies all entries after a position, also those that the node did not know to be committed: the others may have confirmed them.
func (e *examined) replayJournal(at Position, apply func(change) error) error {
	var changes []change
	stale := false
	return e.journal.each(func(key, value []byte) error {
		if key[0] != journalEntry {
			return nil
		}
		entry, err := decodeJournalEntry(key, value)
		// A log that disagrees with the position is from before a checkpoint, which has replaced it.
		stale = stale || entry.Index == at.Index && entry.Term != at.Term
		if err != nil || stale || entry.Index <= at.Index || entry.Term < at.Term || entry.Kind != 0 {
			return err
		}
		changes, err = decodeChanges(changes[:0], entry.Data)
		for _, c := range changes {
			if err == nil {
				err = apply(c)
			}
		}
		return err
	})
}
