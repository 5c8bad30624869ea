package store

import (
	"bytes"

	"github.com/cairnmq/cairnmq/store/kv"
)

const (
	sweepRecords = 1024
	sweepBytes   = 4 << 20
	// scanCost is how many records the start of a scan counts for.
	scanCost = 8
	// sweepWeight is what starting a sweep counts for in its epoch, so that an epoch is full at about a hundred.
	// Others wait for the commits of a large purge, which must therefore be short.
	sweepWeight = 48 << 10
)

// sweep clears up after a range of chunks that was deleted unread: it drops their
// references to shared bodies, then deletes their early messages. It goes a slice
// with each commit, so that purging a large backlog holds up nobody. Its own record
// stays on disk until it is done, so a restart can finish it.
//
// A short line's chunks are left for the sweep to delete too, one by one. A purge may take
// a hundred thousand lines, and so many deletions of ranges would slow every read to a crawl.
type sweep struct {
	series   Series
	from, to uint64
	resume   []byte // the next key to look at
	// onlyChunks is set if there can be no references and no early messages.
	onlyChunks bool
}

// shortLineBytes is the most that a line holds if its sweep is to read it.
const shortLineBytes = 256 << 10

// newSweep returns one that begins with the records of a kind: kindChunk, or kindBodyRefs if the chunks have gone.
func newSweep(series Series, from, to uint64, kind byte) sweep {
	return sweep{series: series, from: from, to: to, resume: series.key(kind, from)}
}

func (w *sweep) key() []byte { return w.series.key(kindSweep, w.from) }

func (s *Store) sweepSome(e *sealedEpoch) error {
	records, size := 0, 0
	for len(s.sweeps) > 0 && records < sweepRecords && size < sweepBytes {
		w := &s.sweeps[0]
		kind := w.resume[0]
		end := w.series.key(kind, w.to)
		if kind == kindTimed {
			end = w.series.timedKey(endOfTime)
		}
		from := w.resume
		w.resume = nil
		records += scanCost
		err := s.db.Scan(from, end, func(key, value []byte) error {
			records++
			if records > sweepRecords || size > sweepBytes {
				w.resume = bytes.Clone(key)
				return kv.ErrStop
			}
			size += len(value)
			switch {
			case kind == kindBodyRefs:
				e.droppedRefs = append(e.droppedRefs, bytes.Clone(key))
			case kind == kindChunk && len(key) == chunkKeySize:
				// Its state may be in this very commit, where the scan does not see it.
				e.delete(key, len(value))
				e.delete(w.series.stateKey(sequenceOf(key)), 0)
			case kind == kindTimed && w.from <= momentOf(key).ID && momentOf(key).ID < w.to:
				e.delete(key, len(value))
			}
			return nil
		})
		switch {
		case err != nil:
			return err
		case w.resume != nil:
		case kind == kindChunk && !w.onlyChunks:
			w.resume = w.series.key(kindBodyRefs, w.from)
		case kind == kindBodyRefs:
			w.resume = w.series.timedKey(Moment{})
		default:
			e.delete(w.key(), 0)
			s.sweeps = s.sweeps[1:]
		}
	}
	return nil
}
