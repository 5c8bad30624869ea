package exchange

import (
	"iter"
	"maps"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

const reservedPrefix = "amq."

func isReserved(name string) bool { return strings.HasPrefix(name, reservedPrefix) }

var builtIn = []Spec{
	{Name: "", Type: typeDirect, Durable: true},
	{Name: "amq.direct", Type: typeDirect, Durable: true},
	{Name: "amq.fanout", Type: typeFanout, Durable: true},
	{Name: "amq.topic", Type: typeTopic, Durable: true},
	{Name: "amq.headers", Type: typeHeaders, Durable: true},
	{Name: "amq.match", Type: typeHeaders, Durable: true},
}

// Settle is the name to which an AMQP channel publishes in order to settle a delivery. It routes nothing, and is in no graph.
const Settle = "amq.settle"

// ErrDefault refuses what cannot be done to the default exchange.
var ErrDefault = fault.AccessRefused.Errorf("operation not permitted on the default exchange")

// Graph is the exchanges of one vhost and the bindings that lead from them.
type Graph[Q comparable] struct {
	vhost      string
	queueNamed func(name string) (Q, bool)

	defaultExchange *Exchange[Q]
	exchanges       map[string]*Exchange[Q]

	// Invariant: a binding is in bindings, in incoming and in its source's
	// outgoing, or in none of them. No list in incoming is empty.
	bindings map[identity[Q]]*Binding[Q]
	incoming map[target[Q]][]*Binding[Q]
	// gone has the queues and exchanges whose bindings some Removal has yet to take out.
	gone map[target[Q]]struct{}

	weight int64
}

// NewGraph returns a graph of the built-in exchanges. The default exchange keeps
// no bindings: it asks queueNamed, which concurrent routes may call together.
func NewGraph[Q comparable](vhost string, queueNamed func(name string) (Q, bool)) *Graph[Q] {
	g := &Graph[Q]{
		vhost:      vhost,
		queueNamed: queueNamed,
		exchanges:  map[string]*Exchange[Q]{},
		bindings:   map[identity[Q]]*Binding[Q]{},
		incoming:   map[target[Q]][]*Binding[Q]{},
		gone:       map[target[Q]]struct{}{},
	}
	for _, spec := range builtIn {
		g.exchanges[spec.Name], _ = newExchange[Q](spec, g.object(spec.Name)) // no arguments to refuse
	}
	g.defaultExchange = g.exchanges[""]
	return g
}

// Lookup returns the exchange of that name; "" is the default exchange.
func (g *Graph[Q]) Lookup(name string) (*Exchange[Q], error) {
	if name == "" {
		return g.defaultExchange, nil
	}
	if x := g.exchanges[name]; x != nil {
		return x, nil
	}
	if name == Settle {
		return nil, fault.NotFound.Errorf("no %s: that name is reserved for settling a delivery on its own AMQP channel", g.object(name))
	}
	return nil, fault.NotFound.Errorf("no %s", g.object(name))
}

// All yields the exchanges, in no order.
func (g *Graph[Q]) All() iter.Seq[*Exchange[Q]] { return maps.Values(g.exchanges) }

// Len returns how many exchanges there are.
func (g *Graph[Q]) Len() int { return len(g.exchanges) }

// Declare creates an exchange, or returns the equivalent one that exists.
func (g *Graph[Q]) Declare(spec Spec) (x *Exchange[Q], created bool, err error) {
	if err := checkType(spec.Type); err != nil {
		return nil, false, err
	}
	if spec.Name == "" {
		return nil, false, ErrDefault
	}
	x = g.exchanges[spec.Name]
	if x != nil {
		if err := checkEquivalent(spec, x.Spec, g.object(spec.Name)); err != nil {
			return nil, false, err
		}
		return x, false, nil
	}
	if isReserved(spec.Name) {
		return nil, false, fault.AccessRefused.Errorf(
			"exchange name '%s' contains reserved prefix '%s*'", spec.Name, reservedPrefix)
	}
	x, err = g.Prepare(spec)
	if err != nil {
		return nil, false, err
	}
	g.Add(x)
	return x, true, nil
}

// Prepare makes an exchange that Declare would create, but leaves it out of the graph until Add. It may be bound meanwhile.
func (g *Graph[Q]) Prepare(spec Spec) (*Exchange[Q], error) {
	return newExchange[Q](spec, g.object(spec.Name))
}

// Add puts a prepared exchange in the graph.
func (g *Graph[Q]) Add(x *Exchange[Q]) {
	g.exchanges[x.Name] = x
	g.weight += x.weight()
}

// Delete removes an exchange, if it exists, with the bindings from and to it.
// Only the bindings from it count as use.
func (g *Graph[Q]) Delete(name string, ifUnused bool) (*Removal[Q], error) {
	switch x := g.exchanges[name]; {
	case name == "":
		return nil, ErrDefault
	case isReserved(name):
		return nil, fault.AccessRefused.Errorf("deletion of system %s not allowed", g.object(name))
	case x == nil:
		return &Removal[Q]{}, nil
	case ifUnused && len(x.outgoing) > 0:
		return nil, fault.Precondition.Errorf("%s in use", g.object(name))
	default:
		return g.RemoveExchange(x), nil
	}
}

func (g *Graph[Q]) object(name string) string { return fault.Object("exchange", name, g.vhost) }
