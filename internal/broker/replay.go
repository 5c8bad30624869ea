package broker

import (
	"context"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/queue"
)

// Replay says which dead letters to send back. The zero Replay picks all.
type Replay struct {
	// Limit, unless 0, is the most to move.
	Limit int
	// Positions, unless nil, are the messages to move.
	Positions []queue.Position
	// Reason, unless empty, is why they last died.
	Reason dlx.Reason
}

// SkipCause is why a Replay left a message where it was.
type SkipCause string

// The causes. The last three are about the queue where the message last died.
const (
	SkipNotFound      SkipCause = "not_found"
	SkipNotDeadLetter SkipCause = "not_dead_letter"
	SkipQueueMissing  SkipCause = "queue_missing"
	SkipQueueIsStream SkipCause = "queue_is_stream"
	SkipQueueFull     SkipCause = "queue_full"
)

// maxSkipKinds bounds the queues that a Replay names: every letter may have died in another.
const maxSkipKinds = 20

// Skip is a cause, and the queue that it is about. That is "" for those past maxSkipKinds.
type Skip struct {
	Cause SkipCause
	Queue string
}

// Replayed is the outcome of a Replay.
type Replayed struct {
	Moved, Skipped int
	// Skips divides Skipped by cause.
	Skips map[Skip]int
}

func (r *Replayed) skip(why Skip, count int) {
	if count == 0 {
		return
	}
	if r.Skips == nil {
		r.Skips = map[Skip]int{}
	}
	if r.Skips[why] == 0 && len(r.Skips) >= maxSkipKinds {
		why.Queue = ""
	}
	why.Queue = strings.Clone(why.Queue) // or it would keep its message in memory
	r.Skips[why] += count
	r.Skipped += count
}

// Replay moves dead letters that are in a queue now, oldest first, back to the
// queues where they last died. Each move is atomic, and all are on disk when it
// returns. Publishing to a queue by its name needs write on the default exchange, and so does this.
func (s *Session) Replay(ctx context.Context, name string, which Replay) (result Replayed, err error) {
	t, err := s.startTour(name, queue.Front, true)
	if err != nil {
		return result, err
	}
	r := replayer{Replay: which, tour: t, byPosition: which.Positions != nil}
	r.Positions = slices.Compact(slices.SortedFunc(slices.Values(which.Positions), queue.Position.Compare))
	if r.skipAhead() {
		err = t.run(ctx, r.visit)
	}
	if !r.atLimit() {
		r.skip(Skip{Cause: SkipNotFound}, len(r.Positions))
	}
	return r.Replayed, firstError(s.vhost.store.Sync(), err)
}

type replayer struct {
	Replay
	Replayed
	tour       tour
	byPosition bool
}

func (r *replayer) atLimit() bool { return r.Limit > 0 && r.Moved == r.Limit }

// skipAhead takes the tour to the next message that was named, and reports false if there is none.
func (r *replayer) skipAhead() bool {
	r.passOver(r.tour.At)
	if len(r.Positions) > 0 {
		r.tour.At = r.Positions[0]
	}
	return !r.byPosition || len(r.Positions) > 0
}

// passOver gives up on the named messages before a position.
func (r *replayer) passOver(position queue.Position) {
	for len(r.Positions) > 0 && r.Positions[0].Compare(position) < 0 {
		r.Positions = r.Positions[1:]
		r.skip(Skip{Cause: SkipNotFound}, 1)
	}
}

func (r *replayer) visit(seen []queue.Seen, now int64) bool {
	source := r.tour.queue
	defer source.task.Wake()
	for _, one := range seen {
		if r.byPosition {
			if r.passOver(one.Position); len(r.Positions) == 0 || r.Positions[0] != one.Position {
				continue
			}
			r.Positions = r.Positions[1:]
		}
		death, died := dlx.LastDeath(one.Message)
		if r.Reason != "" && death.Reason != r.Reason {
			continue
		}
		// With the gate held exclusively, the target needs no lock.
		switch target := source.vhost.queues[death.Queue]; {
		case !died:
			r.skip(Skip{Cause: SkipNotDeadLetter}, 1)
		case target == nil:
			r.skip(Skip{SkipQueueMissing, death.Queue}, 1)
		case target.state == nil:
			r.skip(Skip{SkipQueueIsStream, death.Queue}, 1)
		case !target.state.Readmit(dlx.Revive(one.Message, death), now):
			r.skip(Skip{SkipQueueFull, death.Queue}, 1)
		default:
			source.state.Remove(one)
			target.task.Wake()
			r.Moved++
		}
		if r.atLimit() {
			return false
		}
	}
	return r.skipAhead()
}
