package broker

import (
	"cmp"
	"errors"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/shard"
)

// DeclareExchange creates an exchange, or checks that the one of that name is the same.
func (t Topology) DeclareExchange(spec exchange.Spec) error {
	spec.Name = withoutLineEnds.Replace(spec.Name)
	if err := cmp.Or(fault.CheckNames(spec.Name), stored.CheckArguments(spec.Arguments)); err != nil {
		return err
	}
	plane := t.vhost.plane
	allowed := t.actor.Account().Judge(func(p *access.Principal) error {
		return cmp.Or(p.Allow(access.Configure, "exchange", spec.Name), p.AllowDiversion("exchange", spec.Name, spec.Arguments.Get(exchange.AlternateKey)))
	})
	confirm := func() (exists bool, err error) {
		if _, missing := plane.Exchange(spec.Name); missing != nil || allowed.Err() != nil {
			return false, allowed.Err()
		}
		_, _, err = plane.Exchanges().Declare(spec) // of one that exists, this only compares
		return true, err
	}
	return t.declare(confirm, func() func(*shard.Change) error {
		govern := t.vhost.matchPolicies(spec.Name, func(all policies) Governance { return all.forExchange(spec.Name) })
		return func(c *shard.Change) error {
			governance, tooSlow := govern()
			if err := cmp.Or(t.broker.shard.CheckTopologyRoom(), tooSlow); err != nil {
				return err
			}
			var id uint64
			if spec.Durable {
				id = c.NewID()
			}
			err := t.vhost.addExchange(c, id, spec, governance)
			if err == nil && id != 0 {
				c.Define(id, ExchangeDefinition{plane.Name(), spec}.encode())
				t.audit(c, ExchangeDefinition{plane.Name(), spec}.creation().Deed)
			}
			return err
		}
	})
}

// addExchange makes an exchange in memory. The id is that of its definition, or 0 if it has none.
func (v *vhost) addExchange(c *shard.Change, id uint64, spec exchange.Spec, governance Governance) error {
	x, _, err := c.AddExchange(v.plane, spec)
	if err == nil {
		x.ID = id
		c.GovernExchange(v.plane, x, governance)
	}
	return err
}

// InspectExchange is a passive declaration.
func (t Topology) InspectExchange(name string) (err error) {
	if name == "" {
		return exchange.ErrDefault
	}
	// Some clients make sure of an exchange before they publish to it.
	if name == exchange.Settle && t.broker.OffersJobs() {
		return nil
	}
	t.broker.shard.View(func() { _, err = t.vhost.plane.Exchange(name) })
	return err
}

// DeleteExchange removes an exchange, if there is one, with its bindings.
func (t Topology) DeleteExchange(name string, ifUnused bool) error {
	mayConfigure := t.actor.Account().JudgeRight(access.Configure, "exchange", name)
	return t.broker.shard.Change(func(c *shard.Change) error {
		if err := mayConfigure.Err(); err != nil {
			return err
		}
		x, missing := t.vhost.plane.Exchange(name)
		err := c.DeleteExchange(t.vhost.plane, name, ifUnused)
		if err == nil && missing == nil && x.Durable {
			t.audit(c, Deed{Action: "exchange.delete", Object: name})
		}
		return err
	})
}

// Binding names a route from an exchange to a queue or another exchange.
type Binding struct {
	Source, Destination string
	ToExchange          bool
	Key                 string
	Arguments           message.Table
}

// ends are what the names in a Binding stand for.
type ends struct {
	source *shard.Exchange
	target shard.Target
}

// stored reports whether a binding between the ends is stored, which it is if both of them are.
func (e ends) stored() bool {
	if e.target.Exchange != nil {
		return e.source.Durable && e.target.Exchange.Durable
	}
	q, _ := e.target.Queue.Queue()
	return e.source.Durable && q.Stored()
}

// finder looks up queues and exchanges by name. A vhost is one, and so are an actor and a draft.
type finder interface {
	Queue(name string) (*shard.Queue, error)
	Exchange(name string) (*shard.Exchange, error)
}

