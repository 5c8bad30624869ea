package broker

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/store"
)

// NextRun returns a time before which no recurring message runs. It reports false if there is none that is not paused.
func (b *Broker) NextRun() (time.Time, bool) {
	first := int64(store.Never)
	for _, v := range b.allVHosts() {
		if due, found := v.plane.NextRun(); found {
			first = min(first, due)
		}
	}
	return time.Unix(0, first), first != store.Never
}

// rightsChanged has series go by the rights that are now in force. The caller holds administering.
func (b *Broker) rightsChanged(c *shard.Change) {
	for _, v := range b.vhosts {
		c.RightsChanged(v.plane)
	}
}
