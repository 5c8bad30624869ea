package shard

// Deleting, moving, retrying and replaying are one job with four actions. For each run of messages it
//
//  1. applies the filter and prepares the matches, outside the gate,
//  2. waits for its rate, for the disk and for an alarm to clear, and
//  3. in as many holds as their budget needs, checks that each is still there and acts on it.
//
// All that is done to one message is done in one hold, so a crash finds it in exactly one place.
// Nothing about the job itself is stored, and nothing is left to undo when it ends early.

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// pick is a message that a job has selected.
type pick struct {
	*queue.Seen
	// index is its place in its run.
	index int
	// moved is the form in which it is to arrive, and toQueue the name of its queue unless it is to be routed.
	moved   message.Message
	toQueue string
}

// job is one call of Delete, Move, Retry or Replay.
type job struct {
	Selection
	Outcome
	scan  scan
	batch *Batch
	// mover is nil unless the action adds messages to other queues.
	mover *mover
	// act does the action on a message that is queue.Present, or says why it cannot. Unless
	// the gate is held exclusively, for a mover, the source queue is locked.
	act func(one *pick) Skip
	// lastTurn is the time of the last hold, and nextTurn when the rate allows the next.
	lastTurn, nextTurn int64
	// holdsUp is set if the last hold left the source waiting to read.
	holdsUp bool
}

// Delete removes messages from a queue, without dead-lettering them. Like its
// siblings it returns when all that it did is on disk, also if it ends with an error.
func (b Backlog) Delete(ctx context.Context, name string, which Selection) (Outcome, error) {
	j, err := b.startJob(name, which, nil)
	if err != nil {
		return Outcome{}, err
	}
	j.act = func(one *pick) Skip {
		if !j.DryRun {
			j.scan.engine.Remove(j.scan.Iterator, one.Seen)
		}
		return Skip{}
	}
	return j.run(ctx, "messages.delete", name)
}

// Retry ends the wait of retries, which become ready as if they had fallen due. The state must be queue.StateRetrying.
func (b Backlog) Retry(ctx context.Context, name string, which Selection) (Outcome, error) {
	if which.State != queue.StateRetrying {
		return Outcome{}, fault.Precondition.Errorf("only messages in the state 'retrying' can be retried now, not those that are '%v'", which.State)
	}
	j, err := b.startJob(name, which, nil)
	if err != nil {
		return Outcome{}, err
	}
	j.act = func(one *pick) Skip {
		if !j.DryRun {
			j.scan.engine.Hurry(j.scan.Iterator, one.Seen, j.batch.now)
		}
		return Skip{}
	}
	return j.run(ctx, "messages.retry", name)
}

// startJob needs the right to read the queue, and to write to an exchange unless that is nil.
func (b Backlog) startJob(name string, which Selection, exchange *string) (*job, error) {
	if which.Positions != nil {
		which.Positions = slices.Clone(which.Positions)
		slices.SortFunc(which.Positions, queue.Position.Compare)
		which.Positions = slices.Compact(which.Positions)
	}
	// A named message that the filter leaves out must be seen, or it would count as not found.
	lettersOnly := which.Filter.DeadLettered && which.Positions == nil
	s, err := b.startScan(name, queue.Walk{State: which.State, Only: which.Positions, DeadLettersOnly: lettersOnly, ToChange: true}, exchange)
	return &job{Selection: which, Outcome: Outcome{Total: int(s.total)}, scan: s, batch: b.actor.NewBatch()}, err
}

func (j *job) run(ctx context.Context, action, queueName string) (Outcome, error) {
	if !j.DryRun { // before the work, which a crash may cut short
		j.batch.actor.record(action, queueName, j.describe())
	}
	j.report()
	store := j.batch.vhost.shard.store
	// Some messages must not be delivered before their commit, such as the run of a series, and a move must not let them be.
	if err := store.Sync(); err != nil {
		return j.Outcome, err
	}
	err := j.scan.run(ctx, func(run []queue.Seen, now int64) (bool, error) {
		err := j.visit(ctx, run, now)
		j.report()
		return !j.atLimit(), err
	})
	if err == nil && !j.atLimit() {
		j.skip(Skip{Cause: SkipNotFound}, max(len(j.Positions)-j.Scanned, 0))
	}
	return j.Outcome, cmp.Or(store.Sync(), err)
}

func (j *job) report() {
	if j.Progress != nil {
		soFar := j.Outcome
		soFar.Skips = maps.Clone(soFar.Skips)
		j.Progress(soFar)
	}
}

func (j *job) atLimit() bool { return j.left() <= 0 }

// left returns how many more messages the job may act on.
func (j *job) left() int {
	limit := cmp.Or(j.Limit, math.MaxInt)
	if j.State == queue.StateStranded {
		// A scan that starts over also finds the letters that have come since, and that must have an end.
		limit = min(limit, max(j.Total, 1))
	}
	return limit - j.Done
}

func (j *job) visit(ctx context.Context, run []queue.Seen, now int64) error {
	if j.scan.StartedOver {
		j.startOver()
	}
	var picks []pick
	for i := range run {
		if j.Filter.Matches(run[i].Message, run[i].EnteredAt, now) {
			picks = append(slices.Grow(picks, len(run)-i), pick{Seen: &run[i], index: i})
		}
	}
	if j.mover != nil {
		j.mover.prepare(picks)
	}
	before := j.Scanned
	for stale := false; len(picks) > 0; {
		j.Scanned = before + picks[0].index
		if stale || j.atLimit() {
			return nil
		}
		err := j.awaitTurn(ctx)
		if err == nil {
			picks, stale, err = j.hold(picks)
		}
		if err != nil {
			return err
		}
	}
	j.Scanned = before + len(run)
	return nil
}

// startOver forgets all but what has been removed, since the scan will come to the rest again.
func (j *job) startOver() {
	j.scan.StartedOver = false
	if j.DryRun {
		j.Done = 0
	}
	if j.DryRun && j.mover != nil {
		clear(j.mover.planned)
		clear(j.mover.full)
	}
	j.Scanned, j.Skipped, j.Skips = j.Done, 0, nil
}
