package shovel

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/broker"
)

// State is what a shovel is doing.
type State string

// The states. All but the first and the last have RabbitMQ's names.
const (
	Stopped  State = "stopped"
	Starting State = "starting"
	Running  State = "running"
	// Terminated has failed, and tries again unless its Reason says otherwise.
	Terminated State = "terminated"
	// Blocked is connected, and its target takes no messages.
	Blocked State = "blocked"
)

// Status is a shovel at one moment. Only its Value has passwords.
type Status struct {
	broker.Shovel
	State State
	// Since is when it was last started, connected or failed.
	Since  time.Time
	Reason string
	// Forwarded counts what the target has confirmed since the shovel or the broker started.
	Forwarded int64
	// Remaining is how many more it forwards before it deletes itself, or negative if it does not.
	Remaining int64
}

func (r *runner) status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Status{r.stored, r.state, r.since, r.reason, r.forwarded.Load(), r.remaining.Load()}
	if s.State == Running && r.blocked.Load() {
		s.State = Blocked
	}
	return s
}

// setState logs only news, since a shovel may fail in the same way for days.
func (r *runner) setState(state State, reason string) (isNews bool) {
	r.mu.Lock()
	isNews = state != r.state || reason != r.reason
	if isNews {
		r.state, r.reason, r.since = state, reason, time.Now()
	}
	r.mu.Unlock()
	if isNews && state == Running {
		r.log.Info().Msg("a shovel is running")
	} else if isNews {
		r.log.Warn().Str("reason", reason).Msg("a shovel has failed")
	}
	return isNews
}
