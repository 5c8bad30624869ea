package harness

import (
	"errors"
	"fmt"
	"time"
)

// History is what clients saw of one queue. Times count from the start of the test.
type History struct {
	// Publishes are by id.
	Publishes  []Publishing
	Deliveries []Arrival
}

// Publishing is one publish in a History.
type Publishing struct {
	// Channel is a number for each channel that has published.
	Channel int
	// Confirmed is 0 if it never was: the message may or may not have been taken.
	Sent, Confirmed, Delay time.Duration
}

// Arrival is one delivery in a History.
type Arrival struct {
	ID          int
	At          time.Duration
	Redelivered bool
}

// Check holds a history to a linearizable first-in, first-out queue that delivers at least once.
// There was one active consumer at a time, so the order of first deliveries is the queue's order,
// and no search is needed: that order must agree with each channel's, and with real time.
func (h *History) Check() error {
	var faults []error
	fault := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	seen, lastOf := map[int]bool{}, map[int]int{}
	latest := -1 // of the undelayed messages delivered so far, the one that was sent last
	for _, d := range h.Deliveries {
		if d.ID < 0 || d.ID >= len(h.Publishes) {
			fault("message %d was never sent", d.ID)
			continue
		}
		p := h.Publishes[d.ID]
		last, hasLast := lastOf[p.Channel]
		switch {
		case d.At < p.Sent+p.Delay:
			fault("message %d came %v early", d.ID, p.Sent+p.Delay-d.At)
		case seen[d.ID] && !d.Redelivered:
			fault("message %d came again as new", d.ID)
		case seen[d.ID] || p.Delay > 0:
		case hasLast && last > d.ID:
			fault("message %d came after %d, which its channel sent later", d.ID, last)
		case latest >= 0 && p.Confirmed > 0 && p.Confirmed < h.Publishes[latest].Sent:
			fault("message %d came after %d, which was sent after its confirm", d.ID, latest)
		default:
			lastOf[p.Channel] = d.ID
			if latest < 0 || p.Sent > h.Publishes[latest].Sent {
				latest = d.ID
			}
		}
		seen[d.ID] = true
	}
	for id, p := range h.Publishes {
		if p.Confirmed > 0 && !seen[id] {
			fault("message %d was confirmed, and is lost", id)
		}
	}
	return summarise(faults)
}

func summarise(faults []error) error {
	if len(faults) == 0 {
		return nil
	}
	// Only the last faults are shown, because the lost messages are at the end of the list.
	return fmt.Errorf("%d faults, among them:\n%w", len(faults), errors.Join(faults[max(len(faults)-10, 0):]...))
}
