// Package cluster replicates a data folder over several nodes with Raft. It
// owns the members, the log and the links between nodes, and knows nothing of
// messages: whoever holds the Office runs a broker, and hands it each commit.
//
// One goroutine drives Raft and writes the log. A second applies what is
// committed, so that the store may fall some way behind without delaying a heartbeat.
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
	// LogSize is how much of the log is kept for nodes that are away.
	LogSize int64
	Folder  kv.Options
	// Callers bounds the sockets on this node's port that are not yet known for a link or a client. Zero means 1,024.
	Callers int
	// AcceptorFor returns the function that takes over a relayed client of a protocol, or why there is none now.
	AcceptorFor func(protocol string) (admit func(net.Conn), _ error)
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
	// Replica is the data folder, for the holder of an Office.
	Replica *kv.Replica

	config   Config
	raftLog  *raftLog
	links    links
	listener net.Listener
	// strangers logs sparingly, since a node with the wrong secret calls several times a second.
	strangers zerolog.Logger

	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup

	identity atomic.Pointer[identity] // nil until the node belongs to a cluster
	view     atomic.Pointer[view]
	// obstacle is why the node cannot join, or nil.
	obstacle  atomic.Pointer[error]
	lowOnDisk atomic.Bool
	resources atomic.Pointer[Resources]
	// busySince is nil while Raft's goroutine waits for work.
	busySince atomic.Pointer[time.Time]
	inbox     chan func(*core)
	offices   chan *Office
	// receiving is held while a checkpoint comes in.
	receiving sync.Mutex
}

// Start opens the data folder, listens for the other nodes, and goes on to form or join a cluster in the background.
func Start(config Config) (_ *Node, err error) {
	n := &Node{config: config, inbox: make(chan func(*core), 256), offices: make(chan *Office, 1)}
	n.config.Folder.Log = config.Log
	n.strangers = config.Log.Sample(&zerolog.BurstSampler{Burst: 3, Period: time.Minute})
	n.life, n.end = context.WithCancelCause(context.Background())
	n.view.Store(&view{since: time.Now()})
	n.links, err = newLinks(config.Secret)
	if err != nil {
		return nil, err
	}
	n.Replica, err = kv.OpenReplica(n.config.Folder)
	if err != nil {
		return nil, err
	}
	n.raftLog, err = openRaftLog(logOptions(n.config.Folder))
	if err != nil {
		return nil, errors.Join(err, n.Replica.Close())
	}
	err = n.rememberAndListen()
	if err != nil {
		return nil, errors.Join(err, n.raftLog.Close(), n.Replica.Close())
	}
	config.Log.Info().Str("protocol", "cluster").Stringer("address", n.listener.Addr()).Msg("listening")
	callers := socket.NewQuota(socket.Shares{Clients: cmp.Or(config.Callers, 1024)})
	n.running.Go(func() {
		socket.Accept(callers.Listen(n.listener), config.Log, func(conn net.Conn) { n.running.Go(func() { n.answer(conn) }) })
	})
	n.running.Go(func() { n.end(n.run()) })
	n.running.Go(n.watchDisks)
	return n, nil
}

func (n *Node) rememberAndListen() (err error) {
	if err := n.remember(); err != nil {
		return fmt.Errorf("data folder %s: %w", n.config.Folder.Dir, err)
	}
	n.listener, err = net.Listen("tcp", cmp.Or(n.config.Listen, n.config.Addresses[n.config.Name]))
	if err != nil {
		return fmt.Errorf("cannot listen for other nodes (choose another address in --cluster, or give --cluster-listen): %w", err)
	}
	return nil
}

func (n *Node) run() error {
	if err := n.enter(); err != nil {
		return err
	}
	c, err := newCore(n)
	if err != nil {
		return err
	}
	c.publishView()
	n.running.Go(n.stayMember)
	return c.run()
}

func (n *Node) watchDisks() {
	select {
	case <-n.Replica.Halted():
		n.end(n.Replica.Err())
	case <-n.raftLog.Halted():
		n.end(n.raftLog.Err())
	case <-n.life.Done():
	}
}

// do has Raft's goroutine run a function, unless the node stops first.
func (n *Node) do(work func(*core)) {
	select {
	case n.inbox <- work:
	case <-n.life.Done():
	}
}

// ask is do for a function that has an answer.
func (n *Node) ask(work func(*core) error) error {
	answer := make(chan error, 1)
	n.do(func(c *core) { answer <- work(c) })
	return n.await(answer)
}

func (n *Node) await(answer <-chan error) error {
	select {
	case err := <-answer:
		return err
	case <-n.life.Done():
		return errStopped
	}
}

// pause reports false if the node stops first.
func (n *Node) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-n.life.Done():
		return false
	}
}

// Failed is closed if the node cannot go on. Stop then returns why.
func (n *Node) Failed() <-chan struct{} { return n.life.Done() }

// Stop hands over the lead, if this node has it, and closes the data folder. No Office may be in use.
func (n *Node) Stop() error {
	if n.Leading() {
		n.do((*core).leave)
		for start := time.Now(); n.view.Load().awaitsHandover() && time.Since(start) < silence; {
			if !n.pause(tick / 10) {
				break
			}
		}
	}
	n.end(errStopped)
	_ = n.listener.Close() // it holds nothing that could be lost
	ended := make(chan struct{})
	go func() {
		n.running.Wait()
		close(ended)
	}()
	// After a failure, as of a full disk, a write may wait in Pebble for ever.
	select {
	case <-ended:
	case <-n.Replica.Halted():
		return n.Replica.Err()
	case <-n.raftLog.Halted():
		return n.raftLog.Err()
	}
	closing := errors.Join(n.Replica.Close(), n.raftLog.Close())
	if cause := context.Cause(n.life); !errors.Is(cause, errStopped) {
		return cmp.Or(cause, closing)
	}
	return closing
}
