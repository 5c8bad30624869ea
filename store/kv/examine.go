package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"syscall"
)

// Findings are what is wrong with a data folder.
type Findings struct {
	Damage []Damage
	// Doubts are the ends of logs that a power cut can explain, and that a start would drop.
	Doubts []Damage
	// OfCluster is set for the folder of a cluster's node.
	OfCluster bool
	// Format is that of the folder, or of its cluster's log if that is later.
	Format Format
}

// Remedy says what an operator can do about the damage.
func (f Findings) Remedy() string {
	if f.OfCluster {
		return nodeRemedy
	}
	return singleRemedy
}

// Examined is a data folder that is locked, and has been read through.
type Examined struct {
	data *salvage
	// journal and eachEntry are nil unless the folder is a node's.
	journal   *survey
	eachEntry func(visit func(JournalEntry) error) error
	at        Position // of the data
	format    Format
	locked    []*DB
}

// Examine reads all of a data folder that no broker is using, and changes nothing in it.
func Examine(ctx context.Context, options Options) (*Examined, error) {
	e := &Examined{}
	if err := e.readFolders(ctx, options); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *Examined) readFolders(ctx context.Context, options Options) (err error) {
	d := newDB(options, "")
	e.data, err = e.read(ctx, d)
	if err != nil {
		return fmt.Errorf("data folder %s: %w", d.dir, err)
	}
	options.Dir, options.Layout = d.fs.PathJoin(d.dir, JournalFolder), Layout{}
	if names, _ := d.fs.List(d.dir); slices.Contains(names, JournalFolder) {
		if err := e.readJournal(ctx, newDB(options, "")); err != nil && !errors.Is(err, errNoStore) {
			return fmt.Errorf("data folder %s: %w", options.Dir, err)
		}
	}
	err = e.data.each(func(key, value []byte) error {
		if key[0] != kindPosition {
			return ErrStop
		}
		return e.at.read(key, value)
	})
	if e.journal == nil && e.at.Index > 0 {
		e.data.found(options.Dir, "is missing or empty, and had this node's votes and its latest commits")
	}
	if err != nil || e.journal == nil {
		return err
	}
	next := e.at.Index + 1
	return e.eachEntry(func(entry JournalEntry) error {
		// Nothing else shows that the oldest of the journal's files is missing, and was not just spent.
		if entry.Index > next && len(e.data.damage)+len(e.journal.damage) == 0 {
			e.journal.found(options.Dir, "lacks the entries from %d to %d", next, entry.Index-1)
		}
		next = max(next, entry.Index+1)
		if entry.Kind != 0 {
			return nil
		}
		format, err := d.layout.formatOf(entry.Data)
		e.format = max(e.format, format)
		return err
	})
}

func (e *Examined) readJournal(ctx context.Context, d *DB) error {
	segmented, err := hasSegments(d.fs, d.dir)
	if err != nil {
		return err
	}
	if !segmented {
		saved, err := e.read(ctx, d)
		if err == nil {
			e.journal, e.eachEntry = saved.survey, saved.eachEntry
		}
		return err
	}
	found, err := surveySegments(d.fs, d.dir, true)
	if err == nil {
		e.journal = &found.survey
		e.eachEntry = func(visit func(JournalEntry) error) error { return found.index.scan(0, math.MaxUint64, visit) }
	}
	return err
}

var errNoStore = errors.New("no broker has kept data in it")

func (e *Examined) read(ctx context.Context, d *DB) (*salvage, error) {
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
	format, err := d.readMarker()
	if err != nil {
		return nil, err
	}
	// A folder that has lost its marker may have records of any format.
	e.format = max(e.format, cmp.Or(format, d.layout.Newest()))
	found, err := surveyFolder(d.fs, d.dir)
	if err != nil {
		return nil, err
	}
	return newSalvage(ctx, found, d.layout.Contents)
}

// Close unlocks the folder.
func (e *Examined) Close() {
	for _, d := range e.locked {
		_ = d.unlockFolder() // nothing was written
	}
}

// Findings returns those so far. CopyTo may add some, since a failing disk need not give a block twice.
func (e *Examined) Findings() Findings {
	r := Findings{OfCluster: e.journal != nil || e.at.Index > 0, Format: e.format}
	for _, s := range []*survey{e.data.survey, e.journal} {
		if s == nil {
			continue
		}
		r.Damage = append(r.Damage, s.damage...)
		if s.doubt != nil {
			r.Doubts = append(r.Doubts, *s.doubt)
		}
	}
	return r
}

// CopyTo writes the records that could be read, but for some kinds. For a node of a cluster, it goes on to apply the journal.
func (e *Examined) CopyTo(ctx context.Context, b *Builder, except []byte) error {
	apply := func(c change) error {
		if err := ctx.Err(); err != nil || c.key[0] == kindPosition || slices.Contains(except, c.key[0]) {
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
	return b.Commit()
}

// replayJournal applies the entries after the data's position, also those that the node did not
// know to be committed: the others may have confirmed them.
func (e *Examined) replayJournal(apply func(change) error) error {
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
		return ErrStop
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
