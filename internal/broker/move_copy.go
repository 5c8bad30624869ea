package broker

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/store"
)

// This file copies a vhost from one shard to another. move.go has the plan of a move.

// Send writes an extract of a vhost that is closed for a move, once all its clients have left.
func (b *Broker) Send(ctx context.Context, w io.Writer, moving Placement) error {
	var v *vhost
	err := b.whileCommitted(func() {
		if p, _ := b.Placement(moving.VHost); p == moving && p.IsMoving() {
			v = b.vhosts[p.VHost]
		}
	})
	if err != nil || v == nil {
		return cmp.Or(err, errNotMoving(moving))
	}
	if err := b.drain(ctx, v); err != nil {
		return err
	}
	v.mqtt.AwaitHandovers()
	defer v.plane.Suspend()()
	transient, handover := b.transientDefinitions(v), &store.Handover{}
	b.shard.Exclusively(func(c *shard.Change) {
		c.EndDeliveries(v.plane)
		v.mqtt.EndDeliveries(c)
		c.HandOver(v.plane, handover)
	})
	held, err := openHoldings(b.shard.Store(), b.catalog.shard)
	if err != nil {
		return err
	}
	defer held.Close()
	if held.placements[moving.VHost] != moving {
		return errNotMoving(moving)
	}
	held.Handover = handover
	for _, d := range transient {
		held.add(d)
	}
	return held.extract(w, nil, []string{moving.VHost})
}

// transientDefinitions returns those of a vhost's queues, exchanges and bindings that are not stored.
// The exchanges and bindings get new ids, and so are restored after all that they refer to.
func (b *Broker) transientDefinitions(v *vhost) (all []store.Definition) {
	add := func(id uint64, d message.Table) {
		all = append(all, store.Definition{ID: id, Fields: d.With(stored.Flag(transientField, true))})
	}
	name, newID := v.plane.Name(), b.shard.Store().NewID
	var found frozenTopology
	_ = b.shard.Freeze(func(shard.Frozen) error {
		found = v.frozenTopology()
		return nil
	})
	b.shard.Exclusively(func(c *shard.Change) {
		for _, q := range found.queues {
			if !q.Spec().Durable && !q.Spec().Exclusive {
				add(q.ID(), definitionOf(name, q).encode(c.Paused(q)))
				c.Pace(shard.StepCost)
			}
		}
	})
	for _, x := range found.exchanges {
		if !x.Durable {
			add(newID(), ExchangeDefinition{name, x.Spec}.encode())
		}
	}
	for bound := range found.bindings.All {
		if bound.ID == 0 {
			add(newID(), describeBinding(name, bound).encode())
		}
	}
	return all
}

func errNotMoving(p Placement) error {
	return fault.Conflict.Errorf("this shard knows of no such move of vhost '%s'", p.VHost)
}

// drain returns when no client, request or task can change a closed vhost any more.
func (b *Broker) drain(ctx context.Context, v *vhost) error {
	name := v.plane.Name()
	for start := time.Now(); ; time.Sleep(drainPause) {
		isVisited := b.visits.any(name, time.Since(start) > visitGrace)
		if !isVisited && !slices.ContainsFunc(b.clients.all(), func(s *Session) bool { return s.vhost == v }) {
			return b.endTasksOf(ctx, name)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// Receive stages the extract that a function opens, unless it has done so for that move before. It returns a number for EndMove.
func (b *Broker) Receive(ctx context.Context, moving Placement, open func() (io.ReadCloser, error)) (lastID uint64, err error) {
	// This is held until the arrival is recorded. A second call would otherwise find none, and stage over a copy that counts as whole.
	b.receiving.Lock()
	arrived := arrival{moving.VHost, moving.Move}
	check := func() error {
		if p, _ := b.Placement(moving.VHost); p != moving || !p.IsMoving() || p.To != b.catalog.shard {
			return errNotMoving(moving)
		}
		return nil
	}
	if had, _ := lookup[arrival](b, arrived.key()); had != arrived {
		err = b.stage(ctx, check, open)
	}

	b.administering.Lock()
	defer b.administering.Unlock()
	if err := cmp.Or(err, check()); err != nil {
		b.receiving.Unlock()
		return 0, cmp.Or(b.discardStaleArrival(), err)
	}
	defer b.receiving.Unlock()
	err = b.shard.Change(func(c *shard.Change) error {
		b.putRecord(c, b.identify(arrived))
		return nil
	})
	return b.shard.Store().LastID(), err
}

// stage needs the caller to hold receiving.
func (b *Broker) stage(ctx context.Context, check func() error, open func() (io.ReadCloser, error)) error {
	// What an earlier move has staged must not be replaced while a record says that it is whole.
	b.administering.Lock()
	err := check()
	if err == nil {
		err = b.forgetStaleArrival()
	}
	b.administering.Unlock()
	if err != nil {
		return err
	}
	extract, err := open()
	if err != nil {
		return err
	}
	defer func() { _ = extract.Close() }()
	return b.shard.Store().Stage(ctx, extract)
}

// discardStaleArrival deletes what was staged for a move that has been given up, or was staged only in part.
// The caller holds administering. If a copy is under way, Receive does it at the end.
func (b *Broker) discardStaleArrival() error {
	if !b.receiving.TryLock() {
		return nil
	}
	defer b.receiving.Unlock()
	if err := b.forgetStaleArrival(); err != nil {
		return err
	}
	if _, found := b.findArrival(); found {
		return nil
	}
	return b.shard.Store().DiscardStaged(context.Background())
}

func (b *Broker) findArrival() (_ arrival, found bool) {
	for key, r := range b.records {
		if key.Kind == KindArrival {
			return r.record.(arrival), true
		}
	}
	return arrival{}, false
}

func (b *Broker) forgetStaleArrival() error {
	a, found := b.findArrival()
	if p, _ := b.Placement(a.vhost); !found || p.Move == a.move {
		return nil
	}
	return b.remove(Caller{}, a.key())
}
