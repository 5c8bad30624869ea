package broker

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/queue"
)

// This part of the simulation publishes under a few names over and over, as reminders and as series,
// to a queue of its own. Nothing is acked there before the end, so after every round and every crash
// that queue shows all that has ever arrived: sim_names_ledger_test.go says what that must be.

const timerExchange, timedQueue = "timer", "timed"

var timerKeys = []string{"k0", "k1"}

// nameClients is what the clients of that queue know. No crash undoes it.
type nameClients struct {
	// publishes are numbered by their place here, and that number is their body.
	publishes []namedPublish
	// everGot has the runs that were delivered by any run of the broker, and got has all that run delivered.
	everGot map[runID]bool
	run     *Broker
	got     []Got
}

func (s *simulation) declareTimer() {
	s.names = nameLedger{waiting: map[slot]waiter{}, owed: map[runID]debt{}}
	s.nameClients.everGot = map[runID]bool{}
	s.must(s.Topology.DeclareExchange(exchange.Spec{Name: timerExchange, Type: "fanout", Durable: true}))
	s.declare(timedQueue)
	s.must(s.Topology.Bind(Binding{Source: timerExchange, Destination: timedQueue}))
}

// actWithNames makes a few calls on names. Those after a step of the clock race with the releases.
func (s *simulation) actWithNames() {
	for step := range s.random.IntN(5) {
		s.reseed(70 + step)
		at := slot{pick(s.random, timerKeys...), pick(s.random, "a", "b")}
		switch n := s.random.IntN(100); {
		case s.fault.over():
		case n < 60:
			s.publishNamed(at)
		case n < 78:
			s.beginCall()
			s.stepForward(pick(s.random, 500*time.Millisecond, time.Second, 3*time.Second))
		case n < 85:
			s.cancelNamed(at)
		case n < 93:
			s.pauseOrResume(at)
		default:
			s.getTimed()
		}
	}
}

// pickTiming returns what a new publish asks for, as the ledger has it and as headers.
func (s *simulation) pickTiming(at slot) (w waiter, headers []any) {
	now := s.clock.Load()
	w.pace = pick(s.random, pace{}, pace{}, pace{}, pace{every: time.Second}, pace{every: 1500 * time.Millisecond}, pace{every: 2 * time.Second, cron: true})
	if old := s.names.waiting[at]; old.every != 0 && s.chance(60) {
		w.pace = old.pace
	}
	switch {
	case w.every == 0:
		delay := pick(s.random, 0, time.Second, time.Second, 4*time.Second)
		w.due = now + int64(delay)
		if delay == 0 {
			return w, nil
		}
		return w, []any{"x-deliver-in", millis(delay)}
	case w.cron:
		w.due, headers = now-now%int64(w.every)+int64(w.every), []any{"x-schedule-cron", "*/2 * * * * *"}
	default:
		w.due, headers = now-now%int64(time.Millisecond)+int64(w.every), []any{"x-schedule-every", millis(w.every)}
	}
	w.onlyLatest = at == slot{timerKeys[1], "b"}
	if w.onlyLatest {
		return w, headers
	}
	return w, append(headers, "x-schedule-missed", "all")
}

func (s *simulation) publishNamed(at slot) {
	w, headers := s.pickTiming(at)
	keep := s.chance(15)
	if keep {
		headers = append(headers, "x-schedule-mode", "keep")
	}
	w.body = len(s.nameClients.publishes)
	batch := s.NewBatch()
	m := message.New(timerExchange, at.key, withHeaders(append(headers, "x-schedule-name", at.name)...), strconv.Itoa(w.body))
	batch.Screen(m)
	published, err := batch.Publish(m, false)
	s.trace("publish %d as %v with %v: %+v", w.body, at, headers, published.Remarks)
	problem := ""
	if err == nil {
		problem = s.bookNamed(at, w, keep, published.Kept)
		s.markBatch(batch)
	}
	batch.End()
	if problem != "" && !s.fault.over() {
		s.failf("%s", problem)
	}
	if s.ok(err) && s.chance(40) {
		s.await(s.broker.Wait(published.Ticket))
	}
}

