package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"
)

// stuckAfter is how long a call into Pebble has to return once the DB has halted.
const stuckAfter = time.Second

// ErrInUse means that another process has the data folder open.
var ErrInUse = errors.New("in use by another broker")

// DB is an open folder with a Pebble database. Any number of goroutines may read it.
type DB struct {
	*Halter
	pebble *pebble.DB
	layout Layout
	lock   *pebble.Lock
	log    zerolog.Logger
	dir    string
	fs     vfs.FS
	// remedy is the way out that an error about damage offers.
	remedy string
	marks  syncMarks
	format atomic.Int64

	reclaimer    reclaimer
	reclaimPause time.Duration
	reclaiming   sync.WaitGroup

	memTableSize   int64
	flushLag       flushLag
	throttle       throttle
	folderSize     folderSize
	ballastSize    int64
	ballastMissing bool
	// opening is set while Pebble opens, and impatient while a caller waits for a last flush.
	// At those times even an error of background work that could pass halts the DB.
	opening, impatient atomic.Bool
	// stuck is set when a call into Pebble was given up. The goroutine that made it owns the folder from then on.
	stuck bool
}

func newDB(options Options, remedy string) *DB {
	d := &DB{
		Halter: NewHalter(options.Dir), log: options.Log, dir: options.Dir, fs: cmp.Or(options.FS, vfs.Default), remedy: remedy,
		layout: options.Layout, memTableSize: options.MemTableSize, reclaimPause: cmp.Or(options.ReclaimPause, reclaimPause),
		reclaimer: reclaimer{owned: options.Layout.Owned, ranges: map[string]*freed{}, wake: make(chan struct{}, 1)},
	}
	d.throttle = throttle{layerBytes: options.MemTableSize, countLayers: d.countLayers}
	return d
}

// Open opens a single node's folder, which it creates if need be, and raises it to the newest format.
// It calls load to read what an earlier run left there. If the disk fails meanwhile, Open does not wait for load.
func Open(options Options, load func(*DB) error) (*DB, error) {
	d := newDB(options, singleRemedy)
	if err := d.open(options, d.makeRoom); err != nil {
		return nil, d.abandon(err)
	}
	if at, err := d.position(); err != nil || at.Index > 0 {
		return nil, d.abandon(cmp.Or(err, errors.New(`it belongs to a cluster: start it with --cluster, or if the other nodes are lost for good, run "cairnmq cluster recover"`)))
	}
	if err := d.raiseFormat(d.layout.Newest()); err != nil {
		return nil, d.abandon(err)
	}
	if err := d.unlessHalted(func() error { return load(d) }); err != nil {
		return nil, d.abandon(err)
	}
	d.startReclaimer()
	return d, nil
}

// Dir returns the path of the folder.
func (d *DB) Dir() string { return d.dir }

func (d *DB) lockFolder() (err error) {
	d.lock, err = pebble.LockDirectory(d.dir, d.fs)
	if err == nil {
		return nil
	} else if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate {
		return err
	}
	return fmt.Errorf("%w: stop that one, or choose another folder", ErrInUse)
}

// open refuses a folder that is damaged. Then it calls prepare, before Pebble has changed anything.
func (d *DB) open(options Options, prepare func(*survey) error) error {
	if err := d.fs.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	if err := d.lockFolder(); err != nil {
		return err
	}
	if err := d.claimFormat(); err != nil {
		return err
	}
	found, err := surveyFolder(d.fs, d.dir)
	if err != nil {
		return err
	} else if len(found.damage) > 0 {
		return d.withRemedy(found.damage[0])
	} else if found.doubt != nil {
		warnOfDoubt(d.log, found.doubt)
	}
	if err := prepare(found); err != nil {
		return err
	}
	if err := d.marks.open(d.fs, d.dir); err != nil {
		return err
	}
	return d.unlessHalted(func() error { return d.openPebble(options, found) })
}

