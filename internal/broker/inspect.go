package broker

import (
	"iter"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/queue"
)

// The methods in this file report queues, consumers and MQTT sessions, and check nobody's rights.

// view finds a vhost, and runs a function on it inside the gate.
func (b *Broker) view(vhostName string, look func(*vhost) error) (*vhost, error) {
	v, err := b.vhost(vhostName)
	if err == nil {
		b.shard.View(func() { err = look(v) })
	}
	return v, err
}

// EachQueue yields a vhost's queues in order of name. It reads them a slice at
// a time and yields outside the gate, so the caller may be as slow as it likes.
func (b *Broker) EachQueue(vhostName string) (iter.Seq[QueueInfo], error) {
	v, err := b.vhost(vhostName)
	if err != nil {
		return nil, err
	}
	return v.plane.EachQueue(), nil
}

// Queues returns all that EachQueue yields.
func (b *Broker) Queues(vhostName string) ([]QueueInfo, error) {
	each, err := b.EachQueue(vhostName)
	if err != nil {
		return nil, err
	}
	return slices.Collect(each), nil
}

// Queue returns one queue, and its consumers in order of tag.
func (b *Broker) Queue(vhostName, name string) (QueueInfo, []ConsumerInfo, error) {
	v, err := b.vhost(vhostName)
	if err != nil {
		return QueueInfo{}, nil, err
	}
	return v.plane.QueueInfo(name)
}

// TopKeys returns the keys of a queue that have the most messages waiting, the most first.
func (b *Broker) TopKeys(vhostName, name string) ([]queue.KeyStatus, error) {
	v, err := b.vhost(vhostName)
	if err != nil {
		return nil, err
	}
	return v.plane.TopKeys(name)
}

// Consumers returns a vhost's consumers, in order of queue and tag.
func (b *Broker) Consumers(vhostName string) ([]ConsumerInfo, error) {
	v, err := b.vhost(vhostName)
	if err != nil {
		return nil, err
	}
	return v.plane.Consumers(), nil
}

// Groups returns a stream's groups, in order of name.
func (b *Broker) Groups(vhostName, name string) ([]GroupInfo, error) {
	v, err := b.vhost(vhostName)
	if err != nil {
		return nil, err
	}
	return v.plane.Groups(name)
}

// GroupSums is Groups without what it says of each partition.
func (b *Broker) GroupSums(vhostName, name string) ([]GroupInfo, error) {
	v, err := b.vhost(vhostName)
	if err != nil {
		return nil, err
	}
	return v.plane.GroupSums(name)
}

// MQTTSession returns a connection's session.
func (b *Broker) MQTTSession(client Client) (mqttsession.Info, error) {
	return inspectSession(b, client, (*mqttsession.Registry).Info)
}

// MQTTSubscriptions returns those of a connection's session, in no order. Only their options may be read.
func (b *Broker) MQTTSubscriptions(client Client) ([]*mailbox.Subscription, error) {
	return inspectSession(b, client, (*mqttsession.Registry).Subscriptions)
}

func inspectSession[T any](b *Broker, client Client, look func(*mqttsession.Registry, string, mqttsession.Connection) (T, bool)) (none T, _ error) {
	info := client.Describe()
	v, err := b.vhost(info.VHost)
	if err != nil {
		return none, err
	}
	connection, _ := client.(mqttsession.Connection) // nil, which no session has, for other protocols
	found, held := look(v.mqtt, info.ClientID, connection)
	if !held {
		return none, fault.NotFound.Errorf("connection '%s' has no MQTT session", info.Name)
	}
	return found, nil
}
