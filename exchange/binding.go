package exchange

import (
	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Destination is where a binding leads: Exchange, or Queue if that is nil.
type Destination[Q comparable] struct {
	Name     string
	Queue    Q
	Exchange *Exchange[Q]
}

// target is a Destination cut down to what tells it from others, for routing
// to copy and compare. Invariant: at most one field is set.
type target[Q comparable] struct {
	queue    Q
	exchange *Exchange[Q]
}

func (d Destination[Q]) target() target[Q] {
	if d.Exchange != nil {
		return target[Q]{exchange: d.Exchange}
	}
	return target[Q]{queue: d.Queue}
}

// Binding leads the messages that match from an exchange to a destination.
// Only its ID may be changed.
type Binding[Q comparable] struct {
	Source      *Exchange[Q]
	Destination Destination[Q]
	Key         string
	Arguments   message.Table // in order of name
	// ID belongs to the broker.
	ID uint64

	// The binding's places in its two lists, so that removal needs no search.
	outgoingAt, incomingAt int
}

// identity is what makes two requests name the same binding.
type identity[Q comparable] struct {
	source    *Exchange[Q]
	to        target[Q]
	key       string
	arguments message.Table // in order of name
}

func (b *Binding[Q]) identity() identity[Q] {
	return identity[Q]{b.Source, b.Destination.target(), b.Key, b.Arguments}
}

func (b *Binding[Q]) forMatcher() binding.Binding[target[Q]] {
	// A queue and an exchange may share a name, and must not share its hash.
	kind := "queue "
	if b.Destination.Exchange != nil {
		kind = "exchange "
	}
	return binding.Binding[target[Q]]{
		Key:         b.Key,
		Arguments:   b.Arguments,
		Destination: b.Destination.target(),
		Name:        kind + b.Destination.Name,
	}
}

// Bind creates a binding, or returns the same one that exists. The exchanges
// must be in the graph.
func (g *Graph[Q]) Bind(source *Exchange[Q], to Destination[Q], key string, arguments message.Table) (b *Binding[Q], created bool, err error) {
	if source == g.defaultExchange || to.Exchange == g.defaultExchange {
		return nil, false, ErrDefault
	}
	b = &Binding[Q]{Source: source, Destination: to, Key: key, Arguments: arguments.Sorted()}
	if existing := g.bindings[b.identity()]; existing != nil {
		return existing, false, nil
	}
	if err := source.matcher.Add(b.forMatcher()); err != nil {
		return nil, false, err
	}
	g.link(b)
	return b, true, nil
}

// Bound reports whether a binding exists.
func (g *Graph[Q]) Bound(source *Exchange[Q], to Destination[Q], key string, arguments message.Table) bool {
	return g.bindings[identity[Q]{source, to.target(), key, arguments.Sorted()}] != nil
}

// Unbind removes a binding, if it exists.
func (g *Graph[Q]) Unbind(source *Exchange[Q], to Destination[Q], key string, arguments message.Table) (*Removal[Q], error) {
	if source == g.defaultExchange || to.Exchange == g.defaultExchange {
		return nil, ErrDefault
	}
	r := &Removal[Q]{graph: g}
	if b := g.bindings[identity[Q]{source, to.target(), key, arguments.Sorted()}]; b != nil {
		r.removeBinding(b)
	}
	return r, nil
}

func (g *Graph[Q]) link(b *Binding[Q]) {
	to := b.Destination.target()
	b.outgoingAt, b.incomingAt = len(b.Source.outgoing), len(g.incoming[to])
	b.Source.outgoing = append(b.Source.outgoing, b)
	g.incoming[to] = append(g.incoming[to], b)
	g.bindings[b.identity()] = b
	g.weight += b.weight()
}

func (g *Graph[Q]) unlink(b *Binding[Q]) {
	delete(g.bindings, b.identity())
	g.weight -= b.weight()

	outgoing, moved := swapOut(b.Source.outgoing, b.outgoingAt)
	b.Source.outgoing, moved.outgoingAt = outgoing, b.outgoingAt

	to := b.Destination.target()
	incoming, moved := swapOut(g.incoming[to], b.incomingAt)
	g.incoming[to], moved.incomingAt = incoming, b.incomingAt
	if len(incoming) == 0 {
		delete(g.incoming, to)
	}
}

// swapOut removes list[i] by moving the last element into its place.
func swapOut[T any](list []*T, i int) (shorter []*T, moved *T) {
	last := len(list) - 1
	moved = list[last]
	list[i] = moved
	list[last] = nil
	return list[:last], moved
}
