package store

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cairnmq/cairnmq/store/kv"
)

// A sync takes as long for a thousand messages as for one, so changes are committed in groups.
// Every change joins the open epoch, and one goroutine, the committer, repeats three steps:
//
//	writers     |--- change epoch 7 ---|      |--------------- change epoch 8 ---------------|
//	committer                          |-seal-|-- encode, write and sync 7 --|-- notify 7 --|
//
// Writers hold the gate shared. They change memory, and touch what they have changed, which lists it
// as dirty. To seal, the committer holds the gate exclusively, takes references to what is dirty, and
// opens the next epoch. No writer is half-way at that moment, so all that was done in one hold of the
// gate is in one epoch, and an epoch is one atomic batch. That is why a crash cannot leave a message
// in both of two queues, or in neither. The slow steps come after the seal, while the next epoch fills.
//
// A commit begins when somebody waits for the epoch, when it has grown large, or after lazyDelay.
// Epochs need no fixed length: the longer a sync takes, the more the next one carries.
//
// A failed commit halts the store. Memory is ahead of the disk by then and cannot be taken back, so
// the waiters are never told, and the broker has to start again from what is on disk.

// Epoch numbers a group commit. Epochs commit in order, and one at a time.
type Epoch uint64

const (
	// recoveredEpoch stands for every commit of an earlier run, or of unknown number.
	recoveredEpoch Epoch = 1

	// lazyDelay is how long changes that nobody waits for, such as acks, stay in memory.
	lazyDelay = 20 * time.Millisecond
	// eagerBytes of such changes are committed without that delay.
	eagerBytes = 1 << 20
	// fullBytes in the open epoch make writers wait outside the gate.
	fullBytes = 6 << 20
)

// sealer is state with changes in the open epoch. seal runs with the gate held
// exclusively, so it only hands over what has changed: encoding comes later.
type sealer interface{ seal(*sealedEpoch) }

type committer struct {
	filling   atomic.Uint64 // the open epoch; it advances with the gate held exclusively
	committed atomic.Uint64
	wanted    atomic.Uint64 // the committer works until this epoch is committed
	pending   atomic.Int64  // roughly the bytes that the open epoch will write

	wake          chan struct{}
	closing       atomic.Bool
	committerDone chan struct{}

	mu        sync.Mutex
	dirty     []sealer
	waiters   []waiting
	lazyTimer *time.Timer
	lazyEpoch Epoch // the epoch that lazyTimer runs for, or 0

	// The rest belongs to the committer's goroutine.
	batch              *kv.Batch
	sealed             sealedEpoch
	sealing            []sealer
	notified, answered []Waiter
	storedID           uint64
	sweeps             []sweep
}

func (s *Store) initCommitter() {
	s.committed.Store(uint64(recoveredEpoch))
	s.filling.Store(uint64(recoveredEpoch + 1))
	s.wake = make(chan struct{}, 1)
	s.committerDone = make(chan struct{})
	s.lazyTimer = time.AfterFunc(time.Hour, s.commitLazily)
	s.lazyTimer.Stop()
}

// Epoch returns the open epoch, which will hold what is done in this hold of the gate.
func (s *Store) Epoch() Epoch { return Epoch(s.filling.Load()) }

// IsCommitted reports whether an epoch is written, and its persistent part synced.
func (s *Store) IsCommitted(epoch Epoch) bool { return uint64(epoch) <= s.committed.Load() }

// LastCommitted returns the latest epoch that a read which starts now is sure to see.
func (s *Store) LastCommitted() Epoch { return Epoch(s.committed.Load()) }

// Full reports whether a writer should leave the gate and call WaitForRoom.
func (s *Store) Full() bool { return s.pending.Load() > fullBytes }

// Overfull reports whether the open epoch is so far past Full that whatever can wait for the next one should.
func (s *Store) Overfull() bool { return s.pending.Load() > 2*fullBytes }

// Pending returns roughly the bytes that the open epoch will write.
func (s *Store) Pending() int64 { return s.pending.Load() }

// WaitForRoom returns when the open epoch is below its cap, or with an error once the store has halted.
func (s *Store) WaitForRoom() error {
	for s.Full() {
		if err := s.Wait(s.LastCommitted() + 1); err != nil {
			return err
		}
	}
	return s.Err()
}

// Congested is for bulk work that can wait. Unless it returns nil, more writing would soon stall every commit, until the channel is closed.
func (s *Store) Congested() <-chan struct{} { return s.db.Congested() }

// request has the committer work until an epoch is committed.
func (s *Store) request(epoch Epoch) {
	for wanted := s.wanted.Load(); wanted < uint64(epoch); wanted = s.wanted.Load() {
		if s.wanted.CompareAndSwap(wanted, uint64(epoch)) {
			s.wakeCommitter()
		}
	}
}

func (s *Store) wakeCommitter() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Store) addPending(bytes int) {
	if s.pending.Add(int64(bytes)) > eagerBytes {
		s.request(s.Epoch())
	}
}

// touch lists state for the next seal, which goes in the order of the calls. Its owner calls it once for each epoch.
func (s *Store) touch(changed sealer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dirty = append(s.dirty, changed)
	if s.lazyEpoch == 0 {
		s.startLazyTimerLocked()
	}
}

func (s *Store) startLazyTimerLocked() {
	s.lazyEpoch = s.Epoch()
	s.lazyTimer.Reset(lazyDelay)
}

// commitLazily runs when the timer fires. The timer is not reset for each epoch, which would cost every
// commit something. So its epoch may be long committed, and it then starts again for the open one.
func (s *Store) commitLazily() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.request(s.lazyEpoch)
	if s.lazyEpoch != s.Epoch() && len(s.dirty) > 0 {
		s.startLazyTimerLocked()
	} else {
		s.lazyEpoch = 0
	}
}

func (s *Store) runCommitter() {
	defer close(s.committerDone)
	defer s.lazyTimer.Stop()
	for s.Err() == nil && !s.closing.Load() {
		if s.IsCommitted(Epoch(s.wanted.Load())) {
			select {
			case <-s.wake:
			case <-s.Halted():
			}
		} else if err := s.commit(); err != nil {
			s.Fail(err)
		}
	}
}

func (s *Store) commit() error {
	epoch := s.seal()
	// Whoever held the gate while seal waited for it may have failed half-way.
	if err := s.Err(); err != nil {
		return err
	}
	if err := s.write(&s.sealed); err != nil {
		return err
	}
	s.notifyWaiters(epoch)
	if len(s.sweeps) > 0 { // each commit takes them a slice further
		s.request(epoch + 1)
	}
	return nil
}

func (s *Store) seal() Epoch {
	s.Gate.Lock()
	defer s.Gate.Unlock()
	if s.onSeal != nil {
		defer func(start time.Time) { s.onSeal(time.Since(start)) }(time.Now())
	}
	s.mu.Lock()
	s.sealing, s.dirty = s.dirty, s.sealing[:0]
	s.sealed.epoch = Epoch(s.filling.Add(1) - 1)
	s.mu.Unlock()
	s.pending.Store(0)
	for _, changed := range s.sealing {
		changed.seal(&s.sealed)
	}
	clear(s.sealing)
	return s.sealed.epoch
}

// emptied returns a slice for reuse that keeps nothing alive.
func emptied[T any](used []T) []T {
	const maxKept, maxKeptBytes = 4096, 256 << 10
	if cap(used) > maxKept || cap(used)*int(unsafe.Sizeof(used[0])) > maxKeptBytes {
		return nil
	}
	clear(used)
	return used[:0]
}
