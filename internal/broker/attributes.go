package broker

import (
	"cmp"
	"errors"
	"strings"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
)

// Attributes is a session's calls on queues as SQS has them, with attributes and tags. Each change returns once it
// is on disk. A queue that cannot answer over SQS, such as a stream, is a fault.NotFound to these calls.
type Attributes struct{ topology Topology }

// findForSQS needs the gate.
func (v *vhost) findForSQS(name string) (*shard.Queue, error) {
	q, err := v.plane.Queue(name)
	if err == nil && !shard.CanHaveAttributes(q.Spec()) {
		return nil, notForSQS(q.Spec(), v.plane.Name())
	}
	return q, err
}

func notForSQS(spec queue.Spec, vhost string) error {
	return fault.NotFound.Errorf("%s does not answer over SQS, since it is transient, exclusive or a stream", fault.Object("queue", spec.Name, vhost))
}

// allowSending is the right to put messages straight into a queue.
func allowSending(p *access.Principal, name string) error {
	if p.Allows(access.Write, "") {
		return nil
	}
	return p.Allow(access.Write, "queue", name)
}

// allowLooking is the right to see a queue's attributes, which comes with any other right on it.
func allowLooking(p *access.Principal, name string) error {
	if p.Allows(access.Write, name) || p.Allows(access.Configure, name) || p.Allows(access.Write, "") {
		return nil
	}
	return p.Allow(access.Read, "queue", name)
}

// judge checks a right on a queue. No pattern is tried on a name that is too long to be one.
func (a Attributes) judge(allow func(*access.Principal, string) error, name string) access.Verdict {
	return a.topology.actor.Account().Judge(func(p *access.Principal) error {
		if len(name) > fault.MaxNameLength {
			return fault.NotFound.Errorf("no queue has a name of more than %d bytes", fault.MaxNameLength)
		}
		return allow(p, name)
	})
}

func (a Attributes) find(name string, allowed access.Verdict) (q *shard.Queue, err error) {
	if err := allowed.Err(); err != nil {
		return nil, err
	}
	a.topology.broker.shard.View(func() { q, err = a.topology.vhost.findForSQS(name) })
	return q, err
}

// Get returns a queue's attributes. It needs any right on the queue, or write on the default exchange.
func (a Attributes) Get(name string) (attribute.Set, error) {
	q, err := a.find(name, a.judge(allowLooking, name))
	if err != nil {
		return attribute.Set{}, err
	}
	return q.Attributes(), nil
}

// QueueDescription is a queue's attributes, and its messages as SQS counts them.
type QueueDescription struct {
	Set attribute.Set
	// NotVisible are the messages that are out or wait for a retry. Delayed are those that wait for their first delivery.
	Visible, NotVisible, Delayed int64
}

// Describe is Get with the counts.
func (a Attributes) Describe(name string) (QueueDescription, error) {
	allowed := a.judge(allowLooking, name)
	if _, err := a.find(name, allowed); err != nil {
		return QueueDescription{}, err
	}
	info, err := a.topology.actor.Describe(name, allowed)
	return QueueDescription{info.Attributes, info.Ready, info.Unacked + info.Delayed - info.NewDelayed, info.NewDelayed}, err
}

// Create makes a durable queue. If there is one of that name, it compares only the attributes and tags that are given.
//
// The queue is classic and has no arguments, whatever the vhost's default type. So an
// AMQP client can declare it, and it has no delivery limit that nobody has asked for.
func (a Attributes) Create(name string, given, tags map[string]string) error {
	set, err := attribute.New(name, given, tags)
	if err != nil {
		return err
	}
	t, spec := a.topology, queue.Spec{Name: strings.Clone(name), Durable: true}
	mayConfigure := a.judge(allowConfiguring, name)
	checkTarget := a.judgeTarget(name, set)
	var existing *shard.Queue
	confirm := func() (exists bool, err error) {
		if err := mayConfigure.Err(); err != nil {
			return false, err
		}
		existing, _ = t.vhost.plane.Queue(name)
		if existing != nil {
			existing.Renew()
			return true, nil
		}
		return false, cmp.Or(checkUnreserved(name), t.broker.checkAttributesOffered(set), checkTarget())
	}
	err = t.declare(confirm, func() func(*shard.Change) error { return t.prepareQueue(spec, set.Created(t.broker.Now())) })
	switch {
	case err != nil || existing == nil:
		return err
	case !shard.CanHaveAttributes(existing.Spec()):
		return attribute.Refuse(attribute.ErrExists, "%v", notForSQS(existing.Spec(), t.vhost.plane.Name()))
	default:
		return existing.Attributes().CheckSame(given, tags)
	}
}

func allowConfiguring(p *access.Principal, name string) error {
	return p.Allow(access.Configure, "queue", name)
}

