package broker

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// This part of the simulation publishes a few ids over and over, to three queues of its own that
// drop repeats. The answer to each publish must be the one that the ledger calls for. Since a crash
// cannot take the ledger back past a confirm, the first of a confirmed repeat is never lost either.

const (
	windowQueue, windowStream, holdingQueue = "once.window", "once.stream", "once.holding"

	simWindow = 3 * time.Second
	simIDs    = 5
)

type idInQueue struct{ queue, id string }

// numbered is one message. No other has its number, which is its body.
type numbered struct {
	idInQueue
	transient bool
}

// remembered is an id in a window. It must be there until sure, by simulation.elapsed, and be gone at gone, by the clock.
type remembered struct {
	sure, gone int64
	transient  bool
	// goneIfRestarted leaves out the transient messages that have had the id.
	goneIfRestarted int64
}

// idLedger is a part of the simLedger.
type idLedger struct {
	queued  map[int]numbered
	windows map[idInQueue]remembered
}

func (l idLedger) clone() idLedger {
	return idLedger{maps.Clone(l.queued), maps.Clone(l.windows)}
}

func (l idLedger) bookRestart() {
	maps.DeleteFunc(l.queued, func(_ int, m numbered) bool { return m.transient })
	for id, r := range l.windows {
		if r.transient {
			r.sure = 0
		}
		r.gone = r.goneIfRestarted
		l.windows[id] = r
	}
}

// idClients is what the clients of those queues know of one run of the broker.
type idClients struct {
	run       *Broker
	unsettled map[int]Got
	tickets   map[int]Ticket
	// lastNumber goes on from run to run.
	lastNumber int
}

func (s *simulation) declareIDQueues() {
	s.ids = idLedger{queued: map[int]numbered{}, windows: map[idInQueue]remembered{}}
	s.declare(windowQueue, "x-deduplication-window", millis(simWindow))
	s.declare(windowStream, "x-deduplication-window", millis(simWindow), "x-queue-type", "stream")
	s.declare(holdingQueue, "x-message-deduplication", true, "x-delayed-retry-type", "failed", "x-delayed-retry-min", millis(shortestRetry))
}

func (s *simulation) clientsWithIDs() *idClients {
	if c := s.idClients; c.run != s.broker {
		s.idClients = idClients{s.broker, map[int]Got{}, map[int]Ticket{}, c.lastNumber}
	}
	return &s.idClients
}

// actWithIDs makes a few calls on the queues that drop repeats.
func (s *simulation) actWithIDs() {
	for step := range s.random.IntN(5) {
		s.reseed(50 + step)
		switch n := s.random.IntN(100); {
		case s.fault.over():
		case n < 55:
			s.publishWithID()
		case n < 75:
			s.getWithID(pick(s.random, windowQueue, holdingQueue, holdingQueue))
		case n < 96:
			s.settleWithID()
		default:
			s.purgeWithIDs(pick(s.random, windowQueue, holdingQueue))
		}
	}
}

// publishWithID is a publisher that may not wait for its confirm, and may send again at once.
func (s *simulation) publishWithID() {
	m := numbered{idInQueue: idInQueue{pick(s.random, windowQueue, windowStream, holdingQueue), fmt.Sprint("id", s.random.IntN(simIDs))}}
	for range 1 + s.random.IntN(2) {
		m.transient = m.queue != windowStream && s.chance(20)
		properties := persistent
		if m.transient {
			properties = message.Properties{}
		}
		if m.queue == holdingQueue || s.chance(50) {
			properties = properties.WithHeaders(table("x-deduplication-header", m.id))
		} else {
			properties = properties.WithText(message.MessageID, m.id)
		}
		clients, batch := s.clientsWithIDs(), s.NewBatch()
		clients.lastNumber++
		n := clients.lastNumber
		published, err := batch.Publish(message.New("", m.queue, properties, strconv.Itoa(n)), false)
		problem := s.bookPublish(n, m, published)
		s.markBatch(batch)
		batch.End()
		s.must(err)
		if problem != "" {
			s.failf("%s", problem)
		}
		clients.tickets[n] = published.Ticket
		if (published.Repeat || !m.transient) && s.chance(50) && !s.await(s.broker.Wait(published.Ticket)) {
			return
		}
	}
}

