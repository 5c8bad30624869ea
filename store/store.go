// Package store keeps messages and definitions in Pebble. It owns the key
// layout, group commit, paging and recovery; it does not know what a queue or
// an exchange is. It is part of the broker, and not for import by other modules.
//
// Callers change Lanes, Timelines and Logs in memory while they hold the gate shared.
// The committer takes the gate exclusively to seal an epoch, so all that was
// done in one hold of the gate survives a crash whole or not at all.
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

var (
	// ErrInUse means that another process has the data folder open.
	ErrInUse = errors.New("in use by another broker")
	// ErrClosed is what waiting on a closed store returns.
	ErrClosed = errors.New("the store is closed")
)

// FS is a file system that a store can live on.
type FS = vfs.FS

// NewMemoryFS returns an FS that touches no disk.
func NewMemoryFS() FS { return vfs.NewMem() }

// Options says where a store lives and how much memory it may use.
type Options struct {
	Dir string
	// FS is the file system; nil means the real one.
	FS FS
	// PagingBudget bounds the bytes of messages in memory, over all lanes.
	PagingBudget int64
	// MemTableSize is the size of each of Pebble's write buffers.
	MemTableSize int64
	// OnSync, unless nil, is told how long each synced commit took.
	OnSync func(time.Duration)
	Log    zerolog.Logger

	reclaimPause time.Duration // for tests
}

// Store is one open data folder.
type Store struct {
	// Gate is held shared for any use of a Lane or Timeline, and exclusively to
	// change definitions. It is not re-entrant, and nothing waits inside it.
	Gate sync.RWMutex

	db     *pebble.DB
	lock   *pebble.Lock
	log    zerolog.Logger
	dir    string
	fs     vfs.FS
	onSync func(time.Duration)

	committer
	reclaimer    reclaimer
	reclaimPause time.Duration

	ballastSize    int64
	ballastMissing bool

	closing      atomic.Bool
	lastID       atomic.Uint64
	resident     atomic.Int64
	pagingBudget int64
}

// Open opens the store in a folder, which it creates if need be, and returns
// what an earlier run left there. It reads no messages.
func Open(options Options) (*Store, *Recovered, error) {
	if options.FS == nil {
		options.FS = vfs.Default
	}
	s := &Store{log: options.Log, dir: options.Dir, fs: options.FS, onSync: options.OnSync, pagingBudget: options.PagingBudget}
	s.initCommitter()
	s.reclaimPause = cmp.Or(options.reclaimPause, reclaimPause)
	s.reclaimer = reclaimer{ranges: map[string]*freed{}, wake: make(chan struct{}, 1), done: make(chan struct{})}
	recovered, err := s.open(options)
	if err != nil {
		return nil, nil, fmt.Errorf("data folder %s: %w", options.Dir, errors.Join(cmp.Or(s.Err(), err), s.release()))
	}
	go s.runCommitter()
	go s.runReclaimer()
	return s, recovered, nil
}

func (s *Store) open(options Options) (_ *Recovered, err error) {
	defer catchFatal(&err)
	if err := options.FS.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, err
	}
	if s.lock, err = pebble.LockDirectory(options.Dir, options.FS); err != nil {
		if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate {
			return nil, err
		}
		return nil, fmt.Errorf("%w: stop that one, or choose another folder", ErrInUse)
	}
	if err := claimFormat(options.FS, options.Dir); err != nil {
		return nil, err
	}
	if err := checkManifest(options.FS, options.Dir); err != nil {
		return nil, err
	}
	if err := s.checkBallast(options.MemTableSize); err != nil {
		return nil, err
	}
	tracing := &tracingFS{FS: options.FS}
	options.FS = tracing
	if s.db, err = pebble.Open(options.Dir, s.pebbleOptions(options)); err != nil {
		return nil, tracing.explain(err)
	}
	s.batch = s.db.NewBatch(pebble.WithMaxRetainedSizeBytes(maxRetainedBatch))
	return s.recover()
}

// Close commits what is pending and closes the folder. No Read may be running.
func (s *Store) Close() error {
	if err := s.Sync(); errors.Is(err, ErrClosed) {
		return nil
	} else if err == nil {
		if err := s.flush(); err != nil {
			s.Fail(err)
		}
	}
	s.halt(ErrClosed)
	<-s.committerDone
	if err := s.Err(); !errors.Is(err, ErrClosed) {
		// After a fatal error Pebble may still hold its own locks.
		return err
	}
	<-s.reclaimer.done
	return s.release()
}

func (s *Store) release() (err error) {
	if s.db != nil {
		err = s.db.Close()
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}

// NewID returns a number that nothing in the store has, or had.
func (s *Store) NewID() uint64 { return s.lastID.Add(1) }

// Resident returns the bytes of messages that lanes hold in memory.
func (s *Store) Resident() int64 { return s.resident.Load() }

// PagingBudget returns the bytes that Resident should stay below.
func (s *Store) PagingBudget() int64 { return s.pagingBudget }

// DiskUsage returns the bytes that the store takes, and those left on its file
// system, which are negative if that cannot be told.
func (s *Store) DiskUsage() (used, free int64) {
	free = -1
	if usage, err := s.fs.GetDiskUsage(s.dir); err == nil {
		free = int64(usage.AvailBytes)
	}
	return int64(s.db.Metrics().DiskSpaceUsage()), free
}
