package shard

import (
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/task"
	"github.com/cairnmq/cairnmq/internal/schedule"
)

// A series publishes by itself, long after its client has gone. So at each run it is asked what a
// publisher would be: does the user still have the right, and is no alarm raised? If not, the series
// is paused and parked, and costs nothing while it waits. A task goes over the parked ones whenever
// rights have changed or the alarm has cleared, and puts back those that may run again.

// alarmPoll is how often a vhost that has paused series for an alarm looks whether that has cleared.
const alarmPoll = int64(time.Second)

// resumption is the state of the task that ends the pauses which the broker began.
type resumption struct {
	task *task.Task
	// rights changes whenever anybody's rights do.
	rights atomic.Uint64
	// again has the task start over, from the first parked series.
	again atomic.Bool
	// after is how far it has got, and is its own.
	after schedule.ID
}

// RightsChanged tells a vhost that some rights have changed, in this change.
func (c *Change) RightsChanged(v *VHost) {
	v.resumption.rights.Add(1)
	v.resumeAt(0)
}

// resumeAt has the parked series looked at again: at a time, or with 0 at once.
func (v *VHost) resumeAt(at int64) {
	if v.schedule.Census().Paused == 0 {
		return
	}
	v.resumption.again.Store(true)
	if at == 0 {
		v.resumption.task.Wake()
	} else {
		v.resumption.task.WakeAt(at)
	}
}

// watch sees to it that a message which has just been stored is released.
func (v *VHost) watch(w schedule.Waiting) {
	if w.ID != (schedule.ID{}) && !w.ID.Parked() {
		v.releaseTask.WakeAt(w.ID.Due)
	}
}

// NextRun returns a time before which no series runs, and false if none is to run. The caller must not hold the gate.
func (v *VHost) NextRun() (due int64, found bool) {
	census := v.schedule.Census()
	return v.schedule.NextDue(), census.Series > census.Paused
}

func (s *Shard) alarmed() bool { return s.alarm != nil && s.alarm.Raised() != nil }

// takeTurn runs a series that is due and arms its next run, or pauses it. It returns what then
// waits, which is zero if the series has ended or has changed since it was found, and whether a run had no route.
func (b *Batch) takeTurn(w schedule.Waiting, permitted bool) (after schedule.Waiting, unroutable bool) {
	v, series := b.vhost, w.Series
	b.work++
	if alarmed := v.shard.alarmed(); alarmed || !permitted || series.Paused == schedule.PausedByOperator {
		reason := schedule.PausedForPermission
		if permitted {
			reason = schedule.PausedForAlarm
		}
		// The clock may have stepped back since the series fell due, and it is to be parked all the same.
		after, _ = v.schedule.Update(w, series.PausedFor(reason), max(b.now, series.Next))
		if alarmed {
			v.resumeAt(b.now + alarmPoll)
		}
		return after, false
	}
	turn := series.TakeTurn(b.now, v.upSince)
	routed := turn.Runs && b.isRoutable(w)
	if turn.Runs && turn.After != nil {
		turn.After = turn.After.Counted(routed)
	}
	after, done := v.schedule.Update(w, turn.After, b.now)
	if !done {
		return after, false
	}
	if turn.Missed {
		v.counters.names.missed.Add(1)
	}
	if turn.Runs {
		v.noteLateness(turn.At, b.now)
		b.run(w, turn.At, routed)
	}
	return after, turn.Runs && !routed
}

func (b *Batch) isRoutable(w schedule.Waiting) bool {
	x, err := b.vhost.exchanges.Lookup(w.Exchange)
	return err == nil && b.hasRoute(x, w.Message)
}

// run routes one run of a series, if it has a route.
func (b *Batch) run(w schedule.Waiting, at int64, routed bool) {
	v := b.vhost
	v.counters.names.runs.Add(1)
	if !routed {
		v.counters.names.runsUnroutable.Add(1)
		return
	}
	x, _ := v.exchanges.Lookup(w.Exchange) // it has a route
	b.dispatch(x, schedule.RunOf(w.Message, at), origin{insist: true, run: true})
}

// resumeSeries puts back one slice of the parked series that may run again.
func (v *VHost) resumeSeries() {
	s, r := v.shard, &v.resumption
	if s.alarmed() {
		v.resumeAt(s.now() + alarmPoll)
		return
	}
	if s.store.WaitForRoom() != nil {
		return
	}
	if r.again.Swap(false) {
		r.after = schedule.ID{}
	}
	err := v.schedule.Read(func(reader *schedule.Reader) error {
		var slice []schedule.Waiting
		size, more, rights := 0, false, v.newPermits()
		err := reader.ScanPaused(r.after, func(w schedule.Waiting) bool {
			rights.prepare(w)
			slice, size = append(slice, w), size+w.Message.Size()
			more = len(slice) == cancelSlice || size > resumeBytes
			return !more
		})
		batch := v.NewBatch()
		defer batch.End()
		for _, w := range slice {
			if batch.Pace() != nil {
				break
			}
			batch.Enter()
			batch.work++
			if rights.allow(w, v.keysMatter) {
				resumed, _ := v.schedule.Update(w, w.Series.Resumed(batch.now), batch.now)
				v.watch(resumed)
			}
			r.after = w.ID
		}
		if more {
			r.task.Wake()
		}
		return err
	})
	if err != nil {
		v.failSchedule(err)
	}
}
