package shard

// A queue does not know its unacked messages: each connection has a list of its own, and leases are
// apart. Browsing them must cost deliveries nothing, so a page is made in two passes:
//
//  1. Go through all those lists, and keep the first few deliveries after the last page's end.
//  2. Fetch their messages from the queue, which reads those that it has paged out, and filter them.
//
// The first pass takes the gate only for leases, a slice at a time. Consumers go on meanwhile, so a
// page shows who held each message a moment ago, and leaves out those that have gone since.

import (
	"cmp"
	"context"
	"slices"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	// unackedStretch is how many unacked messages the search for one page looks at.
	unackedStretch = 4096
	// One hold fetches up to unackedRun messages, or a page's bytes. A page ends after unackedHolds, since each may need the disk.
	unackedRun, unackedHolds = 256, 256
	// leasesPerHold is how many leases the first pass goes over in one hold.
	leasesPerHold = 2048
)

// Unsettled is a delivery that a connection holds. Since is in Unix nanoseconds.
type Unsettled struct {
	From    *Subscription
	Ref     queue.Ref
	Since   int64
	Channel int
}

// HolderKind is the way in which a message was taken.
type HolderKind string

// The kinds of holder.
const (
	HeldByConsumer HolderKind = "consumer"
	HeldByGet      HolderKind = "get"
	HeldByLease    HolderKind = "lease"
)

// Holder is who has an unacked message. A lease has no connection, and only a consumer has a tag.
type Holder struct {
	Kind                          HolderKind
	User, Connection, ConsumerTag string
	Channel                       int
	// Subscribed is set for a consumer that has not been cancelled.
	Subscribed bool
}

// UnackedItem is a message that is out. DeliveredAt is in Unix nanoseconds.
type UnackedItem struct {
	queue.Seen
	Holder      Holder
	DeliveredAt int64
}

// UnackedPage is a page of such.
type UnackedPage = PageOf[UnackedItem, queue.Position]

// heldDelivery is one that the first pass has found. Either From or leasedBy is set.
type heldDelivery struct {
	Unsettled
	leasedBy *queue.Holder
}

func (d heldDelivery) position() queue.Position { return queue.PositionOf(d.Ref) }

type unackedScan struct {
	engine  *queueEngine
	batch   *Batch
	allowed access.Verdict
	after   *queue.Position
	// found has the first deliveries after that position. It takes twice as many as are wanted before it is sorted and cut.
	found  []heldDelivery
	wanted int
	// cutAt is the last position that was kept, once some delivery has been left out.
	cutAt *queue.Position
}

// BrowseUnacked is Browse for the messages that are out, and ignores the query's State. A function
// shows it the deliveries that the vhost's connections hold. It is called with no lock held.
func (b Backlog) BrowseUnacked(ctx context.Context, name string, query Query, unsettled func(visit func(Unsettled))) (UnackedPage, error) {
	s := unackedScan{batch: b.actor.NewBatch(), allowed: b.actor.account.JudgeRight(access.Read, "queue", name), after: query.After, wanted: unackedStretch}
	var out int64
	err := b.actor.readMessages(name, streamIsNotRead, func(e *queueEngine, _ int64) error {
		s.engine, out = e, e.Counts().Unacked
		return nil
	})
	if err != nil || out == 0 {
		return UnackedPage{}, err
	}
	unsettled(func(d Unsettled) {
		if d.From.queue == s.engine.of {
			s.add(heldDelivery{Unsettled: d})
		}
	})
	s.addLeases()
	s.cut()
	return s.page(ctx, query)
}

func (s *unackedScan) add(d heldDelivery) {
	at := d.position()
	if s.after != nil && at.Compare(*s.after) <= 0 || s.cutAt != nil && at.Compare(*s.cutAt) > 0 {
		return
	}
	s.found = append(s.found, d)
	if len(s.found) == 2*s.wanted {
		s.cut()
	}
}

// cut sorts what has been found, and keeps the first. A message that was put back and
// delivered again during the first pass may have been found twice, and its later delivery counts.
func (s *unackedScan) cut() {
	slices.SortFunc(s.found, func(a, b heldDelivery) int {
		return cmp.Or(a.position().Compare(b.position()), cmp.Compare(b.Since, a.Since))
	})
	s.found = slices.CompactFunc(s.found, func(a, b heldDelivery) bool { return a.position() == b.position() })
	if len(s.found) > s.wanted {
		s.found = s.found[:s.wanted]
		s.cutAt = new(s.found[s.wanted-1].position())
	}
}

func (s *unackedScan) addLeases() {
	driver := &s.engine.of.driver
	var slice []heldDelivery
	// The slice is sorted in outside the gate.
	leave := func() {
		driver.Unlock()
		s.batch.End()
		for _, d := range slice {
			s.add(d)
		}
		slice = slice[:0]
	}
	s.batch.Lock(driver)
	for holder, d := range s.engine.Leased() {
		slice = append(slice, heldDelivery{Unsettled{Ref: d.Ref, Since: d.At}, holder})
		if len(slice) == leasesPerHold {
			leave()
			s.batch.Lock(driver)
		}
	}
	leave()
}

func (s *unackedScan) page(ctx context.Context, query Query) (UnackedPage, error) {
	p := pager[UnackedItem, queue.Position]{limit: query.Limit}
	rest := s.found
	for holds := 0; len(rest) > 0 && holds < unackedHolds; holds++ {
		run, passed, err := s.fetch(rest[:min(len(rest), unackedRun)])
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return UnackedPage{}, err
		}
		now := s.batch.vhost.shard.now()
		for _, one := range run {
			matches := query.Filter.Matches(one.Message, one.EnteredAt, now)
			if !p.offer(one.Message, one.Position, matches) {
				return p.PageOf, nil
			}
			if matches {
				one.Seen = one.Detached()
				p.Items = append(p.Items, one)
			}
		}
		p.last, rest = rest[passed-1].position(), rest[passed:]
	}
	if len(rest) > 0 || s.cutAt != nil {
		p.endEarly()
	}
	return p.PageOf, nil
}

// fetch gets past one delivery at least, and returns the messages of those that are still there.
func (s *unackedScan) fetch(deliveries []heldDelivery) (run []UnackedItem, passed int, err error) {
	defer s.batch.End()
	err = s.batch.withDisk(s.engine, func() bool {
		for size := 0; passed < len(deliveries) && size < pageBytes; passed++ {
			d := &deliveries[passed]
			switch seen, progress := s.engine.SeeDelivered(d.Ref); progress {
			case queue.AwaitDisk:
				return passed > 0
			case queue.GoOn:
				run, size = append(run, UnackedItem{seen, d.holder(), d.Since}), size+seen.Message.Size()
			}
		}
		return true
	})
	return run, passed, cmp.Or(err, s.allowed.Err())
}

// holder needs the queue's lock.
func (d *heldDelivery) holder() Holder {
	if d.leasedBy != nil {
		return Holder{Kind: HeldByLease, User: d.leasedBy.User}
	}
	sub := d.From
	holder := Holder{Kind: HeldByGet, User: sub.actor.User(), Connection: sub.actor.connection, Channel: d.Channel}
	if sub.consumer != nil {
		holder.Kind, holder.ConsumerTag = HeldByConsumer, sub.consumer.Tag
		_, holder.Subscribed = sub.queue.subscriptions[sub]
	}
	return holder
}
