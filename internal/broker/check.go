package broker

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/fault"
	"github.com/cairnmq/cairnmq/internal/message"
	"github.com/cairnmq/cairnmq/internal/pattern"
	"github.com/cairnmq/cairnmq/queue"
)

const maxNameLength = 255

// checkNames refuses what AMQP's short strings could not carry.
func checkNames(names ...string) error {
	for _, name := range names {
		if len(name) > maxNameLength || !utf8.ValidString(name) {
			return fault.Precondition.Errorf("a name must be UTF-8 of at most %d bytes, and %.40q is not", maxNameLength, name)
		}
	}
	return nil
}

func checkNamed(name string) error {
	if name == "" {
		return fault.Precondition.Errorf("it has no name")
	}
	return checkNames(name)
}

// checkDeclared is for a queue or an exchange. A client's declaration loses its line ends, and could not name it.
func checkDeclared(name string, arguments message.Table) error {
	if withoutLineEnds.Replace(name) != name {
		return fault.Precondition.Errorf("its name has a line end")
	}
	return firstError(checkNamed(name), checkStorable(arguments))
}

func checkChoice(what, value string, choices ...string) error {
	if !slices.Contains(choices, value) {
		return fault.Precondition.Errorf("%s is '%s', and must be one of %s", what, value, strings.Join(choices, ", "))
	}
	return nil
}

func checkPatterns(sources ...string) error {
	for _, source := range sources {
		if _, err := pattern.Compile(source); err != nil {
			return err
		}
	}
	return nil
}

func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func (v VHost) check() error {
	if v.DefaultQueueType == "" {
		return checkNamed(v.Name)
	}
	return firstError(checkNamed(v.Name),
		checkChoice("default_queue_type", v.DefaultQueueType, queue.TypeClassic, queue.TypeQuorum, queue.TypeStream))
}

func (u user) check() error       { return firstError(checkNamed(u.Name), u.Password.Check()) }
func (p Permission) check() error { return checkPatterns(p.Configure, p.Write, p.Read) }
func (p Parameter) check() error  { return checkNamed(p.Name) }

func (p TopicPermission) check() error {
	return firstError(checkNames(p.Exchange), checkPatterns(p.Write, p.Read))
}

func (l Limit) check() error {
	if l.User != "" && l.VHost != "" {
		return fault.Precondition.Errorf("a limit is for a user or for a vhost, not both")
	}
	if l.User != "" {
		return checkChoice("the limit", l.Name, MaxConnections, MaxChannels)
	}
	return checkChoice("the limit", l.Name, MaxConnections, MaxQueues)
}

// plan checks definitions against the broker, and changes nothing. Invariant:
// once it has passed them, applying them in the same hold of the gate cannot fail.
type plan struct {
	*Broker
	records map[Key]record
	vhosts  map[string]*plannedVHost
}

type plannedVHost struct {
	existing *vhost // nil for a new one
	queues   map[string]queue.Spec
	// exchanges has copies of the existing ones that the definitions name, without their bindings.
	exchanges *exchange.Graph[string]
}

func (b *Broker) checkDefinitions(d Definitions) error {
	p := &plan{b, map[Key]record{}, map[string]*plannedVHost{}}
	for _, r := range d.records() {
		if err := p.addRecord(r); err != nil {
			return fmt.Errorf("%v: %w", r.key(), err)
		}
	}
	for _, x := range d.Exchanges {
		if err := p.addExchange(x); err != nil {
			return fmt.Errorf("%s: %w", fault.Object("exchange", x.Name, x.VHost), err)
		}
	}
	for _, q := range d.Queues {
		if err := p.addQueue(q); err != nil {
			return fmt.Errorf("%s: %w", fault.Object("queue", q.Name, q.VHost), err)
		}
	}
	for _, bound := range d.Bindings {
		if err := p.addBinding(bound); err != nil {
			return fmt.Errorf("binding from '%s' to '%s' in vhost '%s': %w", bound.Source, bound.Destination, bound.VHost, err)
		}
	}
	return nil
}

func (p *plan) find(key Key) record {
	if planned := p.records[key]; planned != nil {
		return planned
	}
	return p.Broker.records[key].record
}

