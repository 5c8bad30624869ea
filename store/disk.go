package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"
)

// disk is an open folder with a Pebble database.
type disk struct {
	*halter
	db   *pebble.DB
	lock *pebble.Lock
	log  zerolog.Logger
	dir  string
	fs   vfs.FS

	reclaimer    reclaimer
	reclaimPause time.Duration
	reclaiming   sync.WaitGroup

	ballastSize    int64
	ballastMissing bool
	closing        atomic.Bool
}

func newDisk(options Options) *disk {
	return &disk{
		halter: newHalter(options.Dir), log: options.Log, dir: options.Dir, fs: cmp.Or(options.FS, vfs.Default),
		reclaimPause: cmp.Or(options.reclaimPause, reclaimPause),
		reclaimer:    reclaimer{ranges: map[string]*freed{}, wake: make(chan struct{}, 1)},
	}
}

func (d *disk) open(options Options, withBallast bool) (err error) {
	defer catchFatal(&err)
	if err := d.fs.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	if d.lock, err = pebble.LockDirectory(d.dir, d.fs); err != nil {
		if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate {
			return err
		}
		return fmt.Errorf("%w: stop that one, or choose another folder", ErrInUse)
	}
	if err := claimFormat(d.fs, d.dir); err != nil {
		return err
	}
	if err := checkManifest(d.fs, d.dir); err != nil {
		return err
	}
	if withBallast {
		if err := d.checkBallast(options.MemTableSize); err != nil {
			return err
		}
	}
	tracing := &tracingFS{FS: d.fs}
	options.FS = tracing
	if d.db, err = pebble.Open(d.dir, d.pebbleOptions(options)); err != nil {
		return tracing.explain(err)
	}
	return nil
}

func (d *disk) newBatch() *pebble.Batch {
	return d.db.NewBatch(pebble.WithMaxRetainedSizeBytes(maxRetainedBatch))
}

// abandon lets go of a folder that could not be opened, and returns why.
func (d *disk) abandon(cause error) error {
	return fmt.Errorf("data folder %s: %w", d.dir, errors.Join(cmp.Or(d.Err(), cause), d.release()))
}

func (d *disk) close() error {
	d.halt(ErrClosed)
	if err := d.failure(); err != nil {
		// After a fatal error Pebble may still hold its own locks.
		return err
	}
	d.reclaiming.Wait()
	return d.release()
}

func (d *disk) release() (err error) {
	if d.db != nil {
		err = d.db.Close()
	}
	if d.lock != nil {
		err = errors.Join(err, d.lock.Close())
	}
	return err
}

// DiskUsage returns the bytes that the store takes, and those left on its file
// system, which are negative if that cannot be told.
func (d *disk) DiskUsage() (used, free int64) {
	free = -1
	if usage, err := d.fs.GetDiskUsage(d.dir); err == nil {
		free = int64(usage.AvailBytes)
	}
	return int64(d.db.Metrics().DiskSpaceUsage()), free
}
