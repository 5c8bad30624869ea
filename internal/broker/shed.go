package broker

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
	// queues may have messages in memory. Those that have had them longest come first.
	queues list.List
}

// track and forget need the queue's lock.
func (s *shedder) track(q *Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q.resident = s.queues.PushBack(q)
}

func (s *shedder) forget(q *Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if q.resident != nil {
		s.queues.Remove(q.resident)
		q.resident = nil
	}
}

func (s *shedder) oldest() (q *Queue, tracked int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if front := s.queues.Front(); front != nil {
		q = front.Value.(*Queue)
	}
	return q, s.queues.Len()
}

func (b *Broker) shedIfNeeded() {
	if b.store.Resident() > b.store.PagingBudget() {
		b.shedder.task.Wake()
	}
}

// shed frees enough to come a quarter below the budget. A message that is not on
// disk cannot be freed until it is, so each queue is asked twice, with a commit between.
func (b *Broker) shed() {
	excess := b.store.Resident() - b.store.PagingBudget()
	if excess <= 0 {
		return
	}
	excess += b.store.PagingBudget() / 4
	var asked []*Queue
	for q, left := b.shedder.oldest(); q != nil && left > 0 && excess > 0; left-- {
		if b.store.WaitForRoom() != nil {
			return
		}
		excess -= int64(q.shed())
		asked = append(asked, q)
		q, _ = b.shedder.oldest()
	}
	if b.store.Sync() != nil {
		return
	}
	for _, q := range asked {
		q.shed()
	}
}

// shed sends the queue to the back of the list, and returns the memory that it had.
func (q *Queue) shed() (resident int) {
	if q.spareForGetters() {
		return 0
	}
	batch := q.vhost.newBatch()
	defer batch.End()
	batch.lock(q)
	defer q.mu.Unlock()
	q.vhost.shedder.forget(q)
	return q.worker.Shed()
}

// spareForGetters takes the queue off the list if somebody waits for its next turn.
func (q *Queue) spareForGetters() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	spared := q.getters.Load() > 0
	if spared {
		q.vhost.shedder.forget(q)
	}
	return spared
}
