package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/store/kv"
)

// Group is this node's part in one Raft group: its replica of a shard, with the log.
//
// One goroutine drives Raft and writes the log. A second applies what is
// committed, so that the store may fall some way behind without delaying a heartbeat.
type Group struct {
	// Replica is the data folder, for the holder of an Office.
	Replica *kv.Replica

	node *Node
	// These are as in the map. Both are 0 for shard 0, with or without one.
	shard  int
	serial uint64
	// config is the node's, with the group's own folder and log.
	config  Config
	raftLog *raftLog

	// life ends with the node's, or when the replica is removed. A failure calls end, which stops the whole node.
	life    context.Context
	cancel  context.CancelCauseFunc
	end     context.CancelCauseFunc
	running sync.WaitGroup

	identity atomic.Pointer[identity] // nil until the node belongs to a cluster
	view     atomic.Pointer[view]
	// busySince is nil while Raft's goroutine waits for work.
	busySince atomic.Pointer[time.Time]
	// beats has the last heartbeat, or answer to one, that each node was sent under this leader. See send.go.
	beats sync.Map
	// joining is set while the replica is asking its leader to let it in.
	joining atomic.Bool

	// tickIsDue is set until Raft's goroutine takes the tick, and hadHeartbeat from a leader's heartbeat to the next tick.
	tickIsDue, hadHeartbeat atomic.Bool

	clock   chan struct{}
	inbox   chan func(*core)
	offices chan *Office
	// receiving is held while a checkpoint comes in.
	receiving sync.Mutex
}

// open opens a group's folder, and starts nothing. The caller has set the fields that name it.
func (g *Group) open() (err error) {
	g.clock, g.inbox, g.offices = make(chan struct{}, 1), make(chan func(*core), 256), make(chan *Office, 1)
	g.config.Folder.Log = g.config.Log
	g.view.Store(&view{since: time.Now()})
	g.Replica, err = kv.OpenReplica(g.config.Folder)
	if err != nil {
		return err
	}
	g.raftLog, err = openRaftLog(logOptions(g.config.Folder))
	if err != nil {
		return errors.Join(err, g.Replica.Close())
	}
	if err := g.remember(); err != nil {
		return errors.Join(fmt.Errorf("data folder %s: %w", g.config.Folder.Dir, err), g.closeFolder())
	}
	return nil
}

func (g *Group) closeFolder() error { return errors.Join(g.Replica.Close(), g.raftLog.Close()) }

func (g *Group) watchDisks() {
	select {
	case <-g.Replica.Halted():
		g.end(g.Replica.Err())
	case <-g.raftLog.Halted():
		g.end(g.raftLog.Err())
	case <-g.life.Done():
	}
}

// close waits for the goroutines of a group whose life has ended, and closes its folder.
func (g *Group) close() error {
	ended := make(chan struct{})
	go func() {
		g.running.Wait()
		close(ended)
	}()
	// After a failure, as of a full disk, a write may wait in Pebble for ever.
	select {
	case <-ended:
		return g.closeFolder()
	case <-g.Replica.Halted():
		return g.Replica.Err()
	case <-g.raftLog.Halted():
		return g.raftLog.Err()
	}
}

// handOver passes on the lead, if this node has it, and waits a moment for another to take it.
func (g *Group) handOver() {
	if !g.Leading() {
		return
	}
	g.do((*core).leave)
	for start := time.Now(); g.view.Load().awaitsHandover() && time.Since(start) < silence; {
		if !g.pause(tick / 10) {
			return
		}
	}
}

// Shard returns the number of the group's.
func (g *Group) Shard() int { return g.shard }

// Serial returns the one that the map has for the shard.
func (g *Group) Serial() uint64 { return g.serial }

// Cluster returns the id of the cluster, once the node belongs to one.
func (g *Group) Cluster() string { return g.identity.Load().Cluster }

// Ended is closed when the replica is removed, or the node stops.
func (g *Group) Ended() <-chan struct{} { return g.life.Done() }

// do has Raft's goroutine run a function, unless the group stops first.
func (g *Group) do(work func(*core)) {
	select {
	case g.inbox <- work:
	case <-g.life.Done():
	}
}

// offer is do for a caller that serves other groups too, and so must not wait for this one's disk. It may drop the function.
func (g *Group) offer(work func(*core)) {
	select {
	case g.inbox <- work:
	default:
	}
}

// ask is do for a function that has an answer.
func (g *Group) ask(work func(*core) error) error {
	answer := make(chan error, 1)
	g.do(func(c *core) { answer <- work(c) })
	return g.await(answer)
}

func (g *Group) await(answer <-chan error) error {
	select {
	case err := <-answer:
		return err
	case <-g.life.Done():
		return errStopped
	}
}

// pause reports false if the group stops first.
func (g *Group) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-g.life.Done():
		return false
	}
}
