package exchange

import (
	"maps"
	"slices"
)

// Listing is some bindings as of one moment. Making one only copies pointers,
// and it may be read while the graph changes.
type Listing[Q comparable] struct {
	bindings []*Binding[Q]
	gone     map[target[Q]]struct{}
}

func (g *Graph[Q]) list(bindings []*Binding[Q]) Listing[Q] {
	return Listing[Q]{slices.Clone(bindings), maps.Clone(g.gone)}
}

// Bindings lists them all.
func (g *Graph[Q]) Bindings() Listing[Q] {
	all := make([]*Binding[Q], 0, len(g.bindings))
	for _, x := range g.exchanges {
		all = append(all, x.outgoing...)
	}
	return Listing[Q]{all, maps.Clone(g.gone)}
}

// BindingsFrom lists those of an exchange.
func (g *Graph[Q]) BindingsFrom(x *Exchange[Q]) Listing[Q] { return g.list(x.outgoing) }

// BindingsTo lists those that lead to a destination.
func (g *Graph[Q]) BindingsTo(to Destination[Q]) Listing[Q] { return g.list(g.incoming[to.target()]) }

// All yields the bindings.
func (l Listing[Q]) All(yield func(*Binding[Q]) bool) {
	for _, b := range l.bindings {
		_, sourceGone := l.gone[target[Q]{exchange: b.Source}]
		_, destinationGone := l.gone[b.Destination.target()]
		if !sourceGone && !destinationGone && !yield(b) {
			return
		}
	}
}