func (p *plan) require(key Key) error {
	if p.find(key) == nil {
		return fault.NotFound.Errorf("there is no %v", key)
	}
	return nil
}

func (p *plan) addRecord(r record) error {
	key := r.key()
	p.records[key] = r
	err := r.check()
	limit, isLimit := r.(Limit)
	ofUser := key.Kind == KindUser || isLimit && limit.User != ""
	if !ofUser && key.Kind != KindParameter {
		err = firstError(err, p.require(Key{Kind: KindVHost, VHost: key.VHost}))
	}
	if ofUser || key.Kind == KindPermission || key.Kind == KindTopicPermission {
		err = firstError(err, p.require(Key{Kind: KindUser, User: key.User}))
	}
	return err
}

func (p *plan) vhost(name string) (*plannedVHost, error) {
	if err := p.require(Key{Kind: KindVHost, VHost: name}); err != nil {
		return nil, err
	}
	if p.vhosts[name] == nil {
		noQueues := func(string) (string, bool) { return "", false }
		p.vhosts[name] = &plannedVHost{p.Broker.vhosts[name], map[string]queue.Spec{}, exchange.NewGraph(name, noQueues)}
	}
	return p.vhosts[name], nil
}

func (v *plannedVHost) exchange(name string) (*exchange.Exchange[string], error) {
	if v.existing != nil && name != "" {
		if x, err := v.existing.exchanges.Lookup(name); err == nil {
			_, _, _ = v.exchanges.Declare(x.Spec) // it was accepted before
		}
	}
	return v.exchanges.Lookup(name)
}

func (v *plannedVHost) queue(name string) (spec queue.Spec, found bool) {
	if v.existing != nil && v.existing.queues[name] != nil {
		return v.existing.queues[name].spec, true
	}
	spec, found = v.queues[name]
	return spec, found
}

func (p *plan) addExchange(x ExchangeDefinition) error {
	v, err := p.vhost(x.VHost)
	if err = firstError(err, checkDeclared(x.Name, x.Arguments)); err != nil {
		return err
	}
	_, _ = v.exchange(x.Name)
	_, _, err = v.exchanges.Declare(x.Spec)
	return err
}

func (p *plan) addQueue(q QueueDefinition) error {
	v, err := p.vhost(q.VHost)
	if err = firstError(err, checkDeclared(q.Name, q.Arguments)); err != nil {
		return err
	}
	current, exists := v.queue(q.Name)
	described := p.find(Key{Kind: KindVHost, VHost: q.VHost}).(VHost)
	spec := withDefaultType(q.Spec, described, exists && current.Type() == queue.TypeClassic)
	switch err := spec.Check(q.VHost); {
	case err != nil:
		return err
	case spec.Exclusive || current.Exclusive:
		return fault.Precondition.Errorf("an exclusive queue belongs to its connection")
	case exists:
		return current.CheckEquivalent(spec, q.VHost)
	case !strings.HasPrefix(q.Name, queue.GeneratedPrefix): // an export may hold such a queue
		if err := checkUnreserved(q.Name); err != nil {
			return err
		}
	}
	count := len(v.queues)
	if v.existing != nil {
		count += len(v.existing.queues)
	}
	v.queues[q.Name] = spec
	limit, limited := p.find(Key{Kind: KindLimit, VHost: q.VHost, Name: MaxQueues}).(Limit)
	if limited && limit.reachedBy(count) {
		return limit.refusal()
	}
	return nil
}

func (p *plan) addBinding(b BindingDefinition) error {
	v, err := p.vhost(b.VHost)
	if err = firstError(err, checkNames(b.Key), checkStorable(b.Arguments)); err != nil {
		return err
	}
	source, err := v.exchange(b.Source)
	to := exchange.Destination[string]{Name: b.Destination, Queue: b.Destination}
	if err == nil && b.ToExchange {
		to.Exchange, err = v.exchange(b.Destination)
	} else if spec, found := v.queue(b.Destination); err == nil && (!found || spec.Exclusive) {
		err = fault.NotFound.Errorf("no %s", fault.Object("queue", b.Destination, b.VHost))
	}
	if err == nil {
		_, _, err = v.exchanges.Bind(source, to, b.Key, b.Arguments)
	}
	return err
}
