package client

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"
)

const consumerTag = "consumer"

// errRejoin says that a member has left its group to give messages back, and is to subscribe again at once.
var errRejoin = errors.New("the member has left its group")

// subscription is a consumer's time on one channel.
type subscription struct {
	*consumer
	channel *amqp.Channel
	// stopping is the context of Consume.
	stopping context.Context
	flow     sync.Once
	hasJobs  bool
	// writing keeps a cancel or a close from coming between the frames of a publish, which amqp091-go would allow.
	writing sync.Mutex

	// arrived has the deliveries that wait for a worker. unfinished also counts those that are being handled.
	arrived    chan *amqp.Delivery
	unfinished atomic.Int32
	workers    sync.WaitGroup
	acks       acks
	// failed has the partitions of a stream in which a message has failed. A stream has only one worker, which owns it.
	failed map[int]bool
}

// subscribe consumes on one channel, until that or ctx ends.
func (c *consumer) subscribe(ctx context.Context, conn *connection) error {
	channel, err := conn.Channel()
	if err != nil {
		return conn.explain(err)
	}
	s := &subscription{consumer: c, channel: channel, stopping: ctx, hasJobs: conn.hasJobs(), arrived: make(chan *amqp.Delivery, c.mostHeld())}
	s.acks.channel = channel
	if c.concurrency == 1 {
		s.acks.mostHeld = c.mostHeld() / 4
	}
	defer s.close()
	settleable, lose := context.WithCancel(context.WithoutCancel(ctx))
	closed := channel.NotifyClose(make(chan *amqp.Error, 1))
	c.running.Go(func() {
		<-closed
		lose()
	})

	if err := channel.Qos(c.mostHeld(), 0, false); err != nil {
		return conn.explain(err)
	}
	deliveries, err := channel.Consume(c.queue, consumerTag, false, false, false, false, c.arguments)
	if err != nil {
		return conn.explain(err)
	}
	defer context.AfterFunc(ctx, s.stopFlow)()
	s.dispatch(settleable, deliveries)
	if channel.IsClosed() {
		return cmp.Or(ctx.Err(), errDisconnected)
	}
	s.workers.Wait()
	if s.failed != nil && c.source == streamGroup {
		return cmp.Or(ctx.Err(), errRejoin)
	}
	return cmp.Or(ctx.Err(), errDisconnected)
}

// dispatch passes deliveries to the workers, and starts one more whenever they would have to wait.
func (s *subscription) dispatch(settleable context.Context, deliveries <-chan amqp.Delivery) {
	defer close(s.arrived)
	started := 0
	for d := range deliveries {
		if int(s.unfinished.Add(1)) > started && started < s.concurrency {
			started++
			s.startWorker(settleable)
		}
		select {
		case s.arrived <- &d:
		case <-settleable.Done():
			return
		}
	}
}

func (s *subscription) startWorker(settleable context.Context) {
	s.workers.Add(1)
	s.running.Go(func() {
		defer s.workers.Done()
		returned := false
		defer func() {
			if !returned { // a handler has ended the goroutine
				s.startWorker(settleable)
			}
		}()
		for d := range s.arrived {
			s.work(settleable, d)
		}
		returned = true
	})
}

// work handles a delivery, unless the broker has taken it back while it waited.
func (s *subscription) work(settleable context.Context, d *amqp.Delivery) {
	s.slots <- struct{}{}
	defer func() {
		<-s.slots
		if s.unfinished.Add(-1) == 0 {
			s.acks.flush() // the next message may be waiting for one of them
		}
	}()
	if !s.channel.IsClosed() {
		s.handle(settleable, d)
	}
}

// A stream's messages must not overtake one that has failed, yet with a prefetch they are already
// on their way. So the member leaves its group, which ends the flow at a point that it can see. It
// handles what it holds of other partitions, gives the rest back, and joins again. Meanwhile the
// broker gives nobody else a message of a partition of which this member still holds any.

// noteFailure comes before the failed message is settled.
func (s *subscription) noteFailure(partition int) {
	if s.source == plainQueue || s.mostHeld() == 1 {
		return
	}
	if s.failed == nil {
		s.failed = map[int]bool{}
	}
	s.failed[partition] = true
	s.stopFlow()
}

// isBehindFailure reports whether a message must not be handled. Without a group, a failure ends all partitions.
func (s *subscription) isBehindFailure(d *Delivery) bool {
	return s.failed != nil && (s.source == wholeStream || s.failed[d.Partition])
}

// giveBack returns a message to its group, and does not count that as a delivery.
func (s *subscription) giveBack(d *amqp.Delivery) {
	if s.source == streamGroup {
		s.settle(d, result{outcome: outcomeDefer}.after(0))
	}
}

// stopFlow returns once the broker sends no more.
func (s *subscription) stopFlow() {
	s.flow.Do(func() {
		s.writing.Lock()
		defer s.writing.Unlock()
		_ = s.channel.Cancel(consumerTag, false)
	})
}

// close returns once the broker has read the last ack. A frame that followed it
// would end the whole connection, so it first rules out a late stopFlow or ack.
func (s *subscription) close() {
	s.flow.Do(func() {})
	s.acks.flush()
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.channel.Close()
}
