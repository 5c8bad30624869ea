package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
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
	at      Position // of the data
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
		if e.journal, err = e.read(ctx, newDisk(options, "")); err != nil && !errors.Is(err, errNoStore) {
			return e, fmt.Errorf("data folder %s: %w", options.Dir, err)
		}
	}
	err = e.data.each(func(key, value []byte) error {
		if key[0] != kindPosition {
			return errStopScan
		}
		return e.at.read(key, value)
	})
	if e.journal == nil && e.at.Index > 0 {
		e.data.found(options.Dir, "is missing or empty, and had this node's votes and its latest commits")
	}
	return e, err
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
	r := Report{OfCluster: e.journal != nil || e.at.Index > 0}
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
		if err := ctx.Err(); err != nil || slices.Contains([]byte{kindPosition, kindBodyCount, kindBodyRefs, kindTimedIndex, kindSweep}, c.key[0]) {
			return err
		}
		return b.apply(c)
	}
	err := e.data.each(func(key, value []byte) error { return apply(change{key: key, value: value}) })
	if err == nil && e.journal != nil {
		err = e.replayJournal(apply)
	}
	if err != nil {
		return err
	}
	return b.commit()
}

func (e *examined) eachEntry(visit func(JournalEntry) error) error {
	return e.journal.each(func(key, value []byte) error {
		if key[0] != journalEntry {
			return nil
		}
		entry, err := decodeJournalEntry(key, value)
		if err != nil {
			return err
		}
		return visit(entry)
	})
}

// replayJournal applies the entries after the data's position, also those that the node did not
// know to be committed: the others may have confirmed them.
func (e *examined) replayJournal(apply func(change) error) error {
	after := e.at.Index
	err := e.eachEntry(func(entry JournalEntry) error {
		switch {
		case entry.Index < e.at.Index:
			return nil
		case entry.Index > e.at.Index:
		case entry.Term != e.at.Term:
			after = math.MaxUint64 // the journal is from before a checkpoint, which has replaced it
		case len(e.journal.damage) == 0:
			// Changes are plain puts and deletes, so a whole run of them can be applied again, and brings back what a bad table held.
			after = 0
		}
		return errStopScan
	})
	if err != nil {
		return err
	}
	return e.eachEntry(func(entry JournalEntry) error {
		if entry.Index <= after || entry.Index > e.at.Index && entry.Term < e.at.Term || entry.Kind != 0 {
			return nil
		}
		changes, err := decodeChanges(nil, entry.Data)
		for _, c := range changes {
			if err == nil {
				err = apply(c)
			}
		}
		return err
	})
}