func (s *simulation) cancelNamed(at slot) {
	s.trace("cancel %v", at)
	_, waits := s.names.waiting[at]
	racing := s.names.racing(at)
	s.names.end(at)
	s.noteState()
	cancelled, err := s.Scheduled.CancelAll(at.filter())
	// A call that has found nothing does not wait for a commit.
	if !s.ok(err) || cancelled > 0 && !s.await(nil) {
		return
	}
	if cancelled > 1 || waits && cancelled == 0 || !waits && !racing && cancelled > 0 {
		s.failf("cancelled %d of %v, which waits: %t", cancelled, at, waits)
	}
}

func (at slot) filter() ScheduledFilter {
	return ScheduledFilter{Exchange: new(timerExchange), RoutingKey: &at.key, Name: at.name}
}

// pauseOrResume leaves a series alone while it may be running, since its id changes with each run.
func (s *simulation) pauseOrResume(at slot) {
	w := s.names.waiting[at]
	if w.every == 0 || s.names.racing(at) {
		return
	}
	page, err := s.Scheduled.List(at.filter(), schedule.ID{}, 2)
	if !s.ok(err) {
		return
	}
	if len(page.Items) != 1 {
		s.failf("%d wait as %v", len(page.Items), at)
	}
	// A paused series whose time has come is about to be parked, which changes its id too.
	if w.due <= s.clock.Load() && !page.Items[0].ID.Parked() {
		return
	}
	s.trace("%v is to be paused: %t", at, !w.paused)
	change := s.Scheduled.Pause
	if w.paused {
		change = s.Scheduled.Resume
	}
	w.paused = !w.paused
	s.names.waiting[at] = w
	s.names.bookWhatIsDue(s.clock.Load())
	s.noteState()
	_, err = change(page.Items[0].ID)
	s.await(err)
}

// getTimed takes all that has arrived, and leaves it unacked.
func (s *simulation) getTimed() {
	c := &s.nameClients
	if c.run != s.broker {
		c.run, c.got = s.broker, nil
	}
	for {
		got, err := s.Consumers.Get(timedQueue, false)
		if !s.ok(err) || got.From == nil {
			return
		}
		c.got = append(c.got, got)
		// A run is delivered only after its commit, so no crash can make it come as new again.
		if id := c.runOf(got); id.nominal != 0 {
			if c.everGot[id] && !got.Redelivered {
				s.failf("%+v has run twice", id)
			}
			c.everGot[id] = true
		}
	}
}

func (c *nameClients) runOf(got Got) runID {
	nominal, _ := got.Message.Headers().Get("x-scheduled-at").Int()
	p := c.publishes[number(got)]
	if !p.recurs {
		nominal = 0
	}
	return runID{p.origin, nominal * int64(time.Millisecond)}
}

// compareNames is a part of compareTotals.
func (s *simulation) compareNames() string {
	s.getTimed()
	if mismatch := s.compareArrivals(); mismatch != "" {
		return mismatch
	}
	page, err := s.Scheduled.List(ScheduledFilter{Exchange: new(timerExchange)}, schedule.ID{}, noLimit)
	s.must(err)
	var got, want []string
	for _, w := range page.Items {
		got = append(got, fmt.Sprint(slot{w.Message.Key(), w.Name}, " has ", w.Message.Body(), dueText(w.DueAt().UnixNano(), w.Series != nil && w.Series.Paused != schedule.NotPaused)))
	}
	for at, w := range s.names.waiting {
		want = append(want, fmt.Sprint(at, " has ", strconv.Itoa(w.body), dueText(w.due, w.paused)))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		return fmt.Sprintf("these names wait: %q, want %q", got, want)
	}
	return ""
}

func dueText(due int64, paused bool) string {
	if paused {
		return ", paused"
	}
	return fmt.Sprint(" for ", time.Duration(due-startOfTests.UnixNano()))
}

// endSeries spares the simulation all the runs of its last, long wait.
func (s *simulation) endSeries() {
	for _, at := range slices.SortedFunc(maps.Keys(s.names.waiting), slot.compare) {
		if s.names.waiting[at].every != 0 {
			s.cancelNamed(at)
		}
	}
}

func (s *simulation) emptyTimedQueue() {
	if len(s.names.waiting) > 0 {
		s.failf("still waiting: %v", s.names.waiting)
	}
	s.settle(queue.Acked, s.nameClients.got...)
}
