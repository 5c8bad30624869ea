package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Topology is what a program needs to exist on the broker. All of it is durable.
type Topology struct {
	Exchanges []Exchange
	Queues    []Queue
	Streams   []Stream
	Bindings  []Binding
}

// Exchange routes messages to the queues that are bound to it.
type Exchange struct {
	Name string
	// Type is "direct" (the default), "topic", "fanout", "headers" or any other
	// that the broker has.
	Type      string
	Arguments map[string]any
}

// Binding sends a queue or a stream those messages of an exchange that match a key.
type Binding struct {
	Exchange, Queue, Key string
	Arguments            map[string]any
}

// Declare creates what is missing of a topology, and fails at the first thing
// that exists with other settings. The client remembers what it has declared, and
// declares it again after every reconnect, before anything else.
func (c *Client) Declare(ctx context.Context, topology Topology) error {
	list, err := topology.declarations()
	if err != nil {
		return err
	}
	return c.consuming.use(ctx, func(conn *connection) error {
		result := c.background(func() error {
			for _, d := range list {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := d.declareOn(conn); err != nil {
					return err
				}
				c.topology.remember(d)
			}
			return nil
		})
		select {
		case err := <-result:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// redeclare only logs what the broker refuses. One queue that somebody has
// replaced must not keep the client from all the others.
func (c *Client) redeclare(conn *connection) error {
	for _, d := range c.topology.all() {
		if err := d.declareOn(conn); errors.Is(err, errDisconnected) {
			return err
		} else if err != nil {
			c.log.Error("cairnmq: cannot restore the topology", "error", err)
		}
	}
	return nil
}

// declaration is one checked part of a topology.
type declaration struct {
	// subject names it in errors, and tells it from every other.
	subject               string
	argumentsSize         int
	backsOff, partitioned bool
	needsJobs             bool
	call                  func(*amqp.Channel) error
}

// declareOn takes a channel of its own, since a refusal closes it.
func (d declaration) declareOn(conn *connection) error {
	err := conn.checkFits("the arguments", d.argumentsSize)
	switch {
	case d.needsJobs && !conn.hasJobs():
		// Such a broker would take the arguments, and ignore them.
		err = fmt.Errorf("cannot have keys, limits or de-duplication: %w", ErrNeedsCairnMQ)
	case d.backsOff && !conn.isCairnMQ():
		err = fmt.Errorf("cannot delay retries: %w", ErrNeedsCairnMQ)
	case d.partitioned && !conn.isCairnMQ():
		err = fmt.Errorf("cannot have partitions: %w", ErrNeedsCairnMQ)
	}
	if err == nil {
		var channel *amqp.Channel
		channel, err = conn.Channel()
		if err == nil {
			err = d.call(channel)
			_ = channel.Close()
		}
		err = conn.explain(err)
	}
	return d.blame(err)
}

func (d declaration) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("declare %s: %w", d.subject, err)
}

func (t Topology) declarations() (list []declaration, err error) {
	add := func(d declaration, invalid error) {
		list, err = append(list, d), cmp.Or(err, d.blame(invalid))
	}
	for _, e := range t.Exchanges {
		add(e.declaration())
	}
	for _, q := range t.Queues {
		add(q.declaration())
	}
	for _, s := range t.Streams {
		add(s.declaration())
	}
	for _, b := range t.Bindings {
		add(b.declaration())
	}
	return list, err
}

const durable = true

func (e Exchange) declaration() (declaration, error) {
	arguments, size, err := encodeTable(e.Arguments)
	return declaration{
		subject: fmt.Sprintf("exchange %q", e.Name), argumentsSize: size,
		call: func(ch *amqp.Channel) error {
			return ch.ExchangeDeclare(e.Name, cmp.Or(e.Type, amqp.ExchangeDirect), durable, false, false, false, arguments)
		},
	}, cmp.Or(err, checkNames("the name", e.Name, "the type", e.Type))
}

func (b Binding) declaration() (declaration, error) {
	arguments, size, err := encodeTable(b.Arguments)
	subject := fmt.Sprintf("the binding of queue %q to exchange %q with key %q", b.Queue, b.Exchange, b.Key)
	if len(arguments) > 0 {
		subject += fmt.Sprintf(" and %#v", map[string]any(arguments))
	}
	return declaration{
		subject: subject, argumentsSize: size,
		call: func(ch *amqp.Channel) error { return ch.QueueBind(b.Queue, b.Key, b.Exchange, false, arguments) },
	}, cmp.Or(err, checkNames("the queue", b.Queue, "the exchange", b.Exchange, "the key", b.Key))
}

// declarations has what was declared, once each, in the order that worked.
type declarations struct {
	mu        sync.Mutex
	list      []declaration
	bySubject map[string]int
}

func (s *declarations) remember(d declaration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i, known := s.bySubject[d.subject]; known {
		s.list[i] = d
		return
	}
	if s.bySubject == nil {
		s.bySubject = map[string]int{}
	}
	s.bySubject[d.subject], s.list = len(s.list), append(s.list, d)
}

func (s *declarations) all() []declaration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.list)
}

func (s *declarations) backsOff(queue string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, known := s.bySubject[queueSubject(queue)]
	return known && s.list[i].backsOff
}
