package tests

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// history is what clients saw of one queue. Times count from the start of the test.
type history struct {
	// publishes are by id.
	publishes  []publishing
	deliveries []arrival
}

type publishing struct {
	// channel is a number for each channel that has published.
	channel int
	// confirmed is 0 if it never was: the message may or may not have been taken.
	sent, confirmed, delay time.Duration
}

type arrival struct {
	id          int
	at          time.Duration
	redelivered bool
}

// check holds a history to a linearizable first-in, first-out queue that delivers at least once.
// There was one active consumer at a time, so the order of first deliveries is the queue's order,
// and no search is needed: that order must agree with each channel's, and with real time.
func (h *history) check() error {
	var faults []error
	fault := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	seen, lastOf := map[int]bool{}, map[int]int{}
	latest := -1 // of the undelayed messages delivered so far, the one that was sent last
	for _, d := range h.deliveries {
		if d.id < 0 || d.id >= len(h.publishes) {
			fault("message %d was never sent", d.id)
			continue
		}
		p := h.publishes[d.id]
		last, hasLast := lastOf[p.channel]
		switch {
		case d.at < p.sent+p.delay:
			fault("message %d came %v early", d.id, p.sent+p.delay-d.at)
		case seen[d.id] && !d.redelivered:
			fault("message %d came again as new", d.id)
		case seen[d.id] || p.delay > 0:
		case hasLast && last > d.id:
			fault("message %d came after %d, which its channel sent later", d.id, last)
		case latest >= 0 && p.confirmed > 0 && p.confirmed < h.publishes[latest].sent:
			fault("message %d came after %d, which was sent after its confirm", d.id, latest)
		default:
			if lastOf[p.channel] = d.id; latest < 0 || p.sent > h.publishes[latest].sent {
				latest = d.id
			}
		}
		seen[d.id] = true
	}
	for id, p := range h.publishes {
		if p.confirmed > 0 && !seen[id] {
			fault("message %d was confirmed, and is lost", id)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	// The last are shown, since those are the losses.
	return fmt.Errorf("%d faults, among them:\n%w", len(faults), errors.Join(faults[max(len(faults)-10, 0):]...))
}

func TestTheCheckerOfHistoriesFindsEachKindOfFault(t *testing.T) {
	sent := []publishing{{1, 10, 20, 0}, {1, 11, 20, 0}, {2, 12, 25, 0}, {2, 30, 0, 0}, {3, 5, 6, 100}}
	inOrder := func(ids ...int) (deliveries []arrival) {
		for i, id := range ids {
			deliveries = append(deliveries, arrival{id, 200, slices.Contains(ids[:i], id)})
		}
		return deliveries
	}
	for _, sound := range [][]int{{0, 1, 2, 3, 4}, {2, 4, 0, 1}, {0, 1, 0, 1, 2, 4}} {
		must(t, (&history{sent, inOrder(sound...)}).check())
	}
	for want, deliveries := range map[string][]arrival{
		"is lost":           inOrder(0, 2, 4),
		"never sent":        inOrder(0, 1, 2, 4, 9),
		"its channel":       inOrder(1, 0, 2, 4),
		"after its confirm": inOrder(0, 2, 3, 1, 4),
		"came again as new": append(inOrder(0, 1, 2, 4), arrival{1, 300, false}),
		"came 1ns early":    append(inOrder(0, 1, 2), arrival{4, 104, false}),
	} {
		if err := (&history{sent, deliveries}).check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
