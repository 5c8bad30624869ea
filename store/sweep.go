package store

import (
	"bytes"

	"github.com/cairnmq/cairnmq/store/kv"
)

const (
	sweepRecords = 1024
	sweepBytes   = 4 << 20
)

// sweep clears up after a range of chunks that was deleted unread: it drops their
// references to shared bodies, then deletes their early messages. It goes a slice
// with each commit, so that purging a large backlog holds up nobody. Its own record
// stays on disk until it is done, so a restart can finish it.
type sweep struct {
	series   Series
	from, to uint64
	resume   []byte // the next key to look at
}

func newSweep(series Series, from, to uint64) sweep {
	return sweep{series, from, to, series.key(kindBodyRefs, from)}
}

func (w *sweep) key() []byte { return w.series.key(kindSweep, w.from) }

func (s *Store) sweepSome(e *sealedEpoch) error {
	records, size := 0, 0
	for len(s.sweeps) > 0 && records < sweepRecords && size < sweepBytes {
		w := &s.sweeps[0]
		inReferences := w.resume[0] == kindBodyRefs
		end := w.series.timedKey(endOfTime)
		if inReferences {
			end = w.series.key(kindBodyRefs, w.to)
		}
		from := w.resume
		w.resume = nil
		records++
		err := s.db.Scan(from, end, func(key, value []byte) error {
			records++
			if records > sweepRecords || size > sweepBytes {
				w.resume = bytes.Clone(key)
				return kv.ErrStop
			}
			size += len(value)
			if inReferences {
				e.droppedRefs = append(e.droppedRefs, bytes.Clone(key))
			} else if sequence := momentOf(key).ID; w.from <= sequence && sequence < w.to {
				e.delete(key, len(value))
			}
			return nil
		})
		switch {
		case err != nil:
			return err
		case w.resume != nil:
		case inReferences:
			w.resume = w.series.timedKey(Moment{})
		default:
			e.delete(w.key(), 0)
			s.sweeps = s.sweeps[1:]
		}
	}
	return nil
}
