package queue

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// State is what a message in a queue is waiting for.
type State byte

// The states.
const (
	// StateReady waits for a consumer.
	StateReady State = iota
	// StateRetrying waits for the end of its back-off, or of its delay.
	StateRetrying
	// StateHeld waits for room in the queue.
	StateHeld
	// StateStranded is a dead letter that waits for a route.
	StateStranded
)

var stateNames = [...]string{"ready", "retrying", "held", "stranded"}

func (s State) String() string { return stateNames[s] }

// ParseState reads what State.String returned, and reports false for any other text.
func ParseState(text string) (State, bool) {
	for state, name := range stateNames {
		if name == text {
			return State(state), true
		}
	}
	return 0, false
}

// retryingLane stands for the timeline of retries in a Position. No lane has this number.
const retryingLane = strandedLane + 1

// Position is where a message stands in its queue, and so names it until it changes its state or is parked.
type Position struct {
	lane uint16
	// line is 0 unless the message is parked. For a waiting retry it is the due time.
	line     uint64
	sequence uint64
}

func (p Position) String() string {
	if p.line != 0 {
		return fmt.Sprintf("%d-%d-%d", p.lane, p.line, p.sequence)
	}
	return fmt.Sprintf("%d-%d", p.lane, p.sequence)
}

// ParsePosition reads what Position.String returned.
func ParsePosition(text string) (p Position, err error) {
	if strings.Count(text, "-") == 2 {
		_, err = fmt.Sscanf(text, "%d-%d-%d", &p.lane, &p.line, &p.sequence)
	} else {
		_, err = fmt.Sscanf(text, "%d-%d", &p.lane, &p.sequence)
	}
	if err != nil || p.String() != text || max(p.line, p.sequence) > math.MaxInt64 {
		return Position{}, fault.Precondition.Errorf("%q is not the id of a queued message", text)
	}
	return p, nil
}

// Compare orders positions as their messages would be delivered, except that parked ones come last
// in their priority, key by key.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(other.lane, p.lane), cmp.Compare(p.line, other.line), cmp.Compare(p.sequence, other.sequence))
}
