package broker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// This file ends, lists and forgets the tasks that tasks.go starts. It checks nobody's rights.

func (b *Broker) endTaskLocked(t *backgroundTask, last Outcome, err error) {
	t.Progress, t.EndedAt = last, b.Now()
	switch {
	case err == nil:
		t.State = TaskDone
	case errors.Is(err, errTaskCancelled):
		t.State = TaskCancelled
	default:
		t.State, t.Err = TaskFailed, err
	}
	if t.listed {
		b.tasks.endings[t.State]++
	}
	b.Shares().Calls.Refund(t.weight - endedTaskWeight)
	b.pruneTasksLocked()
}

// pruneTasksLocked forgets the ended tasks that are too old or too many. The user who has the
// most of them loses the oldest, so a busy script does not hide how another's task has ended.
func (b *Broker) pruneTasksLocked() {
	oldest := b.Now().Add(-endedTaskLifetime)
	b.forgetTasksLocked(func(t *backgroundTask) bool { return !t.listed || t.dropped || t.EndedAt.Before(oldest) })
	ended, ofUser, busiest := 0, map[string]int{}, ""
	for _, t := range b.tasks.all {
		if t.State == TaskRunning {
			continue
		}
		ended++
		ofUser[t.Owner]++
		if ofUser[t.Owner] > ofUser[busiest] {
			busiest = t.Owner
		}
	}
	if ended <= maxEndedTasks {
		return
	}
	var first *backgroundTask
	for _, t := range b.tasks.all {
		if t.State != TaskRunning && t.Owner == busiest && (first == nil || t.EndedAt.Before(first.EndedAt)) {
			first = t
		}
	}
	b.forgetTasksLocked(func(t *backgroundTask) bool { return t == first })
}

// forgetTasksLocked drops the ended tasks that pass a test.
func (b *Broker) forgetTasksLocked(passes func(*backgroundTask) bool) {
	before := len(b.tasks.all)
	b.tasks.all = slices.DeleteFunc(b.tasks.all, func(t *backgroundTask) bool { return t.State != TaskRunning && passes(t) })
	b.Shares().Calls.Refund(int64(before-len(b.tasks.all)) * endedTaskWeight)
}

// Tasks returns those of a vhost that are running or have ended lately, oldest first.
func (b *Broker) Tasks(vhost string) (all []TaskInfo) {
	b.tasks.mu.Lock()
	defer b.tasks.mu.Unlock()
	b.pruneTasksLocked()
	for _, t := range b.tasks.all {
		if t.listed && !t.dropped && t.VHost == vhost {
			all = append(all, t.TaskInfo)
		}
	}
	return all
}

// TaskCounts returns those of all vhosts.
func (b *Broker) TaskCounts() TaskCounts {
	b.tasks.mu.Lock()
	defer b.tasks.mu.Unlock()
	counts := maps.Clone(b.tasks.endings)
	for _, t := range b.tasks.all {
		if t.listed && t.State == TaskRunning {
			counts[TaskRunning]++
		}
	}
	return counts
}

// CancelTask returns once a task has ended, and all that it did is on disk. One that had ended before stays as it was.
func (b *Broker) CancelTask(ctx context.Context, id string) error {
	b.tasks.mu.Lock()
	index := slices.IndexFunc(b.tasks.all, func(t *backgroundTask) bool { return t.ID == id })
	if index < 0 {
		b.tasks.mu.Unlock()
		return fault.NotFound.Errorf("there is no such task")
	}
	t := b.tasks.all[index]
	b.tasks.mu.Unlock()
	t.cancel(errTaskCancelled)
	select {
	case <-t.ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// dropTasksOf is for a vhost that is being deleted, or has moved away. The users of a later one of that name must not see its tasks.
func (b *Broker) dropTasksOf(vhost string) {
	b.tasks.mu.Lock()
	defer b.tasks.mu.Unlock()
	for _, t := range b.tasks.all {
		if t.VHost == vhost {
			t.cancel(fault.NotFound.Errorf("vhost '%s' was deleted", vhost))
			t.dropped = true
		}
	}
	b.pruneTasksLocked()
}

// endTasksOf ends those of a vhost that is closed, and returns once they have.
func (b *Broker) endTasksOf(ctx context.Context, vhost string) error {
	b.tasks.mu.Lock()
	all := slices.DeleteFunc(slices.Clone(b.tasks.all), func(t *backgroundTask) bool { return t.VHost != vhost })
	b.tasks.mu.Unlock()
	for _, t := range all {
		t.cancel(errElsewhere(vhost))
	}
	for _, t := range all {
		select {
		case <-t.ended:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// stopTasks ends all that are running, without waiting for them, and lets no more start.
func (b *Broker) stopTasks() {
	b.tasks.mu.Lock()
	defer b.tasks.mu.Unlock()
	b.tasks.stopped = true
	for _, t := range b.tasks.all {
		t.cancel(errStopping)
	}
}
