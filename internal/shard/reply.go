package shard

import (
	"cmp"
	"crypto/rand"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/queue"
)

// DirectReplyTo is the name that a client consumes from to get replies without declaring a queue.
const DirectReplyTo = "amq.rabbitmq.reply-to"

const replyPrefix = DirectReplyTo + "."

// ConsumeReplies is Consume for a queue that lives as long as its consumer. The
// default exchange routes to it by the returned name; nothing else can see it.
func (c Consumers) ConsumeReplies(consumer *queue.Consumer, started func(*Subscription)) (name string, err error) {
	v := c.actor.vhost
	spec := queue.Spec{Name: replyPrefix + rand.Text(), AutoDelete: true}
	return spec.Name, v.shard.Change(func(change *Change) error {
		if err := cmp.Or(c.actor.account.Principal().Admit(), v.shard.CheckClientRoom()); err != nil {
			return err
		}
		q := v.newQueue(QueueSetup{ID: change.NewID(), Spec: spec})
		v.replyQueues[spec.Name] = q
		v.shard.shares.Clients.Charge(queueWeight(spec))
		if err := q.engine.subscribe(consumer, nil, change.Now()); err != nil {
			change.RemoveQueue(q)
			return err
		}
		started(q.register(c.actor, consumer))
		return nil
	})
}

// IsReplyName reports whether a name is one of direct reply-to, which cannot be declared.
func IsReplyName(name string) bool {
	return name == DirectReplyTo || strings.HasPrefix(name, replyPrefix)
}

// inspectReplyName answers a declaration, which a server makes to learn whether its caller still waits.
func (v *VHost) inspectReplyName(name string) (QueueStatus, error) {
	exists := name == DirectReplyTo
	v.shard.View(func() { exists = exists || v.replyQueues[name] != nil })
	if !exists {
		return QueueStatus{}, fault.NotFound.Errorf("no %s", fault.Object("queue", name, v.name))
	}
	return QueueStatus{Name: name, Consumers: 1}, nil
}
