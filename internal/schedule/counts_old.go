package schedule

import (
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/shrink"
	"github.com/cairnmq/cairnmq/store"
)

// oldCounts counts, by queue, the messages that the first format stored at the default exchange. Their notes
// have no key, and a backlog is not rewritten for that. So each start reads them in the background, until they have gone.
type oldCounts struct {
	// upTo is the last message that has been read. Of the old ones up to there, seen still wait.
	upTo    ID
	seen    int64
	byQueue shrink.Map[string, *int64]
	bytes   int64
}

// oldCountBytes is what a count and its place in the map take, beside the name.
const oldCountBytes = 64

func (c *oldCounts) add(queue string) {
	count := c.byQueue.Get(queue)
	if count == nil {
		count = new(int64)
		c.byQueue.Put(strings.Clone(queue), count)
		c.bytes += int64(oldCountBytes + len(queue))
	}
	*count++
}

// remove follows the removal of a message whose note is empty.
func (c *oldCounts) remove(w *Waiting) {
	if store.Moment(w.ID).Compare(store.Moment(c.upTo)) > 0 {
		return
	}
	c.seen--
	queue := w.Message.Key()
	if count := c.byQueue.Get(queue); count != nil {
		*count--
		if *count == 0 {
			c.byQueue.Delete(queue)
			c.bytes -= int64(oldCountBytes + len(queue))
		}
	}
}

// HasUncounted reports whether CountOld has work to do. It has none while more such messages may be stored.
func (s *Schedule) HasUncounted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.store.Format() >= store.JobsFormat && s.old.seen < s.timeline.CountOf("")
}

// CountOld reads one slice of the messages that CountFor does not include yet, and reports whether there may be
// more. It counts only for queues that exist. The caller must not hold the gate, and makes one such call at a time.
func (s *Schedule) CountOld(hasQueue func(name string) bool) (more bool, _ error) {
	const sliceMessages, sliceBytes = 1024, 2 << 20
	if !s.HasUncounted() {
		return false, nil
	}
	err := s.Read(func(r *Reader) error {
		var slice []Waiting
		var exists []bool
		size := 0
		err := r.Scan(s.old.upTo, Index{}, func(w Waiting) bool {
			slice, exists = append(slice, w), append(exists, w.note == "" && hasQueue(w.Message.Key()))
			size += w.Message.Size()
			more = len(slice) == sliceMessages || size > sliceBytes
			return !more
		})
		s.mu.Lock()
		defer s.mu.Unlock()
		for i := range slice {
			w := &slice[i]
			s.old.upTo = w.ID
			if w.note == "" && s.holdsLocked(w) {
				s.old.seen++
				if exists[i] {
					s.old.add(w.Message.Key())
				}
			}
		}
		s.chargeLocked()
		return err
	})
	return more, err
}
