package shard

import "github.com/cairnmq/cairnmq/exchange"

// Draft is new queues and exchanges of one vhost that no client can find yet. An import makes them, and
// the bindings from those exchanges, over many slices, and then reveals them in one. So no message
// meets a new exchange that has only half of its bindings. A Draft must be revealed within its Freeze.
type Draft struct {
	vhost     *VHost
	queues    map[string]*Queue
	exchanges map[string]*Exchange
}

// NewDraft returns an empty Draft.
func (v *VHost) NewDraft() *Draft { return &Draft{v, map[string]*Queue{}, map[string]*Exchange{}} }

// DraftQueue is AddQueue for a draft.
func (c *Change) DraftQueue(d *Draft, setup QueueSetup) {
	d.queues[setup.Spec.Name] = d.vhost.newQueue(setup)
	c.work += QueueCost
}

// DraftExchange is AddExchange for a draft, and for a name that is free.
func (c *Change) DraftExchange(d *Draft, spec exchange.Spec) (*Exchange, error) {
	x, err := d.vhost.exchanges.Prepare(spec)
	if err == nil {
		d.exchanges[spec.Name] = x
	}
	c.work += StepCost
	return x, err
}

// Queue finds one in the draft, or else in the vhost.
func (d *Draft) Queue(name string) (*Queue, error) {
	if q := d.queues[name]; q != nil {
		return q, nil
	}
	return d.vhost.Queue(name)
}

// Exchange finds one in the draft, or else in the vhost.
func (d *Draft) Exchange(name string) (*Exchange, error) {
	if x := d.exchanges[name]; x != nil {
		return x, nil
	}
	return d.vhost.Exchange(name)
}

// Reveal moves all that is in a draft into its vhost. It cannot be cut in slices, but it only adds to two maps.
func (c *Change) Reveal(d *Draft) {
	v := d.vhost
	for _, q := range d.queues {
		v.list(q)
		q.driver.WakeAt(q.engine.UnusedAt())
	}
	for _, x := range d.exchanges {
		v.exchanges.Add(x)
	}
	c.work += len(d.queues) + len(d.exchanges)
	c.noteNewRoute(v)
	clear(d.queues)
	clear(d.exchanges)
}
