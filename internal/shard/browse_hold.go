package shard

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/cairnmq/cairnmq/queue"
)

const (
	// pickCost is the work of checking and removing one message.
	pickCost = 3
	// rateTick is how much of its rate a job may use at once, and the longest that it sleeps without a look at the clock.
	rateTick = 20 * time.Millisecond
)

// hold acts on as many picks as one hold and the rate allow, and returns the rest.
// Those are stale if the scan has gone back, to come to them again.
func (j *job) hold(picks []pick) (rest []pick, stale bool, err error) {
	b, source := j.batch, j.scan.engine
	if j.mover != nil {
		b.enterExclusively()
		defer b.endExclusively()
		err = j.mover.findTarget()
	} else {
		b.Enter()
		defer b.End()
	}
	if err := cmp.Or(j.scan.check(), err); err != nil {
		return nil, false, err
	}
	b.Lock(&source.of.driver)
	if j.mover != nil {
		source.of.driver.Unlock() // The gate guards it, and it may be a destination too.
	} else {
		defer source.of.driver.Unlock()
	}
	before, allowance := j.Done, j.allowance()
	for more := true; more && len(picks) > 0; more = j.Done-before < allowance && !b.Spent() {
		b.work += pickCost
		presence := source.Check(j.scan.Iterator, picks[0].Seen, b.now)
		if presence == queue.StepAgain {
			stale = true
			break
		}
		j.actOn(&picks[0], presence)
		picks = picks[1:]
	}
	j.chargeRate(j.Done-before, b.now)
	j.holdsUp = j.Done > before && source.HoldsUp(j.scan.Iterator)
	return picks, stale, nil
}

func (j *job) actOn(one *pick, presence queue.Presence) {
	if presence == queue.Gone {
		if j.Positions != nil {
			j.skip(Skip{Cause: SkipNotFound}, 1)
		}
		return
	}
	why := j.act(one)
	if why.Cause != "" {
		j.skip(why, 1)
	} else {
		j.Done++
	}
}

// enterExclusively opens a batch that nobody else works beside. It may so look into
// several queues, and then change them, without any of them changing in between.
func (b *Batch) enterExclusively() {
	s := b.vhost.shard
	b.hold = s.gate.enterExclusive()
	b.open, b.now = true, s.now()
}

// endExclusively is End for such a batch.
func (b *Batch) endExclusively() {
	work := b.finish()
	b.vhost.shard.gate.leaveExclusive(b.hold, work)
	b.flush()
}

// allowance returns how many messages the next hold may act on.
func (j *job) allowance() int {
	if j.Rate == 0 || j.DryRun {
		return j.left()
	}
	return min(j.left(), int(min(max(j.Rate*rateTick.Seconds(), 1), DefaultBudget)))
}

func (j *job) chargeRate(done int, now int64) {
	if j.Rate == 0 {
		return
	}
	// A turn that comes a little late is made up for. After a longer pause, the rate starts afresh.
	if now-j.nextTurn > int64(rateTick) || now < j.lastTurn {
		j.nextTurn = now
	}
	j.lastTurn = now
	j.nextTurn += int64(min(float64(done)/j.Rate*float64(time.Second), math.MaxInt64/4))
}

// awaitTurn comes before each hold.
func (j *job) awaitTurn(ctx context.Context) error {
	if j.DryRun {
		return ctx.Err()
	}
	for _, await := range []func(context.Context) error{j.awaitConsumers, j.awaitRate, j.awaitAlarm, j.awaitFlush} {
		if err := await(ctx); err != nil {
			return err
		}
	}
	return cmp.Or(ctx.Err(), j.batch.vhost.shard.store.WaitForRoom())
}

// awaitConsumers lets the source read a page for its consumers, which a steady run of removals would prevent.
func (j *job) awaitConsumers(context.Context) error {
	if !j.holdsUp {
		return nil
	}
	source := j.scan.engine
	driver, s := &source.of.driver, j.batch.vhost.shard
	err := s.store.Sync()
	// The first run to end may have begun before that commit.
	for runs := 0; runs < 2 && j.holdsUp && err == nil; runs++ {
		var wait diskWait
		s.View(func() {
			driver.Lock()
			defer driver.Unlock()
			j.holdsUp = source.HoldsUp(j.scan.Iterator)
			if j.holdsUp {
				driver.Wake()
				wait = driver.waitForDisk()
			}
		})
		if j.holdsUp {
			err = wait.await()
			wait.end()
		}
	}
	return err
}

func (j *job) awaitRate(ctx context.Context) error {
	s := j.batch.vhost.shard
	if now := s.now(); now < j.nextTurn {
		j.report()
	}
	// A step back of the clock ends the wait.
	for now := s.now(); j.lastTurn <= now && now < j.nextTurn; now = s.now() {
		if err := awaitEvent(ctx, s, time.After(min(time.Duration(j.nextTurn-now), rateTick))); err != nil {
			return err
		}
	}
	return nil
}

// awaitAlarm holds a move back as a publisher would be. Until its old copies have been compacted away, it adds to the disk.
func (j *job) awaitAlarm(ctx context.Context) error {
	if j.mover == nil || j.Alarm == nil {
		return nil
	}
	cleared := j.Alarm.Raised()
	if cleared == nil {
		return nil
	}
	j.Paused = true
	j.report()
	err := awaitEvent(ctx, j.batch.vhost.shard, cleared)
	j.Paused = false
	j.report()
	return err
}

// awaitFlush keeps a job from writing faster than the disk takes it, for which all publishers would wait.
func (j *job) awaitFlush(ctx context.Context) error {
	s := j.batch.vhost.shard
	if flushed := s.store.Congested(); flushed != nil {
		return awaitEvent(ctx, s, flushed)
	}
	return nil
}

func awaitEvent[T any](ctx context.Context, s *Shard, event <-chan T) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.store.Halted():
		return s.store.Err()
	}
}
