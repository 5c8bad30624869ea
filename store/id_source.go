package store

import "sync/atomic"

// Every key names its owner by an id, so a vhost's records can move to another store of the cluster
// unchanged if no two stores ever give out the same id. Each therefore takes every 65th number,
// starting from that of its shard.
//
// They do not get a stretch of numbers each, because within a vhost a later id must be a higher one:
// definitions are restored in order of id, and lanes start at the last id. When a vhost arrives, its
// new store only has to skip ahead of the old one.

// idStride is odd, so that the low bits of ids still take all values.
const idStride = 65

type idSource struct {
	// Invariant: lastID leaves the remainder when it is divided by the stride.
	lastID            atomic.Uint64
	stride, remainder uint64
}

func (s *Store) initIDSource(options Options) {
	s.stride = 1
	if s.Replicated() {
		s.stride, s.remainder = idStride, uint64(options.Shard)
	}
	s.lastID.Store(s.remainder)
	s.SkipIDs(options.IDFloor)
}

// NewID returns a number that nothing in the store has, or had, nor in any other store of its cluster.
func (s *Store) NewID() uint64 { return s.lastID.Add(s.stride) }

// LastID returns the highest number that NewID has given out or passed over.
func (s *Store) LastID() uint64 { return s.lastID.Load() }

// SkipIDs has NewID pass over all numbers up to one. That is stored with the next commit.
func (s *Store) SkipIDs(upTo uint64) {
	upTo += (s.remainder + s.stride - upTo%s.stride) % s.stride
	for {
		last := s.lastID.Load()
		if last >= upTo || s.lastID.CompareAndSwap(last, upTo) {
			return
		}
	}
}
