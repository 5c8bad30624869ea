package broker

import (
	"fmt"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/store"
)

// A vhost moves by two changes of its placement, which shard 0 commits and the others follow:
//
//	                  source                        target
//	1. BeginMove      closes it to clients
//	                  Send ------ an extract -----> Receive: stages it, and records its arrival
//	2. EndMove        deletes it                    adopts it, and opens it
//
// The second change is the moment of the move. Before it the source has the vhost, and to give up only
// opens it again. After it the target has. It is made only when the target has recorded the arrival, and
// the source sends only once the first change is on its disk. So whichever node crashes, and however
// late a shard hears of a change, no two shards have the vhost open, and one has all of it.
//
// The target starts from the extract as after a restart, but for the transient part, which move_copy.go adds
// to it. Once that is sent the source's work in the background goes on: messages expire, and schedules run.
// No client sees that, and the target does it all again.

const (
	// visitGrace is how long a request may go on in a vhost that is closed.
	visitGrace = time.Second
	drainPause = 5 * time.Millisecond
)

// BeginMove is for shard 0. It does nothing for a vhost that is in that shard, or on its way there.
func (a Administration) BeginMove(vhost string, to int) error {
	b := a.broker
	b.administering.Lock()
	defer b.administering.Unlock()
	p, exists := b.Placement(vhost)
	switch {
	case !exists:
		return fault.NotFound.Errorf("there is no vhost '%s'", vhost)
	case p.IsMoving() && p.To == to, !p.IsMoving() && p.Shard == to:
		return nil
	}
	if err := b.checkOpen(to); err != nil {
		return err
	}
	// A shard stages one vhost at a time.
	for _, other := range b.Placements() {
		if other.IsMoving() {
			return fault.Conflict.Errorf("vhost '%s' is moving to shard %d, and there is one move at a time", other.VHost, other.To)
		}
	}
	p.Move, p.To = b.shard.Store().NewID(), to
	if err := b.place(b.identify(p)); err != nil {
		return err
	}
	b.Audit(a.by, vhost, Deed{Action: "vhost.move", Object: vhost, Detail: fmt.Sprintf("from shard %d to shard %d", p.Shard, to)})
	return nil
}

// EndMove is for shard 0. With the result of the target's Receive it completes a move, and with 0 it gives that up.
// It refuses if the move has ended already.
func (b *Broker) EndMove(moving Placement, lastID uint64) error {
	b.administering.Lock()
	defer b.administering.Unlock()
	if p, _ := b.Placement(moving.VHost); p != moving {
		return fault.Conflict.Errorf("the move of vhost '%s' has ended already", moving.VHost)
	}
	ended := Placement{VHost: moving.VHost, Shard: moving.Shard}
	if lastID != 0 {
		// If the source is removed, a later shard of its number starts above this one's ids, and so above the vhost's.
		b.shard.Store().SkipIDs(lastID)
		ended.Shard = moving.To
	}
	return b.place(b.identify(ended))
}

// place stores a new placement of a vhost that exists, in one commit with what it means for this shard. The caller holds administering.
func (b *Broker) place(r identified) (err error) {
	p := r.record.(Placement)
	switch has, gets := b.vhosts[p.VHost] != nil, p.Shard == b.catalog.shard; {
	case has && !gets:
		err = b.depart(r)
	case gets && !has:
		err = b.adopt(r)
	default:
		err = b.shard.Change(func(c *shard.Change) error {
			b.putRecord(c, r)
			return nil
		})
	}
	if err != nil {
		return err
	}
	b.followPlacement(p.VHost)
	b.noteShovelsChanged()
	return b.discardStaleArrival()
}

// followPlacement closes one of this shard's vhosts while it is moving, and opens it otherwise.
func (b *Broker) followPlacement(name string) {
	v := b.vhosts[name]
	if v == nil {
		return
	}
	if p, _ := b.Placement(name); !p.IsMoving() {
		v.plane.Reopen()
		return
	}
	v.plane.Close()
	for _, s := range b.clients.all() {
		if s.vhost == v {
			s.client.Disconnect("vhost '" + name + "' is moving to another shard")
		}
	}
}

func (b *Broker) depart(placement identified) error {
	name := placement.key().VHost
	var own []Key
	for key := range b.records {
		if key.VHost == name && key.livesWithVHost() {
			own = append(own, key)
		}
	}
	defer b.finishEmptying()
	return b.shard.Change(func(c *shard.Change) error {
		b.putRecord(c, placement)
		b.uninstall(c, own)
		b.removeVHost(c, name)
		return nil
	})
}

func (b *Broker) adopt(placement identified) error {
	name := placement.key().VHost
	arrived := Key{Kind: KindArrival, VHost: name}
	if b.records[arrived].id == 0 {
		return fmt.Errorf("vhost '%s' is placed in shard %d, where it has not arrived", name, b.catalog.shard)
	}
	recovered, err := b.shard.Store().RecoverStaged()
	if err == nil {
		err = b.load(placement, recovered)
	}
	if err != nil {
		// Memory and the disk may no longer agree.
		b.Fail(fmt.Errorf("cannot take over vhost '%s': %w", name, err))
		return err
	}
	return b.vhosts[name].mqtt.Enforce()
}

// load restores a vhost in slices. After a crash between two, the start restores it as it does any other.
func (b *Broker) load(placement identified, recovered *store.Recovered) error {
	name := placement.key().VHost
	records, objects, err := b.sortRecovered(recovered, recovered.Definitions)
	if err != nil {
		return err
	}
	records.records = slices.Insert(records.records, 0, b.records[Key{Kind: KindVHost, VHost: name}])
	durable := slices.DeleteFunc(slices.Clone(recovered.Definitions), func(d store.Definition) bool { return isTransient(d.Fields) })
	return b.shard.Freeze(func(frozen shard.Frozen) error {
		return frozen.Change(func(c *shard.Change) error {
			b.shard.Store().AdoptStaged(durable)
			b.putRecord(c, placement)
			b.uninstall(c, []Key{{Kind: KindArrival, VHost: name}})
			return c.Load(func() error { return b.restoreAll(c, records, objects, func() { c.Pace(shard.StepCost) }) })
		})
	})
}
