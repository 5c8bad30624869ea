package shovel

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

// protocolName is how the audit trail names what a shovel does.
const protocolName = "shovel"

func (r *runner) caller() broker.Caller {
	return broker.Caller{User: access.User{Name: r.stored.Creator}, Protocol: protocolName}
}

// visit keeps the vhost of a local side from being copied to another shard.
type visit struct {
	// ended has the cause if a move waits for the side to close.
	ended context.Context
	leave func()
}

func (r *runner) connectLocally(at address) (session *broker.Session, v visit, err error) {
	v.ended, v.leave, err = r.Broker.Visit(context.Background(), at.vhost)
	if err != nil {
		return nil, v, err
	}
	session, err = r.Broker.ConnectAs(r.caller(), at.vhost)
	if err != nil {
		v.leave()
	}
	return session, v, err
}

// evict tells the runner that a side has failed because a move waits for it. A visit also ends when it is left.
func (r *runner) evict(v visit) {
	if why := context.Cause(v.ended); errors.Is(why, fault.Unavailable) {
		select {
		case r.evictions <- why:
		default:
		}
	}
}

// untilEvicted cuts a function short at an eviction, and closes that side. The function may be waiting
// for the other side without a limit, and the vhost would stay closed to everybody meanwhile.
func (r *runner) untilEvicted(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		select {
		case why := <-r.evictions:
			cancel(why)
		case <-ctx.Done():
		}
	})
	err := do(ctx)
	cancel(nil)
	watching.Wait()
	if why := context.Cause(ctx); errors.Is(why, fault.Unavailable) {
		r.closeFailedSides()
		if err != nil {
			return why
		}
	}
	return err
}

// ensureQueue declares a side's queue only if it is missing, so one that exists may have any arguments.
func ensureQueue(session *broker.Session, side *Side) (broker.QueueStatus, error) {
	status, err := session.Topology.InspectQueue(side.Queue)
	if errors.Is(err, fault.NotFound) && !side.predeclared {
		return session.Topology.DeclareQueue(queue.Spec{Name: side.Queue, Durable: true, Arguments: side.queueArguments})
	}
	return status, err
}

// localSource is a queue.Sink.
type localSource struct {
	visit
	session      *broker.Session
	queue        string
	subscription *broker.Subscription
	inbox        *inbox
}

func (r *runner) openLocalSource(at address) (_ source, backlog int64, err error) {
	session, v, err := r.connectLocally(at)
	if err != nil {
		return nil, 0, err
	}
	s, side := &localSource{visit: v, session: session, inbox: r.inbox}, &r.config.Source
	var status broker.QueueStatus
	if side.Exchange == nil {
		status, err = ensureQueue(session, side)
	} else {
		status, err = session.Topology.DeclareQueue(queue.Spec{Exclusive: true})
		if err == nil {
			err = session.Topology.Bind(broker.Binding{Source: *side.Exchange, Destination: status.Name, Key: side.bindingKey()})
		}
	}
	if err == nil {
		err = s.subscribe(status.Name, r)
	}
	if err != nil {
		_ = session.Close() // it fails only if the store has
		v.leave()
		return nil, 0, err
	}
	context.AfterFunc(v.ended, func() {
		s.inbox.fail(context.Cause(v.ended))
		r.evict(v)
	})
	return s, status.Ready, nil
}

func (s *localSource) subscribe(name string, r *runner) error {
	options := queue.Consumer{Sink: s, Prefetch: r.config.prefetch, Tag: r.consumerTag()}
	consumer, err := s.session.Consumers.New(name, options, r.config.consumerArguments)
	if err != nil {
		return err
	}
	s.queue = name
	return s.session.Consumers.Consume(name, consumer, func(started *broker.Subscription) { s.subscription = started })
}

func (s *localSource) Deliver(d queue.Delivery) bool {
	return s.inbox.offer(parcel{Message: d.Message, ref: d.Ref})
}

func (*localSource) Flush() {}

func (s *localSource) Cancelled() {
	s.inbox.fail(errors.New("its queue has been deleted, or the shovel's creator may no longer read it"))
}

func (s *localSource) settle(parcels []parcel, outcome queue.Outcome) {
	batch := s.session.NewBatch()
	defer batch.End()
	for _, p := range parcels {
		_ = batch.Pace() // if the store has failed, the broker stops
		batch.Settle(s.subscription, outcome, p.ref)
	}
	batch.Resume(s.subscription)
}

func (s *localSource) ack(parcels []parcel, _ bool) { s.settle(parcels, queue.Acked) }

func (s *localSource) isDrained(context.Context) bool {
	status, err := s.session.Topology.InspectQueue(s.queue)
	return err == nil && status.Ready == 0
}

// close counts no attempt against the messages, since none has failed. Errors here are the store's.
func (s *localSource) close(unsettled []parcel) {
	s.settle(unsettled, queue.Interrupted)
	_ = s.session.Consumers.Cancel(s.subscription)
	_ = s.session.Close()
	s.leave()
}

type localTarget struct {
	*runner
	visit   visit
	session *broker.Session
	batch   *broker.Batch
}

func (r *runner) openLocalTarget(at address) (target, error) {
	session, v, err := r.connectLocally(at)
	if err != nil {
		return nil, err
	}
	if r.config.Target.Queue != "" {
		if _, err := ensureQueue(session, &r.config.Target); err != nil {
			v.leave()
			return nil, err
		}
	}
	context.AfterFunc(v.ended, func() { r.evict(v) })
	return &localTarget{r, v, session, session.NewBatch()}, nil
}

// send ends at the first message that is refused, so none overtakes it.
func (t *localTarget) send(_ context.Context, messages []message.Message) (taken []bool, err error) {
	var latest broker.Ticket
	for _, m := range messages {
		if t.Alarm.Raised() != nil {
			break
		}
		var result broker.Published
		result, err = t.publish(m)
		if err != nil || result.Refused {
			break
		}
		taken, latest = append(taken, true), latest.Max(result.Ticket)
	}
	t.batch.End()
	if failure := t.Broker.Wait(latest); failure != nil {
		return nil, failure
	}
	t.session.CountConfirms(int64(len(taken)))
	return taken, err
}

func (t *localTarget) publish(m message.Message) (result broker.Published, err error) {
	if err := t.batch.Pace(); err != nil {
		return result, err
	}
	queueName := t.config.Target.Queue
	if t.config.verbatim {
		return t.batch.Adopt(queueName, m)
	}
	t.batch.Screen(m)
	result, err = t.batch.Offer(m, queueName != "")
	if err == nil && queueName != "" && !result.Routed {
		return result, errQueueGone(queueName)
	}
	return result, err
}

func errQueueGone(name string) error { return fmt.Errorf("its queue '%s' has been deleted", name) }

func (t *localTarget) life() context.Context { return t.visit.ended }

// close leaves the session as it is, since that owns nothing.
func (t *localTarget) close() { t.visit.leave() }
