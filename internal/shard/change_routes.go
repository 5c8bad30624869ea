package shard

import (
	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// AddExchange makes an exchange, or returns the equivalent one that exists. If it is
// to be stored, the caller sets its ID and stores its definition under that.
func (c *Change) AddExchange(v *VHost, spec exchange.Spec) (x *Exchange, created bool, err error) {
	x, created, err = v.exchanges.Declare(spec)
	if created {
		c.noteNewRoute(v)
	}
	return x, created, err
}

// GovernExchange puts an exchange under what its policy now says.
func (c *Change) GovernExchange(v *VHost, x *Exchange, governance Governance) {
	x.ApplyPolicy(governance.Definition)
	c.work++
	c.retryStranded(v)
}

// DeleteExchange removes an exchange, if there is one, with its definition and its bindings.
func (c *Change) DeleteExchange(v *VHost, name string, ifUnused bool) error {
	removal, err := v.exchanges.Delete(name, ifUnused)
	if err == nil {
		c.finishRemoval(v, removal)
	}
	return err
}

// Bind adds a binding, or returns the one that exists. It is stored as an exchange is.
func (c *Change) Bind(v *VHost, source *Exchange, to Target, key string, arguments message.Table) (_ *exchange.Binding[*Endpoint], created bool, _ error) {
	bound, created, err := v.exchanges.Bind(source, to, key, arguments)
	if created {
		c.noteNewRoute(v)
	}
	return bound, created, err
}

// Unbind removes a binding, if it exists, with its definition.
func (c *Change) Unbind(v *VHost, source *Exchange, to Target, key string, arguments message.Table) error {
	removal, err := v.exchanges.Unbind(source, to, key, arguments)
	if err == nil {
		c.finishRemoval(v, removal)
	}
	return err
}

func (c *Change) noteNewRoute(v *VHost) {
	c.work += StepCost
	v.chargeGraph()
	c.retryStranded(v)
}

// chargeGraph brings the share of memory up to date with the exchanges and bindings.
func (v *VHost) chargeGraph() {
	weight := v.exchanges.Weight()
	v.shard.shares.Topology.Charge(weight - v.graphCharge)
	v.graphCharge = weight
}

// finishRemoval takes out the bindings that a removal has left. Those that do not fit in
// this hold are a follow-up, and routing passes over them meanwhile.
func (c *Change) finishRemoval(v *VHost, removal *exchange.Removal[*Endpoint]) {
	if c.removeSlice(v, removal) {
		return
	}
	c.FollowUp(func() {
		for done := false; !done; done = c.removeSlice(v, removal) {
			c.Pace(0)
		}
	})
}

func (c *Change) removeSlice(v *VHost, removal *exchange.Removal[*Endpoint]) (done bool) {
	removed, done := removal.Next(c.stepsLeft())
	c.work += StepCost * len(removed.Bindings)
	v.chargeGraph()
	for _, binding := range removed.Bindings {
		c.Undefine(binding.ID)
	}
	for _, x := range removed.Exchanges {
		c.Undefine(x.ID)
		for t := range v.taps[x].all {
			t.remove()
		}
	}
	// A binding that led nowhere may have kept letters from an alternate exchange.
	if len(removed.Bindings) > 0 {
		c.retryStranded(v)
	}
	return done
}
