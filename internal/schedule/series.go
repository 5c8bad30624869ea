package schedule

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/cairnmq/cairnmq/internal/schedule/recurrence"
	"github.com/cairnmq/cairnmq/store"
)

const (
	// MaxMadeUp is the most runs that a series makes up for in a row under the policy "all".
	// If it has missed more, those are the oldest ones and the latest.
	MaxMadeUp = 1000
	// SkipGrace is how late a run may be under the policy "skip" before it counts as missed.
	// A time that passed while the broker was down or the series paused is missed however recent it is.
	SkipGrace = time.Minute
)

// A paused series waits in its usual place until its time comes. Then it is parked
// at one of two times that never come, so that it does not hold up the release of others.
const (
	parkedByBroker   = store.Never - 1
	parkedByOperator = store.Never
)

// Pause says why a series does not run.
type Pause byte

// The numbers are stored.
const (
	NotPaused Pause = iota
	PausedByOperator
	// PausedForPermission lasts while the last publisher lacks the right to publish the message.
	PausedForPermission
	PausedForAlarm
)

var pauseNames = [...]string{"", "operator", "permission", "alarm"}

// String returns the reason in one word, which is empty for NotPaused.
func (p Pause) String() string { return pauseNames[p] }

// Publisher is whose rights a series runs with. ClientID is that of an MQTT client, or empty.
type Publisher struct{ User, ClientID string }

// Series is the state of a message that recurs. Its methods return changed copies.
type Series struct {
	Rule recurrence.Rule
	// Next is the nominal time of the next run. It may have passed.
	Next   int64
	Paused Pause
	// Runs counts all runs, and Unroutable those of them that had no route.
	Runs, Unroutable int64
	Publisher        Publisher

	// movedFrom is the nominal time that Next stands in for, or 0 if the run has not been moved.
	movedFrom int64
	// resumedAt is when the last pause ended.
	resumedAt int64
	// madeUp counts the runs in a row after which another was due already.
	madeUp int64
}

// place returns the time to store the series under. That is never in the past, where it would overtake what is due.
func (s *Series) place(now int64) int64 {
	switch {
	case s.Next > now || s.Paused == NotPaused:
		return max(s.Next, now)
	case s.Paused == PausedByOperator:
		return parkedByOperator
	default:
		return parkedByBroker
	}
}

// Turn is what a series does when its time has come.
type Turn struct {
	// Runs is false if the policy "skip" leaves the run out. At is its nominal time.
	Runs bool
	At   int64
	// Missed is true if one or more nominal times pass without a run.
	Missed bool
	// After is the series from then on, or nil if it has ended. The run is not counted in it yet.
	After *Series
}

// TakeTurn is for a series whose Next has come, in a broker that has been running since upSince.
func (s Series) TakeTurn(now, upSince int64) Turn {
	turn, policy := Turn{Runs: true, At: s.Next}, s.Rule.Missed()
	next, goesOn := s.Rule.Next(max(s.Next, s.movedFrom))
	if goesOn && next <= now && (policy != recurrence.MissedAll || s.madeUp+1 >= MaxMadeUp) {
		turn.At, _ = s.Rule.Latest(now) // next is one, so there is a latest
		turn.Missed = true
		next, goesOn = s.Rule.Next(turn.At)
	}
	if policy == recurrence.MissedSkip && turn.At < max(upSince, s.resumedAt, now-int64(SkipGrace)) {
		turn.Runs, turn.Missed = false, true
	}
	if goesOn {
		s.Next, s.movedFrom, s.madeUp = next, 0, s.madeUp+1
		if next > now {
			s.madeUp = 0
		}
		turn.After = &s
	}
	return turn
}

// Resumed ends any pause.
func (s Series) Resumed(now int64) *Series {
	if s.Paused != NotPaused {
		s.Paused, s.resumedAt = NotPaused, now
	}
	return &s
}

// PausedFor begins a pause, or gives one another reason. An operator's keeps its own.
func (s Series) PausedFor(reason Pause) *Series {
	if s.Paused != PausedByOperator {
		s.Paused = reason
	}
	return &s
}

// rechecked ends a pause that the broker began. It begins another if there is still cause when the series is due.
func (s Series) rechecked(now int64) *Series {
	if s.Paused == PausedByOperator {
		return &s
	}
	return s.Resumed(now)
}

// Moved gives the next run another time. The runs after it keep theirs, unless it is moved past them.
func (s Series) Moved(to, now int64) *Series {
	if s.movedFrom == 0 {
		s.movedFrom = s.Next
	}
	s.Next = max(to, now)
	return s.rechecked(now)
}

// Counted includes one more run in the counts.
func (s Series) Counted(routed bool) *Series {
	s.Runs++
	if !routed {
		s.Unroutable++
	}
	return &s
}

// redeclared returns the series after a publish of a new one under its name, or nil if that has ended it.
// The counts and an operator's pause go on, so that a service which declares its series at each start undoes nothing.
func (s Series) redeclared(as *Series, now int64) *Series {
	if as.Rule.SameTimes(s.Rule) {
		s.Rule = as.Rule.Continuing(s.Rule)
		if until := s.Rule.Until(); until != 0 && s.Next > until && s.movedFrom == 0 {
			return nil
		}
	} else {
		s.Rule, s.Next, s.movedFrom, s.madeUp = as.Rule, as.Next, 0, 0
	}
	s.Publisher = as.Publisher
	return s.rechecked(now)
}

// encode returns the stored form, which is empty for nil.
func (s *Series) encode() string {
	if s == nil {
		return ""
	}
	encoded := s.Rule.Append(make([]byte, 0, 128))
	user := s.Publisher.User
	for _, n := range [...]int64{s.Next, int64(s.Paused), s.Runs, s.Unroutable, s.movedFrom, s.resumedAt, s.madeUp, int64(len(user))} {
		encoded = binary.AppendUvarint(encoded, uint64(n))
	}
	return string(append(append(encoded, user...), s.Publisher.ClientID...))
}

var errDamaged = errors.New("a stored name or series is damaged")

func decodeSeries(encoded string) (*Series, error) {
	if encoded == "" {
		return nil, nil
	}
	rule, rest, err := recurrence.Decode(encoded)
	if err != nil {
		return nil, err
	}
	s := &Series{Rule: rule}
	var paused, userSize int64
	for _, field := range [...]*int64{&s.Next, &paused, &s.Runs, &s.Unroutable, &s.movedFrom, &s.resumedAt, &s.madeUp, &userSize} {
		n, size := binary.Uvarint([]byte(rest[:min(len(rest), binary.MaxVarintLen64)]))
		if size <= 0 || n > store.Never {
			return nil, errDamaged
		}
		*field, rest = int64(n), rest[size:]
	}
	if paused >= int64(len(pauseNames)) || userSize > int64(len(rest)) {
		return nil, errDamaged
	}
	s.Paused, s.Publisher = Pause(paused), Publisher{rest[:userSize], rest[userSize:]}
	return s, nil
}
