package shard

import (
	"runtime"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// What the steps of a change count for, in the units of the gate's budget.
const (
	// StepCost is that of adding or removing a binding, a subscription or the like.
	StepCost = 4
	// QueueCost is that of adding or removing a queue or an MQTT session.
	QueueCost = 4 * StepCost
)

// Change is an exclusive hold of the gate. The methods that alter the topology are its
// methods, so nothing can call them without one.
//
// A change may have more to do than one hold allows: a queue may have a million bindings.
// It then comes in two parts. The first takes effect at once, and is atomic. The second
// clears up, and calls Pace as it goes, which lets go of the gate after each slice. Other
// changes may run between two slices, or the power may fail, so the first part must leave
// a state that is correct as it stands, and from which a restart can finish the work.
type Change struct {
	shard *Shard
	hold  hold
	// locksTopology is true if the change holds Shard.topology shared, along with the gate.
	locksTopology bool
	work          int
	followUps     []func()
	effects       []func()
	// retrying has the vhosts for which retryStranded is among the follow-ups.
	retrying map[*VHost]bool
	// loading is set during Load, and loaded are the vhosts that it has made.
	loading bool
	loaded  []*VHost
}

// Change alters queues, exchanges or bindings, and returns once all definitions so far are on disk.
func (s *Shard) Change(alter func(*Change) error) error {
	return s.change(&Change{shard: s, locksTopology: true}, alter)
}

// Exclusively is for a change that leaves queues, exchanges and bindings alone, and so need not
// wait for a Freeze. Nor does it wait for the disk: Defined returns the ticket for that.
func (s *Shard) Exclusively(alter func(*Change)) { (&Change{shard: s}).run(alter) }

// Frozen is proof that nobody else changes queues, exchanges or bindings. Its holder may
// therefore look them up without the gate, for as long as it likes, while messages flow.
type Frozen struct{ shard *Shard }

// Freeze runs a function while all other changes of the topology wait.
func (s *Shard) Freeze(work func(Frozen) error) error {
	s.topology.Lock()
	defer s.topology.Unlock()
	return work(Frozen{s})
}

// Change is Shard.Change for the holder of the freeze, which lasts through its pauses.
func (f Frozen) Change(alter func(*Change) error) error {
	return f.shard.change(&Change{shard: f.shard}, alter)
}

func (s *Shard) change(c *Change, alter func(*Change) error) (err error) {
	c.run(func(c *Change) { err = alter(c) })
	if err != nil {
		return err
	}
	return s.Wait(s.Defined())
}

func (c *Change) run(alter func(*Change)) {
	c.enter()
	defer c.leave()
	alter(c)
	for len(c.followUps) > 0 {
		next := c.followUps[0]
		c.followUps = c.followUps[1:]
		next()
	}
}

func (c *Change) enter() {
	if c.locksTopology {
		c.shard.topology.RLock()
	}
	c.hold, c.work = c.shard.gate.enterExclusive(), 0
}

func (c *Change) leave() {
	c.shard.gate.leaveExclusive(c.hold, c.work)
	if c.locksTopology {
		c.shard.topology.RUnlock()
	}
	for _, effect := range c.effects {
		effect()
	}
	c.effects = nil
}

// FollowUp leaves work that calls Pace to the end of the change, so that the rest of it stays atomic.
func (c *Change) FollowUp(work func()) { c.followUps = append(c.followUps, work) }

// Outside leaves something that may block, such as a line in the log, until the gate is free.
func (c *Change) Outside(effect func()) { c.effects = append(c.effects, effect) }

// Count adds to the work of this hold, in a part of the change that must not be cut.
func (c *Change) Count(work int) { c.work += work }

// Pace counts work that has been done, and lets go of the gate for a moment if the budget is spent.
func (c *Change) Pace(work int) {
	c.work += work
	if c.work < c.shard.gate.budget {
		return
	}
	onPause := c.shard.gate.onPause
	c.leave()
	// Waiting keeps the commits small that others' confirms share. If the store has failed, the change's last wait reports it.
	_ = c.shard.Wait(c.shard.Defined())
	_ = c.shard.store.WaitForRoom()
	runtime.Gosched()
	if onPause != nil {
		onPause()
	}
	c.enter()
}

// stepsLeft returns how many steps still fit in this hold.
func (c *Change) stepsLeft() int { return (c.shard.gate.budget - c.work + StepCost - 1) / StepCost }

// Now returns the time of messages, in Unix nanoseconds.
func (c *Change) Now() int64 { return c.shard.now() }

// Ticket returns the one for what is done in the present hold.
func (c *Change) Ticket() Ticket { return c.shard.openTicket() }

// NewID returns a number that nothing in the store has, or had.
func (c *Change) NewID() uint64 { return c.shard.store.NewID() }

// Define stores a definition, in place of any with its id.
func (c *Change) Define(id uint64, fields message.Table) {
	c.shard.store.Define(id, fields)
	c.noteDefined()
}

// DefineAll stores any number of definitions in one step, as store.Store.DefineAll does.
func (c *Change) DefineAll(definitions []store.Definition) {
	if len(definitions) > 0 {
		c.shard.store.DefineAll(definitions)
		c.noteDefined()
	}
}

// Undefine removes a definition. What was never stored has the id 0.
func (c *Change) Undefine(id uint64) {
	if id != 0 {
		c.shard.store.Undefine(id)
		c.noteDefined()
	}
}

func (c *Change) noteDefined() { c.shard.definedIn.Store(uint64(c.shard.store.Epoch())) }

// Within runs a function on a batch that uses this hold of the gate, so that what the
// function publishes is atomic with the change. The batch must not be open.
func (c *Change) Within(b *Batch, use func()) {
	b.open, b.now, b.work = true, c.Now(), c.work
	use()
	c.work = b.finish()
	c.Outside(b.flush)
}
