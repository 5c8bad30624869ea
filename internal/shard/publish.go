package shard

import (
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/store"
)

// Published is what became of a message. With four fields in 32 bytes the compiler keeps it in registers.
type Published struct {
	// Routed is false if the message reached no queue, and does not wait for its time either.
	Routed bool
	Remarks
	// Scheduled is the message's id if it waits for its time.
	Scheduled schedule.ID
	// Ticket must be committed before the message is confirmed.
	Ticket Ticket
}

// Publish routes a message from the exchange that it names, now or when its
// headers say. A mandatory message is not delayed unless it has a route now.
//
// If the message has a name and has not been given to Screen, Publish ends the batch first.
func (b *Batch) Publish(m message.Message, mandatory bool) (Published, error) {
	x, due, named, err := b.check(m)
	if err != nil {
		return Published{}, err
	}
	var result Published
	var copies int
	switch {
	case named == nil:
		result, copies = b.publish(x, m, due, mandatory)
	case b.lookups.has(named.slot):
		result, copies = b.publishNamed(x, m, named, mandatory)
	default:
		b.lookUpNames(m)
		return b.Publish(m, mandatory)
	}
	b.countPublish(x, result.Routed, copies, mandatory)
	if result.Refused {
		b.routeUnstored()
	}
	// A leader that has been cut off must not confirm by bindings that are out of date, even if it stored nothing.
	if b.vhost.shard.store.Replicated() {
		result.Ticket = b.Ticket()
	}
	return result, nil
}

func (b *Batch) publish(x *Exchange, m message.Message, due int64, mandatory bool) (_ Published, copies int) {
	if due != 0 {
		m = schedule.WithoutDelivery(m)
	}
	if mandatory && (due > b.now || m.Headers().Get(schedule.Delay).Present()) {
		b.route(x, m, false)
		if len(b.router.Queues) == 0 {
			return Published{}, 0
		}
	}
	if due > b.now {
		return Published{Routed: true, Scheduled: b.schedule(m, x, due), Ticket: b.Ticket()}, 0
	}
	return b.dispatch(x, m, origin{publisher: b.actor.ClientID})
}

// Check returns the error that Publish would.
func (b *Batch) Check(m message.Message) error {
	_, _, _, err := b.check(m)
	return err
}

// Weigh returns the error that Publish would, or else about how many bytes it would add to the broker.
func (b *Batch) Weigh(m message.Message) (int64, error) {
	x, _, _, err := b.check(m)
	if err != nil {
		return 0, err
	}
	b.route(x, m, false)
	return store.Weight(m, max(len(b.router.Queues), 1)), nil
}

// check returns the exchange of a message that may be published, and the time
// that it asks to be routed at, or 0 if it does not ask. Named is nil unless it has a name.
func (b *Batch) check(m message.Message) (x *Exchange, due int64, named *namedPublish, err error) {
	b.Enter()
	b.work++
	principal := b.actor.account.Principal()
	rights := b.rightsOn(principal, m.Exchange())
	if rights.Err != nil {
		return nil, 0, nil, rights.Err
	}
	x, err = b.vhost.exchanges.Lookup(m.Exchange())
	if err != nil {
		return nil, 0, nil, err
	}
	if !rights.AllKeys() && x.IsTopic() {
		if err := b.allowKeys(rights, m); err != nil {
			return nil, 0, nil, err
		}
	}
	if x.Internal {
		return nil, 0, nil, fault.AccessRefused.Errorf("cannot publish to internal %s", fault.Object("exchange", x.Name, b.vhost.name))
	}
	properties := m.Properties()
	if !properties.Has(message.Expiration | message.UserID | message.Headers) {
		return x, 0, nil, nil
	}
	if _, err := m.TTL(); err != nil {
		return nil, 0, nil, fault.Precondition.Errorf("%v", err)
	}
	if properties.Has(message.UserID) {
		if err := checkUserID(principal, properties.Get(message.UserID)); err != nil {
			return nil, 0, nil, err
		}
	}
	due, named, err = b.checkHeaders(x, m)
	return x, due, named, err
}

func checkUserID(p *access.Principal, claimed string) error {
	if p.MaySignAs(claimed) {
		return nil
	} else if claimed == p.Name() {
		return fault.Precondition.Errorf("user_id property set to '%s', which names a stored user and not the holder of this token", claimed)
	}
	return fault.Precondition.Errorf("user_id property set to '%s' but authenticated user was '%s'", claimed, p.Name())
}

func (b *Batch) checkHeaders(x *Exchange, m message.Message) (due int64, named *namedPublish, err error) {
	var in, at message.Value
	var naming string
	for name, value := range m.Headers().All() {
		switch name {
		case "CC", "BCC":
			if value.Tag() != message.TagArray && m.Marks()&message.FromMQTT == 0 {
				return 0, nil, fault.Precondition.Errorf("invalid message: header '%s' must be an array of routing keys", name)
			}
		case schedule.DeliverIn:
			in = value
		case schedule.DeliverAt:
			at = value
		case schedule.Delay:
			// Anywhere but at a delayed exchange, it is a header like any other.
			if _, err := schedule.DueAfter(name, value, b.now); err != nil {
				b.route(x, m, true)
				if len(b.router.Delaying) > 0 {
					return 0, nil, err
				}
			}
		default:
			if schedule.IsNamingHeader(name) {
				naming = name
			}
		}
	}
	if in.Present() || at.Present() {
		due, err = schedule.Due(in, at, b.now)
	}
	if naming == "" || err != nil {
		return due, nil, err
	}
	named, err = b.checkNamed(x, m, naming, due)
	return due, named, err
}
