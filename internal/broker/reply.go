package broker

import (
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
func (s *Session) ConsumeReplies(consumer *queue.Consumer, started func(*Subscription)) (name string, err error) {
	v := s.vhost
	spec := queue.Spec{Name: replyPrefix + rand.Text(), AutoDelete: true}
	return spec.Name, v.change(func() error {
		if v.grants[s.user] == nil {
			return refuseVHost(s.user, v.name)
		}
		if err := v.checkClientRoom(); err != nil {
			return err
		}
		q := v.newQueue(v.store.NewID(), spec, Governance{}, nil)
		v.replyQueues[spec.Name] = q
		v.clients.weight.Add(queueWeight(spec))
		err := q.subscribe(s, consumer, started)
		if err != nil {
			v.removeQueue(q)
		}
		return err
	})
}

func isReplyName(name string) bool {
	return name == DirectReplyTo || strings.HasPrefix(name, replyPrefix)
}

// inspectReplyName answers a declaration, which a server makes to learn whether its caller still waits.
func (s *Session) inspectReplyName(name string) (QueueStatus, error) {
	s.vhost.store.Gate.RLock()
	defer s.vhost.store.Gate.RUnlock()
	if name != DirectReplyTo && s.vhost.replyQueues[name] == nil {
		return QueueStatus{}, fault.NotFound.Errorf("no %s", s.describe(name))
	}
	return QueueStatus{Name: name, Consumers: 1}, nil
}
