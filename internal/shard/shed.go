package shard

import (
	"container/list"
	"sync"

	"github.com/cairnmq/cairnmq/internal/base/task"
)

// shedder holds all queues together to the paging budget. A queue limits its
// own window; this is for many queues, and for messages that await their ack.
type shedder struct {
	task *task.Task

	mu sync.Mutex
	// drivers may have messages in memory. Those that have had them longest come first.
	drivers list.List
}

// track and forget need the driver's lock.
func (s *shedder) track(d *Driver) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d.resident = s.drivers.PushBack(d)
}

func (s *shedder) forget(d *Driver) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.resident != nil {
		s.drivers.Remove(d.resident)
		d.resident = nil
	}
}

func (s *shedder) oldest() (d *Driver, tracked int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if front := s.drivers.Front(); front != nil {
		d = front.Value.(*Driver)
	}
	return d, s.drivers.Len()
}

func (s *Shard) shedIfNeeded() {
	if s.store.Resident() > s.store.PagingBudget() {
		s.shedder.task.Wake()
	}
}

// shed frees enough to come a quarter below the budget. A message that is not on
// disk cannot be freed until it is, so each queue is asked twice, with a commit between.
func (s *Shard) shed() {
	excess := s.store.Resident() - s.store.PagingBudget()
	if excess <= 0 {
		return
	}
	excess += s.store.PagingBudget() / 4
	var asked []*Driver
	for d, left := s.shedder.oldest(); d != nil && left > 0 && excess > 0; left-- {
		if s.store.WaitForRoom() != nil {
			return
		}
		excess -= int64(d.shed())
		asked = append(asked, d)
		d, _ = s.shedder.oldest()
	}
	if s.store.Sync() != nil {
		return
	}
	for _, d := range asked {
		d.shed()
	}
}

// shed sends the driver to the back of the list, and returns the memory that its messages took.
func (d *Driver) shed() (resident int) {
	if d.spareForWaiters() {
		return 0
	}
	batch := d.vhost.NewBatch()
	defer batch.End()
	batch.Lock(d)
	defer d.Unlock()
	d.vhost.shard.shedder.forget(d)
	return d.machine.Shed()
}

// spareForWaiters takes the driver off the list if somebody waits for what it is reading.
func (d *Driver) spareForWaiters() bool {
	d.Lock()
	defer d.Unlock()
	spared := d.waiting.Load() > 0
	if spared {
		d.vhost.shard.shedder.forget(d)
	}
	return spared
}
