package broker

import "github.com/cairnmq/cairnmq/store"

// OffersJobs reports whether keys, limits, de-duplication and amq.settle may be used. On a single node
// they always may, and in a cluster once every member has them. It never turns false again, and takes no lock.
func (b *Broker) OffersJobs() bool { return b.shard.Store().Format() >= store.JobsFormat }
