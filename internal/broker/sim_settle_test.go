package broker

import (
	"fmt"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// promise is what the settlements of a copy have asked for. It is in the ledger, so no crash may undo one that was confirmed.
type promise struct {
	// errors is how many of the dossier's errors had been given. The copy must have the last of those, or a later one.
	errors int
	// notBefore is when it may be delivered again, by simulation.elapsed.
	notBefore int64
}

// settlements is the part of a dossier that says what was sent, whether or not it survived.
type settlements struct {
	errors    []string
	deferrals int
}

// maySettleInDetail leaves out a transient message of a durable queue, which outlasts a restart only while it waits.
func (s *simulation) maySettleInDetail(h *holding) bool {
	return h.queue == h.copy.family.work && (s.outlasts(h.copy) || !h.copy.family.durable)
}

// settleInDetail does what publishes to amq.settle do, or the long poll's calls with an outcome or an error.
func (s *simulation) settleInDetail() {
	some := s.someHeld(1+s.random.IntN(4), s.maySettleInDetail)
	if len(some) == 0 {
		return
	}
	if h := some[0]; h.receipt != "" {
		settlement := s.pickSettlement()
		s.bookSettlement(h, settlement)
		s.noteState()
		if s.wantNoneFailed(s.Leases.Apply(h.queue, []string{h.receipt}, settlement)) {
			s.confirm()
		}
		return
	}
	some = slices.DeleteFunc(some, func(h *holding) bool { return h.receipt != "" })
	batch := s.NewBatch()
	defer batch.End()
	// As in a transaction, all are prepared first, since that may end the batch.
	asked, prepared := make([]queue.Settlement, len(some)), make([]Prepared, len(some))
	for i, h := range some {
		var err error
		asked[i] = s.pickSettlement()
		prepared[i], err = batch.Prepare(h.From, h.Ref, asked[i])
		if !s.ok(err) {
			return
		}
	}
	if s.chance(50) { // time for the messages to be paged out again
		batch.End()
		if !s.ok(s.broker.Quiesce()) {
			return
		}
	}
	for i, h := range some {
		s.bookSettlement(h, asked[i])
		batch.Apply(h.From, h.Ref, &prepared[i])
	}
	s.markBatch(batch)
	if s.chance(25) {
		return
	}
	// The faults that rounds begin with seldom fall just here, where a promise is most easily broken.
	if s.fault == nil && s.chance(25) {
		s.fault = s.newFault(cutAtConfirm, 0)
	}
	s.await(batch.Commit())
}

func (s *simulation) pickSettlement() queue.Settlement {
	settlement := queue.Settlement{Outcome: pick(s.random, queue.Failed, queue.Failed, queue.Deferred, queue.Discarded, queue.Acked)}
	if settlement.Outcome == queue.Deferred || settlement.Outcome == queue.Failed && s.chance(60) {
		settlement.Wait, settlement.HasWait = pick(s.random, 0, 10*time.Millisecond, 3*time.Second, 20*time.Second), true
	}
	if settlement.Outcome != queue.Acked && s.chance(70) {
		settlement.Error = fmt.Sprintf("error %d of round %d", s.random.Uint32(), s.round)
	}
	return settlement
}

func (s *simulation) bookSettlement(h *holding, settlement queue.Settlement) {
	now, r, p := s.clock.Load(), s.dossiers[h.copy], s.promises[h.copy]
	s.letGo(h, settlement.Outcome, now)
	s.trace("in detail: %+v", settlement)
	if settlement.Error != "" {
		r.errors = append(r.errors, settlement.Error)
		p.errors = len(r.errors)
	}
	if settlement.Outcome == queue.Deferred {
		r.deferrals++
	}
	shortest, longest := settlement.Wait, settlement.Wait
	if !settlement.HasWait && settlement.Outcome == queue.Failed && h.copy.family.retryType != "disabled" {
		shortest, longest = shortestRetry, longestRetry
	}
	r.retryFrom, r.retryBy = s.elapsed.Load()+int64(shortest), now+int64(longest)
	p.notBefore = r.retryFrom
	s.promises[h.copy] = p
	s.noteRetry(h, r.retryFrom, shortest > 0 || settlement.Error != "")
}

// checkPromise checks a message that is delivered or shown against its settlements.
func (s *simulation) checkPromise(c copyID, name string, m message.Message, at int64) {
	r, p := s.dossiers[c], s.promises[c]
	text, hasError := m.Headers().Get(dlx.LastErrorHeader).Text()
	death, _ := dlx.LastDeath(m)
	switch given := slices.Index(r.errors, text) + 1; {
	case hasError && given == 0:
		s.failf("%v has the error %q, which it was never given", c, text)
	case given < p.errors:
		s.failf("%v has the error %q, and was settled with %q", c, text, r.errors[p.errors-1])
	case name == c.family.work && !r.moved && at < p.notBefore:
		s.failf("%v is back %v before the time that it was settled with", c, time.Duration(p.notBefore-at))
	case name == c.family.dead && death.Reason == dlx.DeliveryLimit && r.deliveries-r.deferrals <= c.family.maxAttempts:
		s.failf("%v is past its limit after %d deliveries, of which %d were deferred", c, r.deliveries, r.deferrals)
	}
}
