package broker

import (
	"container/list"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/task"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
)

// worker is what has messages to deliver, to read and to shed.
type worker interface {
	Advance(now int64, effects *queue.Effects)
	StartRead(now int64) queue.Read
	Shed() int
}

// engine is what a queue and a stream both do.
type engine interface {
	worker
	Enqueue(a queue.Arrival, now int64, effects *queue.Effects) bool
	Persists(message.Message) bool

	Settle(c *queue.Consumer, ref queue.Ref, outcome queue.Outcome, now int64)
	Resume(*queue.Consumer)
	RemoveConsumer(c *queue.Consumer, now int64)
	Active(*queue.Consumer) bool
	Unsettled(*queue.Consumer) int
	ConsumerCount() int
	EndDeliveries()

	Configure(spec queue.Spec, policy message.Table, now int64) bool
	Excess(spec queue.Spec, policy message.Table, now int64) queue.Excess
	Pause(bool)
	Paused() bool
	Delete() []*queue.Consumer
	Deleted() bool

	Ready() (count, bytes int64)
	Counts() queue.Counts
	Totals() queue.Totals
}

// Queue is a queue.Queue or a stream.Stream, with the locks and the background task that drive it.
// Routing also finds MQTT sessions and shares as Queues, which have no engine and are in no list.
type Queue struct {
	vhost   *vhost
	id      uint64
	spec    queue.Spec
	durable bool
	owner   *Session // nil unless the queue is exclusive
	task    *task.Task

	worker     worker
	subscriber *subscriber
	share      *share

	// burial is held from taking dead letters until they are routed, to keep their order.
	burial sync.Mutex

	// mu guards the rest. So does the gate, held exclusively.
	mu sync.Mutex
	// engine is one of the next two, and the other is nil.
	engine        engine
	state         *queue.Queue
	stream        *stream.Stream
	subscriptions map[*Subscription]struct{}
	governance    Governance
	// promised is set while some Batch has undertaken to advance the queue.
	promised bool
	// progress is closed after the next turn in the background, for those who wait for the disk.
	progress chan struct{}
	// getters counts those who wait, until they have tried again. Meanwhile the
	// queue is not shed, which would evict what was just read for them.
	getters  atomic.Int32
	resident *list.Element // in the shedder's list
}

func (q *Queue) describe() string { return fault.Object("queue", q.spec.Name, q.vhost.name) }

func (q *Queue) renew(now int64) QueueStatus {
	if q.state != nil {
		q.state.Renew(now)
	}
	ready, _ := q.engine.Ready()
	return QueueStatus{q.spec.Name, ready, q.engine.ConsumerCount()}
}

// turn is a client's wait for a queue's next turn in the background. The zero turn is none.
type turn struct {
	queue *Queue
	taken <-chan struct{}
}

// nextTurn needs the queue's lock. The caller awaits the turn, tries again, then ends it.
func (q *Queue) nextTurn() turn {
	if q.progress == nil {
		q.progress = make(chan struct{})
	}
	q.getters.Add(1)
	return turn{q, q.progress}
}

// await needs every lock released.
func (t turn) await() error {
	select {
	case <-t.taken:
		return nil
	case <-t.queue.vhost.Halted():
		return t.queue.vhost.store.Err()
	}
}

func (t turn) end() {
	if t.queue != nil && t.queue.getters.Add(-1) == 0 {
		t.queue.task.Wake() // which puts it back on the shedder's list
	}
}

func (q *Queue) releaseGetters() {
	if q.progress != nil {
		close(q.progress)
		q.progress = nil
	}
}

// work is the queue's turn in the background: it reads what the queue is
// waiting for, outside the gate, and advances the queue by one slice.
func (q *Queue) work() {
	v := q.vhost
	if v.store.WaitForRoom() != nil {
		return
	}
	batch := v.newBatch()
	batch.enter()
	q.mu.Lock()
	read := q.worker.StartRead(batch.now)
	q.mu.Unlock()
	var err error
	if read != nil {
		batch.End()
		err = read.Run()
	}
	batch.lock(q)
	if read != nil && err == nil {
		err = read.Finish(batch.now)
	}
	if err != nil {
		// Inside the gate, so that no commit follows a read that was half installed.
		v.store.Fail(fmt.Errorf("reading %s: %w", q.describe(), err))
	}
	q.releaseGetters()
	unused := q.state != nil && q.state.Unused(batch.now)
	q.mu.Unlock()
	batch.End()
	if unused {
		// An error here is the store's, which has halted.
		_ = v.removeQueueIf(q, func() bool { return q.state.Unused(v.now()) })
	}
}
