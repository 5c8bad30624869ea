package broker

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
)

// holding is a delivery that is not yet settled.
type holding struct {
	Got
	copy     copyID
	queue    string
	at       int64        // by simulation.elapsed
	consumer *simConsumer // nil after a Get or a Receive
	receipt  string       // empty unless it is leased
	until    int64
	// enteredAt is 0 after a Get, which does not tell it.
	enteredAt int64

	seenAt, seenByClock int64   // by callOrder.ticks, and by the clock
	outing              *outing // nil unless its queue has limits
}

type simConsumer struct {
	collector
	simulation *simulation
	family     *family
	queue      string
	prefetch   int
}

func (c *simConsumer) Deliver(d queue.Delivery) bool {
	s := c.simulation
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.audience.isDeaf() {
		h := s.newHolding(c.family, c.queue, Got{Delivery: d, From: c.from})
		h.consumer, h.enteredAt, s.inbox = c, d.Ref.EnteredAt(), append(s.inbox, h)
	}
	return true
}

func (s *simulation) newHolding(f *family, name string, got Got) *holding {
	return &holding{Got: got, copy: copyID{f, number(got)}, queue: name, at: s.elapsed.Load(), seenAt: s.ticks.Add(1), seenByClock: s.clock.Load()}
}

func (s *simulation) pickQueue() (*family, string) {
	f := pick(s.random, s.families...)
	return f, pick(s.random, f.work, f.work, f.work, f.dead)
}

// act makes one call of a client.
func (s *simulation) act() {
	f, name := s.pickQueue()
	switch n := s.random.IntN(100); {
	case n < 22:
		s.batch(1+s.random.IntN(6), 0)
	case n < 31:
		s.settleInDetail()
	case n < 38:
		s.batch(0, 1+s.random.IntN(6))
	case n < 46:
		s.batch(1+s.random.IntN(3), 1+s.random.IntN(3))
	case n < 56:
		// Nothing would show whether a crash came before an automatic ack.
		autoAck := s.fault == nil && s.chance(20)
		for left := 1 + s.random.IntN(4); left > 0 && s.pull(f, name, autoAck); left-- {
		}
	case n < 62:
		s.lease(f, name)
	case n < 68:
		s.useLeases()
	case n < 73:
		s.startOrCancelConsumer(f, name)
	case n < 76:
		s.takeFromSchedule()
	case n < 88:
		s.stepForward(pick(s.random, 10*time.Millisecond, 990*time.Millisecond, time.Second, 2*time.Second, 5*time.Second))
	default:
		s.actInGroup()
	}
}

func (s *simulation) newPosting() (*posting, message.Message) {
	size := pick(s.random, 8, 300)
	if s.chance(10) { // large enough to be shared
		size = pick(s.random, 9000, 9000, 20_000)
	}
	p := &posting{
		id: len(s.postings), size: size, priority: pick(s.random, 0, 0, 0, 1, 2),
		exchange: pick(s.random, "", "amq.direct", "amq.topic", "amq.topic", "events", "events", "later"), key: pick(s.random, simKeys...),
		ttl: pick(s.random, never, never, never, never, never, 0, time.Second, 3*time.Second, 20*time.Second),
	}
	if s.allExpire && p.ttl == never { // so that early messages are stored in their chunks too
		p.ttl = time.Duration(11+p.id*7%9) * time.Second
	}
	s.postings = append(s.postings, p)
	if p.exchange == "" {
		p.key = pick(s.random, s.families...).work
	}
	headers := append(s.giveKeys(p), "x-partition-key", p.id%modelKeys)
	// The audience wants a stream's ids to rise, so nothing on its way there is delayed.
	if p.exchange == "later" || p.exchange != "events" && s.chance(20) {
		delay := pick(s.random, time.Second, 2*time.Second, 8*time.Second)
		p.due = s.clock.Load() + int64(delay)
		headers = append(headers, map[bool]string{false: "x-deliver-in", true: "x-delay"}[p.exchange == "later"], millis(delay))
	}
	properties := message.Properties{}.WithHeaders(table(headers...)).
		WithOctet(message.Priority, byte(p.priority)).WithText(message.MessageID, strconv.Itoa(p.id))
	p.transient = s.transients && p.due == 0 && s.chance(40)
	if !p.transient {
		properties = properties.WithPersistence()
	}
	if p.ttl != never {
		properties = properties.WithText(message.Expiration, strconv.Itoa(millis(p.ttl)))
	}
	return p, message.New(p.exchange, p.key, properties, padded(strconv.Itoa(p.id), p.size))
}

