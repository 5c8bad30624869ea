package queue

import "github.com/cairnmq/cairnmq/store"

// Waiting retries are on disk only, so an Iterator reads them outside the gate, and must then
// know which are still there. A retry leaves the timeline in three ways:
//
//   - It falls due. Whatever is due by retriesReadUpTo may be in a read that is under way, or have left. The
//     Iterator passes over those, which are ready a moment later. No such read has a retry that is due later.
//   - Another Iterator removes it, which changes retriesRemoved.
//   - A purge, which changes the timeline's version.
//
// After one of the last two the Iterator waits for the commit, and reads again.

// One read of retries ends at so many, or so many bytes. A read for named ones is short, since they may be far apart.
const (
	retriesPerLook      = 1024
	namedRetriesPerLook = 16
	retryLookBytes      = 512 << 10
)

// timelineState changes whenever retries leave other than by falling due.
type timelineState struct {
	timeline         *store.Timeline
	version, removed uint64
}

type retryWalk struct {
	store *store.Store
	next  store.Moment
	// lastID leaves out the retries that began after the walk did. One that it has hurried may well fail again.
	lastID uint64

	// The disk agrees with state once fence is committed.
	state timelineState
	fence store.Epoch

	// wanted asks read for what is stored from next on. That sets found, and atEnd if nothing follows.
	wanted, atEnd bool
	found         []store.Timed
}

func (q *Queue) startRetryWalk(t *Iterator) {
	t.retries = retryWalk{store: q.store, lastID: q.store.LastID()}
}

func (q *Queue) timelineState() timelineState {
	if q.waiting == nil {
		return timelineState{}
	}
	return timelineState{q.waiting, q.waiting.Version(), q.retriesRemoved}
}

func retryPosition(at store.Moment) Position { return Position{retryingLane, uint64(at.Due), at.ID} }

func (w *retryWalk) read(named bool) error {
	if !w.wanted {
		return nil
	}
	if err := w.store.Wait(w.fence); err != nil {
		return err
	}
	limit, size := retriesPerLook, 0
	if named {
		limit = namedRetriesPerLook
	}
	w.wanted, w.atEnd = false, true
	return w.state.timeline.Scan(w.next, func(retry store.Timed) bool {
		w.found, size = append(w.found, retry), size+retry.Message.Size()
		w.atEnd = len(w.found) < limit && size < retryLookBytes
		return w.atEnd
	})
}

func (q *Queue) stepInRetries(t *Iterator, now int64) (seen []Seen, _ Progress) {
	w := &t.retries
	if len(q.leaving) > 0 && q.leaving[0].at.ID <= w.lastID {
		return nil, AwaitDisk // It is not in the timeline yet.
	}
	if q.waiting == nil || q.waiting.Count() == 0 {
		return nil, Finished
	}
	if now < q.retriesReadUpTo { // The clock has stepped back, and retries that are not due must not be hidden.
		q.waiting.VoidRead()
		q.retriesReadUpTo = now
	}
	if state := q.timelineState(); state != w.state {
		w.state, w.fence, w.found, w.atEnd = state, q.store.Epoch(), nil, false
	}
	if len(w.found) == 0 {
		return nil, q.askForRetries(t)
	}
	for i := range w.found {
		retry := &w.found[i]
		if retry.ID <= w.lastID && q.retryStillWaits(retry, now) {
			seen = append(seen, Seen{
				Message: retry.Message, Position: retryPosition(retry.Moment), Redelivered: !retry.New,
				Attempts: retry.Attempts &^ deferredBit, EnteredAt: q.waiting.EnteredAt(retry), DueAt: retry.Due, retry: retry,
			})
		}
	}
	w.next, w.found = last(w.found).Next(), nil
	return seen, GoOn
}

func (q *Queue) askForRetries(t *Iterator) Progress {
	w := &t.retries
	from := retryPosition(w.next)
	// Starting at the timeline's first spares the read the tombstones of those that have left.
	if first := retryPosition(q.waiting.First()); first.Compare(from) > 0 {
		from = first
	}
	from, found := t.firstWanted(from)
	if w.atEnd || !found {
		return Finished
	}
	w.next, w.wanted = store.Moment{Due: int64(from.line), ID: from.sequence}, true
	return GoOn
}

func (q *Queue) retryStillWaits(retry *store.Timed, now int64) bool {
	return retry.Due > q.retriesReadUpTo && retry.Deadline > now
}

// takeRetry notes that an Iterator is about to take a retry from the timeline.
func (q *Queue) takeRetry(w *retryWalk, retry *store.Timed) {
	q.waiting.FenceAt(retry.Moment)
	q.retriesRemoved++
	// The Iterator's own next read need not wait for this commit. It does, so that retries which fall due get their turn.
	w.state, w.fence = q.timelineState(), q.store.Epoch()
}
