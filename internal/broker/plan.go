package broker

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
)

// plan checks definitions against the broker, and changes nothing. Invariant:
// once it has passed them, applying them in the same freeze cannot fail.
type plan struct {
	broker  *Broker
	records map[Key]record
	vhosts  map[string]*plannedVHost
	// mayOmit is false if what would be an omission is an error.
	mayOmit bool
	// accepted is the definitions less the omissions.
	accepted  Definitions
	omissions []Omission
	// These are the accepted objects that do not exist yet, each once. A queue has the type that it will get.
	newExchanges []ExchangeDefinition
	newQueues    []QueueDefinition
	newBindings  []newBinding
}

type newBinding struct {
	BindingDefinition
	stored bool
}

type plannedVHost struct {
	existing *vhost // nil for a new one
	queues   map[string]QueueDefinition
	// exchanges has copies of the existing ones that the definitions name, without their bindings.
	exchanges *exchange.Graph[string]
	// unbindable has the queues and exchanges that the definitions name, and that their bindings cannot have.
	unbindable map[bindingEnd]bool
}

type bindingEnd struct {
	name       string
	isExchange bool
}

// Omission is a queue, an exchange or a binding that an import passes over, where RabbitMQ's goes on too.
type Omission struct {
	Object string
	// Kept says that an object of that name exists, and stays as it is.
	Kept  bool
	Cause error
}

func (o Omission) Error() string { return o.Cause.Error() }
func (o Omission) Unwrap() error { return o.Cause }

// Warning tells a person of the omission.
func (o Omission) Warning() string {
	// Most causes are the answer to a declaration, and would name the object a second time.
	why := strings.Replace(o.Cause.Error(), " for "+o.Object, "", 1)
	if o.Kept {
		return "kept the existing " + o.Object + ": " + why
	}
	return "ignored " + o.Object + ": " + why
}

// checkDefinitions reads the topology without the gate, which the freeze makes safe.
func (b *Broker) checkDefinitions(_ shard.Frozen, d Definitions, mayOmit bool) (*plan, error) {
	p := &plan{broker: b, records: map[Key]record{}, vhosts: map[string]*plannedVHost{}, mayOmit: mayOmit, accepted: d}
	for _, r := range d.records() {
		if err := p.addRecord(r); err != nil {
			return nil, fmt.Errorf("%v: %w", r.key(), err)
		}
	}
	var err error
	p.accepted.Exchanges, err = accept(p, d.Exchanges, p.addExchange)
	if err != nil {
		return nil, err
	}
	p.accepted.Queues, err = accept(p, d.Queues, p.addQueue)
	if err != nil {
		return nil, err
	}
	p.accepted.Bindings, err = accept(p, d.Bindings, p.addBinding)
	return p, err
}

// accept returns the objects that pass a check, and notes those for which it returns an Omission.
func accept[T interface{ describe() string }](p *plan, objects []T, add func(T) error) (accepted []T, _ error) {
	for _, object := range objects {
		err := add(object)
		switch omission, omitted := errors.AsType[Omission](err); {
		case omitted && p.mayOmit:
			omission.Object = object.describe()
			p.omissions = append(p.omissions, omission)
		case err != nil:
			return nil, fmt.Errorf("%s: %w", object.describe(), err)
		default:
			accepted = append(accepted, object)
		}
	}
	return accepted, nil
}

func (x ExchangeDefinition) describe() string { return fault.Object("exchange", x.Name, x.VHost) }
func (q QueueDefinition) describe() string    { return fault.Object("queue", q.Name, q.VHost) }

func (b BindingDefinition) describe() string {
	return fmt.Sprintf("binding from '%s' to '%s' in vhost '%s'", b.Source, b.Destination, b.VHost)
}

func (p *plan) find(key Key) record {
	if planned := p.records[key]; planned != nil {
		return planned
	}
	found, _ := lookup[record](p.broker, key)
	return found
}

