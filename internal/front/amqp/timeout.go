package amqp

import (
	"time"

	"github.com/cairnmq/cairnmq/queue"
)

// trackLocked lists a delivery that the client has to settle.
func (ch *channel) trackLocked(entry unackedEntry, d *queue.Delivery) {
	entry.deliveredAt = d.At
	if d.Timeout > 0 {
		entry.settleBy = ch.server.Broker.Now().Add(d.Timeout).UnixNano()
		ch.watchTimeoutsLocked(entry)
	}
	ch.unacked.add(entry)
	ch.chargeUnackedLocked()
}

func (ch *channel) watchTimeoutsLocked(entries ...unackedEntry) {
	for _, entry := range entries {
		if entry.settleBy == 0 {
			continue
		}
		if ch.timeouts == nil {
			ch.timeouts = ch.server.Broker.NewTask(ch.checkTimeouts)
		}
		ch.timeouts.WakeAt(entry.settleBy)
	}
}

// checkTimeouts runs in the background. It closes a channel that has kept a delivery for too long.
func (ch *channel) checkTimeouts() {
	ch.out.Lock()
	defer ch.out.Unlock()
	first, found := ch.unacked.firstToTimeOut()
	if !found {
		return
	}
	if ch.server.Broker.Now().Before(time.Unix(0, first.settleBy)) {
		ch.timeouts.WakeAt(first.settleBy)
		return
	}
	ch.askReaderLocked(func() {
		ch.out.Lock()
		_, unsettled := ch.unacked.find(first.tag)
		ch.out.Unlock()
		if !unsettled {
			ch.timeouts.Wake()
			return
		}
		ch.method = 0
		ch.fail(preconditionFailed.because("delivery acknowledgement on channel %d timed out: "+
			"delivery %d was not settled within x-consumer-timeout", ch.id, first.tag))
	})
}
