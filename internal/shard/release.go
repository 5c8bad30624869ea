package shard

import (
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
)

func (b *Batch) schedule(m message.Message, at *Exchange, due int64) schedule.ID {
	v := b.vhost
	id := v.schedule.Add(m, at.Name, due)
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
	r := &releaser{batch: v.NewBatch()}
	again, err := v.schedule.ReleaseDue(r)
	switch {
	case err != nil:
		s.store.Fail(fmt.Errorf("reading the scheduled messages of vhost '%s': %w", v.name, err))
	case again == 0:
		v.releaseTask.Wake()
	default:
		v.releaseTask.WakeAt(again)
	}
	v.reportUnroutable(r.unroutable)
}

// releaser is a Batch as a schedule.Releaser.
type releaser struct {
	batch      *Batch
	unroutable []schedule.Waiting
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
	return !r.batch.Spent()
}

// release routes a message that has left the schedule, and reports whether it had somewhere to go.
func (b *Batch) release(w schedule.Waiting) (routed bool) {
	v := b.vhost
	v.counters.released.Add(1)
	if v.shard.onRelease != nil && w.ID.Due <= b.now {
		v.shard.onRelease(time.Duration(b.now - w.ID.Due))
	}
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