func (p *plan) require(key Key) error {
	if p.find(key) == nil {
		return fault.NotFound.Errorf("there is no %v", key)
	}
	return nil
}

// requireHere is for a vhost that exists, or will.
func (p *plan) requireHere(vhost string) error {
	placed, _ := p.find(Key{Kind: KindPlacement, VHost: vhost}).(Placement)
	if placed.Shard != p.broker.catalog.shard || placed.IsMoving() {
		return errElsewhere(vhost)
	}
	return nil
}

func (p *plan) addRecord(r record) error {
	key := r.key()
	p.records[key] = r
	err := cmp.Or(r.check(), p.broker.checkRecordOffered(r))
	limit, isLimit := r.(Limit)
	ofUser := key.Kind == KindUser || isLimit && limit.User != ""
	if !ofUser && key.Kind != KindParameter && key.Kind != KindImport {
		err = cmp.Or(err, p.require(Key{Kind: KindVHost, VHost: key.VHost}))
	}
	if placed, isPlacement := r.(Placement); isPlacement {
		err = cmp.Or(err, p.broker.checkNewPlacement(placed))
	} else if key.livesWithVHost() {
		err = cmp.Or(err, p.requireHere(key.VHost))
	}
	if ofUser || key.Kind == KindPermission || key.Kind == KindTopicPermission {
		err = cmp.Or(err, p.require(Key{Kind: KindUser, User: key.User}))
	}
	return err
}

func (p *plan) vhost(name string) (*plannedVHost, error) {
	if err := p.require(Key{Kind: KindVHost, VHost: name}); err != nil {
		return nil, err
	}
	if p.vhosts[name] == nil {
		if err := p.requireHere(name); err != nil {
			return nil, err
		}
		noQueues := func(string) (string, bool) { return "", false }
		existing, _ := p.broker.vhost(name)
		p.vhosts[name] = &plannedVHost{existing, map[string]QueueDefinition{}, exchange.NewGraph(name, noQueues), map[bindingEnd]bool{}}
	}
	return p.vhosts[name], nil
}

func (v *plannedVHost) exchange(name string) (*exchange.Exchange[string], error) {
	if v.existing != nil && name != "" {
		if x, err := v.existing.plane.Exchange(name); err == nil {
			_, _, _ = v.exchanges.Declare(x.Spec) // it was accepted before
		}
	}
	return v.exchanges.Lookup(name)
}

func (v *plannedVHost) queue(name string) (_ QueueDefinition, found bool) {
	if v.existing != nil {
		if q, err := v.existing.plane.Queue(name); err == nil {
			return definitionOf(v.existing.plane.Name(), q), true
		}
	}
	planned, found := v.queues[name]
	return planned, found
}

func (p *plan) addExchange(x ExchangeDefinition) error {
	v, err := p.vhost(x.VHost)
	if err := cmp.Or(err, checkDeclared(x.Name, x.Arguments)); err != nil {
		return err
	}
	_, missing := v.exchange(x.Name)
	_, created, err := v.exchanges.Declare(x.Spec)
	switch {
	case created:
		p.newExchanges = append(p.newExchanges, x)
	case err != nil && missing == nil:
		return Omission{Kept: true, Cause: err}
	case err != nil && strings.HasPrefix(x.Name, "amq."):
		v.unbindable[bindingEnd{x.Name, true}] = true
		return Omission{Cause: err}
	}
	return err
}