func (d *DB) openPebble(options Options, found *survey) (err error) {
	d.opening.Store(true)
	defer d.opening.Store(false)
	tracing := &tracingFS{FS: d.fs}
	options.FS = tracing
	d.pebble, err = pebble.Open(d.dir, d.pebbleOptions(options))
	if err != nil {
		return d.explain(tracing.explain(err), found)
	}
	// The first log of a new database has an older format, without sync offsets. A flush begins the second.
	if len(found.logs) == 0 && !options.unlogged {
		return d.Flush()
	}
	return nil
}

// unlessHalted runs work that waits for Pebble's flushes. Pebble tries a failed flush again for
// ever, and cannot be interrupted. So once the DB has halted, this returns without the work.
func (d *DB) unlessHalted(work func() error) error {
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() { done <- err }()
		defer catchFatal(&err)
		err = work()
	}()
	select {
	case err := <-done:
		return err
	case <-d.halted:
	}
	select {
	case err := <-done:
		return cmp.Or(err, d.Err())
	case <-time.After(stuckAfter):
	}
	d.stuck = true
	go func() {
		<-done
		_ = d.closeFiles() // the caller already has the error that matters
	}()
	return d.Err()
}

func (d *DB) newPebbleBatch() *pebble.Batch {
	return d.pebble.NewBatch(pebble.WithMaxRetainedSizeBytes(maxRetainedBatch))
}

// abandon lets go of a folder that could not be opened, and returns why.
func (d *DB) abandon(cause error) error {
	cause = cmp.Or(d.Err(), cause)
	if strings.Contains(cause.Error(), syscall.ENOSPC.Error()) { // Pebble's fatal errors keep only the text
		cause = fmt.Errorf("%w: free some space, and start again", cause)
	}
	return fmt.Errorf("data folder %s: %w", d.dir, errors.Join(cause, d.unlockFolder()))
}

// Close flushes and closes the folder. Nothing may be reading or writing it.
func (d *DB) Close() error {
	if d.Err() == nil {
		d.flushToClose()
	}
	d.MarkClosed()
	if err := d.Failure(); err != nil {
		// After a fatal error Pebble may still hold its own locks.
		return err
	}
	return d.unlockFolder()
}

func (d *DB) unlockFolder() error {
	// The reclaimer, if there is one, ends once the database has halted. Pebble must not be closed under it.
	d.reclaiming.Wait()
	if d.stuck {
		return nil
	}
	return d.closeFiles()
}

func (d *DB) closeFiles() (err error) {
	if d.pebble != nil {
		err = d.pebble.Close()
	}
	err = errors.Join(err, d.marks.close())
	if d.lock != nil {
		err = errors.Join(err, d.lock.Close())
	}
	return err
}

// DiskUsage returns the bytes that the store takes, and those left on its file
// system, which are negative if that cannot be told.
func (d *DB) DiskUsage() (used, free int64) {
	return int64(d.pebble.Metrics().DiskSpaceUsage()), d.freeSpace()
}

func (d *DB) freeSpace() int64 {
	usage, err := d.fs.GetDiskUsage(d.dir)
	if err != nil {
		return -1
	}
	return int64(usage.AvailBytes)
}

// flushToClose empties the write-ahead log, so that the next start has nothing to replay, and needs no room to.
func (d *DB) flushToClose() {
	d.impatient.Store(true)
	if err := d.Flush(); err != nil {
		d.Fail(err)
	}
}

// Compact rewrites all of the folder, and returns once the files that it has replaced are deleted. Only tests need it.
func (d *DB) Compact(ctx context.Context) error {
	defer d.pebble.TestOnlyWaitForCleaning()
	return errors.Join(d.Flush(), d.pebble.Compact(ctx, []byte{0}, []byte{0xff}, false))
}

// Flush returns once all that was committed is in tables, and so would outlast a crash even without a write-ahead log.
func (d *DB) Flush() (err error) {
	defer catchFatal(&err)
	flushed, err := d.pebble.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case <-d.halted:
		return d.Err()
	}
}
