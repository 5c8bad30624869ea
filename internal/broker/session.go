package broker

import (
	"cmp"
	"errors"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/task"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/internal/shard"
)

// What an idle connection and an idle channel are charged to the clients' share of memory.
const connectionWeight, channelWeight = 12 << 10, 1 << 10

// Session is one user's access to a vhost. Its calls are grouped by subject, and check the user's
// rights as they are at that moment. They take the gate, so the caller must have no Batch open.
type Session struct {
	// Topology declares, binds and deletes.
	Topology Topology
	// Attributes has queues as SQS sees them, and Redrives empties their dead-letter queues.
	Attributes Attributes
	Redrives   Redrives
	// Consumers has messages delivered, and Leases takes them for a time.
	Consumers shard.Consumers
	Leases    shard.Leases
	// Sender sends them by SQS's rules, and Visibility takes them.
	Sender     shard.Sender
	Visibility shard.Visibility
	// Backlog browses, purges and replays the messages of a queue, and Scheduled handles those that wait for their time.
	Backlog   shard.Backlog
	Scheduled shard.Scheduled
	// Groups steers the consumer groups of streams.
	Groups shard.Groups

	broker *Broker
	vhost  *vhost
	actor  *shard.Actor

	// client is nil until Attach. The lock of the broker's clients guards attached and channels.
	client   Client
	attached bool
	channels int
	// expiry is nil unless it is attached, and has its rights from a token.
	expiry *task.Task
}

// Connect is ConnectAs for a stored user who is not a client, so that nothing is audited.
func (b *Broker) Connect(user, vhostName string) (*Session, error) {
	return b.ConnectAs(Caller{User: access.User{Name: user}}, vhostName)
}

// ConnectAs opens a session for a user who has logged in, and has a permission in the vhost.
func (b *Broker) ConnectAs(caller Caller, vhostName string) (*Session, error) {
	account := b.directory.Account(caller.User.ID(), vhostName)
	v, err := b.vhost(vhostName)
	if errors.Is(err, fault.Unavailable) || err == nil && v.plane.Closed() {
		return nil, cmp.Or(b.PrincipalOf(caller.User, vhostName).Admit(), errElsewhere(vhostName))
	}
	if err == nil && caller.User.Token != nil {
		account = access.NewTokenAccount(caller.User, vhostName, &v.deleted)
	}
	// The account was found first. If it still has rights, the vhost is not a later one of the same name.
	if err := cmp.Or(err, account.Principal().Admit()); err != nil {
		return nil, err
	}
	a := v.plane.NewActor(account)
	a.Auditor = func(deed Deed) { b.Audit(caller, vhostName, deed) }
	s := &Session{
		Topology: Topology{b, v, a, caller}, Consumers: a.Consumers(), Leases: a.Leases(), Backlog: a.Backlog(), Scheduled: a.Scheduled(), Groups: a.Groups(),
		Sender: a.Sender(), Visibility: a.Visibility(),
		broker: b, vhost: v, actor: a,
	}
	s.Attributes, s.Redrives = Attributes{s.Topology}, Redrives{s}
	return s, nil
}

// NewBatch returns a Batch that publishes and settles for the session.
func (s *Session) NewBatch() *Batch { return s.actor.NewBatch() }

// CountConfirms records that the session's protocol has confirmed so many publishes.
func (s *Session) CountConfirms(n int64) { s.actor.CountConfirms(n) }

// Tap starts to see the messages that pass an exchange and whose keys match a topic pattern, or with "" all.
func (s *Session) Tap(exchange, pattern string) (*Tap, error) { return s.actor.Tap(exchange, pattern) }

// OpenMQTT gives an MQTT client its session, and returns once that is on disk.
func (s *Session) OpenMQTT(connection mqttsession.Connection, request mqttsession.Request) (*mqttsession.Handle, error) {
	return s.vhost.mqtt.Open(s.actor, connection, request)
}

func (s *Session) connectionLimits() [2]Key {
	return [2]Key{{KindLimit, s.vhost.plane.Name(), "", MaxConnections}, {KindLimit, "", s.actor.UserID(), MaxConnections}}
}

func (s *Session) channelLimit() Key { return Key{KindLimit, "", s.actor.UserID(), MaxChannels} }

// Attach makes the session a lasting connection: it is listed, counts against
// the limits, and is disconnected if its user loses the vhost.
func (s *Session) Attach(client Client) error {
	b, c := s.broker, &s.broker.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	// Rights that are lost after this check are enforced on the list, which by then has the session.
	if err := s.actor.Account().Principal().Admit(); err != nil {
		return err
	}
	if s.vhost.plane.Closed() {
		return errElsewhere(s.vhost.plane.Name())
	}
	for _, key := range s.connectionLimits() {
		if err := b.checkLimit(key, c.usage[key]); err != nil {
			return err
		}
	}
	if err := b.shard.CheckClientRoom(); err != nil {
		return err
	}
	b.Shares().Clients.Charge(connectionWeight)
	for _, key := range s.connectionLimits() {
		c.useLocked(key, 1)
	}
	s.client, s.attached, c.attached[s], c.byName[client.Name()] = client, true, struct{}{}, s
	s.actor.Attach(client.Name())
	s.watchExpiry()
	return nil
}

// OpenChannel counts a channel against the limits, until CloseChannel or Close.
func (s *Session) OpenChannel() error {
	b, c := s.broker, &s.broker.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := cmp.Or(b.checkLimit(s.channelLimit(), c.usage[s.channelLimit()]), b.shard.CheckClientRoom()); err != nil {
		return err
	}
	s.addChannelsLocked(1)
	return nil
}

// CloseChannel undoes one OpenChannel.
func (s *Session) CloseChannel() {
	s.broker.clients.mu.Lock()
	defer s.broker.clients.mu.Unlock()
	s.addChannelsLocked(-1)
}

func (s *Session) addChannelsLocked(n int) {
	s.channels += n
	s.broker.churn.noteChannels(n)
	s.broker.Shares().Clients.Charge(channelWeight * int64(n))
	s.broker.clients.useLocked(s.channelLimit(), n)
}

// Close deletes the session's exclusive queues, and undoes Attach.
func (s *Session) Close() error {
	defer s.detach()
	return s.actor.Close()
}

func (s *Session) detach() {
	c := &s.broker.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	s.addChannelsLocked(-s.channels)
	if !s.attached {
		return
	}
	s.attached = false
	delete(c.attached, s)
	if s.expiry != nil {
		s.expiry.Cancel()
	}
	s.broker.Shares().Clients.Refund(connectionWeight)
	s.broker.churn.connectionsClosed.Add(1)
	// The peer may have reconnected from the same port before this end was cleared up.
	if c.byName[s.client.Name()] == s {
		delete(c.byName, s.client.Name())
	}
	for _, key := range s.connectionLimits() {
		c.useLocked(key, -1)
	}
}
