// Package budget divides the memory limit into shares, and counts what each holds.
//
// Whatever a client can make the broker remember is charged to a share where it
// is taken, and refunded in the one place that ends it. A share only counts. Its
// owner decides what happens when it is full: it may refuse, wait, or page out.
package budget

import (
	"cmp"
	"sync/atomic"
)

// Share is one part of the memory limit. The zero Share has no limit.
type Share struct {
	// Key names it in metrics and in the API, so it never changes.
	Key string
	// Name says what it holds, in words for an operator.
	Name string
	// Limit is in bytes.
	Limit int64

	used, overdraft atomic.Int64
	// whole, unless nil, is the node's share, of which this is one broker's part. It has what all parts hold.
	whole atomic.Pointer[Share]
}

// Charge adds bytes, also beyond the limit. A negative number refunds them.
func (s *Share) Charge(bytes int64) {
	s.used.Add(bytes)
	if whole := s.whole.Load(); whole != nil {
		whole.used.Add(bytes)
	}
}

// Refund gives back bytes that were charged.
func (s *Share) Refund(bytes int64) { s.Charge(-bytes) }

// Overdraw adds bytes that one user may hold beyond the limit, and a negative number refunds them.
// Operators see them, but Used and Full leave them out, so that they lock no other user out.
func (s *Share) Overdraw(bytes int64) {
	s.overdraft.Add(bytes)
	if whole := s.whole.Load(); whole != nil {
		whole.overdraft.Add(bytes)
	}
}

// counted returns the share that the limit applies to.
func (s *Share) counted() *Share { return cmp.Or(s.whole.Load(), s) }

// Held returns what is charged and what is overdrawn.
func (s *Share) Held() int64 { return s.Used() + s.counted().overdraft.Load() }

// Used returns the bytes that are charged now, by all brokers of the node.
func (s *Share) Used() int64 { return s.counted().used.Load() }

// Own is Used for this broker alone.
func (s *Share) Own() int64 { return s.used.Load() }

// Full reports whether the limit is reached.
func (s *Share) Full() bool { return s.Limit > 0 && s.Used() >= s.Limit }

// Shares are those of one node, or one broker's part of them. Their limits add up to more than the memory
// limit, since few workloads fill several; the memory alarm is for those that do.
type Shares struct {
	// Messages are those that queues hold in memory.
	Messages Share
	// Lanes are what queues and MQTT sessions keep for each priority that they have in use.
	Lanes Share
	// Topology is queues, exchanges, bindings, and MQTT's sessions and subscriptions.
	Topology Share
	// Clients are connections, channels and consumers. They are apart from
	// Topology, which could otherwise lock out those who would delete some of it.
	Clients Share
	// Deliveries are the records of messages that await their ack, and leases.
	Deliveries Share
	// Outboxes hold what waits to be written to sockets.
	Outboxes Share
	// Partials are half-received messages and open transactions.
	Partials Share
	// Calls are the requests of the API and the long poll that are being served, and tails.
	Calls Share
	// Samples are the past readings behind the API's rates and charts.
	Samples Share
	// Keys are what queues remember of the keys that have messages out, waiting or parked.
	Keys Share
	// IDs are those that queues and streams remember, to drop repeats.
	IDs Share
	// Scheduled are the counts of the messages that wait for their time, by exchange and by queue.
	Scheduled Share
	// Shovels are the connections of shovels, and the messages that they hold.
	Shovels Share
	// Audit is the audit trail, which the number and the size of its entries bound.
	Audit Share
	// Relays are the connections that a node of a cluster passes on to another.
	Relays Share
}

// Divide returns the shares of a memory limit.
func Divide(limit int64) *Shares {
	// More than this for messages would not make the broker faster.
	const mostForMessages = 32 << 20
	const mostForAudit = 16 << 20
	return &Shares{
		Messages:   Share{Key: "messages", Name: "queued messages", Limit: min(limit/8, mostForMessages)},
		Lanes:      Share{Key: "lanes", Name: "the priorities that queues have in use", Limit: limit / 8},
		Topology:   Share{Key: "topology", Name: "queues, exchanges, bindings and MQTT sessions", Limit: limit / 3},
		Clients:    Share{Key: "clients", Name: "connections, channels and consumers", Limit: limit / 4},
		Deliveries: Share{Key: "deliveries", Name: "unacked deliveries and leases", Limit: limit / 4},
		Outboxes:   Share{Key: "outboxes", Name: "messages on their way to slow clients", Limit: limit / 8},
		Partials:   Share{Key: "partials", Name: "half-received messages and open transactions", Limit: limit / 4},
		Calls:      Share{Key: "calls", Name: "calls of the API and the long poll", Limit: limit / 8},
		Samples:    Share{Key: "samples", Name: "samples for rates and charts", Limit: limit / 16},
		Keys:       Share{Key: "keys", Name: "keys that have messages out or waiting", Limit: limit / 3},
		IDs:        Share{Key: "ids", Name: "ids that are remembered to drop repeats", Limit: limit / 3},
		Scheduled:  Share{Key: "scheduled", Name: "counts of scheduled messages", Limit: limit / 16},
		Shovels:    Share{Key: "shovels", Name: "shovels and the messages that they hold", Limit: limit / 8},
		Audit:      Share{Key: "audit", Name: "the audit trail", Limit: min(limit/8, mostForAudit)},
		Relays:     Share{Key: "relays", Name: "clients that are relayed to other nodes", Limit: limit / 2},
	}
}

// All returns the shares, in a fixed order.
func (s *Shares) All() []*Share {
	return []*Share{
		&s.Messages, &s.Lanes, &s.Topology, &s.Clients, &s.Deliveries, &s.Outboxes, &s.Partials, &s.Calls, &s.Samples, &s.Keys, &s.IDs, &s.Scheduled,
		&s.Shovels, &s.Audit, &s.Relays,
	}
}

// Part returns shares for one of the brokers that a node runs side by side. All parts fill the same limits.
// A broker does not refund what it holds when it stops, so leave gives all of that back.
func (s *Shares) Part() (part *Shares, leave func()) {
	part = &Shares{}
	wholes := s.All()
	for i, share := range part.All() {
		share.Key, share.Name, share.Limit = wholes[i].Key, wholes[i].Name, wholes[i].Limit
		share.whole.Store(wholes[i])
	}
	return part, func() {
		for _, share := range part.All() {
			whole := share.whole.Swap(nil)
			whole.Refund(share.Own())
			whole.Overdraw(-share.overdraft.Load())
		}
	}
}

// Account is one owner's part of a share. It remembers what it has charged, so
// the owner can give all of that back at its end without a walk over its parts.
// Unlike a Share, it needs its owner's lock.
type Account struct {
	share *Share
	held  int64
}

// Account returns one that has charged nothing yet.
func (s *Share) Account() Account { return Account{share: s} }

// Add charges bytes, also beyond the limit. A negative number refunds them.
func (a *Account) Add(bytes int64) { a.Set(a.held + bytes) }

// Set charges or refunds whatever makes the account hold so many bytes.
func (a *Account) Set(bytes int64) {
	if bytes != a.held {
		a.share.Charge(bytes - a.held)
		a.held = bytes
	}
}

// Full reports whether the limit of the share is reached.
func (a *Account) Full() bool { return a.share.Full() }
