package kv

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// builderBatchSize is how much a Builder gathers before it commits by itself.
const builderBatchSize = 1 << 20

// Builder writes a new data folder, for a restore or a repair. It keeps no write-ahead log,
// since a folder that was not finished is refused as a whole.
type Builder struct {
	*DB
	batch     *pebble.Batch
	unflushed int64
}

// Build has fill write a single node's folder of a format. It needs a folder that is new or empty. If it fails, the folder is left empty.
func Build(options Options, format Format, fill func(*Builder) error) error {
	b := &Builder{DB: newDB(options, singleRemedy)}
	if err := b.fs.MkdirAll(b.dir, 0o700); err != nil {
		return err
	}
	if names, err := b.listOwn(); err != nil {
		return err
	} else if len(names) > 0 {
		return fmt.Errorf("data folder %s is not empty: choose a new one", b.dir)
	}
	if err := b.lockFolder(); err != nil {
		return fmt.Errorf("data folder %s: %w", b.dir, err)
	}
	err := errors.Join(b.build(options, fill), b.unlockFolder())
	if err == nil {
		return b.setFormat(format)
	}
	names, listErr := b.listOwn()
	for _, name := range names {
		listErr = errors.Join(listErr, b.fs.RemoveAll(b.fs.PathJoin(b.dir, name)))
	}
	return errors.Join(err, listErr)
}

// listOwn leaves out what a file system has by itself, in a folder that is its root.
func (b *Builder) listOwn() ([]string, error) {
	names, err := b.fs.List(b.dir)
	return slices.DeleteFunc(names, func(name string) bool { return name == "lost+found" }), err
}

func (b *Builder) build(options Options, fill func(*Builder) error) (err error) {
	defer catchFatal(&err)
	if err := moveMarker(b.fs, b.dir, restoring); err != nil {
		return err
	}
	options.FS, options.unlogged = b.fs, true
	b.impatient.Store(true)
	b.pebble, err = pebble.Open(b.dir, b.pebbleOptions(options))
	if err != nil {
		return err
	}
	b.batch = b.newPebbleBatch()
	if err := fill(b); err != nil {
		return err
	}
	if err := b.Commit(); err != nil {
		return err
	}
	return b.Flush()
}

// Put sets the value of a key.
func (b *Builder) Put(key, value []byte) error { return b.apply(change{key: key, value: value}) }

// Delete removes a key.
func (b *Builder) Delete(key []byte) error { return b.apply(change{kind: changeDelete, key: key}) }

// DeleteRange removes the keys in [from, to).
func (b *Builder) DeleteRange(from, to []byte) error {
	return b.apply(change{kind: changeDeleteRange, key: from, value: to})
}

// apply makes a change that reads will see after the next Commit, if not before.
func (b *Builder) apply(c change) error {
	if err := c.addTo(b.batch); err != nil || b.batch.Len() < builderBatchSize {
		return err
	}
	return b.Commit()
}

// Commit has reads see all the changes so far.
func (b *Builder) Commit() error {
	b.unflushed += int64(b.batch.Len())
	if err := b.batch.Commit(pebble.NoSync); err != nil {
		return err
	}
	b.batch.Reset()
	if b.unflushed < b.memTableSize/2 {
		return nil
	}
	// Left to itself, Pebble would stall a commit for ever behind a flush that fails. This wait ends with the error.
	b.unflushed = 0
	return b.Flush()
}
