package server

import (
	"cmp"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access/oauth"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/store"
)

// Package budget divides the memory limit among what clients make the broker hold. These are the rest.
const (
	// Each of the store's write buffers gets a part of the limit, up to the size past which more would not make it faster.
	memTableShare, maxMemTable = 20, 16 << 20
	// A connection in its handshake takes about 20 KiB, and more with TLS.
	memoryPerHandshake = 128 << 10
	// A node has two copy buffers of 16 KiB, two goroutines and a TLS link for each connection that it relays.
	memoryPerRelay = 64 << 10
)

const defaultSessionExpiry, defaultOfflineMessages = 7 * 24 * time.Hour, 100_000

// Config is all that a Server is told.
type Config struct {
	DataDir string
	// These are addresses to listen on. An empty one is not served.
	AMQP, AMQPS, HTTP, HTTPS, MQTT, MQTTS string
	TLS                                   TLS
	// Proxies are the sources that begin each connection with a header of the PROXY protocol.
	Proxies []netip.Prefix
	// OAuth is nil unless clients may log in by token.
	OAuth *oauth.Config
	// DefinitionsFile, unless empty, is imported at every start of a single node, and once by a cluster.
	DefinitionsFile string
	// DefaultUser, unless empty, takes guest's place in a new data folder.
	DefaultUser, DefaultPassword string
	// MQTTAnonymousUser, unless empty, is who an MQTT client without a user name acts as.
	MQTTAnonymousUser string
	// These bound a session whose client is away. Zero means the default.
	MQTTSessionExpiry   time.Duration
	MQTTOfflineMessages int64
	// SQSAnonymousUser, unless empty, is who an SQS client without a stored access key acts as.
	SQSAnonymousUser string
	// PublicURL, unless empty, is what the URLs of SQS queues and of the web UI start with. It has no path, not even a slash.
	PublicURL string
	// WebSocketOrigins are the other sites whose pages may connect.
	WebSocketOrigins []string
	// PublicMetrics serves /metrics without a login.
	PublicMetrics  bool
	MemoryLimit    int64
	DiskFreeLimit  int64
	MaxMessageSize int64
	// DescriptorLimit is the process's limit of open files. Zero means none.
	DescriptorLimit int
	Version         string
	Log             zerolog.Logger
	// LogLinesDropped counts the lines that the log had no room for. Nil means that it drops none.
	LogLinesDropped func() int64

	// Node is this one's name in Cluster, which has addresses by name, and is empty on a single node.
	Node           string
	Cluster        map[string]string
	ClusterListen  string
	ClusterSecret  []byte
	ClusterLogSize int64
	// term is set for the Server of a leader.
	term *term

	// These stand in for the disk, the clock of messages and net.Listen, unless nil.
	FS     store.FS
	Now    func() time.Time
	Listen func(network, address string) (net.Listener, error)
}

// defaultClusterName is that of a cluster until one is set. A single node has its own.
const defaultClusterName = "cairnmq"

func (c Config) nodeName() string {
	host, _ := os.Hostname() // the name is only shown
	return cmp.Or(c.Node, "cairnmq@"+cmp.Or(host, "localhost"))
}

func (c Config) clusterName() string {
	if c.Node != "" {
		return defaultClusterName
	}
	return c.nodeName()
}

// storeOptions has no shares of memory.
func (c Config) storeOptions() store.Options {
	return store.Options{Dir: c.DataDir, FS: c.FS, MemTableSize: min(c.MemoryLimit/memTableShare, maxMemTable), OpenFiles: c.descriptors().store}
}

// offHeap returns what the data folder takes outside Go's heap, not counting the replicas of further shards.
func (c Config) offHeap() int64 {
	bytes := c.storeOptions().OffHeap()
	if c.Node != "" {
		bytes += cluster.OffHeap(c.storeOptions().Folder())
	}
	return bytes
}
