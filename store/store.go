// Package store says what the broker keeps on disk. It owns the key layout, group
// commit, paging and recovery. It does not know what a queue or an exchange is,
// and leaves the files to package kv. It is part of the broker, and not for import by other modules.
//
// Callers change Lanes, Timelines and Logs in memory while they hold the gate shared.
// The committer takes the gate exclusively to seal an epoch, so all that was
// done in one hold of the gate survives a crash whole or not at all.
package store

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/store/kv"
)

// The bounds of Options.OpenFiles.
const (
	MinOpenFiles     = kv.MinOpenFiles
	DefaultOpenFiles = kv.DefaultOpenFiles
)

// FS is a file system that a store can live on.
type FS = kv.FS

// NewMemoryFS returns an FS that touches no disk.
func NewMemoryFS() FS { return kv.NewMemoryFS() }

// Options says where a store lives and how much memory it may use.
type Options struct {
	Dir string
	// FS is the file system; nil means the real one.
	FS FS
	// Shares are those of the broker that the store belongs to. Nil means no limits.
	Shares *budget.Shares
	// PagingBudget bounds the bytes of messages in memory, over all lanes. Zero means the limit of Shares.Messages.
	PagingBudget int64
	// MemTableSize is the size of each of Pebble's write buffers.
	MemTableSize int64
	// OpenFiles is how many file descriptors the store may use: at least MinOpenFiles, or 0 for DefaultOpenFiles.
	OpenFiles int
	// OnSync, unless nil, is told how long each synced commit took.
	OnSync func(time.Duration)
	// OnSeal, unless nil, is told how long the committer held the gate to seal each epoch.
	OnSeal func(time.Duration)
	// Now is the clock of messages, which dates the upgrade. Nil means the real one.
	Now func() time.Time
	Log zerolog.Logger

	// Replica, unless nil, takes the place of the folder. Replicate is then given the changes
	// of each commit, and returns once a majority has them and they are applied to Replica.
	Replica   *kv.Replica
	Replicate func(changes []byte) error
	// Shard tells the stores of one cluster apart, and is below idStride. IDFloor is passed by every id that this one gives out.
	Shard   int
	IDFloor uint64

	reclaimPause time.Duration // for tests
}

// Folder returns the options of the store's data folder, for a cluster to open that as a replica.
func (o Options) Folder() kv.Options {
	return kv.Options{
		Dir: o.Dir, FS: o.FS, Layout: layout, MemTableSize: o.MemTableSize, OpenFiles: o.OpenFiles, ReclaimPause: o.reclaimPause, Log: o.Log,
	}
}

// OffHeap returns the memory that the store takes outside Go's heap.
func (o Options) OffHeap() int64 { return o.Folder().OffHeap() }

// Store is one open data folder.
type Store struct {
	// Gate is held shared for any use of a Lane or Timeline, and exclusively to
	// change definitions. It is not re-entrant, and nothing waits inside it.
	Gate sync.RWMutex

	db *kv.DB
	// halter is that of db, unless the store is replicated: a replica outlasts its stores.
	halter *kv.Halter
	committer
	onSync    func(time.Duration)
	onSeal    func(time.Duration)
	shares    *budget.Shares
	replicate func(changes []byte) error
	now       func() time.Time

	idSource
	// upgradedAt is the Stamp that messages without one count from, or 0 if there is none yet.
	upgradedAt   atomic.Int64
	pagingBudget atomic.Int64
	slice        int
	// retired is beyond the sequences of all deleted queues.
	retired    uint64
	bodies     bodyCache
	largeReads readLimit
}

// Open opens the store in a folder, which it creates if need be, and returns
// what an earlier run left there. It reads no messages.
func Open(options Options) (*Store, *Recovered, error) {
	s := &Store{onSync: options.OnSync, onSeal: options.OnSeal, shares: cmp.Or(options.Shares, &budget.Shares{}), replicate: options.Replicate}
	s.slice, s.now = DefaultSlice, options.Now
	if s.now == nil {
		s.now = time.Now
	}
	s.initIDSource(options)
	s.initPaging(options.PagingBudget)
	s.initCommitter()
	var recovered *Recovered
	load := func(db *kv.DB) (err error) {
		s.db, s.halter = db, db.Halter
		if s.Replicated() {
			s.halter = kv.NewHalter(db.Dir())
		}
		recovered, err = s.recover()
		return err
	}
	var err error
	if s.Replicated() {
		err = load(options.Replica.DB)
	} else {
		_, err = kv.Open(options.Folder(), load)
	}
	if err != nil {
		return nil, nil, err
	}
	go s.runCommitter()
	return s, recovered, nil
}

// Replicated reports whether a commit means that a majority of a cluster has it.
func (s *Store) Replicated() bool { return s.replicate != nil }

// Close commits what is pending and closes the folder, unless that is a replica. No Read may be running.
func (s *Store) Close() error {
	if err := s.Sync(); errors.Is(err, kv.ErrClosed) {
		return nil
	}
	s.closing.Store(true)
	s.wakeCommitter()
	<-s.committerDone
	if s.Replicated() {
		s.halter.MarkClosed()
		return s.halter.Failure()
	}
	return s.db.Close()
}

// Fail stops the store for good: nothing is committed or confirmed afterwards.
func (s *Store) Fail(cause error) { s.halter.Fail(cause) }

// Halted is closed when the store has failed or was closed.
func (s *Store) Halted() <-chan struct{} { return s.halter.Halted() }

// Err returns why the store has halted, or nil.
func (s *Store) Err() error { return s.halter.Err() }

// DiskUsage returns the bytes that the store takes, and those left on its file
// system, which are negative if that cannot be told.
func (s *Store) DiskUsage() (used, free int64) { return s.db.DiskUsage() }

// FolderUsage is DiskUsage for all files in the data folder.
func (s *Store) FolderUsage() (used, free int64) { return s.db.FolderUsage() }

// Spare returns the free bytes on the disk, and false if they cannot be told. See kv.DB.Spare.
func (s *Store) Spare(reserve int64) (spare int64, known bool) { return s.db.Spare(reserve) }

// Shares returns the shares of memory, for the store's users to charge.
func (s *Store) Shares() *budget.Shares { return s.shares }

// Resident returns the bytes of messages that lanes hold in memory.
func (s *Store) Resident() int64 { return s.shares.Messages.Own() }

// PagingBudget returns the bytes that Resident should stay below.
func (s *Store) PagingBudget() int64 { return s.pagingBudget.Load() }

// SetPagingBudget is for a store that shares its node with a changing number of others. It needs no gate.
func (s *Store) SetPagingBudget(bytes int64) { s.pagingBudget.Store(bytes) }

// DefaultSlice is a quarter of the work that a hold of the gate may do.
const DefaultSlice = 1024

// Slice returns how many messages one queue may expire, trim or move in one step.
func (s *Store) Slice() int { return s.slice }

// SetSlice is for tests that shrink the budget of a hold. It needs the gate exclusively.
func (s *Store) SetSlice(messages int) { s.slice = messages }