// batch publishes and settles in one Batch. It ends as a transaction, or waits for its confirms, or for nothing.
func (s *simulation) batch(publishes, settlements int) {
	ending := pick(s.random, "commit", "confirm", "confirm", "no wait", "no wait")
	batch := s.NewBatch()
	defer batch.End()
	batch.Enter()
	var ticket Ticket
	var promised bool
	for range publishes {
		p, m := s.newPosting()
		published, err := batch.Publish(m, false)
		s.must(err)
		s.trace("publish %+v, refused: %t", *p, published.Refused)
		ticket = ticket.Max(published.Ticket)
		if p.due != 0 {
			p.scheduled, s.scheduled[p.id], promised = published.Scheduled, true, true
		} else if s.enter(p, published.Refused) && !published.Refused {
			promised = true
		}
	}
	for _, h := range s.someHeld(settlements, func(h *holding) bool { return h.receipt == "" }) {
		outcome := s.pickOutcome()
		s.letGo(h, outcome, s.clock.Load())
		batch.Settle(h.From, outcome, h.Ref)
	}
	s.markBatch(batch)
	s.trace("end of batch: %s", ending)
	switch ending {
	case "commit":
		s.await(batch.Commit())
	case "confirm":
		batch.End()
		if promised {
			s.await(s.broker.Wait(ticket))
		}
	}
}

func (s *simulation) pickOutcome() queue.Outcome {
	return pick(s.random, queue.Acked, queue.Acked, queue.Discarded, queue.Returned, queue.Failed)
}

func (s *simulation) someHeld(most int, wanted func(*holding) bool) []*holding {
	some := slices.DeleteFunc(slices.Clone(s.held), func(h *holding) bool { return !wanted(h) })
	s.random.Shuffle(len(some), func(i, j int) { some[i], some[j] = some[j], some[i] })
	return some[:min(most, len(some))]
}

// letGo books the end of a delivery, at a time by the clock.
func (s *simulation) letGo(h *holding, outcome queue.Outcome, at int64) {
	s.trace("settle %v from %s with outcome %d", h.copy, h.queue, outcome)
	s.held = slices.DeleteFunc(s.held, func(other *holding) bool { return other == h })
	f, r := h.copy.family, s.dossiers[h.copy]
	r.settledIn = s.round
	defer s.noteEnd(h)
	switch {
	case outcome == queue.Acked, outcome == queue.Discarded && h.queue == f.dead:
		delete(s.copies, h.copy)
	case outcome == queue.Discarded:
		s.copies[h.copy], r.rejected = true, true
	case h.queue == f.work && f.retries(outcome):
		r.retryFrom = s.elapsed.Load() - (s.clock.Load() - at) + int64(shortestRetry)
		r.retryBy = at + int64(longestRetry)
	}
}

func (s *simulation) ackAll() {
	for len(s.held) > 0 {
		h := s.held[0]
		s.letGo(h, queue.Acked, s.clock.Load())
		if h.receipt == "" {
			s.settle(queue.Acked, h.Got)
		} else {
			s.wantNoneFailed(s.Leases.Settle(h.queue, []string{h.receipt}, queue.Acked))
		}
	}
}

func (s *simulation) pull(f *family, name string, autoAck bool) bool {
	got, err := s.Consumers.Get(name, autoAck)
	if !s.ok(err) || got.From == nil {
		return false
	}
	h := s.newHolding(f, name, got)
	s.accept(h)
	if autoAck {
		s.letGo(h, queue.Acked, s.clock.Load())
	}
	return true
}

func (s *simulation) lease(f *family, name string) {
	invisible := pick(s.random, time.Second, 3*time.Second, 20*time.Second)
	leased, err := s.Leases.Receive(s.t.Context(), name, Poll{Max: 1 + s.random.IntN(4), Invisible: invisible})
	if !s.ok(err) {
		return
	}
	for _, l := range leased {
		h := s.newHolding(f, name, Got{Delivery: queue.Delivery{Message: l.Message, Redelivered: l.DeliveryCount > 1}})
		h.receipt, h.until, h.enteredAt = l.Receipt, s.clock.Load()+int64(invisible), l.EnteredAt.UnixNano()
		s.accept(h)
	}
}

func (s *simulation) useLeases() {
	for _, h := range s.someHeld(2, func(h *holding) bool { return h.receipt != "" }) {
		switch receipts := []string{h.receipt}; {
		case s.fault.over():
		case s.chance(25):
			s.trace("extend the lease of %v", h.copy)
			h.until = s.clock.Load() + int64(2*time.Second)
			s.wantNoneFailed(s.Leases.Extend(h.queue, receipts, 2*time.Second))
		default:
			outcome := s.pickOutcome()
			s.letGo(h, outcome, s.clock.Load())
			s.noteState()
			if s.wantNoneFailed(s.Leases.Settle(h.queue, receipts, outcome)) {
				s.confirm()
			}
		}
	}
}