func (p *plan) addQueue(q QueueDefinition) error {
	v, err := p.vhost(q.VHost)
	if err := cmp.Or(err, checkDeclared(q.Name, q.Arguments)); err != nil {
		return err
	}
	current, exists := v.queue(q.Name)
	described := p.find(Key{Kind: KindVHost, VHost: q.VHost}).(VHost)
	spec := withDefaultType(q.Spec, described, exists && current.Type() == queue.TypeClassic)
	if spec.Exclusive {
		return errExclusive
	}
	q.Spec = spec
	if exists {
		return v.keepQueue(current, q)
	}
	err = cmp.Or(checkImportable(spec, q.VHost), p.broker.checkQueueOffered(spec), p.broker.checkImportedAttributes(q))
	if _, omitted := errors.AsType[Omission](err); omitted {
		v.unbindable[bindingEnd{q.Name, false}] = true
	}
	if err != nil {
		return err
	}
	count := len(v.queues)
	if v.existing != nil {
		count += v.existing.plane.QueueCount()
	}
	v.queues[q.Name], p.newQueues = q, append(p.newQueues, q)
	limit, limited := p.find(Key{Kind: KindLimit, VHost: q.VHost, Name: MaxQueues}).(Limit)
	if limited && limit.reachedBy(count) {
		return limit.refusal()
	}
	return nil
}

var errExclusive = fault.Precondition.Errorf("an exclusive queue belongs to its connection")

// keepQueue is for a queue that exists. Whatever else the definitions say of it, it stays as it is, with its messages.
func (v *plannedVHost) keepQueue(current, wanted QueueDefinition) error {
	if current.Exclusive {
		v.unbindable[bindingEnd{current.Name, false}] = true
		return Omission{Kept: true, Cause: errExclusive}
	}
	sameAttributes := current.Attributes.CheckSame(wanted.Attributes.Values(), wanted.Attributes.Tags())
	if err := cmp.Or(current.CheckEquivalent(wanted.Spec, wanted.VHost), sameAttributes); err != nil {
		return Omission{Kept: true, Cause: err}
	}
	return nil
}

// checkImportable is for a new queue. As in RabbitMQ, a bad argument is an error, but a queue
// with a reserved name, or with flags that its type cannot have, is only left out.
func checkImportable(spec queue.Spec, vhost string) error {
	if !strings.HasPrefix(spec.Name, queue.GeneratedPrefix) { // an export may hold such a queue
		if err := checkUnreserved(spec.Name); err != nil {
			return Omission{Cause: err}
		}
	}
	plain := queue.Spec{Name: spec.Name, Durable: true, Arguments: spec.Arguments}
	if err := plain.Check(vhost); err != nil {
		return err
	}
	if err := spec.Check(vhost); err != nil {
		return Omission{Cause: err}
	}
	return nil
}

func (p *plan) addBinding(b BindingDefinition) error {
	v, err := p.vhost(b.VHost)
	if err := cmp.Or(err, fault.CheckNames(b.Key), stored.CheckArguments(b.Arguments)); err != nil {
		return err
	}
	source, err := v.exchange(b.Source)
	to := exchange.Destination[string]{Name: b.Destination, Queue: b.Destination}
	if err == nil && b.ToExchange {
		to.Exchange, err = v.exchange(b.Destination)
	} else if q, found := v.queue(b.Destination); err == nil && (!found || q.Exclusive) {
		err = fault.NotFound.Errorf("no %s", fault.Object("queue", b.Destination, b.VHost))
	}
	if err != nil && (v.unbindable[bindingEnd{b.Source, true}] || v.unbindable[bindingEnd{b.Destination, b.ToExchange}]) {
		return Omission{Cause: err}
	}
	if err != nil {
		return err
	}
	_, created, err := v.exchanges.Bind(source, to, b.Key, b.Arguments)
	if created && !v.isBound(b.Binding) {
		target, _ := v.queue(b.Destination)
		targetStored := b.ToExchange && to.Exchange.Durable || !b.ToExchange && shard.IsStored(target.Spec)
		p.newBindings = append(p.newBindings, newBinding{b, source.Durable && targetStored})
	}
	return err
}

// isBound reports whether a binding exists already.
func (v *plannedVHost) isBound(b Binding) bool {
	if v.existing == nil {
		return false
	}
	e, missing := findEnds(v.existing.plane, b)
	return missing == nil && v.existing.plane.Exchanges().Bound(e.source, e.target, b.Key, b.Arguments)
}
