package shard

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/schedule"
)

const (
	// cancelSlice is how many messages are read at a time, to be cancelled or resumed.
	cancelSlice = 1024
	// resumeBytes ends a slice of large messages sooner.
	resumeBytes = 2 << 20
)

// errChanged says that a message has changed or gone between its read and the gate.
var errChanged = errors.New("the scheduled message has changed")

// Cancel removes a waiting message, which must wait at the filter's exchange if that
// names one. If it returns nil, that message is never delivered.
func (s Scheduled) Cancel(filter ScheduledFilter, id schedule.ID) error {
	if _, err := s.picker(filter); err != nil {
		return err
	}
	v := s.actor.vhost
	return s.change("cancel", id, filter.Exchange, func(_ *Batch, w schedule.Waiting) error {
		if !v.schedule.Cancel(w) {
			return errChanged
		}
		v.counters.cancelled.Add(1)
		return nil
	})
}

// Release routes a waiting message now. One that has no route now is
// refused and keeps waiting: it may have one again by the time that it is due.
// For a series it is RunNow.
func (s Scheduled) Release(id schedule.ID) error {
	v := s.actor.vhost
	return s.change("release", id, nil, func(b *Batch, w schedule.Waiting) error {
		if err := b.checkRoute(w); err != nil {
			return err
		}
		if w.Series != nil {
			return b.runNow(w)
		}
		if !v.schedule.Take(w) {
			return errChanged
		}
		b.release(w)
		return nil
	})
}

// checkRoute refuses the early release of a message that would be dropped.
func (b *Batch) checkRoute(w schedule.Waiting) error {
	object := fault.Object("exchange", w.Exchange, b.vhost.name)
	x, err := b.vhost.exchanges.Lookup(w.Exchange)
	if err != nil {
		return fault.Conflict.Errorf("the message keeps waiting: there is no %s; declare and bind it, or cancel the message", object)
	}
	if b.hasRoute(x, w.Message) {
		return nil
	}
	if w.Exchange == "" {
		return fault.Conflict.Errorf("the message keeps waiting: there is no %s; declare it, or cancel the message", fault.Object("queue", w.Message.Key(), b.vhost.name))
	}
	return fault.Conflict.Errorf("the message keeps waiting: %s routes it, with the key '%s', to no queue; bind one, or cancel the message", object, w.Message.Key())
}

func (v *VHost) notScheduled(id schedule.ID) error {
	return fault.NotFound.Errorf("no scheduled message %s in vhost '%s': it may have been delivered or cancelled", id, v.name)
}

// change finds a message that the actor may handle, gives it to a function, and waits for the
// commit. Another caller may still be the first to change it, and the function then returns errChanged.
func (s Scheduled) change(verb string, id schedule.ID, at *string, alter func(*Batch, schedule.Waiting) error) error {
	const tries = 8
	for range tries {
		var found schedule.Waiting
		err := s.changeOnce(id, at, func(b *Batch, w schedule.Waiting) error {
			found = w
			return alter(b, w)
		})
		if err == nil {
			s.actor.record("scheduled."+verb, cmp.Or(found.Name, id.String()), fmt.Sprintf("at exchange '%s' with the key '%s'", found.Exchange, found.Message.Key()))
		}
		if !errors.Is(err, errChanged) {
			return err
		}
	}
	return fault.Conflict.Errorf("the scheduled message %s is being published again without pause: cancel it by its name, or try later", id)
}

func (s Scheduled) changeOnce(id schedule.ID, at *string, alter func(*Batch, schedule.Waiting) error) error {
	a, v := s.actor, s.actor.vhost
	return v.schedule.Read(func(reader *schedule.Reader) error {
		w, found, err := reader.Get(id)
		if err != nil {
			return err
		}
		if !found || at != nil && w.Exchange != *at {
			return v.notScheduled(id)
		}
		mayWrite := a.account.JudgeRight(access.Write, "exchange", w.Exchange)
		mayUseKey := a.account.Judge(func(p *access.Principal) error {
			allowed := p.Keys(access.Write, w.Exchange, a.ClientID)
			keys, _ := appendKeys(nil, w.Message)
			for _, key := range keys {
				if err := allowed.Allow(key); err != nil {
					return err
				}
			}
			return nil
		})
		batch := a.NewBatch()
		batch.Enter()
		defer batch.End()
		switch {
		case w.Series == nil && !v.schedule.Holds(w):
			return v.notScheduled(id)
		case mayWrite.Err() != nil:
			return mayWrite.Err()
		case v.keysMatter(w.Exchange) && mayUseKey.Err() != nil:
			return mayUseKey.Err()
		}
		if err := alter(batch, w); err != nil {
			return err
		}
		return batch.Commit()
	})
}

// CancelAll removes the waiting messages that a filter picks, and returns how many there were. It refuses the zero filter.
func (s Scheduled) CancelAll(filter ScheduledFilter) (cancelled int, err error) {
	if filter == (ScheduledFilter{}) {
		return 0, fault.Precondition.Errorf("a cancellation needs an exchange, a routing key, a name, a message id, or whether the messages recur")
	}
	v := s.actor.vhost
	for page := (ScheduledPage{More: true}); page.More && err == nil; {
		err = v.schedule.Read(func(reader *schedule.Reader) (err error) {
			page, err = s.readPage(reader, filter, page.Last, cancelSlice)
			if err != nil || len(page.Items) == 0 {
				return err
			}
			batch := s.actor.NewBatch()
			batch.Enter()
			for _, w := range page.Items {
				if v.schedule.Cancel(w) {
					cancelled++
					v.counters.cancelled.Add(1)
				}
			}
			return batch.Commit()
		})
	}
	if cancelled > 0 {
		s.actor.record("scheduled.cancel", cmp.Or(filter.Name, filter.MessageID), fmt.Sprintf("%d that match a filter", cancelled))
	}
	return cancelled, err
}
