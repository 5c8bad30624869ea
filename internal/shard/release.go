package shard

import (
	"context"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
)

func (b *Batch) schedule(m message.Message, at *Exchange, due int64) schedule.ID {
	v := b.vhost
	id := v.schedule.Add(m, at.Name, v.hasQueueFor(at, m), due)
	v.releaseTask.WakeAt(due)
	v.counters.scheduled.Add(1)
	return id
}

// releaseDue is the schedule's work in the background. It routes one slice, so
// that a million messages due at once take turns with live traffic.
func (v *VHost) releaseDue() {
	s := v.shard
	if s.store.WaitForRoom() != nil {
		return
	}
	r, started := &releaser{batch: v.NewBatch(), permits: v.newPermits()}, time.Now()
	again, err := v.schedule.ReleaseDue(r)
	switch {
	case err != nil:
		v.failSchedule(err)
	case again == 0:
		r.rest(started)
		v.releaseTask.Wake()
	default:
		v.releaseTask.WakeAt(again)
	}
	v.reportUnroutable(r.unroutable)
	v.reportUnroutableRuns(r.unroutableRuns)
}

// releaser is a Batch as a schedule.Releaser.
type releaser struct {
	batch      *Batch
	permits    *permits
	unroutable []schedule.Waiting
	// unroutableRuns are the series whose runs had no route.
	unroutableRuns []schedule.Waiting
	runs           int
}

// rest follows a slice that has left more due. A backlog of delays comes to an end, but series can fall due
// faster than any machine runs them, for ever. Each run also rewrites several small records, which makes commits
// long and keeps compactions busy. So a backlog of runs goes one slice to a commit, and leaves half the time to others.
func (r *releaser) rest(sliceBegan time.Time) {
	const manyRuns, longestRest = 512, 20 * time.Millisecond
	s := r.batch.vhost.shard
	if r.runs < manyRuns || s.store.Sync() != nil {
		return
	}
	time.Sleep(min(time.Since(sliceBegan), longestRest))
	if flushed := s.store.Congested(); flushed != nil {
		_ = awaitEvent(context.Background(), s, flushed) // the next slice finds that the store has halted
	}
}

func (r *releaser) Enter() (now int64) {
	r.batch.Enter()
	return r.batch.now
}

func (r *releaser) Leave() { r.batch.End() }

func (r *releaser) Release(w schedule.Waiting) (more bool) {
	if !r.batch.release(w) {
		r.unroutable = append(r.unroutable, w)
	}
	return r.hasRoom()
}

// hasRoom lets a slice go on in a full epoch, since what it gave back would have to wait for a commit, and be read again.
func (r *releaser) hasRoom() bool {
	s := r.batch.vhost.shard
	return r.batch.work < s.gate.budget && !s.store.Overfull()
}

func (r *releaser) Prepare(w schedule.Waiting) { r.permits.prepare(w) }

func (r *releaser) Run(w schedule.Waiting) (more bool) {
	r.runs++
	if _, unroutable := r.batch.takeTurn(w, r.permits.allow(w, r.batch.vhost.keysMatter)); unroutable {
		r.unroutableRuns = append(r.unroutableRuns, w)
	}
	return r.hasRoom()
}

func (v *VHost) noteLateness(due, now int64) {
	if v.shard.onRelease != nil && due <= now {
		v.shard.onRelease(time.Duration(now - due))
	}
}

// release routes a message that has left the schedule, and reports whether it had somewhere to go.
func (b *Batch) release(w schedule.Waiting) (routed bool) {
	v := b.vhost
	v.counters.released.Add(1)
	v.noteLateness(w.ID.Due, b.now)
	x, err := v.exchanges.Lookup(w.Exchange)
	if err != nil {
		return false
	}
	// Its publisher was confirmed long ago, so it insists, and no queue refuses it.
	result, _ := b.dispatch(x, w.Message, origin{insist: true})
	return result.Routed
}

func (v *VHost) reportUnroutable(dropped []schedule.Waiting) {
	if len(dropped) == 0 {
		return
	}
	v.counters.releasedUnroutable.Add(int64(len(dropped)))
	first := dropped[0]
	v.shard.log.Warn().Str("vhost", v.name).Int("count", len(dropped)).Str("exchange", first.Exchange).
		Str("routing_key", first.Message.Key()).Str("message_id", first.Message.Properties().Get(message.MessageID)).
		Msg("scheduled messages had no route when due, and were dropped; the first is shown")
}

// reportUnroutableRuns warns at most once a minute, since a series may have no route at every run for years.
func (v *VHost) reportUnroutableRuns(series []schedule.Waiting) {
	if len(series) == 0 {
		return
	}
	now := v.shard.now()
	if now < v.quietUntil {
		return
	}
	v.quietUntil = now + int64(time.Minute)
	first := series[0]
	v.shard.log.Warn().Str("vhost", v.name).Int("count", len(series)).Str("exchange", first.Exchange).
		Str("routing_key", first.Message.Key()).Str("name", first.Name).
		Msg("runs of recurring messages had no route, and were dropped; the first is shown")
}

// CountOldMessages has the queues' counts include, soon, what was scheduled before the store had its present format.
func (v *VHost) CountOldMessages() {
	if v.schedule.HasUncounted() {
		v.countTask.Wake()
	}
}

func (v *VHost) countOld() {
	more, err := v.schedule.CountOld(func(name string) (exists bool) {
		v.shard.View(func() { exists = v.queues[name] != nil })
		return exists
	})
	switch {
	case err != nil:
		v.failSchedule(err)
	case more:
		v.countTask.Wake()
	}
}
