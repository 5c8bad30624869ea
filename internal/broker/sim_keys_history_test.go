package broker

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"
)

// Each delivery from a queue with limits is an outing in its history, and is checked
// at the next rest against those before it. The checks ask the broker nothing.
//
// Consumers are served in the background, so their deliveries race with the clients'
// calls. An event is therefore known only to lie between two ticks of a counter, and a
// check fails only if it would fail for every order of the events that fits those.
//
// A client cannot tell whether a message has expired or was dropped. So a key that
// passes over a message is found out later, when that message is delivered after all.

// lateTimer is the time for which a rate may make up.
const lateTimer = 10 * time.Millisecond

const notYet = math.MaxInt64

// callOrder numbers events.
type callOrder struct {
	ticks     atomic.Int64
	callBegan int64 // a tick
	restedAt  int64 // by simulation.elapsed
	// crashes has the rounds that ended in one. Anything in those may have been undone.
	crashes map[int]bool
}

// outing is a delivery, and its end.
type outing struct {
	*holding
	*dossier
	limits *simLimits
	// run counts the restarts before it.
	run, round int
	first      bool // the message had not been out before
	// It began between the ticks began and seenAt, and between the times rested and at.
	began, rested int64

	// It ended between these two ticks.
	endFrom, endBy int64
	endRound       int
	endLimits      *simLimits
	lapsed         bool
	// retried says that it came back as a retry, and not to its old place. The wait lasts at least until retryFrom.
	retried   bool
	retryFrom int64
}

func (o *outing) String() string { return fmt.Sprintf("%v (%v, round %d)", o.copy, o.keys, o.round) }

func (o *outing) before(other *outing) bool {
	if (o.consumer == nil) == (other.consumer == nil) {
		return o.seenAt < other.seenAt
	}
	return o.seenAt < other.began
}

// outDuring reports whether it was surely out when another began.
func (o *outing) outDuring(other *outing) bool { return o.before(other) && o.endFrom > other.seenAt }

// history is all that went out from one work queue.
type history struct {
	outings []*outing
	checked int
	run     int

	buckets
}

// beginCall says that all the clients' earlier calls have returned.
func (s *simulation) beginCall() {
	s.callBegan = s.ticks.Add(1)
	s.closeEnds(false)
}

// closeEnds notes that the broker has dealt with the ends of outings. It deals with a lapse in the background.
func (s *simulation) closeEnds(atRest bool) {
	for _, f := range s.families {
		if f.limited == nil {
			continue
		}
		for _, o := range f.limited.outings {
			if o.endFrom != notYet && o.endBy == notYet && (atRest || !o.lapsed) {
				o.endBy = s.callBegan
			}
		}
	}
}

func (s *simulation) noteOuting(h *holding, r *dossier) {
	q := h.copy.family.limited
	if q == nil {
		return
	}
	h.outing = &outing{
		holding: h, dossier: r, limits: q.limits, run: q.run, round: s.round, first: r.deliveries == 0,
		began: s.callBegan, rested: h.at, endFrom: notYet, endBy: notYet,
	}
	if h.consumer != nil {
		// The broker may have read the clock before its last steps.
		h.outing.began, h.outing.rested = h.seenAt, s.restedAt
	}
	q.outings = append(q.outings, h.outing)
}

func (s *simulation) noteEnd(h *holding) {
	o := h.outing
	if o == nil {
		return
	}
	o.endFrom, o.endRound, o.endLimits = s.callBegan, s.round, h.copy.family.limited.limits
	o.lapsed = h.receipt != "" && h.until <= s.clock.Load()
	s.noteRetry(h, o.dossier.retryFrom, o.dossier.retryFrom > h.at)
}

func (s *simulation) noteRetry(h *holding, from int64, retried bool) {
	if o := h.outing; o != nil {
		o.retryFrom, o.retried = from, retried
	}
}

// endRun ends all of a queue's outings, because it is deleted or the broker has stopped.
func (s *simulation) endRun(f *family) {
	q := f.limited
	if q == nil {
		return
	}
	s.beginCall()
	for _, o := range q.outings {
		if o.endFrom == notYet {
			o.endFrom, o.endRound = s.callBegan, s.round
		}
	}
	s.closeEnds(true)
	q.run++
	q.restarted = true
}

func (s *simulation) noteStop(crashed bool) {
	if s.crashes == nil {
		s.crashes = map[int]bool{}
	}
	s.crashes[s.round] = s.crashes[s.round] || crashed
	for _, f := range s.families {
		s.endRun(f)
	}
}

