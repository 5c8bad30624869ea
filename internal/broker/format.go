package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// In a cluster that is being upgraded, any node may lead next, and one with the old release would
// ignore the settings for jobs. So until the store has store.JobsFormat, they cannot be asked for.
// Queues may have them even so, since the old release stored any argument that it did not know.
// Such a setting is held back: it is kept, does nothing, and takes effect when the format is raised.

// pluginArgument is one that programs written for RabbitMQ's plugin have always declared. It
// is held back and never refused, or those programs would fail in the middle of an upgrade.
const pluginArgument = "x-message-deduplication"

// Format returns that of the store. It is store.NewestFormat, except in a cluster that is being upgraded.
func (b *Broker) Format() store.Format { return b.shard.Store().Format() }

// OffersJobs reports whether keys, limits, de-duplication and amq.settle may be used. On a single node
// they always may, and in a cluster once every member has them. It never turns false again, and takes no lock.
func (b *Broker) OffersJobs() bool { return b.Format() >= store.JobsFormat }

// RaiseFormat moves a cluster, for good, to a format that all its members read. Then it puts in force what was held back.
func (b *Broker) RaiseFormat(to store.Format) error {
	b.administering.Lock()
	defer b.administering.Unlock()
	b.shard.View(func() { b.shard.Store().RaiseFormat(to) })
	err := b.shard.Store().Sync()
	for _, v := range b.vhosts {
		if err == nil {
			v.plane.CountOldMessages()
			err = v.enforcePolicies()
		}
	}
	return err
}

// jobSettingsIn returns the names of those among a queue's arguments, or the keys of a policy.
func jobSettingsIn(settings message.Table, areArguments bool) (names []string) {
	for name := range settings.All() {
		if queue.IsJobSetting(name) && strings.HasPrefix(name, "x-") == areArguments {
			names = append(names, name)
		}
	}
	return names
}

// checkOffered refuses the first of some settings for jobs, unless those may be used.
func (b *Broker) checkOffered(names []string) error {
	names = slices.DeleteFunc(names, func(name string) bool { return name == pluginArgument })
	if len(names) == 0 || b.OffersJobs() {
		return nil
	}
	reasons := cmp.Or(strings.Join(b.nodesBehind(store.JobsFormat), ", "), "try again in a moment")
	return fault.Precondition.Errorf("'%s' cannot be used until all of the cluster is upgraded: %s", names[0], reasons)
}

// CheckShardsOffered refuses until every node of the cluster can have a second shard.
func (b *Broker) CheckShardsOffered() error { return b.checkOffered([]string{"shards"}) }

// checkQueueOffered is for a queue that does not exist yet.
func (b *Broker) checkQueueOffered(spec queue.Spec) error {
	return b.checkOffered(jobSettingsIn(spec.Arguments, true))
}

func (b *Broker) checkRecordOffered(r record) error {
	if kind := r.key().Kind; kind == KindShovel || kind == KindUpstream || kind == KindImport {
		return b.checkOffered([]string{string(kind)}) // a node with the first release could not start on such a record
	}
	p, _ := r.(Policy)
	return b.checkOffered(jobSettingsIn(p.Definition, false))
}

// warnOfHeldBack logs the arguments of a queue that do nothing for now.
func (b *Broker) warnOfHeldBack(c *shard.Change, vhost string, spec queue.Spec) {
	if b.OffersJobs() {
		return
	}
	if names := jobSettingsIn(spec.Arguments, true); len(names) > 0 {
		c.Outside(func() {
			b.log.Warn().Str("vhost", vhost).Str("queue", spec.Name).Strs("arguments", names).
				Msg("some of a queue's arguments do nothing until all of the cluster is upgraded")
		})
	}
}
