package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

func (s *simulation) holder(c copyID) *holding {
	if i := slices.IndexFunc(s.held, func(h *holding) bool { return h.copy == c }); i >= 0 {
		return s.held[i]
	}
	return nil
}

// checkSighting checks a message that is delivered or shown, at a time by simulation.elapsed.
func (s *simulation) checkSighting(c copyID, name string, m message.Message, at int64) {
	rejected, live := s.copies[c]
	switch r := s.dossiers[c]; {
	case s.scheduled[c.id]:
		s.failf("%v is in %s before it is due", c, name)
	case !live:
		s.failf("%v is in %s, and was removed or never routed there", c, name)
	case s.holder(c) != nil:
		s.failf("%v is in %s, while a client has it from %s", c, name, s.holder(c).queue)
	case m.Body() != padded(strconv.Itoa(c.id), r.size):
		s.failf("%v has the wrong body, of %d bytes", c, len(m.Body()))
	case name == c.family.dead:
		s.checkDeath(c, m, at)
	case rejected:
		s.failf("%v is back after it was rejected", c)
	case at < r.retryFrom:
		s.failf("%v is retried %d ns early", c, r.retryFrom-at)
	}
	s.checkPromise(c, name, m, at)
}

func (s *simulation) checkDeath(c copyID, m message.Message, at int64) {
	f, r := c.family, s.dossiers[c]
	death, _ := dlx.LastDeath(m)
	hadCause := map[dlx.Reason]bool{
		dlx.Rejected:      r.rejected,
		dlx.Expired:       at-r.enteredAt >= int64(min(r.ttl, f.ttl)),
		dlx.MaxLen:        f.maxLength != noLimit,
		dlx.DeliveryLimit: r.deliveries > f.maxAttempts,
	}
	if death.Queue != f.work || !hadCause[death.Reason] {
		s.failf("%v died without cause: %+v", c, death)
	}
}

// accept checks a delivery, and holds it.
func (s *simulation) accept(h *holding) {
	c := h.copy
	s.trace("got %v from %s", c, h.queue)
	s.checkSighting(c, h.queue, h.Message, h.at)
	if h.enteredAt != 0 {
		s.checkEntryTime(c, h.queue, h.enteredAt)
	}
	s.held = append(s.held, h)
	if h.queue != c.family.work {
		return
	}
	r := s.dossiers[c]
	s.noteOuting(h, r)
	r.deliveries++
	switch {
	case r.moved, r.deliveries == 1 && c.family.limited != nil:
	case r.deliveries == 1:
		t := s.tracks[c.track(r)]
		last := &t.pulled
		if h.consumer != nil {
			last = &t.pushed
		}
		if r.place.before(*last) {
			s.failf("%v comes after %d", c, last[2])
		}
		*last = r.place
		s.tracks[c.track(r)] = t
	case !h.Redelivered && r.due == 0: // a release that a crash undid arrives as new
		s.failf("%v is delivered again without the flag", c)
	}
}

// acceptInbox goes queue by queue, so that their race does not change what the seed does next.
func (s *simulation) acceptInbox() {
	s.mu.Lock()
	inbox := s.inbox
	s.inbox = nil
	s.mu.Unlock()
	slices.SortStableFunc(inbox, func(a, b *holding) int { return cmp.Compare(a.queue, b.queue) })
	for _, h := range inbox {
		s.accept(h)
	}
}

// look checks and returns what is ready in a queue at rest. It reports false if that may not be all.
func (s *simulation) look(f *family, name string) ([]queue.Seen, bool) {
	seen, err := s.search(name, Query{Limit: noLimit})
	if !s.ok(err) {
		return nil, false
	}
	copies, last := copiesOf(f, seen), map[trackID]place{}
	counts, _ := s.counts(name)
	hidden := counts.Ready - int64(len(seen))
	if hidden < 0 || hidden > 0 && (name == f.dead || hidden > s.givenUpBeforeACrash(f)) {
		s.failf("%s counts %+v, and shows %v", name, counts, copies)
	}
	s.checkDeadLetters(name, seen, hidden)
	for i, c := range copies {
		s.checkSighting(c, name, seen[i].Message, s.elapsed.Load())
		s.checkEntryTime(c, name, seen[i].EnteredAt)
		r := s.dossiers[c]
		switch {
		case slices.Contains(copies[:i], c):
			s.failf("%s shows %v twice", name, c)
		case name == f.dead:
		case i > 0 && c.track(r).priority > c.track(s.dossiers[copies[i-1]]).priority:
			s.failf("%v is behind a lower priority: %v", c, copies)
		case r.deliveries == 0 && !r.moved && f.limited == nil:
			if r.place.before(last[c.track(r)]) {
				s.failf("%v is out of order: %v", c, copies)
			}
			last[c.track(r)] = r.place
		}
	}
	return seen, hidden == 0
}

