package broker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/exchange"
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

func (v *vhost) exchangeInfo(x *exchangeNode, scheduled map[string]int64) ExchangeInfo {
	return ExchangeInfo{v.name, x.Spec, v.policies.forExchange(x), x.PublishedIn.Load(), x.PublishedOut.Load(), scheduled[x.Name]}
}

// Exchanges returns a vhost's exchanges, in no order.
func (b *Broker) Exchanges(vhostName string) (infos []ExchangeInfo, err error) {
	var in *vhost
	var exchanges []*exchangeNode
	var scheduled map[string]int64
	err = b.inspect(vhostName, func(v *vhost) error {
		in, exchanges, scheduled = v, slices.Collect(v.exchanges.All()), v.scheduler.counts()
		return nil
	})
	infos = make([]ExchangeInfo, 0, len(exchanges))
	for slice := range slices.Chunk(exchanges, inspectionSlice) {
		b.store.Gate.RLock()
		for _, x := range slice {
			infos = append(infos, in.exchangeInfo(x, scheduled))
		}
		b.store.Gate.RUnlock()
	}
	return infos, err
}

// Exchange returns one exchange.
func (b *Broker) Exchange(vhostName, name string) (info ExchangeInfo, err error) {
	err = b.inspect(vhostName, func(v *vhost) error {
		x, err := v.exchanges.Lookup(name)
		if err == nil {
			info = v.exchangeInfo(x, v.scheduler.counts())
		}
		return err
	})
	return info, err
}

// DeadLetterProblem says why no dead letter that is sent to a target could reach a queue, or returns "".
func (b *Broker) DeadLetterProblem(vhostName string, to dlx.Target) (problem string) {
	var keys []string
	if to.HasKey {
		keys = []string{to.Key}
	}
	_ = b.inspect(vhostName, func(v *vhost) error { // a vhost that has just gone has no problem
		switch x, missing := v.exchanges.Lookup(to.Exchange); {
		case missing != nil:
			problem = fmt.Sprintf("The dead-letter exchange '%s' does not exist.", to.Exchange)
		case v.exchanges.MayReach(x, keys):
		case to.Exchange == "":
			problem = fmt.Sprintf("The dead-letter queue '%s' does not exist.", to.Key)
		case v.exchanges.MayReach(x, nil):
			problem = fmt.Sprintf("No queue is bound to the dead-letter exchange '%s' for the key '%s'.", to.Exchange, to.Key)
		default:
			problem = fmt.Sprintf("No queue is bound to the dead-letter exchange '%s'.", to.Exchange)
		}
		return nil
	})
	return problem
}

type bindingListing = exchange.Listing[*Queue]

func describeBinding(vhostName string, b *exchange.Binding[*Queue]) BindingDefinition {
	return BindingDefinition{vhostName, Binding{b.Source.Name, b.Destination.Name, b.Destination.Exchange != nil, b.Key, b.Arguments}}
}

// bindings returns, in order, those that a function finds. The default exchange has none.
func (b *Broker) bindings(vhostName string, find func(*vhost) (bindingListing, error)) (all []BindingDefinition, err error) {
	var found bindingListing
	err = b.inspect(vhostName, func(v *vhost) (err error) {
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
	return b.bindings(vhostName, func(v *vhost) (bindingListing, error) { return v.exchanges.Bindings(), nil })
}

// BindingsFrom is Bindings for one source.
func (b *Broker) BindingsFrom(vhostName, source string) ([]BindingDefinition, error) {
	return b.bindings(vhostName, func(v *vhost) (bindingListing, error) {
		x, err := v.exchanges.Lookup(source)
		if err != nil {
			return bindingListing{}, err
		}
		return v.exchanges.BindingsFrom(x), nil
	})
}

// BindingsTo is Bindings for one destination: a queue, or with toExchange an exchange.
func (b *Broker) BindingsTo(vhostName, destination string, toExchange bool) ([]BindingDefinition, error) {
	return b.bindings(vhostName, func(v *vhost) (_ bindingListing, err error) {
		var to exchange.Destination[*Queue]
		if toExchange {
			to.Exchange, err = v.exchanges.Lookup(destination)
		} else {
			to.Queue, err = v.queue(destination)
		}
		if err != nil {
			return bindingListing{}, err
		}
		return v.exchanges.BindingsTo(to), nil
	})
}

func compareBindings(a, b BindingDefinition) int {
	return cmp.Or(byName(a.VHost, a.Source, b.VHost, b.Source), byName(a.Destination, a.Key, b.Destination, b.Key),
		cmp.Compare(a.Arguments.Encoded(), b.Arguments.Encoded()))
}
