// Package exchange owns the exchanges and bindings of one vhost, the rules for
// changing them, and the walk over them that finds a message's queues. A queue
// is an opaque value here; storing the topology is left to the broker.
//
// It takes no locks: any number of lookups and routes may run together, each
// with its own Router, but never beside a change. It is a part of the broker,
// not for import from outside this module.
package exchange

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

const (
	typeDirect         = "direct"
	typeFanout         = "fanout"
	typeTopic          = "topic"
	typeHeaders        = "headers"
	typeConsistentHash = "x-consistent-hash"
	typeDelayed        = "x-delayed-message"

	argHashHeader  = "hash-header"
	argDelayedType = "x-delayed-type"
)

// AlternateKey names the alternate exchange, among arguments and in a policy.
const AlternateKey = "alternate-exchange"

// Spec is what a client says of an exchange when it declares one.
type Spec struct {
	Name, Type                    string
	Durable, AutoDelete, Internal bool
	Arguments                     message.Table
}

// Exchange is a declared exchange. Its Spec must not be changed.
type Exchange[Q comparable] struct {
	Spec
	// ID belongs to the broker, and is 0 for an exchange that is not stored.
	ID uint64
	// So do these: the messages that were published to it, and their copies in queues.
	PublishedIn, PublishedOut atomic.Int64
	// Tapped has a Router list the exchange when a message passes it.
	Tapped bool

	// alternate is a name, since that exchange may come and go. Empty means
	// none: as in RabbitMQ, the default exchange does not serve as one.
	alternate string
	// Invariant: matcher holds exactly the bindings in outgoing.
	matcher  binding.Matcher[target[Q]]
	outgoing []*Binding[Q]
	// filters is nil while there are none.
	filters     binding.Matcher[target[Q]]
	filterCount int
}

// newExchange checks the arguments of a spec whose type is known.
func newExchange[Q comparable](spec Spec, object string) (*Exchange[Q], error) {
	alternate, err := textArgument(spec, AlternateKey, object)
	if err != nil {
		return nil, err
	}
	x := &Exchange[Q]{Spec: spec, alternate: alternate}
	switch spec.routing() {
	case typeDirect:
		x.matcher = binding.NewDirect[target[Q]]()
	case typeFanout:
		x.matcher = binding.NewFanout[target[Q]]()
	case typeTopic:
		x.matcher = binding.NewTopic[target[Q]]()
	case typeHeaders:
		x.matcher = binding.NewHeaders[target[Q]]()
	case typeConsistentHash:
		header, err := textArgument(spec, argHashHeader, object)
		if err != nil {
			return nil, err
		}
		x.matcher = binding.NewConsistentHash[target[Q]](header)
	case typeDelayed:
		return nil, fault.Precondition.Errorf("Invalid argument, '%s' can't be used for '%s'", typeDelayed, argDelayedType)
	default:
		return nil, fault.Precondition.Errorf("Invalid argument, '%s' must be an existing exchange type", argDelayedType)
	}
	return x, nil
}

// Types lists the exchange types.
var Types = []string{typeDirect, typeFanout, typeTopic, typeHeaders, typeConsistentHash, typeDelayed}

func checkType(name string) error {
	if !slices.Contains(Types, name) {
		return fault.Precondition.Errorf("unknown exchange type '%s'", name)
	}
	return nil
}

// routing returns the type whose matching the exchange uses.
func (s Spec) routing() string {
	if s.Type != typeDelayed {
		return s.Type
	}
	routing, _ := s.Arguments.Get(argDelayedType).Text()
	return routing
}

// IsTopic reports whether topic permissions apply to the exchange.
func (s Spec) IsTopic() bool { return s.routing() == typeTopic }

// ApplyPolicy gives the exchange the alternate that a policy names, unless an argument names one.
func (x *Exchange[Q]) ApplyPolicy(definition message.Table) {
	if !x.Arguments.Get(AlternateKey).Present() {
		x.alternate, _ = definition.Get(AlternateKey).Text()
	}
}

// textArgument returns an optional string argument, or "" if it is absent.
func textArgument(spec Spec, name, object string) (string, error) {
	value := spec.Arguments.Get(name)
	text, ok := value.Text()
	if value.Present() && !ok {
		return "", fault.InvalidArgument(object, name, fmt.Sprintf("expected a string, received %v", value))
	}
	return text, nil
}

// checkEquivalent refuses a redeclaration that asks for something else. Like
// RabbitMQ, it compares no arguments but these.
func checkEquivalent(received, current Spec, object string) error {
	type comparison struct {
		name              string
		received, current message.Value
	}
	argument := func(name string) comparison {
		return comparison{name, received.Arguments.Get(name), current.Arguments.Get(name)}
	}
	comparisons := []comparison{
		{"type", message.String(received.Type), message.String(current.Type)},
		{"durable", message.Bool(received.Durable), message.Bool(current.Durable)},
		{"auto_delete", message.Bool(received.AutoDelete), message.Bool(current.AutoDelete)},
		{"internal", message.Bool(received.Internal), message.Bool(current.Internal)},
		argument(AlternateKey),
	}
	if current.Type == typeDelayed {
		comparisons = append(comparisons, argument(argDelayedType))
	}
	for _, c := range comparisons {
		if !c.received.Equal(c.current) {
			return fault.Inequivalent(object, c.name, c.received.String(), c.current.String())
		}
	}
	return nil
}
