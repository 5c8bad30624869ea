package broker

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Client is a connection of any protocol. Any goroutine may call its methods, and none blocks.
type Client interface {
	// Name is unique among the open connections.
	Name() string
	Describe() ConnectionInfo
	Channels() []ChannelInfo
	// Disconnect starts to close the connection, and tells the peer why.
	Disconnect(reason string)
}

// ConnectionInfo is a connection at one moment.
type ConnectionInfo struct {
	Name, User, VHost   string
	Protocol, Mechanism string
	// ClientID and the counts of messages are MQTT's: AMQP counts by channel. Dropped are those that it had no room for.
	ClientID                      string
	Published, Delivered, Dropped int64

	Peer, Local netip.AddrPort
	TLS         bool
	Properties  message.Table
	ConnectedAt time.Time
	Heartbeat   time.Duration
	FrameMax    int
	ChannelMax  int
	Channels    int
	// Blocked is true while the broker does not read from this publisher, for want of memory.
	Blocked                  bool
	BytesReceived, BytesSent int64
}

// ChannelInfo is a channel at one moment.
type ChannelInfo struct {
	Number                   int
	Confirms, Transactional  bool
	Prefetch, GlobalPrefetch int
	Consumers                int
	Unacked, Unconfirmed     int64
	Published, Delivered     int64
}

// clients is the open connections, and what they count against the limits.
type clients struct {
	mu     sync.Mutex
	byName map[string]*Session
	usage  map[Key]int // by the key of the limit
	// weight sums that of connections, channels and consumers.
	weight atomic.Int64
}

func (c *clients) all() []*Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.byName))
}

func (c *clients) useLocked(key Key, n int) {
	if c.usage[key] += n; c.usage[key] == 0 {
		delete(c.usage, key)
	}
}

func (l Limit) reachedBy(count int) bool { return l.Value >= 0 && int64(count) >= l.Value }

func (l Limit) refusal() error {
	return fault.Precondition.Errorf("the %v (%d) is reached", l.key(), l.Value)
}

// checkLimit refuses one more of what there are so many of. The caller holds the gate.
func (b *Broker) checkLimit(key Key, count int) error {
	if limit, limited := lookup[Limit](b.records, key); limited && limit.reachedBy(count) {
		return limit.refusal()
	}
	return nil
}

// User returns a user by name.
func (b *Broker) User(name string) (access.User, bool) {
	b.store.Gate.RLock()
	defer b.store.Gate.RUnlock()
	u, found := lookup[user](b.records, Key{Kind: KindUser, User: name})
	return access.User(u), found
}

// Login checks a user's password. A refusal takes its time.
func (b *Broker) Login(ctx context.Context, name, password string, origin access.Origin) (access.User, bool) {
	u, _ := b.User(name)
	return u, b.verifier.Verify(ctx, access.User{Name: name, Password: u.Password}, password, origin)
}

// Connect opens a session for a user who has logged in, and has a permission in the vhost.
func (b *Broker) Connect(user, vhostName string) (*Session, error) {
	b.store.Gate.RLock()
	defer b.store.Gate.RUnlock()
	v, err := b.vhost(vhostName)
	if err != nil {
		return nil, err
	}
	if v.grants[user] == nil {
		return nil, refuseVHost(user, vhostName)
	}
	return &Session{vhost: v, user: user}, nil
}

func refuseVHost(user, vhost string) error {
	return fault.AccessRefused.Errorf("access to vhost '%s' refused for user '%s'", vhost, user)
}

func (s *Session) connectionLimits() [2]Key {
	return [2]Key{{KindLimit, s.vhost.name, "", MaxConnections}, {KindLimit, "", s.user, MaxConnections}}
}

// Attach makes the session a lasting connection: it is listed, counts against
// the limits, and is disconnected if its user loses the vhost.
func (s *Session) Attach(client Client) error {
	v := s.vhost
	v.store.Gate.RLock()
	defer v.store.Gate.RUnlock()
	v.clients.mu.Lock()
	defer v.clients.mu.Unlock()
	if v.grants[s.user] == nil {
		return refuseVHost(s.user, v.name)
	}
	for _, key := range s.connectionLimits() {
		if err := v.checkLimit(key, v.clients.usage[key]); err != nil {
			return err
		}
	}
	if err := v.checkClientRoom(); err != nil {
		return err
	}
	v.clients.weight.Add(connectionWeight)
	for _, key := range s.connectionLimits() {
		v.clients.useLocked(key, 1)
	}
	s.client, s.attached, v.clients.byName[client.Name()] = client, true, s
	v.counters.connectionsOpened.Add(1)
	return nil
}

func (s *Session) detach() {
	c := &s.vhost.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	c.useLocked(s.channelLimit(), -s.channels)
	c.weight.Add(-channelWeight * int64(s.channels))
	if s.channels = 0; !s.attached {
		return
	}
	s.attached = false
	c.weight.Add(-connectionWeight)
	// The peer may have reconnected from the same port before this end was cleared up.
	if c.byName[s.client.Name()] == s {
		delete(c.byName, s.client.Name())
	}
	for _, key := range s.connectionLimits() {
		c.useLocked(key, -1)
	}
}

func (s *Session) channelLimit() Key { return Key{KindLimit, "", s.user, MaxChannels} }

// OpenChannel counts a channel against the limits, until CloseChannel or Close.
func (s *Session) OpenChannel() error {
	v := s.vhost
	v.store.Gate.RLock()
	defer v.store.Gate.RUnlock()
	v.clients.mu.Lock()
	defer v.clients.mu.Unlock()
	if err := firstError(v.checkLimit(s.channelLimit(), v.clients.usage[s.channelLimit()]), v.checkClientRoom()); err != nil {
		return err
	}
	s.channels++
	v.clients.weight.Add(channelWeight)
	v.clients.useLocked(s.channelLimit(), 1)
	return nil
}

// CloseChannel undoes one OpenChannel.
func (s *Session) CloseChannel() {
	c := &s.vhost.clients
	c.mu.Lock()
	defer c.mu.Unlock()
	s.channels--
	c.weight.Add(-channelWeight)
	c.useLocked(s.channelLimit(), -1)
}

// Clients returns the open connections, in no order.
func (b *Broker) Clients() []Client {
	sessions := b.clients.all()
	all := make([]Client, len(sessions))
	for i, s := range sessions {
		all[i] = s.client
	}
	return all
}

// Client returns the open connection of that name, or nil.
func (b *Broker) Client(name string) Client {
	b.clients.mu.Lock()
	defer b.clients.mu.Unlock()
	if s := b.clients.byName[name]; s != nil {
		return s.client
	}
	return nil
}
