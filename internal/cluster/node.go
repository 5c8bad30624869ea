// Package cluster replicates data folders over several nodes with Raft. It
// owns the members, the logs and the links between nodes, and knows nothing of
// messages: whoever holds an Office runs a broker, and hands it each commit.
//
// A cluster begins as one Raft group, shard 0, on all its nodes. It may later get a Map, which
// says which nodes there are, and which of them are to have a replica of which shard. This package
// does not decide that. It passes the newest map around, and makes the groups agree with it.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/store/kv"
)

const (
	tick = 50 * time.Millisecond
	// A follower stands for election after one to two times electionTicks of silence.
	heartbeatTicks, electionTicks = 2, 15
	// silence is how long a node counts as running after its last message.
	silence = 2 * electionTicks * tick
	// maxBusy is how long a node may wait for its disk before the others take it for dead.
	maxBusy = 5 * time.Second
)

var errStopped = errors.New("the node is stopping")

// Config is all that a Node is told.
type Config struct {
	Name string
	// Addresses are by name. The node listens on its own, and they hold over those that the cluster has stored.
	Addresses map[string]string
	// Listen, unless empty, is the address to listen on in place of its own.
	Listen string
	Secret []byte
	// LogSize is how much of the logs is kept for nodes that are away. The replicas on a node share it.
	LogSize int64
	Folder  kv.Options
	// Callers bounds the sockets on this node's port that are not yet known for a link or a client. Zero means 1,024.
	Callers int
	// AcceptorFor returns the function that takes over a relayed client, or why there is none now.
	AcceptorFor func(Client) (admit func(net.Conn), _ error)
	// AcceptRequests takes over each link that DialRequests makes.
	AcceptRequests func(net.Conn)
	// ShardFolder returns the options, but for the path, of one more replica on a node that is to have so many.
	// The function that it returns is called when that replica has been closed.
	ShardFolder func(replicas int) (_ kv.Options, release func())
	// Serve is run for the replica of each shard but 0. It must return once the group has ended.
	Serve func(*Group)
	// Answer is given each question that Ask or AskAny brings, and the address that it came from.
	Answer func(question []byte, from string) ([]byte, error)
	Log    zerolog.Logger
}

// OffHeap returns the memory that the log takes outside Go's heap while it is in its first form, a database.
func OffHeap(options kv.Options) int64 { return logOptions(options).OffHeap() }

func logOptions(options kv.Options) kv.Options {
	options.Dir, options.MemTableSize = filepath.Join(options.Dir, kv.JournalFolder), options.MemTableSize/2
	return options
}

// Node is this process's part in a cluster.
type Node struct {
	// Group is that of shard 0. A node that is to have no replica of it keeps an empty one, which holds its place in the cluster.
	*Group

	links    links
	listener net.Listener
	// strangers logs sparingly, since a node with the wrong secret calls several times a second.
	strangers zerolog.Logger
	// run tells this start of the node from all others.
	run uint64
	// ticks stand still while the process does, so that its own delay is not taken for the others' silence.
	ticks atomic.Int64

	// obstacle is why the node cannot join, or nil.
	obstacle  atomic.Pointer[error]
	lowOnDisk atomic.Bool
	resources atomic.Pointer[Resources]

	atlas    atlas
	replicas replicas
	shared   sharedSenders
	peers    peers
}

// Start opens the data folder, listens for the other nodes, and goes on to form or join a cluster in the background.
func Start(config Config) (_ *Node, err error) {
	n := &Node{Group: &Group{config: config}, run: newID()}
	n.node, n.strangers = n, config.Log.Sample(&zerolog.BurstSampler{Burst: 3, Period: time.Minute})
	n.life, n.end = context.WithCancelCause(context.Background())
	n.replicas.changed, n.replicas.release, n.shared.all = make(chan struct{}, 1), map[uint64]func(){}, map[sharedRoute]*sender{}
	n.peers.heard, n.peers.servedIn = map[string]heardReport{}, map[uint64]int64{}
	n.links, err = newLinks(config.Secret)
	if err != nil {
		return nil, err
	}
	if err := n.open(); err != nil {
		return nil, err
	}
	if err := n.loadMapAndListen(); err != nil {
		return nil, errors.Join(err, n.closeFolder())
	}
	config.Log.Info().Str("protocol", "cluster").Stringer("address", n.listener.Addr()).Msg("listening")
	callers := socket.NewQuota(socket.Shares{Clients: cmp.Or(config.Callers, 1024)})
	n.running.Go(func() {
		socket.Accept(callers.Listen(n.listener), config.Log, func(conn net.Conn) { n.running.Go(func() { n.answer(conn) }) })
	})
	n.running.Go(n.keepTime)
	n.running.Go(func() { n.end(n.runShardZero()) })
	n.running.Go(n.watchDisks)
	return n, nil
}

func (n *Node) loadMapAndListen() (err error) {
	if err := n.loadMap(); err != nil {
		return fmt.Errorf("data folder %s: %w", n.config.Folder.Dir, err)
	}
	n.listener, err = net.Listen("tcp", cmp.Or(n.config.Listen, n.config.Addresses[n.config.Name]))
	if err != nil {
		return fmt.Errorf("cannot listen for other nodes (choose another address in --cluster, or give --cluster-listen): %w", err)
	}
	return nil
}

func (n *Node) runShardZero() error {
	if err := n.enter(); err != nil {
		return err
	}
	c, err := newCore(n.Group)
	if err != nil {
		return err
	}
	c.publishView()
	n.running.Go(n.stayMember)
	n.running.Go(func() { n.end(n.keepReplicas()) })
	return c.run()
}

// keepTime ticks all groups at once, so that their heartbeats to one node share a write.
func (n *Node) keepTime() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-n.life.Done():
			return
		}
		ticks := n.ticks.Add(1)
		for _, g := range n.Groups() {
			if ticks%int64(g.ticksAtOnce()) == 0 {
				g.callForTick()
			}
			if ticks%heartbeatTicks == 0 {
				g.repeatBeats()
			}
		}
		if ticks%int64(reportPause/tick) == 0 {
			n.chooseLeaders()
		}
	}
}

// signal leaves one in a channel that has room for it, unless one is waiting there.
func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// Name returns this node's.
func (n *Node) Name() string { return n.config.Name }

// Failed is closed if the node cannot go on. Stop then returns why.
func (n *Node) Failed() <-chan struct{} { return n.life.Done() }

// Stop hands over the leads that this node has, and closes the data folder. No Office may be in use.
func (n *Node) Stop() error {
	var handovers sync.WaitGroup
	for _, g := range n.Groups() {
		handovers.Go(g.handOver)
	}
	handovers.Wait()
	n.end(errStopped)
	_ = n.listener.Close() // it holds nothing that could be lost
	closing := n.closeReplicas()
	if closing == nil {
		closing = n.close()
	}
	if cause := context.Cause(n.life); !errors.Is(cause, errStopped) {
		return cmp.Or(cause, closing)
	}
	return closing
}
