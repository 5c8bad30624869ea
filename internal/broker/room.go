package broker

import (
	"errors"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/queue"
)

// What is weighed here cannot be paged out, so without a limit it would end by
// blocking every publisher. A weight is about the memory that an idle one takes.
const (
	connectionWeight = 12 << 10
	channelWeight    = 1 << 10
	sessionWeight    = 2 << 10
)

func queueWeight(spec queue.Spec) int64 {
	const bare, perPartition = 2560, 256
	partitions, _ := spec.Arguments.Get("x-stream-partitions").Int()
	return bare + perPartition*partitions + int64(len(spec.Name)+len(spec.Arguments.Encoded()))
}

func consumerWeight(c *queue.Consumer) int64 {
	const bare = 512
	return int64(bare + len(c.Tag) + len(c.Arguments().Encoded()))
}

func subscriptionWeight(s *mailbox.Subscription) int64 {
	const bare, perLevel, perShare = 384, 96, 512
	// The trie that routes by a filter may hold a second copy of it.
	return int64(bare + 2*len(s.Filter) + len(s.Share) + perLevel*strings.Count(s.Filter, ".") + perShare*min(len(s.Share), 1))
}

// ErrNoRoom matches a refusal for want of memory, which is also a fault.Precondition.
var ErrNoRoom = errors.New("no room")

type noRoom struct{ error }

func (e noRoom) Unwrap() []error { return []error{e.error, ErrNoRoom} }

func checkBudget(what string, weight, budget int64, remedy string) error {
	if budget == 0 || weight < budget {
		return nil
	}
	return noRoom{fault.Precondition.Errorf("%s take all their %d bytes of memory: %s some, or raise --memory-limit", what, budget, remedy)}
}

// topologyWeight needs the gate.
func (b *Broker) topologyWeight() (weight int64) {
	for _, v := range b.vhosts {
		weight += v.weight + v.exchanges.Weight()
	}
	return weight
}

// checkRoom refuses one more queue, exchange, binding, MQTT session or subscription.
func (b *Broker) checkRoom() error { return b.checkRoomAt(b.topologyWeight()) }

func (b *Broker) checkRoomAt(weight int64) error {
	return checkBudget("queues, exchanges, bindings and MQTT sessions", weight, b.topologyBudget, "delete")
}

// checkRoomFor admits a client that resumes its session, or whose session ends with
// the connection, since those are limited by their number. A large will is not.
func (v *vhost) checkRoomFor(a Arrival) error {
	old := v.subscribers[a.ClientID]
	if a.Expiry > 0 && (old == nil || !old.durable) || a.Will.weight() > sessionWeight {
		return v.checkRoom()
	}
	return nil
}

// checkClientRoom refuses one more connection, channel or consumer. Their share is
// apart from that of what is stored, which could otherwise lock out those who would delete it.
func (b *Broker) checkClientRoom() error {
	return checkBudget("connections, channels and consumers", b.clients.weight.Load(), b.clientBudget, "close")
}
