package broker

import (
	"errors"
	"slices"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// DeclareExchange creates an exchange, or checks that the one of that name is the same.
func (s *Session) DeclareExchange(spec exchange.Spec) error {
	spec.Name = withoutLineEnds.Replace(spec.Name)
	return s.vhost.change(func() error {
		if _, missing := s.vhost.exchanges.Lookup(spec.Name); missing != nil {
			if err := firstError(s.vhost.checkRoom(), s.vhost.tryName(spec.Name)); err != nil {
				return err
			}
		}
		return s.declareExchange(spec)
	})
}

func (s *Session) declareExchange(spec exchange.Spec) error {
	v := s.vhost
	err := firstError(checkNames(spec.Name), checkStorable(spec.Arguments), s.allow(configure, "exchange", spec.Name),
		s.allowDiversion("exchange", spec.Name, spec.Arguments.Get(exchange.AlternateKey)))
	if err != nil {
		return err
	}
	x, created, err := v.exchanges.Declare(spec)
	if !created {
		return err
	}
	if x.Durable {
		v.defineExchange(x)
	}
	v.governExchange(x)
	v.retryStranded()
	return nil
}

// InspectExchange is a passive declaration.
func (s *Session) InspectExchange(name string) error {
	if name == "" {
		return exchange.ErrDefault
	}
	s.vhost.store.Gate.RLock()
	defer s.vhost.store.Gate.RUnlock()
	_, err := s.vhost.exchanges.Lookup(name)
	return err
}

// DeleteExchange removes an exchange, if there is one, with its bindings.
func (s *Session) DeleteExchange(name string, ifUnused bool) error {
	return s.vhost.change(func() error {
		if err := s.allow(configure, "exchange", name); err != nil {
			return err
		}
		removal, err := s.vhost.exchanges.Delete(name, ifUnused)
		if err == nil {
			s.vhost.forget(removal)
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

// resolve finds the ends of a binding that the session may make or remove.
func (s *Session) resolve(b Binding) (source *exchangeNode, to exchange.Destination[*Queue], err error) {
	if b.Source == "" || b.ToExchange && b.Destination == "" {
		return nil, to, exchange.ErrDefault
	}
	kind := "queue"
	if b.ToExchange {
		kind = "exchange"
	}
	source, err = s.vhost.exchanges.Lookup(b.Source)
	if err = firstError(checkNames(b.Key), s.allow(write, kind, b.Destination), s.allow(read, "exchange", b.Source), err); err != nil {
		return nil, to, err
	}
	if to.Name = b.Destination; b.ToExchange {
		to.Exchange, err = s.vhost.exchanges.Lookup(b.Destination)
	} else {
		to.Queue, err = s.queue(b.Destination)
	}
	return source, to, firstError(s.allowTopic(read, s.topicRight(read, source), source.Name, b.Key), err)
}

func (s *Session) link(b Binding) (_ *exchange.Binding[*Queue], created bool, _ error) {
	source, to, err := s.resolve(b)
	if err = firstError(err, checkStorable(b.Arguments)); err != nil {
		return nil, false, err
	}
	return s.vhost.exchanges.Bind(source, to, b.Key, b.Arguments)
}

// Bind adds a binding, unless it exists. It is stored if both its ends are.
func (s *Session) Bind(b Binding) error {
	return s.vhost.change(func() error {
		if full := s.vhost.checkRoom(); full != nil {
			if source, to, err := s.resolve(b); err != nil || !s.vhost.exchanges.Bound(source, to, b.Key, b.Arguments) {
				return firstError(err, full)
			}
		}
		return s.bind(b)
	})
}

func (s *Session) bind(b Binding) error {
	added, created, err := s.link(b)
	if !created {
		return err
	}
	if to := added.Destination; added.Source.Durable && (b.ToExchange && to.Exchange.Durable || !b.ToExchange && to.Queue.durable) {
		s.vhost.defineBinding(added)
	}
	s.vhost.retryStranded()
	return nil
}

// Unbind removes a binding, if it exists.
func (s *Session) Unbind(b Binding) error {
	return s.vhost.change(func() error {
		source, to, err := s.resolve(b)
		if errors.Is(err, fault.NotFound) {
			return nil
		} else if err != nil {
			return err
		}
		removal, err := s.vhost.exchanges.Unbind(source, to, b.Key, b.Arguments)
		if err == nil {
			s.vhost.forget(removal)
		}
		return err
	})
}

// Explain returns the queues that a message would reach, in order of name, and
// the steps that lead there. It publishes nothing.
func (s *Session) Explain(m message.Message) (queues []string, steps []exchange.Step, err error) {
	batch := s.NewBatch()
	batch.enter()
	defer batch.End()
	x, err := s.vhost.exchanges.Lookup(m.Exchange())
	if err = firstError(s.allow(read, "exchange", m.Exchange()), err); err != nil {
		return nil, nil, err
	}
	batch.route(x, m, false)
	for _, q := range batch.router.Queues {
		if q.engine != nil {
			queues = append(queues, q.spec.Name)
		}
	}
	findSteps := s.vhost.exchanges.Explain(x, m, batch.keys)
	batch.End()
	slices.Sort(queues)
	return queues, findSteps(), nil
}
