package broker

import (
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/shard"
)

// The methods in this file report vhosts and the broker as a whole, and check nobody's rights.

// VHostInfo is a vhost at one moment.
type VHostInfo struct {
	VHost
	shard.Sums
	// Sessions are MQTT's, and InSessions the messages that they hold.
	Sessions   int
	InSessions int64
}

// VHostNames returns this shard's vhosts in order.
func (b *Broker) VHostNames() (names []string) {
	for _, v := range b.allVHosts() {
		names = append(names, v.plane.Name())
	}
	slices.Sort(names)
	return names
}

// VHostsOf returns those that a user may enter, in order.
func (b *Broker) VHostsOf(user access.User) []string {
	return slices.DeleteFunc(b.VHostNames(), func(name string) bool { return !b.PrincipalOf(user, name).Admitted() })
}

// VHostsInClusterOf is VHostsOf for all shards.
func (b *Broker) VHostsInClusterOf(user access.User) (names []string) {
	for _, p := range b.Placements() {
		if b.PrincipalOf(user, p.VHost).Admitted() {
			names = append(names, p.VHost)
		}
	}
	return names
}

// VHostSettings returns a vhost's record. Unlike VHost, it looks at no queue.
func (b *Broker) VHostSettings(name string) (_ VHost, exists bool) {
	return lookup[VHost](b, Key{Kind: KindVHost, VHost: name})
}

// VHost returns one vhost, with sums over its queues.
func (b *Broker) VHost(name string) (VHostInfo, error) {
	settings, _ := b.VHostSettings(name)
	v, err := b.vhost(name)
	if err != nil {
		return VHostInfo{}, err
	}
	info := v.info()
	info.VHost = settings
	info.Name = name // it may have been made since its settings were looked for
	return info, nil
}

// info returns all but the vhost's record.
func (v *vhost) info() VHostInfo {
	mqtt := v.mqtt.Sums()
	info := VHostInfo{Sums: v.plane.Sums(), Sessions: mqtt.Sessions, InSessions: mqtt.Backlog}
	info.Totals.Queues.Add(mqtt.Totals)
	return info
}

// Footprint is what the broker takes, in bytes.
type Footprint struct {
	// Paged is the messages in memory.
	Paged int64
	// DiskFree is negative if it cannot be told.
	Disk, DiskFree int64
}

// Footprint returns what the broker takes now.
func (b *Broker) Footprint() Footprint {
	used, free := b.shard.Store().FolderUsage()
	return Footprint{b.shard.Store().Resident(), used, free}
}

// StartedAt returns when the broker was opened, by the real clock.
func (b *Broker) StartedAt() time.Time { return b.startedAt }

// DeletedVHosts returns the totals of the vhosts that have gone, for sums that must never fall.
func (b *Broker) DeletedVHosts() Totals {
	b.mu.RLock()
	totals, emptying := b.deletedVHosts, b.emptying
	b.mu.RUnlock()
	if emptying != nil {
		totals.Add(emptying.info().Totals)
	}
	return totals
}

// LongestHold returns the longest that anything has held the gate, and so everybody else, in the last 60 to 90 seconds.
func (b *Broker) LongestHold() time.Duration { return b.shard.LongestHold() }
