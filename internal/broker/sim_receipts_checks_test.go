package broker

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cairnmq/cairnmq/queue"
)

// stateInFlight stands beside the states that a queue can browse by itself.
const stateInFlight = queue.StateStranded + 1

// shown returns the numbers of the messages that the courier's queue has in a state.
func (c *courier) shown(state queue.State) (numbers []int) {
	if state == stateInFlight {
		for query := (Query{Limit: noLimit}); ; {
			page, err := c.Backlog.BrowseUnacked(c.t.Context(), c.name, query, func(func(Unsettled)) {})
			c.must(err)
			for _, item := range page.Items {
				numbers = append(numbers, numberOf(item.Seen))
			}
			if page.Next == nil {
				return slices.Sorted(slices.Values(numbers))
			}
			query.After = page.Next
		}
	}
	seen, err := c.search(c.name, Query{State: state, Limit: noLimit})
	c.must(err)
	for _, one := range seen {
		numbers = append(numbers, numberOf(one))
	}
	return slices.Sorted(slices.Values(numbers))
}

// compare needs the broker at rest. The queue may choose when a spent message becomes a dead letter, and nothing else.
func (c *courier) compare() {
	letters, err := c.search(c.dead, Query{Limit: noLimit})
	c.must(err)
	for _, letter := range letters {
		n := numberOf(letter)
		if p := c.parcels[n]; p != nil && c.isSpent(p) {
			delete(c.parcels, n)
			c.letters[n] = p.receives
		}
	}
	if len(letters) != len(c.letters) {
		c.failf("%s has %d letters, and should have %v", c.dead, len(letters), c.letters)
	}
	maps.DeleteFunc(c.parcels, func(_ int, p *parcel) bool {
		return c.expires && !c.inFlight(p) && p.due+int64(simRetention) <= c.now()
	})
	want := map[queue.State][]int{}
	for _, n := range c.numbers() {
		state := queue.StateReady
		switch p := c.parcels[n]; {
		case c.inFlight(p):
			state = stateInFlight
		case p.due > c.now():
			state = queue.StateRetrying
		}
		want[state] = append(want[state], n)
	}
	for _, state := range []queue.State{queue.StateReady, stateInFlight, queue.StateRetrying} {
		if got := c.shown(state); !slices.Equal(got, want[state]) {
			c.failf("%s shows %v as %v, and should show %v", c.name, got, state, want[state])
		}
	}
	counts, _ := c.counts(c.name)
	if counts != (queue.Counts{Ready: int64(len(want[queue.StateReady])), Unacked: int64(len(want[stateInFlight])), Delayed: int64(len(want[queue.StateRetrying]))}) {
		c.failf("%s counts %+v, and has %v", c.name, counts, want)
	}
}

// finish checks that each letter's count goes on. It deletes both queues with messages in flight, which must leave no record.
func (c *courier) finish() {
	for len(c.letters) > 0 {
		got, err := c.Visibility.Receive(c.t.Context(), c.dead, ReceiveCall{Max: 10, Visibility: time.Hour, Wait: time.Minute})
		c.must(err)
		var handles []string
		for _, one := range got {
			n, _ := strconv.Atoi(idOf(one.Message))
			if receives, known := c.letters[n]; !known || one.Receives != receives+1 {
				c.failf("the letter %d comes as receive %d, and those left are %v", n, one.Receives, c.letters)
			}
			delete(c.letters, n)
			handles = append(handles, one.Handle)
		}
		if len(got) == 0 {
			c.failf("never delivered: %v", c.letters)
		}
		_, err = c.Visibility.Delete(c.dead, handles)
		c.must(err)
	}
	for _, name := range []string{c.name, c.dead} {
		_, err := c.Topology.DeleteQueue(name, false, false)
		c.must(err)
	}
}
