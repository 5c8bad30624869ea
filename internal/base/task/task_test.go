package task

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAWakeDuringARunGivesOneMoreRun(t *testing.T) {
	r := NewRunner(func() int64 { return 0 })
	defer r.Stop()
	runs := 0
	var self *Task
	self = r.NewTask(func() {
		runs++
		if runs == 1 {
			self.Wake()
			self.Wake()
		}
	})
	self.Wake()
	r.Drain()
	if runs != 2 {
		t.Fatalf("%d runs", runs)
	}
}

func TestATaskWakesOnTimeEvenIfTheClockSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var step, runs atomic.Int64
		now := func() int64 { return time.Now().UnixNano() + step.Load() }
		r := NewRunner(now)
		defer r.Stop()
		task := r.NewTask(func() { runs.Add(1) })
		wantAfter := func(d time.Duration, want int64) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			if runs.Load() != want {
				t.Fatalf("%d runs, want %d", runs.Load(), want)
			}
		}
		task.WakeAt(now() + int64(time.Hour))
		task.WakeAt(now() + int64(time.Minute))
		wantAfter(time.Minute-1, 0)
		wantAfter(1, 1)

		task.WakeAt(now() + int64(time.Hour))
		step.Store(int64(time.Hour))
		wantAfter(maxSleep, 2)
	})
}

func TestAPoolDoesNotWaitForAnother(t *testing.T) {
	r := NewRunner(func() int64 { return 0 })
	defer r.Stop()
	released := make(chan struct{})
	for range 2 * r.maxWorkers {
		r.NewTask(func() { <-released }).Wake()
	}
	r.NewTaskIn(Punctual, func() { close(released) }).Wake()
	if runs := r.Drain(); runs != uint64(2*r.maxWorkers+1) {
		t.Fatalf("%d runs", runs)
	}
}

func TestAHeldGroupRunsNothingAndLosesNoWake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRunner(func() int64 { return 0 })
		defer r.Stop()
		var runs, holds, outsiders atomic.Int64
		want := func(when string, wantRuns, wantHolds int64) {
			t.Helper()
			synctest.Wait()
			if runs.Load() != wantRuns || holds.Load() != wantHolds {
				t.Fatalf("%s: %d runs and %d holds, want %d and %d", when, runs.Load(), holds.Load(), wantRuns, wantHolds)
			}
		}
		g, proceed := r.NewGroup(), make(chan struct{})
		member := g.NewTask(General, func() {
			runs.Add(1)
			<-proceed
		})
		member.Wake()
		want("at first", 1, 0)
		for range 2 {
			go func() {
				g.Hold()
				holds.Add(1)
			}()
		}
		member.Wake()
		want("during a run", 1, 0)
		close(proceed)
		want("after the run", 1, 2)

		r.NewTask(func() { outsiders.Add(1) }).Wake()
		g.Release()
		want("with one hold left", 1, 2)
		if outsiders.Load() != 1 {
			t.Error("a task of no group was held too")
		}
		g.Release()
		want("with none", 2, 2)
	})
}
