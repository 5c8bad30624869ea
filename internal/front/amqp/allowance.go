package amqp

// A channel may always hold one block of unsettled deliveries. Without a prefetch
// limit it borrows further blocks from the server, so that a client which never
// acks cannot fill the memory, and deliveries seldom touch what all channels share.
const unackedBlock = 1024

// mayHoldMoreLocked reports whether the channel has room for another unsettled delivery.
func (ch *channel) mayHoldMoreLocked() bool {
	if ch.unacked.live < unackedBlock+ch.borrowed {
		return true
	}
	if ch.server.lentUnacked.Add(unackedBlock) > ch.server.MaxUnacked && ch.server.MaxUnacked > 0 {
		ch.server.lentUnacked.Add(-unackedBlock)
		return false
	}
	ch.borrowed += unackedBlock
	return true
}

func (ch *channel) repayLocked() {
	for ch.borrowed > 0 && ch.unacked.live < ch.borrowed {
		ch.borrowed -= unackedBlock
		ch.server.lentUnacked.Add(-unackedBlock)
	}
}

// hoardsLocked reports whether a consumer must wait until its channel settles something.
func (c *consumer) hoardsLocked() bool {
	ch := c.channel
	if !c.unlimited || ch.globalPrefetch > 0 || ch.mayHoldMoreLocked() {
		return false
	}
	if !ch.warnedOfHoarding {
		ch.warnedOfHoarding = true
		// Not here, since the gate is held and the log may block.
		ch.sendErrandLocked(func() {
			ch.log(ch.server.Log.Warn()).Uint16("channel", ch.id).Msg("a consumer without a prefetch limit is passed over until it acks")
		})
	}
	return true
}

func (ch *channel) checkRoomForGet() error {
	ch.out.Lock()
	defer ch.out.Unlock()
	if !ch.mayHoldMoreLocked() {
		return preconditionFailed.because("the channel has %d unacknowledged messages, and there is no room for more: acknowledge them sooner", ch.unacked.live)
	}
	return nil
}
