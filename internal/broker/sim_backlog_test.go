package broker

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// An operator works on the simulation's messages in two ways. In any round one message of a family may be
// deleted or hurried, in whatever state it has got into. And some seeds end with rounds in which many messages are
// moved, deleted and retried at once, in two queues of their own. A crash may leave such work half done, so
// those rounds have their own ledger, which says for each message where it may be.

const (
	keyedShelf, shortShelf = "shelf.keyed", "shelf.short"
	// nowhere is the place of a message that has been deleted, or was never stored.
	nowhere = ""

	shelfRounds = 12
	// One seed in so many has those rounds. It has no factor in common with the choice of budget or of keys.
	shelfSeeds = 5
)

// steerOne deletes one message of a work queue at rest, or ends its back-off.
func (s *simulation) steerOne(f *family) {
	counts, _ := s.counts(f.work)
	state := queue.StateReady
	for _, rare := range []queue.State{queue.StateRetrying, queue.StateHeld, queue.StateStranded} {
		if counts.CountIn(rare) > 0 && s.chance(80) {
			state = rare
		}
	}
	seen, err := s.search(f.work, Query{State: state, Limit: 3})
	if !s.ok(err) {
		return
	}
	if state != queue.StateReady && int64(len(seen)) != counts.CountIn(state) {
		s.failf("%s counts %+v, and shows %v as %v", f.work, counts, copiesOf(f, seen), state)
	}
	if len(seen) == 0 {
		return
	}
	i := s.random.IntN(len(seen))
	c, act := copiesOf(f, seen)[i], s.Backlog.Delete
	if state == queue.StateRetrying && f.limited == nil && s.chance(50) {
		s.trace("hurry %v", c)
		act, s.dossiers[c].retryFrom, s.promises[c] = s.Backlog.Retry, 0, promise{errors: s.promises[c].errors}
		s.fault.startFrom(s.simLedger)
	} else {
		s.trace("delete %v, which is %v", c, state)
		s.remove([]copyID{c})
	}
	got, err := act(s.t.Context(), f.work, Selection{State: state, Positions: []queue.Position{seen[i].Position}})
	if s.await(err) && got.Done != 1 {
		s.failf("%v is %v in %s, and the outcome is %+v", c, state, f.work, got)
	}
}

// shelves has, for each message by its number, the places in exactly one of which it must be.
type shelves struct {
	*simulation
	places map[int][]string
	last   int
}

func (s *simulation) playShelfRounds() {
	if s.seed%shelfSeeds != 0 {
		return
	}
	s.crowdKeys(false)
	retries := []any{"x-delayed-retry-type", "all", "x-delayed-retry-min", millis(time.Hour)}
	s.declare(keyedShelf, append(retries, "x-key-concurrency", 2, "x-key-from", "header:group")...)
	s.declare(shortShelf, append(retries, "x-max-length", 25, "x-overflow", "reject-publish", "x-deduplication-window", millis(time.Hour))...)
	x := &shelves{simulation: s, places: map[int][]string{}}
	for end := s.round + shelfRounds; s.round < end && !s.t.Failed(); s.round++ {
		s.reseed(0)
		x.stock()
		if s.chance(35) {
			s.armFault()
		}
		x.steer()
		s.endRound()
		x.takeStock()
	}
	for _, name := range []string{keyedShelf, shortShelf} {
		_, err := s.Topology.DeleteQueue(name, false, false)
		s.must(err)
	}
}

// stock adds messages to the shelf with keys, and has some on either shelf fail.
func (x *shelves) stock() {
	var burst []message.Message
	for range x.random.IntN(30) {
		x.last++
		x.places[x.last] = []string{keyedShelf}
		properties := withHeaders("group", x.last%3).WithText(message.MessageID, "the same")
		burst = append(burst, message.New("", keyedShelf, properties, padded(strconv.Itoa(x.last), pick(x.random, 8, 8, 8, 5000))))
	}
	x.send(burst...)
	for range x.random.IntN(4) {
		if got, found := x.get(pick(x.random, keyedShelf, shortShelf)); found {
			x.settle(queue.Failed, got)
		}
	}
	x.quiesce()
}

func (x *shelves) steer() {
	from, to := pick(x.random, keyedShelf, keyedShelf, shortShelf), pick(x.random, keyedShelf, shortShelf)
	which := Selection{State: pick(x.random, queue.StateReady, queue.StateReady, queue.StateRetrying), Limit: pick(x.random, 0, 0, 4)}
	if x.chance(50) {
		which.Filter.Headers = []queue.HeaderMatch{{Name: "group", Value: strconv.Itoa(x.random.IntN(3))}}
	}
	matches, err := x.search(from, Query{State: which.State, Filter: which.Filter, Limit: noLimit})
	if !x.ok(err) {
		return
	}
	var got Outcome
	switch n := x.random.IntN(100); {
	case n < 20:
		to = nowhere
		got, err = x.Backlog.Delete(x.t.Context(), from, which)
	case n < 50 && which.State == queue.StateRetrying:
		to = from
		got, err = x.Backlog.Retry(x.t.Context(), from, which)
	default:
		got, err = x.Backlog.Move(x.t.Context(), from, which, MoveTarget{Queue: to})
	}
	x.trace("%+v from %s to %q: %+v", which, from, to, got)
	answered := x.await(err)
	if answered && (got.Done+got.Skipped != len(matches) && got.Done != max(which.Limit, 1) || got.Skipped > 0 && to != shortShelf) {
		x.failf("%d messages match %+v in %s, and the outcome is %+v", len(matches), which, from, got)
	}
	for _, one := range matches {
		n := numberOf(one)
		x.places[n] = []string{from, to}
		if answered && got.Done == len(matches) {
			x.places[n] = []string{to}
		}
	}
}

func numberOf(one queue.Seen) int { return number(Got{Delivery: queue.Delivery{Message: one.Message}}) }

// takeStock wants each message in exactly one of its places, and notes which that is.
func (x *shelves) takeStock() {
	found := map[int]string{}
	for _, name := range []string{keyedShelf, shortShelf} {
		counts, _ := x.counts(name)
		for _, state := range []queue.State{queue.StateReady, queue.StateRetrying} {
			seen, err := x.search(name, Query{State: state, Limit: noLimit})
			x.must(err)
			if int64(len(seen)) != counts.CountIn(state) {
				x.failf("%s counts %+v, and shows %d as %v", name, counts, len(seen), state)
			}
			for _, one := range seen {
				n := numberOf(one)
				if found[n] != nowhere || !slices.Contains(x.places[n], name) {
					x.failf("%d is in %s, may be in %q, and was also found in %q", n, name, x.places[n], found[n])
				}
				found[n] = name
			}
		}
	}
	for _, n := range slices.Sorted(maps.Keys(x.places)) {
		if !slices.Contains(x.places[n], found[n]) {
			x.failf("%d is in no queue, and must be in one of %q", n, x.places[n])
		}
		x.places[n] = []string{found[n]}
	}
}
