package broker

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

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
	// Holder is the user's id if that is a token's holder, and else empty.
	Holder string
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

// Owner returns the id of the connection's user.
func (c *ConnectionInfo) Owner() string { return cmp.Or(c.Holder, c.User) }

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
	mu       sync.Mutex
	attached map[*Session]struct{}
	// byName has only the newest of two that share a name.
	byName map[string]*Session
	usage  map[Key]int // by the key of the limit
}

func (c *clients) all() []*Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.attached))
}

func (c *clients) useLocked(key Key, n int) {
	c.usage[key] += n
	if c.usage[key] == 0 {
		delete(c.usage, key)
	}
}

func (l Limit) reachedBy(count int) bool { return l.Value >= 0 && int64(count) >= l.Value }

func (l Limit) refusal() error {
	return fault.Precondition.Errorf("the %v (%d) is reached", l.key(), l.Value)
}

// checkLimit refuses one more of what there are so many of.
func (b *Broker) checkLimit(key Key, count int) error {
	if limit, limited := lookup[Limit](b, key); limited && limit.reachedBy(count) {
		return limit.refusal()
	}
	return nil
}

// disconnectBarred closes the connections of users who have lost a vhost.
func (b *Broker) disconnectBarred(v *vhost) {
	for _, s := range b.clients.all() {
		if s.vhost == v && !s.actor.Account().Principal().Admitted() {
			s.client.Disconnect("user '" + s.actor.User() + "' no longer has access to vhost '" + v.plane.Name() + "'")
		}
	}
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
