package broker

import (
	"cmp"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/queue"
)

// withoutLineEnds cleans a declared name, as RabbitMQ does.
var withoutLineEnds = strings.NewReplacer("\r", "", "\n", "")

// QueueStatus is a queue's name, and its counts at one moment.
type QueueStatus struct {
	Name      string
	Ready     int64
	Consumers int
}

func (s *Session) describe(queueName string) string {
	return fault.Object("queue", queueName, s.vhost.name)
}

// queue finds a queue that is not another session's. The caller holds the gate.
func (s *Session) queue(name string) (*Queue, error) {
	q, err := s.vhost.queue(name)
	if err == nil && q.owner != nil && q.owner != s {
		return nil, s.lockedError(name)
	}
	return q, err
}

func (s *Session) lockedError(name string) error {
	return fault.Locked.Errorf("cannot obtain exclusive access to locked %s. "+
		"Another connection owns it, or it was declared with another exclusive flag.", s.describe(name))
}

// withQueue runs a function on a locked queue that is up to date, then advances
// the queue. First it checks the rights that are given.
func (s *Session) withQueue(name string, use func(q *Queue, now int64) error, rights ...right) error {
	batch := s.NewBatch()
	batch.enter()
	defer batch.End()
	for _, r := range rights {
		if err := s.allow(r, "queue", name); err != nil {
			return err
		}
	}
	q, err := s.queue(name)
	if err != nil {
		return err
	}
	batch.advance(q)
	batch.lock(q)
	defer q.mu.Unlock()
	return use(q, batch.now)
}

// withReadableQueue is withQueue for a function that gets at the messages, as it cannot in a stream.
func (s *Session) withReadableQueue(name string, use func(q *Queue, now int64) error) error {
	return s.withoutStream(name, "%s is a stream: only a consumer can read it, and only retention removes from it", use)
}

// withLeasingQueue is the same, with the long poll's refusal.
func (s *Session) withLeasingQueue(name string, use func(q *Queue, now int64) error) error {
	return s.withoutStream(name, "%s is a stream, and only classic and quorum queues lease messages", use)
}

func (s *Session) withoutStream(name, refusal string, use func(q *Queue, now int64) error) error {
	return s.withQueue(name, func(q *Queue, now int64) error {
		if q.stream != nil {
			return fault.Unsupported.Errorf(refusal, s.describe(name))
		}
		return use(q, now)
	}, read)
}

// withDefaultType fills in a vhost's default queue type. A classic queue that
// exists is spared it: clients that never named a type go on working when the default changes.
func withDefaultType(spec queue.Spec, in VHost, existsAsClassic bool) queue.Spec {
	if existsAsClassic {
		return spec
	}
	return spec.WithDefaultType(cmp.Or(in.DefaultQueueType, queue.TypeClassic))
}

func checkUnreserved(name string) error {
	if strings.HasPrefix(name, "amq.") {
		return fault.AccessRefused.Errorf("queue name '%s' contains reserved prefix 'amq.*'", name)
	}
	return nil
}

// DeclareQueue creates a queue, or checks that the one of that name is the same.
func (s *Session) DeclareQueue(spec queue.Spec) (QueueStatus, error) {
	v := s.vhost
	spec.Name = withoutLineEnds.Replace(spec.Name)
	if isReplyName(spec.Name) {
		return s.inspectReplyName(spec.Name)
	}
	generated := spec.Name == ""
	if generated {
		spec.Name = queue.GeneratedPrefix + rand.Text()
	}
	status := QueueStatus{Name: spec.Name}
	err := v.change(func() error {
		q, lookupErr := s.queue(spec.Name)
		spec = withDefaultType(spec, v.described(), q != nil && q.spec.Type() == queue.TypeClassic)
		switch err := firstError(checkNames(spec.Name), s.allow(configure, "queue", spec.Name), spec.Check(v.name), checkStorable(spec.Arguments)); {
		case err != nil:
			return err
		case q != nil && q.spec.Exclusive != spec.Exclusive:
			return s.lockedError(spec.Name)
		case q != nil:
			status = q.renew(v.now())
			return q.spec.CheckEquivalent(spec, v.name)
		case !errors.Is(lookupErr, fault.NotFound):
			return lookupErr
		case !generated && checkUnreserved(spec.Name) != nil:
			return checkUnreserved(spec.Name)
		}
		err := firstError(s.allowDiversion("queue", spec.Name, spec.Arguments.Get("x-dead-letter-exchange")),
			v.checkLimit(Key{Kind: KindLimit, VHost: v.name, Name: MaxQueues}, len(v.queues)), v.checkRoom(), v.tryName(spec.Name))
		if err == nil {
			s.createQueue(spec)
		}
		return err
	})
	return status, err
}

func (s *Session) createQueue(spec queue.Spec) {
	v := s.vhost
	q := v.addQueue(v.store.NewID(), spec, nil)
	if q.durable {
		v.defineQueue(q)
	}
	if spec.Exclusive {
		if s.exclusive == nil {
			s.exclusive = map[*Queue]struct{}{}
		}
		q.owner, s.exclusive[q] = s, struct{}{}
	}
	if q.state != nil {
		q.task.WakeAt(q.state.UnusedAt())
	}
	v.retryStranded()
}

// InspectQueue is a passive declaration.
func (s *Session) InspectQueue(name string) (status QueueStatus, err error) {
	if isReplyName(name) {
		return s.inspectReplyName(name)
	}
	err = s.withQueue(name, func(q *Queue, now int64) error {
		status = q.renew(now)
		return nil
	})
	return status, err
}

// PurgeQueue removes a queue's ready messages, waiting retries and stranded letters, and counts them.
func (s *Session) PurgeQueue(name string) (purged queue.Counts, err error) {
	var epoch Epoch
	err = s.withReadableQueue(name, func(q *Queue, _ int64) error {
		if purged = q.state.Purge(); q.durable {
			epoch = s.vhost.store.Epoch()
		}
		return nil
	})
	if err != nil {
		return queue.Counts{}, err
	}
	return purged, s.vhost.Wait(epoch)
}

// changeQueue runs a function on a queue that the session may configure, with the gate held exclusively.
func (s *Session) changeQueue(name string, alter func(*Queue) error) error {
	return s.vhost.change(func() error {
		q, err := s.queue(name)
		if err = firstError(s.allow(configure, "queue", name), err); err != nil {
			return err
		}
		return alter(q)
	})
}

// PauseQueue stops or resumes a queue's deliveries. That outlasts a restart if the queue does.
func (s *Session) PauseQueue(name string, paused bool) error {
	return s.changeQueue(name, func(q *Queue) error {
		if q.engine.Pause(paused); q.durable {
			s.vhost.defineQueue(q)
		}
		q.task.Wake()
		return nil
	})
}

// DeleteQueue removes a queue, if there is one, and returns how many messages were ready.
func (s *Session) DeleteQueue(name string, ifUnused, ifEmpty bool) (ready int64, err error) {
	err = s.changeQueue(name, func(q *Queue) error {
		counts := q.engine.Counts()
		switch ready = counts.Ready; {
		case ifEmpty && ready+counts.Delayed+counts.Held+counts.Stranded > 0:
			return fault.Precondition.Errorf("%s not empty", s.describe(name))
		case ifUnused && q.engine.ConsumerCount() > 0:
			return fault.Precondition.Errorf("%s in use", s.describe(name))
		}
		s.vhost.removeQueue(q)
		return nil
	})
	if errors.Is(err, fault.NotFound) {
		// Whoever removed it may not have reached the disk yet.
		return 0, s.vhost.change(func() error { return nil })
	}
	return ready, err
}
