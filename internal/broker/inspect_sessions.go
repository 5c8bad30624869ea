package broker

import (
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/mailbox"
)

// MQTTSessionInfo is an MQTT client's session at one moment.
type MQTTSessionInfo struct {
	// Expiry is how long the session outlasts its connection.
	Expiry         time.Duration
	HasWill        bool
	Ready, Unacked int64
}

// inspectSubscriber runs a function on the session that a connection holds. A client id alone does not
// name it: a connection that is being refused may have given the id of another user's session.
func (b *Broker) inspectSubscriber(client Client, look func(*subscriber)) error {
	info := client.Describe()
	return b.inspect(info.VHost, func(v *vhost) error {
		sub := v.subscribers[info.ClientID]
		if sub == nil || sub.visit == nil || any(sub.visit.visitor) != client {
			return fault.NotFound.Errorf("connection '%s' has no MQTT session", info.Name)
		}
		sub.mu.Lock()
		defer sub.mu.Unlock()
		look(sub)
		return nil
	})
}

// MQTTSession returns a connection's session. It checks nobody's rights.
func (b *Broker) MQTTSession(client Client) (info MQTTSessionInfo, err error) {
	err = b.inspectSubscriber(client, func(sub *subscriber) {
		unacked := sub.mailbox.Unacked()
		info = MQTTSessionInfo{sub.expiry, sub.will != nil, sub.mailbox.Backlog() - unacked, unacked}
	})
	return info, err
}

// MQTTSubscriptions returns those of a connection's session, in no order. It checks nobody's rights.
// Only their options may be read: the mailbox goes on changing the other fields.
func (b *Broker) MQTTSubscriptions(client Client) (all []*mailbox.Subscription, err error) {
	err = b.inspectSubscriber(client, func(sub *subscriber) { all = slices.Collect(sub.mailbox.Subscriptions()) })
	return all, err
}
