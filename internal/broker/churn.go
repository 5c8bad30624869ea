package broker

import "sync/atomic"

// Churn counts what has come and gone since the broker started, where Totals does not.
type Churn struct{ ConnectionsClosed, ChannelsOpened, ChannelsClosed, QueuesDeclared int64 }

type churnCounters struct{ connectionsClosed, channelsOpened, channelsClosed, queuesDeclared atomic.Int64 }

func (c *churnCounters) noteChannels(added int) {
	c.channelsOpened.Add(int64(max(added, 0)))
	c.channelsClosed.Add(int64(max(-added, 0)))
}

// Churn returns the counts so far.
func (b *Broker) Churn() Churn {
	c := &b.churn
	return Churn{c.connectionsClosed.Load(), c.channelsOpened.Load(), c.channelsClosed.Load(), c.queuesDeclared.Load()}
}
