package server

import (
	"cmp"
	"fmt"
	"math"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/store"
)

const (
	// processDescriptors are for the standard streams, the Go runtime, up to 13 listeners with the socket
	// that each has just accepted, and files that are open for a moment, such as certificates and /proc.
	processDescriptors = 48
	// linkDescriptors are for four links with each other node, and for checkpoints, greetings and name lookups.
	linkDescriptors = 32
	// With room for fewer clients than this the broker does not start.
	minClientDescriptors = 16
)

// descriptorPlan divides the limit of file descriptors. A store that cannot open a file
// stops the broker, so sockets get only what is left when all else has been allowed for.
type descriptorPlan struct {
	// store is for each store. A node of a cluster has two: its replica and its Raft log.
	store int
	// callers is for connections to the cluster's port that have yet to prove that they are a node's.
	callers int
	sockets socket.Shares
}

func planDescriptors(limit int, clustered bool) (plan descriptorPlan) {
	share := func(whole, divisor, least, most int) int { return min(max(whole/divisor, least), most) }
	plan.store = share(limit, 8, store.MinOpenFiles, store.DefaultOpenFiles)
	left := limit - processDescriptors - plan.store
	if clustered {
		plan.callers = share(limit, 64, 8, 1024)
		left -= plan.store + linkDescriptors + plan.callers
	}
	plan.sockets = socket.Shares{Management: share(left, 32, 8, 256), Waiting: share(left, 16, 16, 1024), Relaying: clustered}
	plan.sockets.Clients = left - plan.sockets.Management - plan.sockets.Waiting
	return plan
}

func (c Config) descriptors() descriptorPlan {
	plan := planDescriptors(cmp.Or(c.DescriptorLimit, math.MaxInt32), c.Node != "")
	plan.sockets.Relays = int(budget.Divide(c.MemoryLimit).Relays.Limit / memoryPerRelay)
	return plan
}

// checkDescriptors refuses a limit that is too small to work under, and logs any other.
func (c Config) checkDescriptors() error {
	clients := c.descriptors().sockets.Clients
	if clients < minClientDescriptors {
		return fmt.Errorf("the limit of file descriptors is %d, and the broker needs %d or more: raise it with ulimit -n, or LimitNOFILE in systemd",
			c.DescriptorLimit, c.DescriptorLimit+minClientDescriptors-clients)
	}
	if c.DescriptorLimit > 0 {
		c.Log.Info().Int("limit", c.DescriptorLimit).Int("clients", clients).Msg("file descriptors")
	}
	return nil
}
