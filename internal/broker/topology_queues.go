package broker

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
)

// Topology is a session's calls on queues, exchanges and bindings. Each returns once its outcome is on disk.
type Topology struct {
	broker *Broker
	vhost  *vhost
	actor  *shard.Actor
	caller Caller
}

// declare is the outline of a declaration. Most find that their object exists, as confirm reports,
// and those need the gate only shared. Otherwise prepare runs outside the gate, and returns the
// function that creates the object, unless somebody else has done so meanwhile.
func (t Topology) declare(confirm func() (exists bool, err error), prepare func() (create func(*shard.Change) error)) error {
	s := t.broker.shard
	var exists bool
	var err error
	s.View(func() { exists, err = confirm() })
	if err != nil {
		return err
	} else if exists {
		return s.Wait(s.Defined())
	}
	create := prepare()
	return s.Change(func(c *shard.Change) error {
		if exists, err := confirm(); exists || err != nil {
			return err
		}
		return create(c)
	})
}

// withoutLineEnds cleans a declared name, as RabbitMQ does.
var withoutLineEnds = strings.NewReplacer("\r", "", "\n", "")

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

// checkDeclaration passes one that only repeats an existing queue's, which may be nil. An earlier
// release may have stored an argument that it did not know, with a value that is now refused.
func checkDeclaration(spec queue.Spec, existing *shard.Queue, vhost string) error {
	err := spec.Check(vhost)
	if err != nil && existing != nil && existing.Spec().Exclusive == spec.Exclusive && existing.Spec().CheckEquivalent(spec, vhost) == nil {
		return nil
	}
	return err
}

// DeclareQueue creates a queue, or checks that the one of that name is the same.
func (t Topology) DeclareQueue(asked queue.Spec) (QueueStatus, error) {
	asked.Name = withoutLineEnds.Replace(asked.Name)
	if shard.IsReplyName(asked.Name) {
		return t.InspectQueue(asked.Name)
	}
	reserved := checkUnreserved(asked.Name)
	if asked.Name == "" {
		asked.Name = queue.GeneratedPrefix + rand.Text()
	}
	status := QueueStatus{Name: asked.Name}
	if err := fault.CheckNames(asked.Name); err != nil {
		return status, err
	}
	plane := t.vhost.plane
	settings, _ := t.broker.VHostSettings(plane.Name())
	mayConfigure := t.actor.Account().JudgeRight(access.Configure, "queue", asked.Name)
	confirm := func() (exists bool, err error) {
		q, lookupErr := t.actor.Queue(asked.Name)
		spec := withDefaultType(asked, settings, q != nil && q.Spec().Type() == queue.TypeClassic)
		switch err := cmp.Or(mayConfigure.Err(), checkDeclaration(spec, q, plane.Name()), stored.CheckArguments(spec.Arguments)); {
		case err != nil:
			return false, err
		case q != nil && q.Spec().Exclusive != spec.Exclusive:
			return true, plane.Locked(spec.Name)
		case q != nil:
			status = q.Renew()
			return true, q.Spec().CheckEquivalent(spec, plane.Name())
		case errors.Is(lookupErr, fault.NotFound):
			return false, cmp.Or(reserved, t.broker.checkQueueOffered(spec))
		default:
			return true, lookupErr
		}
	}
	t.broker.churn.queuesDeclared.Add(1)
	isNew := false
	err := t.declare(confirm, func() func(*shard.Change) error {
		isNew = true
		return t.prepareQueue(withDefaultType(asked, settings, false), attribute.Set{})
	})
	if isNew && err == nil {
		t.logIdleRetries(withDefaultType(asked, settings, false))
	}
	return status, err
}

func (t Topology) prepareQueue(spec queue.Spec, attributes attribute.Set) (create func(*shard.Change) error) {
	plane := t.vhost.plane
	mayDivert := t.actor.Account().Judge(func(p *access.Principal) error {
		return p.AllowDiversion("queue", spec.Name, spec.Arguments.Get("x-dead-letter-exchange"))
	})
	govern := t.vhost.matchPolicies(spec.Name, func(all policies) Governance { return all.forQueue(spec) })
	return func(c *shard.Change) error {
		governance, tooSlow := govern()
		overLimit := t.broker.checkLimit(Key{Kind: KindLimit, VHost: plane.Name(), Name: MaxQueues}, plane.QueueCount())
		if err := cmp.Or(mayDivert.Err(), overLimit, t.broker.shard.CheckTopologyRoom(), tooSlow); err != nil {
			return err
		}
		q := c.AddQueue(plane, shard.QueueSetup{ID: c.NewID(), Spec: spec, Governance: governance, Attributes: attributes, Owner: t.actor})
		t.broker.warnOfHeldBack(c, plane.Name(), spec)
		if q.Stored() {
			c.Define(q.ID(), definitionOf(plane.Name(), q).encode(false))
			t.audit(c, definitionOf(plane.Name(), q).creation().Deed)
		}
		return nil
	}
}

// InspectQueue is a passive declaration.
func (t Topology) InspectQueue(name string) (QueueStatus, error) { return t.actor.InspectQueue(name) }

// changeQueue runs a function on a queue that the session may configure.
func (t Topology) changeQueue(name string, alter func(*shard.Change, *shard.Queue) error) error {
	mayConfigure := t.actor.Account().JudgeRight(access.Configure, "queue", name)
	return t.broker.shard.Change(func(c *shard.Change) error {
		q, err := t.actor.Queue(name)
		if err := cmp.Or(mayConfigure.Err(), err); err != nil {
			return err
		}
		return alter(c, q)
	})
}

// PauseQueue stops or resumes a queue's deliveries. That outlasts a restart if the queue does.
func (t Topology) PauseQueue(name string, paused bool) error {
	return t.changeQueue(name, func(c *shard.Change, q *shard.Queue) error {
		c.Pause(q, paused)
		if q.Stored() {
			c.Define(q.ID(), definitionOf(t.vhost.plane.Name(), q).encode(paused))
			t.audit(c, Deed{Action: map[bool]string{true: "queue.pause", false: "queue.resume"}[paused], Object: name})
		}
		return nil
	})
}

// DeleteQueue removes a queue, if there is one, and returns how many messages were ready.
func (t Topology) DeleteQueue(name string, ifUnused, ifEmpty bool) (ready int64, err error) {
	t.actor.AwaitPostponed(name)
	err = t.changeQueue(name, func(c *shard.Change, q *shard.Queue) (err error) {
		ready, err = c.DeleteQueue(q, ifUnused, ifEmpty)
		if err == nil && (q.Stored() || ready > 0) {
			t.audit(c, Deed{Action: "queue.delete", Object: name, Detail: fmt.Sprintf("%d ready", ready)})
		}
		return err
	})
	if errors.Is(err, fault.NotFound) {
		// Whoever removed it may not have reached the disk yet.
		return 0, t.broker.Wait(t.broker.shard.Defined())
	}
	return ready, err
}
