package broker

import "fmt"

// An MQTT session ends for its client at once, and is then taken apart in steps:
//
//  1. Its subscriptions are removed, in slices.
//  2. Its task hands what came by shared subscriptions to their other members.
//  3. It is discarded, and whatever is left is counted as dropped.
//
// The second step may have a gigabyte to move. Until it is done, a durable session
// stays stored, as one that has ended, so that a restart goes on with it.

// ending is how far a session has come in that.
type ending struct {
	ended, unrouted bool
	storedAsEnded   bool
	// discarded is made when the session ends, and closed after the last step.
	discarded chan struct{}
}

// end removes the session, and its will if that has not been taken. It is a part of a change.
func (sub *subscriber) end() {
	v := sub.vhost
	if sub.visit != nil {
		sub.visit.visitor.Evict(false)
	}
	sub.visit = nil
	sub.setWill(nil)
	delete(v.subscribers, sub.clientID)
	if sub.durable && sub.mailbox.HoldsShared() {
		sub.defineAsEnded()
	} else if sub.durable {
		v.undefine(sub.id)
	}
	sub.beginEnding()
	v.afterwards(sub.unsubscribeAll)
}

// defineAsEnded gives the stored session a name that no client can have, and no
// time to last, so that a release which knows of no ended sessions lets it expire.
func (sub *subscriber) defineAsEnded() {
	sub.storedAsEnded = true
	sub.vhost.define(sub.id, "mqtt_session",
		text("vhost", sub.vhost.name), text("name", fmt.Sprint("\x00", sub.id)), text("user", sub.rights.user), text("ended", sub.clientID))
}

func (sub *subscriber) beginEnding() {
	sub.ended, sub.discarded = true, make(chan struct{})
	sub.vhost.ending[sub] = struct{}{}
	sub.vhost.weight -= sessionWeight
	sub.mailbox.End()
}

func (sub *subscriber) unsubscribeAll() {
	for s := range sub.mailbox.Subscriptions() {
		sub.unsubscribe(s)
		sub.vhost.pace(1)
	}
	sub.unrouted = true
	if sub.mailbox.HandingOver() {
		sub.task.Wake()
	} else {
		sub.tidy()
	}
	sub.vhost.pace(1)
}

// isDrained reports whether the session waits only to be discarded.
func (sub *subscriber) isDrained() bool {
	_, ending := sub.vhost.ending[sub]
	return ending && sub.unrouted && !sub.mailbox.HandingOver()
}

// tidy removes what is no longer needed of a session, or all of it. It is a change, in slices.
func (sub *subscriber) tidy() {
	if sub.isDrained() {
		sub.mailbox.Abandon()
		sub.discard()
	}
	sub.forgetSpent()
}

func (sub *subscriber) discard() {
	v := sub.vhost
	delete(v.ending, sub)
	if sub.storedAsEnded {
		v.undefine(sub.id)
	}
	v.counters.deletedQueues.Add(sub.mailbox.Totals())
	sub.task.Cancel()
	v.shedder.forget(sub.Queue)
	close(sub.discarded)
}

// discardEnding is for a deleted vhost, whose messages are neither handed over nor counted.
func (v *vhost) discardEnding() {
	for sub := range v.ending {
		sub.mailbox.Drop()
		sub.discard()
		sub.forgetSpent()
		v.pace(1)
	}
}

// awaitHandovers lets the sessions that no restart would find finish their ending.
func (b *Broker) awaitHandovers() {
	var pending []chan struct{}
	b.store.Gate.RLock()
	for _, v := range b.vhosts {
		for sub := range v.ending {
			if !sub.durable {
				pending = append(pending, sub.discarded)
			}
		}
	}
	b.store.Gate.RUnlock()
	for _, discarded := range pending {
		select {
		case <-discarded:
		case <-b.Halted():
		}
	}
}