func (s *simulation) bookPublish(n int, m numbered, published Published) (problem string) {
	s.trace("publish %d, %+v: %+v", n, m, published.Remarks)
	r := s.ids.windows[m.idInQueue]
	mustRepeat, mayRepeat := s.elapsed.Load() < r.sure, s.clock.Load() < r.gone
	if m.queue == holdingQueue {
		for _, other := range s.ids.queued {
			mustRepeat = mustRepeat || other.idInQueue == m.idInQueue
		}
		mayRepeat = mustRepeat
	}
	switch {
	case published.Refused:
		return fmt.Sprintf("%s has refused %s", m.queue, m.id)
	case published.Repeat && !mayRepeat:
		return fmt.Sprintf("%s has taken a new message with %s for a repeat", m.queue, m.id)
	case published.Repeat:
		return ""
	case mustRepeat:
		return fmt.Sprintf("%s has queued %s twice", m.queue, m.id)
	}
	s.ids.queued[n] = m
	gone := s.clock.Load() + int64(simWindow+simWindow/10)
	r.sure, r.gone, r.transient = s.elapsed.Load()+int64(simWindow), max(r.gone, gone), m.transient
	if !m.transient {
		r.goneIfRestarted = max(r.goneIfRestarted, gone)
	}
	if m.queue != holdingQueue {
		s.ids.windows[m.idInQueue] = r
	}
	return ""
}

func (s *simulation) getWithID(name string) (found bool) {
	got, err := s.Consumers.Get(name, false)
	if !s.ok(err) || got.From == nil {
		return false
	}
	n := number(got)
	s.trace("got %d from %s", n, name)
	m := s.ids.queued[n]
	if m.queue != name || s.clientsWithIDs().unsettled[n].From != nil {
		s.failf("%s delivers %d, which was a repeat, has left, or is out already", name, n)
	}
	s.clientsWithIDs().unsettled[n] = got
	if !m.transient && !s.broker.shard.Committed(s.clientsWithIDs().tickets[n]) {
		s.failf("%s delivers %d before its id is stored", name, n)
	}
	return true
}

func (s *simulation) settleWithID() {
	unsettled := s.clientsWithIDs().unsettled
	if len(unsettled) == 0 {
		return
	}
	n, outcome := pick(s.random, slices.Sorted(maps.Keys(unsettled))...), s.pickOutcome()
	if outcome == queue.Failed && s.ids.queued[n].transient {
		outcome = queue.Returned // It would outlast a restart only while it waits, which a client cannot tell.
	}
	s.trace("settle %d with outcome %d", n, outcome)
	batch := s.NewBatch()
	defer batch.End()
	batch.Settle(unsettled[n].From, outcome, unsettled[n].Ref)
	delete(unsettled, n)
	if outcome == queue.Acked || outcome == queue.Discarded {
		delete(s.ids.queued, n)
	}
	s.markBatch(batch)
}

func (s *simulation) purgeWithIDs(name string) {
	s.trace("purge %s", name)
	maps.DeleteFunc(s.ids.queued, func(n int, m numbered) bool { return m.queue == name && s.clientsWithIDs().unsettled[n].From == nil })
	s.noteState()
	_, err := s.Backlog.Purge(name)
	s.await(err)
}

// compareIDQueues is a part of compareTotals.
func (s *simulation) compareIDQueues() string {
	want := map[string]int64{}
	for _, m := range s.ids.queued {
		want[m.queue]++
	}
	for _, name := range []string{windowQueue, windowStream, holdingQueue} {
		if c, _ := s.counts(name); c.Ready+c.Unacked+c.Delayed != want[name] {
			return fmt.Sprintf("%s has %+v, want %d", name, c, want[name])
		}
	}
	return ""
}

// emptyIDQueues needs every retry to be due. The two queues stay, and must then have forgotten all ids.
func (s *simulation) emptyIDQueues() {
	for s.getWithID(windowQueue) || s.getWithID(holdingQueue) {
	}
	for n, got := range s.clientsWithIDs().unsettled {
		s.settle(queue.Acked, got)
		delete(s.ids.queued, n)
	}
	if mismatch := s.compareIDQueues(); mismatch != "" {
		s.failf("%s", mismatch)
	}
	_, err := s.Topology.DeleteQueue(windowStream, false, false)
	s.must(err)
	s.quiesce()
	if held := s.broker.Shares().IDs.Held(); held != 0 {
		s.failf("the emptied broker has %d bytes of ids", held)
	}
}
