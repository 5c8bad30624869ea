package broker

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/task"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/store"
)

// scheduler is a vhost's schedule, with the lock and the background task that drive it.
type scheduler struct {
	task *task.Task

	// mu is taken after the gate, and never together with a queue's lock.
	mu    sync.Mutex
	state *schedule.Schedule
}

func (v *vhost) startScheduler(recovered *store.Recovered) {
	s := &v.scheduler
	s.task = v.tasks.NewTask(v.releaseDue)
	s.state = schedule.New(v.store, v.id, recovered, store.WaiterFunc(s.task.Wake))
	s.task.WakeAt(s.state.NextDue())
}

func (b *Batch) schedule(m message.Message, at *exchangeNode, due int64) schedule.ID {
	s := &b.vhost.scheduler
	s.mu.Lock()
	id := s.state.Add(m, at.Name, due)
	s.mu.Unlock()
	s.task.WakeAt(due)
	b.vhost.counters.scheduled.Add(1)
	return id
}

func (s *scheduler) take(w schedule.Waiting) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.Take(w)
}

func (s *scheduler) holds(w schedule.Waiting) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.Holds(w)
}

func (s *scheduler) counts() map[string]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Collect(s.state.Counts())
}

func (s *scheduler) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Drop()
	s.task.Cancel()
}

func (s *scheduler) close(reader *schedule.Reader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Close(reader)
}

// releaseDue is the schedule's turn in the background. It routes one slice, so
// that a million messages due at once take turns with live traffic.
func (v *vhost) releaseDue() {
	s := &v.scheduler
	if v.store.WaitForRoom() != nil {
		return
	}
	batch := v.newBatch()
	batch.enter()
	s.mu.Lock()
	reader := s.state.OpenDue(batch.now)
	s.mu.Unlock()
	if reader != nil {
		batch.End()
		if err := reader.ReadDue(); err != nil {
			v.store.Fail(fmt.Errorf("reading the scheduled messages of vhost '%s': %w", v.name, err))
			return
		}
		unroutable := batch.releaseSlice(reader)
		defer v.reportUnroutable(unroutable) // once the gate is free
		s.close(reader)
	}
	s.mu.Lock()
	more, next := s.state.Releasable(batch.now), s.state.NextDue()
	s.mu.Unlock()
	if more {
		s.task.Wake()
	} else if next > batch.now { // or else it waits for a commit, which wakes it
		s.task.WakeAt(next)
	}
	batch.End()
}

func (b *Batch) releaseSlice(reader *schedule.Reader) (unroutable []schedule.Waiting) {
	s := &b.vhost.scheduler
	b.enter()
	s.mu.Lock()
	due := s.state.FinishDue(reader)
	s.mu.Unlock()
	for i, w := range due {
		// A wide fan-out can make much of a small slice.
		if i > 0 && b.vhost.store.Full() {
			s.mu.Lock()
			s.state.PutOff(w.ID)
			s.mu.Unlock()
			break
		}
		if s.take(w) && !b.release(w) {
			unroutable = append(unroutable, w)
		}
	}
	return unroutable
}

// checkRoute refuses the early release of a message that would be dropped.
func (b *Batch) checkRoute(w schedule.Waiting) error {
	object := fault.Object("exchange", w.Exchange, b.vhost.name)
	x, err := b.vhost.exchanges.Lookup(w.Exchange)
	if err != nil {
		return fault.Conflict.Errorf("the message keeps waiting: there is no %s; declare and bind it, or cancel the message", object)
	}
	if b.hasRoute(x, w.Message) {
		return nil
	}
	if w.Exchange == "" {
		return fault.Conflict.Errorf("the message keeps waiting: there is no %s; declare it, or cancel the message", fault.Object("queue", w.Message.Key(), b.vhost.name))
	}
	return fault.Conflict.Errorf("the message keeps waiting: %s routes it, with the key '%s', to no queue; bind one, or cancel the message", object, w.Message.Key())
}

// release routes a message that has left the schedule, and reports whether it had somewhere to go.
func (b *Batch) release(w schedule.Waiting) bool {
	b.vhost.counters.released.Add(1)
	if b.vhost.onRelease != nil && w.ID.Due <= b.now {
		b.vhost.onRelease(time.Duration(b.now - w.ID.Due))
	}
	x, err := b.vhost.exchanges.Lookup(w.Exchange)
	return err == nil && b.dispatch(x, w.Message, true).Routed
}

func (v *vhost) reportUnroutable(dropped []schedule.Waiting) {
	if len(dropped) == 0 {
		return
	}
	v.counters.releasedUnroutable.Add(int64(len(dropped)))
	first := dropped[0]
	v.log.Warn().Str("vhost", v.name).Int("count", len(dropped)).Str("exchange", first.Exchange).
		Str("routing_key", first.Message.Key()).Str("message_id", first.Message.Properties().Get(message.MessageID)).
		Msg("scheduled messages had no route when due, and were dropped; the first is shown")
}
