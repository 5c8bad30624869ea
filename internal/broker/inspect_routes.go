package broker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/shard"
)

// The methods in this file report exchanges and bindings, and check nobody's rights.

// ExchangeInfo is an exchange at one moment.
type ExchangeInfo struct {
	VHost string
	exchange.Spec
	Governance
	PublishedIn, PublishedOut int64
	// Scheduled is how many messages wait at the exchange.
	Scheduled int64
}

func (v *vhost) exchangeInfo(x *shard.Exchange, scheduled map[string]int64) ExchangeInfo {
	return ExchangeInfo{v.plane.Name(), x.Spec, v.policies.Load().forExchange(x.Name), x.PublishedIn.Load(), x.PublishedOut.Load(), scheduled[x.Name]}
}

// Exchanges returns a vhost's exchanges, in no order.
func (b *Broker) Exchanges(vhostName string) ([]ExchangeInfo, error) {
	var exchanges []*shard.Exchange
	v, err := b.view(vhostName, func(v *vhost) error {
		exchanges = slices.Collect(v.plane.Exchanges().All())
		return nil
	})
	if err != nil {
		return nil, err
	}
	infos, scheduled := make([]ExchangeInfo, len(exchanges)), v.plane.ScheduledCounts()
	for i, x := range exchanges {
		infos[i] = v.exchangeInfo(x, scheduled)
	}
	return infos, nil
}

// Exchange returns one exchange.
func (b *Broker) Exchange(vhostName, name string) (ExchangeInfo, error) {
	var x *shard.Exchange
	v, err := b.view(vhostName, func(v *vhost) (err error) {
		x, err = v.plane.Exchange(name)
		return err
	})
	if err != nil {
		return ExchangeInfo{}, err
	}
	return v.exchangeInfo(x, v.plane.ScheduledCounts()), nil
}

// DeadLetterProblem says why no dead letter that is sent to a target could reach a queue, or returns "".
func (b *Broker) DeadLetterProblem(vhostName string, to dlx.Target) (problem string) {
	var keys []string
	if to.HasKey {
		keys = []string{to.Key}
	}
	_, _ = b.view(vhostName, func(v *vhost) error { // a vhost that has just gone has no problem
		switch x, missing := v.plane.Exchange(to.Exchange); {
		case missing != nil:
			problem = fmt.Sprintf("The dead-letter exchange '%s' does not exist.", to.Exchange)
		case v.plane.Exchanges().MayReach(x, keys):
		case to.Exchange == "":
			problem = fmt.Sprintf("The dead-letter queue '%s' does not exist.", to.Key)
		case v.plane.Exchanges().MayReach(x, nil):
			problem = fmt.Sprintf("No queue is bound to the dead-letter exchange '%s' for the key '%s'.", to.Exchange, to.Key)
		default:
			problem = fmt.Sprintf("No queue is bound to the dead-letter exchange '%s'.", to.Exchange)
		}
		return nil
	})
	return problem
}

type bindingListing = exchange.Listing[*shard.Endpoint]

func describeBinding(vhostName string, b *exchange.Binding[*shard.Endpoint]) BindingDefinition {
	return BindingDefinition{vhostName, Binding{b.Source.Name, b.Destination.Name, b.Destination.Exchange != nil, b.Key, b.Arguments}}
}

// bindings returns, in order, those that a function finds. The default exchange has none.
func (b *Broker) bindings(vhostName string, find func(*vhost) (bindingListing, error)) (all []BindingDefinition, err error) {
	var found bindingListing
	_, err = b.view(vhostName, func(v *vhost) (err error) {
		found, err = find(v)
		return err
	})
	for bound := range found.All {
		all = append(all, describeBinding(vhostName, bound))
	}
	slices.SortFunc(all, compareBindings)
	return all, err
}

// Bindings returns a vhost's bindings, without the implicit ones of the default exchange.
func (b *Broker) Bindings(vhostName string) ([]BindingDefinition, error) {
	return b.bindings(vhostName, func(v *vhost) (bindingListing, error) { return v.plane.Exchanges().Bindings(), nil })
}

// BindingsFrom is Bindings for one source.
func (b *Broker) BindingsFrom(vhostName, source string) ([]BindingDefinition, error) {
	return b.bindings(vhostName, func(v *vhost) (bindingListing, error) {
		x, err := v.plane.Exchange(source)
		if err != nil {
			return bindingListing{}, err
		}
		return v.plane.Exchanges().BindingsFrom(x), nil
	})
}

// BindingsTo is Bindings for one destination: a queue, or with toExchange an exchange.
func (b *Broker) BindingsTo(vhostName, destination string, toExchange bool) ([]BindingDefinition, error) {
	return b.bindings(vhostName, func(v *vhost) (bindingListing, error) {
		// Any source will do to find the destination, and the default exchange is always there.
		e, err := findEnds(v.plane, Binding{Destination: destination, ToExchange: toExchange})
		if err != nil {
			return bindingListing{}, err
		}
		return v.plane.Exchanges().BindingsTo(e.target), nil
	})
}

func compareBindings(a, b BindingDefinition) int {
	return cmp.Or(byName(a.VHost, a.Source, b.VHost, b.Source), byName(a.Destination, a.Key, b.Destination, b.Key),
		cmp.Compare(a.Arguments.Encoded(), b.Arguments.Encoded()))
}

func byName(vhostA, nameA, vhostB, nameB string) int {
	return cmp.Or(cmp.Compare(vhostA, vhostB), cmp.Compare(nameA, nameB))
}
