package cluster

import "go.etcd.io/raft/v3/tracker"

// trimLog keeps the log to its size. What the replica has not flushed, or a running follower still needs, stays.
func (c *core) trimLog() error {
	size := c.node.logSize()
	wanted := c.olderThan(size)
	if c.leads() {
		for id, p := range c.progress() {
			if has := max(p.Match, p.PendingSnapshot); has < wanted && (c.isRunning(id) || p.State == tracker.StateSnapshot) {
				// Past the size of the data, a new checkpoint is less to send than the log.
				stored, _ := c.Replica.DiskUsage()
				wanted = min(wanted, max(has, c.olderThan(max(logStretch*size, stored))))
			}
		}
	}
	// A checkpoint moves the base too, and so does a truncation that a crash has cut off.
	if wanted <= c.BaseIndex && c.forgotten == c.BaseIndex || c.truncating.Load() {
		return nil
	}
	flushed, err := c.Replica.Flushed()
	base := max(min(wanted, flushed), c.BaseIndex)
	if err == nil && base > c.BaseIndex {
		c.config.Log.Debug().Uint64("index", base).Msg("truncated the log")
		err = c.truncate(base)
	}
	if err != nil {
		return err
	}
	// Both of these wait for the disk, which heartbeats must not.
	c.forgotten = base
	c.truncating.Store(true)
	c.running.Go(func() {
		defer c.truncating.Store(false)
		c.failOn(c.Forget(base + 1))
		if flushed < wanted {
			c.failOn(c.Replica.Flush())
		}
	})
	return nil
}

// convertLog brings the log to the cluster's format. Nothing is committed meanwhile, so it copies only
// the newest entries. A node that is further behind at that moment is sent a checkpoint.
func (c *core) convertLog() error {
	flushed, err := c.Replica.Flushed()
	if base := min(c.olderThan(maxLag), flushed); err == nil && base > c.BaseIndex {
		err = c.truncate(base)
	}
	if err != nil {
		return err
	}
	return c.Follow(c.BaseIndex + 1)
}