// auditOutings checks those since the last rest.
func (s *simulation) auditOutings(q *limitedQueue) {
	slices.SortFunc(q.outings[q.checked:], func(a, b *outing) int { return cmp.Compare(a.seenAt, b.seenAt) })
	for ; q.checked < len(q.outings); q.checked++ {
		o, earlier := q.outings[q.checked], q.outings[:q.checked]
		ofKey := q.ofSameKey(o, earlier)
		s.checkConcurrency(o, earlier, o.limits.maxConcurrency, "its queue")
		s.checkConcurrency(o, ofKey, o.limits.keyConcurrency, "its key")
		s.checkRate(o, earlier, o.limits.rate, "its queue")
		s.checkRate(o, ofKey, o.limits.keyRate, "its key")
		s.checkKeyOrder(o, ofKey)
		q.spend(o, q.possibleKeys(o.posting, o.limits))
	}
}

// ofSameKey returns the outings that surely share a key with one.
func (q *limitedQueue) ofSameKey(o *outing, all []*outing) (same []*outing) {
	keys := q.possibleKeys(o.posting, o.limits)
	for _, other := range all {
		if len(keys) == 1 && slices.Equal(keys, q.possibleKeys(other.posting, o.limits)) {
			same = append(same, other)
		}
	}
	return same
}

func outDuring(o *outing, all []*outing) (out []*outing) {
	for _, other := range all {
		if other.outDuring(o) {
			out = append(out, other)
		}
	}
	return out
}

func (s *simulation) checkConcurrency(o *outing, earlier []*outing, limit int, whose string) {
	if out := outDuring(o, earlier); limit > 0 && len(out) >= limit {
		s.failf("%v went out while %s, with a limit of %d, had these out: %v", o, whose, limit, out)
	}
}

// checkRate checks each span of time that ends with an outing.
func (s *simulation) checkRate(o *outing, earlier []*outing, limit int, whose string) {
	count, from, until := 1, o.rested, o.at
	for _, other := range slices.Backward(earlier) {
		if limit == 0 || other.limits != o.limits {
			return
		}
		count, from, until = count+1, min(from, other.rested), max(until, other.at)
		span, restarts := time.Duration(until-from), o.run-other.run
		if most := int(time.Duration(limit)*(span+lateTimer)/o.limits.period) + o.limits.burst*(1+restarts); count > most {
			s.failf("%d went out in %v and over %d restarts, from %v to %v, and the rate of %s allows %d: %+v", count, span, restarts, other, o, whose, most, *o.limits)
		}
	}
}

// checkKeyOrder fails if another message of the key went out while this one was waiting, and should not have.
func (s *simulation) checkKeyOrder(o *outing, ofKey []*outing) {
	if o.moved {
		return
	}
	var last *outing // of this message
	for _, other := range ofKey {
		if other.dossier == o.dossier {
			last = other
		}
	}
	for _, other := range ofKey {
		switch {
		case other.dossier == o.dossier || other.limits.keyConcurrency == 0 || !other.before(o):
		case s.crashes[other.round] && other.run != o.run: // the crash may have undone what let the key go on
		case last != nil && !last.wasBackFor(other, ofKey):
		case last != nil && s.holdsKeyAgainst(last, other):
			s.failf("%v was started while %v waited for its retry", other, last)
		case s.comesFirst(o, last, other, ofKey):
			s.failf("%v went out before %v, which is ahead of it in their key", other, o)
		}
	}
}

// wasBackFor reports whether it had ended when another began: surely, or else the key was over its limit.
func (o *outing) wasBackFor(other *outing, ofKey []*outing) bool {
	if !o.before(other) || o.outDuring(other) {
		return false
	}
	return o.endBy < other.began || len(outDuring(other, ofKey))+1 >= other.limits.keyConcurrency
}

// holdsKeyAgainst reports whether an outing ended in a retry that another had to wait for, whatever their priorities.
func (s *simulation) holdsKeyAgainst(last, other *outing) bool {
	undone := s.crashes[last.endRound] && last.run != other.run
	return other.first && other.at < last.retryFrom && last.endLimits == other.limits && !undone
}

// comesFirst reports whether the message of o, which was last out as last or never, had to go out before another.
func (s *simulation) comesFirst(o, last, other *outing, ofKey []*outing) bool {
	if other.moved || o.copy.track(o.dossier) != other.copy.track(other.dossier) || !o.place.before(other.place) {
		return false
	}
	var retried, changed bool
	for _, each := range ofKey {
		if each.before(other) && (each.dossier == o.dossier || each.dossier == other.dossier) {
			retried, changed = retried || each.retried, changed || each.limits != other.limits
		}
	}
	switch {
	case other.first:
		// A retry that began under other limits may hold no key, and a crash may have hidden which is the last.
		return !retried || !changed || !s.crashes[last.endRound] && (!last.retried || last.endLimits == other.limits)
	case changed:
		return false
	default:
		// Those that were out together have no order, until a restart gives them one.
		return other.limits.keyConcurrency == 1 || last == nil || last.run != other.run && !retried
	}
}
