package amqp

import "github.com/rs/zerolog"

// This file charges what a channel's unsettled deliveries keep in memory to the share of deliveries.

const (
	// hoardingPart is the part of the share up to which a channel may take deliveries without a prefetch limit.
	// The rest is for those who have set limits, so that one client that never acks does not slow them down.
	hoardingPart = 4
	// unackedAllowance is how many deliveries a channel may hold even beyond that.
	unackedAllowance = 1024
	// retainedAllowance is how many cancelled consumers that still have deliveries it may keep when the share is full.
	retainedAllowance = 4
	// unackedWeight is the record of a delivery, and as much again for holes and spare room. The store charges for the message.
	unackedWeight = 128
	// unackedStep is how many deliveries are charged at a time, so that they seldom touch what all channels share.
	unackedStep = 64
	// consumerWeight is that of a consumer without its tag and its arguments.
	consumerWeight = 512
)

// chargeUnackedLocked follows a change in the number of unsettled deliveries.
// Invariant: chargedUnacked is less than a step away from that number, so it is 0 when there are none.
func (ch *channel) chargeUnackedLocked() {
	if change := (ch.unacked.live - ch.chargedUnacked) / unackedStep * unackedStep; change != 0 {
		ch.chargedUnacked += change
		ch.server.deliveries.Charge(int64(change) * unackedWeight)
	}
}

// mayHoldMoreLocked reports whether the channel has room for another unsettled delivery.
func (ch *channel) mayHoldMoreLocked() bool {
	share := ch.server.deliveries
	roomy := share.Limit == 0 || share.Used() < share.Limit/hoardingPart
	return ch.unacked.live < unackedAllowance || ch.unacked.live+1 < ch.chargedUnacked+unackedStep || roomy
}

// hoardsLocked reports whether a consumer must wait until its channel settles something.
// Only one without any prefetch limit does: a client that has set one may wait for that many before it acks.
func (c *consumer) hoardsLocked() bool {
	ch := c.channel
	if !c.unlimited || ch.globalPrefetch > 0 || ch.mayHoldMoreLocked() {
		return false
	}
	if !ch.warnedOfHoarding {
		ch.warnedOfHoarding = true
		ch.askReaderLocked(func() {
			ch.log(zerolog.WarnLevel).Uint16("channel", ch.id).Msg("a consumer without a prefetch limit is passed over until it acks")
		})
	}
	return true
}

// retainLocked charges for a consumer that has ended, and that its unsettled deliveries keep in
// memory with all its arguments. Until now the broker has counted it in the share of clients.
func (c *consumer) retainLocked() {
	if c.unsettled > 0 {
		c.channel.retained++
		c.channel.server.deliveries.Charge(c.weight)
	}
}

// settledLocked counts one of the consumer's deliveries as settled.
func (c *consumer) settledLocked() {
	c.unsettled--
	if c.ended && c.unsettled == 0 {
		c.channel.retained--
		c.channel.server.deliveries.Refund(c.weight)
	}
}

func (ch *channel) checkRoomForConsumerLocked() error {
	if ch.retained >= retainedAllowance && ch.server.deliveries.Full() {
		return preconditionFailed.because("the channel has unacknowledged messages of %d cancelled consumers, "+
			"and there is no room for more: acknowledge or reject them", ch.retained)
	}
	return nil
}

func (ch *channel) checkRoomForGet() error {
	ch.out.Lock()
	defer ch.out.Unlock()
	if !ch.mayHoldMoreLocked() {
		return preconditionFailed.because("the channel has %d unacknowledged messages, and there is no room for more: acknowledge them sooner", ch.unacked.live)
	}
	return nil
}