// checkDeadLetters compares a queue's count of them, and its search for them, with all that it shows.
func (s *simulation) checkDeadLetters(name string, seen []queue.Seen, hidden int64) {
	want := deadLettersAmong(seen)
	if count := s.deadLetters(name); count < int64(len(want)) || count > int64(len(want))+hidden {
		s.failf("%s counts %d dead letters, and shows %v", name, count, want)
	}
	if found, err := s.search(name, Query{Filter: queue.Filter{DeadLettered: true}, Limit: noLimit}); s.ok(err) && !slices.Equal(positionsOf(found), want) {
		s.failf("%s finds the dead letters %v, and shows %v", name, positionsOf(found), want)
	}
}

// givenUpBeforeACrash bounds the messages whose move to the dead-letter queue a crash has cut off.
// Each counts as ready, without being shown or delivered, until its turn comes and it is moved.
func (s *simulation) givenUpBeforeACrash(f *family) (count int64) {
	for _, c := range s.copiesIn(f) {
		if r := s.dossiers[c]; r.settledInACrash && (r.rejected || r.deliveries > f.maxAttempts) {
			count++
		}
	}
	return count
}

// compareTotals returns the first count in which the broker differs from the ledger, or "".
func (s *simulation) compareTotals() string {
	for _, f := range s.families {
		work, _ := s.counts(f.work)
		dead, _ := s.counts(f.dead)
		sum, want := work, s.copiesIn(f)
		sum.Add(dead)
		if sum.Ready+sum.Unacked+sum.Delayed+sum.Held+sum.Stranded != int64(len(want)) {
			return fmt.Sprintf("%s has %+v and %s has %+v, want these %d: %v", f.work, work, f.dead, dead, len(want), want)
		}
	}
	var scheduled int64
	for _, count := range s.Scheduled.Count() {
		scheduled += count
	}
	streamed, _ := s.counts(simStream)
	marks, _ := s.counts(journalQueue)
	if got, want := [3]int64{scheduled, streamed.Ready, marks.Ready}, [3]int64{int64(len(s.scheduled) + len(s.names.waiting)), int64(len(s.streamed)), int64(s.marks)}; got != want {
		return fmt.Sprintf("the schedule, the stream and the journal have %v, want %v", got, want)
	}
	return cmp.Or(s.compareIDQueues(), s.compareNames())
}

// audit checks a broker at rest: its counts add up, and nothing waits that could go on.
func (s *simulation) audit() {
	s.acceptInbox()
	for id, t := range s.tracks {
		t.atRest = t.pushed
		if t.pushed.before(t.pulled) {
			t.atRest = t.pulled
		}
		s.tracks[id] = track{t.atRest, t.atRest, t.atRest}
	}
	if mismatch := s.compareTotals(); mismatch != "" {
		s.failf("%s", mismatch)
	}
	s.settleRaces()
	for _, f := range s.families {
		s.auditQueue(f, f.work, f.maxLength)
		s.auditQueue(f, f.dead, f.maxDead)
		s.auditAges(f)
	}
	s.auditKeys()
}

func (s *simulation) auditQueue(f *family, name string, maxLength int) {
	var unacked, mayWait int64
	inHand := map[*simConsumer]int{}
	for _, h := range s.held {
		if h.queue == name {
			unacked++
			inHand[h.consumer]++
		}
	}
	for c := range s.copies {
		if c.family == f && s.dossiers[c].retryBy > s.clock.Load() {
			mayWait++
		}
	}
	counts, _ := s.counts(name)
	switch {
	case counts.Unacked != unacked:
		s.failf("%s has %+v, and clients have %d", name, counts, unacked)
	case name == f.dead && s.deadLetters(name) != counts.Ready:
		s.failf("%s has %+v, and counts %d dead letters", name, counts, s.deadLetters(name))
	case counts.Delayed > mayWait:
		s.failf("%s has %+v, and only %d retries can still be waiting", name, counts, mayWait)
	case counts.Held > 0 && counts.Ready < int64(maxLength):
		s.failf("%s has %+v, and room for more", name, counts)
	case counts.Stranded > 0 && slices.Contains(s.bindings, f.deadRoute()):
		s.failf("%s has %+v, and a route for its dead letters", name, counts)
	case name == f.work && f.overflow == "drop-head" && counts.Ready > int64(maxLength):
		s.failf("%s has %+v, past its limit", name, counts)
	}
	owed := counts.Ready > 0 && (name == f.dead || f.limited == nil) // auditKeys judges the others
	for _, c := range s.consumers {
		if c.queue == name && (inHand[c] > c.prefetch || inHand[c] < c.prefetch && owed) {
			s.failf("%s has %+v, and its consumer %d of %d", name, counts, inHand[c], c.prefetch)
		}
	}
}
