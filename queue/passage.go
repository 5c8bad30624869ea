package queue

import (
	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// Keys and ids both have to know where a message is. So each step of its way
// through the queue has one function, in this file, and nothing else takes a
// message from a lane or settles it there.
//
//	waiting --takeHead--> taken --end--> gone
//	   ^                  |  ^
//	   |                  |  +-- putBack, takeFirst
//	   +-- leaveTimeline, moveToTimeline

// takeHead takes the message that the lane's Head has just returned.
func (q *Queue) takeHead(l *lane, m message.Message, ref Ref) {
	l.Take(ref)
	q.noteTaken(m, ref)
}

// takeFirst takes the message that the lane's first has just returned.
func (q *Queue) takeFirst(l *lane, m message.Message, ref Ref) {
	if l.returned == nil {
		q.takeHead(l, m, ref)
	} else {
		l.removeReturned(l.returned.bySequence.First())
	}
}

// message returns a taken message. It reports false if that has to be read first, and asks for the read.
func (q *Queue) message(ref Ref) (message.Message, bool) { return ref.Lane().Message(ref) }

// putBack makes a taken message ready again, in its old place.
func (q *Queue) putBack(ref Ref) { q.lane(ref.Lane().Number()).putBack(ref) }

// end removes a taken message from the queue for good.
func (q *Queue) end(ref Ref) {
	q.noteEnded(ref)
	ref.Lane().Settle(ref)
}

// expireUnstored gives up on a message that a read has found expired, and that has left its place.
func (q *Queue) expireUnstored(m message.Message) {
	q.noteLeft(m)
	q.dieUnstored(m, dlx.Expired)
}

// moveToTimeline has a taken message wait for a retry, as m.
func (q *Queue) moveToTimeline(ref Ref, m message.Message, at store.Moment) {
	q.timeline().Add(store.Timed{Moment: at, Entry: store.Entry{Message: m, Deadline: ref.Deadline}, Attempts: ref.Attempts()})
	q.noteMoved(ref)
	ref.Lane().Settle(ref)
}

// leaveTimeline ends the wait of a retry that has fallen due. The caller gives it its next place.
func (q *Queue) leaveTimeline(retry *store.Timed) { q.waiting.Remove(retry) }

// purgeLane removes a lane's ready messages.
func (q *Queue) purgeLane(l *lane) {
	for l.returned != nil {
		q.end(l.removeReturned(l.returned.bySequence.First()))
	}
	l.Purge()
}