func (s *simulation) wantNoneFailed(failed []FailedReceipt, err error) bool {
	if len(failed) > 0 {
		s.failf("a lease ended early: %v", failed[0].Err)
	}
	return s.ok(err)
}

func (s *simulation) startOrCancelConsumer(f *family, name string) {
	if len(s.consumers) > s.random.IntN(3) {
		s.cancel(pick(s.random, s.consumers...))
		return
	}
	c := &simConsumer{simulation: s, family: f, queue: name, prefetch: pick(s.random, 1, 3, 10)}
	s.trace("consume %s, prefetch %d", name, c.prefetch)
	s.must(s.Consumers.Consume(name, &queue.Consumer{Sink: c, Prefetch: c.prefetch}, func(from *Subscription) { c.from = from }))
	s.consumers = append(s.consumers, c)
}

func (s *simulation) cancel(c *simConsumer) {
	s.trace("cancel a consumer of %s", c.queue)
	s.must(s.Consumers.Cancel(c.from))
	s.consumers = slices.DeleteFunc(s.consumers, func(other *simConsumer) bool { return other == c })
}

// takeFromSchedule cancels a delayed message, or releases it before its time.
func (s *simulation) takeFromSchedule() {
	if len(s.scheduled) == 0 {
		return
	}
	p := s.postings[pick(s.random, slices.Sorted(maps.Keys(s.scheduled))...)]
	take, release := func(id schedule.ID) error { return s.Scheduled.Cancel(ScheduledFilter{}, id) }, s.chance(50)
	s.trace("take %d from the schedule, to release it: %t", p.id, release)
	if release && !s.hasRoute(p) {
		if err := s.Scheduled.Release(p.scheduled); !errors.Is(err, fault.Conflict) && s.ok(err) {
			s.failf("%d was released with no route", p.id)
		}
		return
	}
	delete(s.scheduled, p.id)
	if release {
		take = s.Scheduled.Release
		s.enter(p, false)
		for _, f := range s.families {
			if r := s.dossiers[copyID{f, p.id}]; r != nil {
				r.moved = true
			}
		}
	}
	s.noteState()
	s.await(take(p.scheduled))
}

func (s *simulation) stepForward(d time.Duration) {
	s.elapsed.Add(int64(d))
	s.clock.Add(int64(d))
	s.trace("the clock has stepped by %v", d)
	s.enterWhatIsDue()
	for _, h := range slices.Clone(s.held) {
		if h.receipt == "" || h.until > s.clock.Load() {
			continue
		}
		s.letGo(h, queue.Failed, h.until)
		if failed, err := s.Leases.Extend(h.queue, []string{h.receipt}, time.Hour); err != nil || len(failed) != 1 || !errors.Is(failed[0].Err, shard.ErrStaleReceipt) {
			s.failf("extending the lapsed lease of %v: %v, %v", h.copy, failed, err)
		}
	}
}

// stepBack needs the broker at rest, or nobody could say what had fallen due.
func (s *simulation) stepBack() {
	s.stepsBack++
	s.latestTime = max(s.latestTime, s.clock.Load())
	s.clock.Add(-int64(pick(s.random, 10*time.Millisecond, 2*time.Second, 10*time.Second)))
	s.trace("the clock has stepped back")
}

// actInGroup makes a call of a stream's reader. The audience checks what each is given.
func (s *simulation) actInGroup() {
	g := pick(s.random, s.audience.groups...)
	if len(g.members) == 0 || s.chance(15) {
		if !s.fault.failsCalls() {
			s.trace("join %s", g.name)
			s.audience.join(s.rig, g, 1+s.random.IntN(8))
		}
		return
	}
	i := s.random.IntN(len(g.members))
	switch m, n := g.members[i], s.random.IntN(100); {
	case n < 15:
		s.must(s.Consumers.Cancel(m.from))
		m.settle(s.rig, queue.Failed, 0, noLimit)
		g.members = slices.Delete(g.members, i, i+1)
	case n < 30:
		m.settle(s.rig, queue.Returned, s.random.IntN(3), 2)
	default:
		m.settle(s.rig, queue.Acked, s.random.IntN(2), 1+s.random.IntN(8))
	}
}

func (s *simulation) readStreamToItsEnd() {
	for _, g := range s.audience.groups {
		s.audience.finish(s.rig, g)
		if got := slices.Sorted(maps.Keys(g.acked)); !slices.Equal(got, s.streamed) {
			s.failf("group %s got %v, want %v", g.name, got, s.streamed)
		}
	}
	for _, g := range s.groups() {
		if g.Lag != 0 || g.Missed != 0 {
			s.failf("at the end: %+v", g)
		}
	}
}
