package queue

import (
	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// Keys, ids and receipts all have to know where a message is. So each step of its way
// through the queue has one function, in this file. Apart from parking, nothing
// else takes a message from a lane or settles it there.
//
//	waiting ---takeHead---> taken ---end---> gone
//	   ^                    | | ^
//	   |                    | | +--takeReturned--+
//	   |                    | +------putBack---> returned
//	leaveTimeline           |
//	   +----- timeline <----+ moveToTimeline

// laneOf returns the lane or the line that a taken message is in.
func (q *Queue) laneOf(ref Ref) *lane {
	if ln := lineOf(ref.Lane()); ln != nil {
		return &ln.lane
	}
	return q.lane(ref.Lane().Number())
}

// takeHead takes the message that the lane's Head has just returned.
func (q *Queue) takeHead(l *lane, m message.Message, ref Ref) {
	l.Take(ref)
	q.noteTaken(m, ref)
	if q.keys != nil && l.LineID() != 0 {
		q.own(lineOf(l.Lane).key, ref)
	}
}

// takeReturned takes a message that was put back or staged.
func (q *Queue) takeReturned(l *lane, r *returned) Ref {
	l.removeReturned(r)
	if r.key != nil {
		q.own(q.unstage(r), r.Ref)
	}
	return r.Ref
}

// takeFirst takes the message that the lane's first has just returned.
func (q *Queue) takeFirst(l *lane, m message.Message, ref Ref) {
	if l.returned == nil {
		q.takeHead(l, m, ref)
	} else {
		q.takeReturned(l, l.returned.bySequence.First())
	}
}

// own counts a message that has just been taken as one of its key's that are out.
func (q *Queue) own(k *key, ref Ref) {
	k.out++
	if q.settings.inRuns {
		q.keys.noteOut(k, ref)
	}
	if ref.Lane().LineID() == 0 {
		q.keys.owners.Put(ref.Place(), k)
	}
	q.keyChanged(k, ref)
}

// disown undoes own. It returns the key, or nil if the message has none that is known. The caller must call keyChanged.
func (q *Queue) disown(ref Ref) (k *key) {
	if ln := lineOf(ref.Lane()); ln != nil {
		k = ln.key
	} else {
		k = q.keys.owners.Get(ref.Place())
		q.keys.owners.Delete(ref.Place())
	}
	if k == nil || k == &q.keys.unknown {
		return nil
	}
	k.out--
	if q.settings.inRuns {
		q.keys.noteBack(k, ref)
	}
	return k
}

// keyChanged follows a step of one of a key's messages.
func (q *Queue) keyChanged(k *key, ref Ref) {
	if ln := lineOf(ref.Lane()); ln != nil {
		q.lineChanged(ln)
	} else if k != nil {
		q.keys.reconsider(k)
	}
}

// message returns a taken message. It reports false if that has to be read first, and asks for the read.
func (q *Queue) message(ref Ref) (message.Message, bool) {
	m, resident := ref.Lane().Message(ref)
	if !resident {
		q.touchIfLine(ref.Lane())
	}
	return m, resident
}

// touchIfLine follows a call on a lane that may have asked for a read.
func (q *Queue) touchIfLine(l *store.Lane) {
	if ln := lineOf(l); ln != nil {
		q.keys.touch(ln)
	}
}

// putBack makes a taken message ready again, in its old place.
func (q *Queue) putBack(ref Ref) {
	r := q.laneOf(ref).putBack(ref, false)
	if lapsed := q.receipts.lapsedAt(ref); lapsed != nil {
		lapsed.returned = r
	}
	if q.keys == nil {
		return
	}
	k := q.disown(ref)
	if k == nil {
		q.keys.readyStrays = append(q.keys.readyStrays, r)
		return
	}
	k.requeues++
	if k.requeues > 1 {
		q.giveWay(k, ref)
	}
	q.stage(k, r)
	q.keyChanged(k, ref)
}

// passOver takes the message that the lane's Head has just returned, and leaves it ready.
func (q *Queue) passOver(l *lane, m message.Message, ref Ref) {
	q.takeHead(l, m, ref)
	if q.keys != nil && l.LineID() == 0 {
		q.stage(q.keys.key(q.settings.keyName(m)), l.putBack(ref, true))
	} else {
		q.putBack(ref)
	}
}

// end removes a taken message from the queue for good.
func (q *Queue) end(ref Ref) {
	q.noteEnded(ref)
	q.dropReceipt(ref)
	ref.Lane().Settle(ref)
	if q.keys == nil {
		return
	}
	k := q.disown(ref)
	if k != nil {
		k.requeues = 0
	}
	q.keyChanged(k, ref)
}

// expireUnstored gives up on a message that a read has found expired, and that has left its place.
func (q *Queue) expireUnstored(m message.Message) {
	q.noteLeft(m)
	q.dieUnstored(m, dlx.Expired)
}

// moveToTimeline has a taken message wait for a retry, as m. It holds its key meanwhile, as the note that the timeline counts it by.
func (q *Queue) moveToTimeline(ref Ref, m message.Message, at store.Moment) store.Timed {
	retry := store.Timed{Moment: at, Entry: store.Entry{Message: m, Deadline: ref.Deadline}, Attempts: ref.Attempts(), Entered: ref.Entered()}
	if q.settings.keyConcurrency > 0 {
		retry.Note = q.settings.keyName(m)
	}
	q.timeline().Add(retry)
	q.noteTimed(m, true)
	q.noteMoved(ref)
	q.dropReceipt(ref)
	ref.Lane().Settle(ref)
	if q.keys != nil {
		q.keyChanged(q.disown(ref), ref)
		q.retriesChanged(retry.Note)
	}
	return retry
}

// leaveTimeline ends the wait of a retry that has fallen due. The caller gives it its next place.
func (q *Queue) leaveTimeline(retry *store.Timed) {
	q.waiting.Remove(retry)
	q.noteTimed(retry.Message, false)
	if q.keys != nil {
		q.retriesChanged(retry.Note)
	}
}

func (q *Queue) retriesChanged(name string) {
	if k := q.keys.byName.Get(name); k != nil {
		q.keys.reconsider(k)
	}
}