// judgeTarget matches the rights that a queue's RedrivePolicy needs, and returns the check of that policy to be made inside the gate.
// Whoever sets one can have messages taken from the queue and put into the target, and so must be allowed both.
func (a Attributes) judgeTarget(name string, set attribute.Set) (check func() error) {
	targetName := set.Rules().DeadLetterQueue
	if targetName == "" {
		return func() error { return nil }
	}
	if len(targetName) > fault.MaxNameLength {
		return func() error { return set.CheckTarget(name, attribute.Set{}, false) }
	}
	mayDivert := a.topology.actor.Account().Judge(func(p *access.Principal) error {
		return cmp.Or(p.Allow(access.Read, "queue", name), allowSending(p, targetName))
	})
	return func() error {
		var ofTarget attribute.Set
		target, missing := a.topology.vhost.findForSQS(targetName)
		if missing == nil {
			ofTarget = target.Attributes()
		}
		return cmp.Or(mayDivert.Err(), set.CheckTarget(name, ofTarget, missing == nil))
	}
}

// Update changes a queue's attributes or tags, and needs the right to configure it. The function may be called more than once.
func (a Attributes) Update(name string, change func(attribute.Set) (attribute.Set, error)) error {
	return a.update(name, a.judge(allowConfiguring, name), change)
}

// EnsureFair has the groups of a standard queue take turns from now on. It needs only the right to send to it.
func (a Attributes) EnsureFair(name string) error {
	maySend := a.judge(allowSending, name)
	q, err := a.find(name, maySend)
	if err != nil {
		return err
	}
	if rules := q.Attributes().Rules(); rules.Fair || rules.FIFO {
		return nil
	}
	return a.update(name, maySend, func(set attribute.Set) (attribute.Set, error) { return set.WithFairness(), nil })
}

// errOvertaken says that a queue has changed since an update read it.
var errOvertaken = errors.New("the queue has changed meanwhile")

// update works out the new attributes outside the gate, since that parses JSON and matches
// patterns. If another change comes first it starts again, so that neither of them is lost.
func (a Attributes) update(name string, allowed access.Verdict, change func(attribute.Set) (attribute.Set, error)) error {
	for {
		q, err := a.find(name, allowed)
		if err != nil {
			return err
		}
		before := q.Attributes()
		after, err := change(before)
		if err != nil {
			return err
		}
		if err := a.replace(q, before, after, allowed); !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

func (a Attributes) replace(q *shard.Queue, before, after attribute.Set, allowed access.Verdict) error {
	b, plane, name := a.topology.broker, a.topology.vhost.plane, q.Spec().Name
	if after == before {
		return b.Wait(b.shard.Defined()) // Whoever made it so may not have reached the disk yet.
	}
	after = after.Replacing(before, b.Now())
	checkTarget := func() error { return nil }
	if was, is := before.Rules(), after.Rules(); is.DeadLetterQueue != was.DeadLetterQueue || is.MaxReceives != was.MaxReceives {
		checkTarget = a.judgeTarget(name, after)
	}
	grows := after.Weight() > before.Weight()
	return b.shard.Change(func(c *shard.Change) error {
		if current, _ := plane.Queue(name); current != q || q.Attributes() != before {
			return errOvertaken
		}
		if err := cmp.Or(allowed.Err(), b.checkAttributesOffered(after), checkTarget()); err != nil {
			return err
		}
		if err := b.shard.CheckTopologyRoom(); err != nil && grows {
			return err
		}
		c.SetAttributes(q, after)
		c.Define(q.ID(), definitionOf(plane.Name(), q).encode(c.Paused(q)))
		a.topology.audit(c, Deed{Action: "queue.update", Object: name, Detail: "SQS attributes or tags"})
		return nil
	})
}

// checkAttributesOffered refuses attributes while a cluster has a node that would ignore them.
func (b *Broker) checkAttributesOffered(set attribute.Set) error {
	if set.IsZero() {
		return nil
	}
	return b.checkOffered([]string{"SQS attributes"})
}

// checkImportedAttributes is for a new queue. It does not look for the target of a
// RedrivePolicy, which may have been deleted before the export. Dead letters wait for it.
func (b *Broker) checkImportedAttributes(q QueueDefinition) error {
	switch {
	case q.Attributes.IsZero():
		return nil
	case !shard.CanHaveAttributes(q.Spec):
		return fault.Precondition.Errorf("only a durable classic or quorum queue can have SQS attributes")
	case q.Attributes.Rules().DeadLetterQueue == q.Name:
		return q.Attributes.CheckTarget(q.Name, q.Attributes, true)
	}
	return cmp.Or(fault.CheckNames(q.Attributes.Rules().DeadLetterQueue), b.checkAttributesOffered(q.Attributes))
}
