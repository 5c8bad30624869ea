package shard

import (
	"cmp"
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
func (b Backlog) Replay(ctx context.Context, name string, which Replay) (result Replayed, err error) {
	s, err := b.startScan(name, queue.Front, true)
	if err != nil {
		return result, err
	}
	r := replayer{Replay: which, scan: s, byPosition: which.Positions != nil}
	r.Positions = slices.Compact(slices.SortedFunc(slices.Values(which.Positions), queue.Position.Compare))
	if r.skipAhead() {
		err = s.run(ctx, r.visit)
	}
	if !r.atLimit() {
		r.skip(Skip{Cause: SkipNotFound}, len(r.Positions))
	}
	return r.Replayed, cmp.Or(b.actor.vhost.shard.store.Sync(), err)
}

type replayer struct {
	Replay
	Replayed
	scan       scan
	byPosition bool
}

func (r *replayer) atLimit() bool { return r.Limit > 0 && r.Moved == r.Limit }

// skipAhead takes the scan to the next message that was named, and reports false if there is none.
func (r *replayer) skipAhead() bool {
	r.passOver(r.scan.At)
	if len(r.Positions) > 0 {
		r.scan.At = r.Positions[0]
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
	source := r.scan.engine
	defer source.of.driver.Wake()
	for _, one := range seen {
		if r.byPosition {
			r.passOver(one.Position)
			if len(r.Positions) == 0 || r.Positions[0] != one.Position {
				continue
			}
			r.Positions = r.Positions[1:]
		}
		death, died := dlx.LastDeath(one.Message)
		if r.Reason != "" && death.Reason != r.Reason {
			continue
		}
		if !died {
			r.skip(Skip{Cause: SkipNotDeadLetter}, 1)
		} else if cause := moveBack(source, one, death, now); cause != "" {
			r.skip(Skip{cause, death.Queue}, 1)
		} else {
			r.Moved++
		}
		if r.atLimit() {
			return false
		}
	}
	return r.skipAhead()
}

// moveBack moves a letter to the queue where it died, or says why it cannot. With the gate held exclusively, that queue needs no lock.
func moveBack(source *queueEngine, letter queue.Seen, death dlx.Death, now int64) SkipCause {
	q := source.of.vhost.queues[death.Queue]
	if q == nil {
		return SkipQueueMissing
	}
	target, ok := q.engine.(*queueEngine)
	if !ok {
		return SkipQueueIsStream
	}
	if !target.Readmit(dlx.Revive(letter.Message, death), now) {
		return SkipQueueFull
	}
	source.Remove(letter)
	q.driver.Wake()
	return ""
}
