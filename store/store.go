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
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/budget"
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
	Log    zerolog.Logger

	// Replica, unless nil, takes the place of the folder. Replicate is then given the changes
	// of each commit, and returns once a majority has them and they are applied to Replica.
	Replica   *Replica
	Replicate func(changes []byte) error

	unlogged     bool          // Pebble keeps no write-ahead log
	reclaimPause time.Duration // for tests
}

// Store is one open data folder.
type Store struct {
	// Gate is held shared for any use of a Lane or Timeline, and exclusively to
	// change definitions. It is not re-entrant, and nothing waits inside it.
	Gate sync.RWMutex

	*disk
	// halter is the disk's own, unless the store is replicated: a replica outlasts its stores.
	*halter
	committer
	onSync    func(time.Duration)
	onSeal    func(time.Duration)
	shares    *budget.Shares
	replicate func(changes []byte) error

	lastID       atomic.Uint64
	pagingBudget int64
}

// Open opens the store in a folder, which it creates if need be, and returns
// what an earlier run left there. It reads no messages.
func Open(options Options) (*Store, *Recovered, error) {
	s := &Store{onSync: options.OnSync, onSeal: options.OnSeal, shares: cmp.Or(options.Shares, &budget.Shares{}), replicate: options.Replicate}
	s.pagingBudget = cmp.Or(options.PagingBudget, s.shares.Messages.Limit)
	if s.Replicated() {
		s.disk, s.halter = options.Replica.disk, newHalter(options.Replica.dir)
	} else {
		s.disk = newDisk(options, SingleRemedy)
		s.halter = s.disk.halter
	}
	s.initCommitter()
	recovered, err := s.open(options)
	if err != nil && s.Replicated() {
		return nil, nil, err
	} else if err != nil {
		return nil, nil, s.abandon(err)
	}
	go s.runCommitter()
	if !s.Replicated() {
		s.startReclaimer()
	}
	return s, recovered, nil
}

func (s *Store) open(options Options) (_ *Recovered, err error) {
	defer catchFatal(&err)
	if s.Replicated() {
		return s.recover()
	}
	if err := s.disk.open(options, s.makeRoom); err != nil {
		return nil, err
	}
	if at, err := s.position(); err != nil || at.Index > 0 {
		return nil, cmp.Or(err, errors.New(`it belongs to a cluster: start it with --cluster, or if the other nodes are lost for good, run "cairnmq cluster recover"`))
	}
	var recovered *Recovered
	err = s.unlessHalted(func() (err error) {
		recovered, err = s.recover()
		return err
	})
	if err != nil {
		return nil, err
	}
	return recovered, nil
}

// Replicated reports whether a commit means that a majority of a cluster has it.
func (s *Store) Replicated() bool { return s.replicate != nil }

// Close commits what is pending and closes the folder, unless that is a replica. No Read may be running.
func (s *Store) Close() error {
	if err := s.Sync(); errors.Is(err, ErrClosed) {
		return nil
	} else if err == nil && !s.Replicated() {
		s.flushToClose()
	}
	s.halt(ErrClosed)
	<-s.committerDone
	if s.Replicated() {
		return s.failure()
	}
	return s.close()
}

// NewID returns a number that nothing in the store has, or had.
func (s *Store) NewID() uint64 { return s.lastID.Add(1) }

// Shares returns the shares of memory, for the store's users to charge.
func (s *Store) Shares() *budget.Shares { return s.shares }

// Resident returns the bytes of messages that lanes hold in memory.
func (s *Store) Resident() int64 { return s.shares.Messages.Used() }

// PagingBudget returns the bytes that Resident should stay below.
func (s *Store) PagingBudget() int64 { return s.pagingBudget }