// findEnds looks up the ends of a binding. If the destination is missing it
// still returns the source. The caller holds the gate or a freeze.
func findEnds(in finder, b Binding) (e ends, err error) {
	e.source, err = in.Exchange(b.Source)
	if err != nil {
		return e, err
	}
	e.target.Name = b.Destination
	if b.ToExchange {
		e.target.Exchange, err = in.Exchange(b.Destination)
		return e, err
	}
	q, err := in.Queue(b.Destination)
	if err == nil {
		e.target.Queue = q.Endpoint()
	}
	return e, err
}

// resolver checks the session's rights on a binding, and returns the function that finds its ends inside the gate.
func (t Topology) resolver(b Binding) (resolve func() (ends, error), _ error) {
	if b.Source == "" || b.ToExchange && b.Destination == "" {
		return nil, exchange.ErrDefault
	}
	if err := fault.CheckNames(b.Key); err != nil {
		return nil, err
	}
	kind := "queue"
	if b.ToExchange {
		kind = "exchange"
	}
	mayWrite, listening := t.actor.Account().JudgeRight(access.Write, kind, b.Destination), t.actor.JudgeListening(b.Source, b.Key)
	return func() (ends, error) {
		e, missing := findEnds(t.actor, b)
		if err := cmp.Or(mayWrite.Err(), listening.ExchangeErr()); err != nil || e.source == nil {
			return e, cmp.Or(err, missing)
		}
		return e, cmp.Or(listening.KeyErr(e.source), missing)
	}, nil
}

// Bind adds a binding, unless it exists. It is stored if both its ends are.
func (t Topology) Bind(b Binding) error {
	resolve, err := t.resolver(b)
	if err != nil {
		return err
	}
	plane := t.vhost.plane
	var e ends
	confirm := func() (exists bool, err error) {
		e, err = resolve()
		if err := cmp.Or(err, stored.CheckArguments(b.Arguments)); err != nil {
			return false, err
		}
		return plane.Exchanges().Bound(e.source, e.target, b.Key, b.Arguments), nil
	}
	create := func(c *shard.Change) error {
		if err := t.broker.shard.CheckTopologyRoom(); err != nil {
			return err
		}
		bound, _, err := c.Bind(plane, e.source, e.target, b.Key, b.Arguments)
		if err == nil && e.stored() {
			bound.ID = c.NewID()
			c.Define(bound.ID, BindingDefinition{plane.Name(), b}.encode())
			t.audit(c, b.deed("create"))
		}
		return err
	}
	return t.declare(confirm, func() func(*shard.Change) error { return create })
}

// addBinding makes a binding in memory, with nobody's rights. The id is that of its definition, or 0 if it has none.
func (v *vhost) addBinding(c *shard.Change, in finder, id uint64, b Binding) error {
	e, err := findEnds(in, b)
	if err != nil {
		return err
	}
	bound, _, err := c.Bind(v.plane, e.source, e.target, b.Key, b.Arguments)
	if err == nil {
		bound.ID = id
	}
	return err
}

// Unbind removes a binding, if it exists.
func (t Topology) Unbind(b Binding) error {
	resolve, err := t.resolver(b)
	if err != nil {
		return err
	}
	return t.broker.shard.Change(func(c *shard.Change) error {
		e, err := resolve()
		if errors.Is(err, fault.NotFound) {
			return nil
		} else if err != nil {
			return err
		}
		if e.stored() && t.vhost.plane.Exchanges().Bound(e.source, e.target, b.Key, b.Arguments) {
			t.audit(c, b.deed("delete"))
		}
		return c.Unbind(t.vhost.plane, e.source, e.target, b.Key, b.Arguments)
	})
}

// Explain returns the queues that a message would reach, in order of name, and
// the steps that lead there. It publishes nothing.
func (t Topology) Explain(m message.Message) (queues []string, steps []exchange.Step, err error) {
	return t.actor.Explain(m)
}
