package queue

import (
	"slices"

	"github.com/cairnmq/cairnmq/store"
)

// HandOver adds to a Handover all that a restart would take from the queue. It calls pause after each
// small step. Nothing else may change the queue meanwhile, but it may be shed or deleted.
func (q *Queue) HandOver(h *store.Handover, pause func()) {
	// A parked message has a sequence of its lane, which the next store must not give out again.
	q.store.SkipIDs(q.firstSequence)
	lanes := slices.Clone(q.stored)
	for _, ln := range q.lines() {
		lanes = append(lanes, ln.Lane)
	}
	for _, l := range lanes {
		h.AddLane(l, pause)
	}
	if q.ids.known != nil && !q.deleted {
		h.AddIDs(q.ids.known)
	}
}
