// Package mqttsession keeps MQTT's sessions: who has which, their subscriptions and wills, the
// groups that share a subscription, and the retained messages. It knows nothing of packets.
//
// A subscription is a filter on the exchange amq.topic, so routing finds a session as it finds a
// queue: as a shard.Destination. The messages that wait for a client are in its mailbox.Mailbox.
// The shard's gate guards all else here, so whatever alters a session takes a shard.Change.
package mqttsession

import (
	"maps"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
)

// TopicExchange is where MQTT's topics live.
const TopicExchange = "amq.topic"

// offlineBytes bounds the bodies that wait for a client that is away.
const offlineBytes = 1 << 30

// Options configures a Registry.
type Options struct {
	// OfflineMessages bounds those that wait for a client that is away.
	OfflineMessages int64
	Log             zerolog.Logger
}

// Registry is the MQTT sessions of one vhost.
type Registry struct {
	shard        *shard.Shard
	vhost        *shard.VHost
	topics       *shard.Exchange
	offlineLimit mailbox.Limit
	log          zerolog.Logger

	sessions map[string]*session // by client id
	// ending has the sessions that have ended, and are not yet discarded.
	ending map[*session]struct{}
	groups map[groupKey]*group
	// discarded sums the totals of the sessions that have gone.
	discarded queue.Totals

	// retaining guards lastRetained, the ticket of the last change to a retained message.
	retaining    sync.Mutex
	lastRetained shard.Ticket
}

// NewRegistry returns a registry without sessions. The caller holds the gate.
func NewRegistry(v *shard.VHost, options Options) *Registry {
	topics, _ := v.Exchanges().Lookup(TopicExchange) // it is built in
	return &Registry{
		shard: v.Shard(), vhost: v, topics: topics, log: options.Log,
		offlineLimit: mailbox.Limit{Messages: options.OfflineMessages, Bytes: offlineBytes},
		sessions:     map[string]*session{}, ending: map[*session]struct{}{}, groups: map[groupKey]*group{},
	}
}

// charge adds to the share of memory that sessions count against. A negative number refunds.
func (r *Registry) charge(bytes int64) { r.shard.Store().Shares().Topology.Charge(bytes) }

// Enforce ends the sessions of users who have lost the vhost, and the subscriptions that they may no longer have.
func (r *Registry) Enforce() error {
	var all []*session
	r.shard.View(func() { all = slices.Collect(maps.Values(r.sessions)) })
	return r.enforceOn(all)
}

func (r *Registry) enforceOn(all []*session) error {
	// Patterns may be slow, so the subscriptions are judged first, outside the gate.
	barred := map[*session][]*mailbox.Subscription{}
	for _, s := range all {
		if !s.actor.Account().Principal().Admitted() {
			barred[s] = nil
		} else if subscriptions := s.barredSubscriptions(); len(subscriptions) > 0 {
			barred[s] = subscriptions
		}
	}
	if len(barred) == 0 {
		return nil
	}
	r.shard.Exclusively(func(c *shard.Change) {
		for s, subscriptions := range barred {
			if subscriptions == nil && !s.ended {
				s.end(c)
			}
			s.revoke(c, subscriptions)
			c.Pace(0)
		}
	})
	return r.shard.Wait(r.shard.Defined())
}

// Empty removes the sessions of a vhost that has been deleted, in slices. Their messages are neither handed over nor counted.
func (r *Registry) Empty(c *shard.Change) {
	for _, s := range r.sessions {
		s.end(c)
		c.Pace(0)
	}
	for s := range r.ending {
		s.mailbox.Drop()
		s.discard(c)
		s.forgetSpent(c)
		c.Pace(shard.StepCost)
	}
}

// AwaitHandovers is for a clean stop. It lets the sessions that no restart would find finish their ending.
func (r *Registry) AwaitHandovers() {
	var pending []chan struct{}
	r.shard.View(func() {
		for s := range r.ending {
			if !s.durable {
				pending = append(pending, s.discarded)
			}
		}
	})
	for _, discarded := range pending {
		select {
		case <-discarded:
		case <-r.shard.Store().Halted():
		}
	}
}

// EndDeliveries is for a clean stop: it stores exactly which messages have been sent.
func (r *Registry) EndDeliveries(*shard.Change) {
	for _, s := range r.sessions {
		s.mailbox.EndDeliveries()
	}
}
