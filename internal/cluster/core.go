package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/cairnmq/cairnmq/store/kv"
)

// The Raft library is a state machine with no goroutine, clock or disk of its own. Its user feeds
// it ticks, messages and proposals, and it answers with a Ready: what to store, send and apply.
// Raft is safe only if those are done in the right order, so one goroutine does them all:
//
//	ticker ---------+                       +--> senders, to the other nodes (send.go)
//	other nodes ----+--> inbox --> core ----+--> the log, synced (log.go)
//	office, admin --+                       +--> applier --> replica (apply.go)
//
// All the fields of core belong to that goroutine, and need no lock. Other goroutines put a function
// in the inbox (Group.do and Group.ask), or read the immutable view that core publishes (view.go).
//
// The rule that matters most is in handle: a vote or an acknowledgement is sent only after what it
// promises has been synced. Otherwise a crash could make a node vote twice in a term, or lose an
// entry that the leader has counted towards a majority, and so a message that was confirmed.

const (
	// For a follower that is behind, the leader reads maxInFlight from its disk at once, and commits nothing meanwhile.
	maxAppend, maxInFlight = 1 << 20, 4 << 20
	// A node that lacks more of the log than maxLag is catching up.
	maxLag = 32 << 20
	// For a follower that is catching up, the log may grow to so many times its usual size, or to the size of the data.
	logStretch = 16
	// truncationTicks is the time between two truncations.
	truncationTicks = 20
)

// core is the state of the goroutine that drives Raft.
type core struct {
	*Group
	*raftLog
	raw   *raft.RawNode
	id    uint64
	ticks int

	// roster and handed are as of the last entry that was given to the applier.
	roster  roster
	handed  kv.Position
	applier *applier

	// contacts are the nodes that have called. A node that has just joined has no roster yet.
	contacts map[uint64]member
	// formats has the newest that each of them reads, as of its latest call.
	formats map[uint64]kv.Format
	// heard is when each node last sent a message. It is in ticks, which stand still while this
	// node waits for its disk, so that its own delay is not taken for the others' silence.
	heard  map[uint64]int
	health map[uint64]health
	routes map[route]*usedRoute
	staged *kv.Checkpoint
	// candidacies are the other voters' latest, while this node is in doubt.
	candidacies map[uint64]candidacy
	// truncating is set while the work of a truncation goes on in the background.
	truncating atomic.Bool
	// forgotten is the index up to which this run has freed the log's space.
	forgotten uint64

	office *Office
	// successor is who gets the lead once the office is vacated, or 0.
	successor uint64
	leaving   bool
	// changing, unless nil, is told when the change of members that was proposed is over.
	changing chan<- error
}

func newCore(g *Group) (*core, error) {
	c := &core{
		Group: g, raftLog: g.raftLog, id: g.identity.Load().ID,
		contacts: map[uint64]member{}, heard: map[uint64]int{}, health: map[uint64]health{}, routes: map[route]*usedRoute{},
		candidacies: map[uint64]candidacy{}, formats: map[uint64]kv.Format{},
	}
	if c.InDoubt() {
		g.config.Log.Warn().Msg(errInDoubt.Error())
	}
	at, err := g.Replica.Position()
	if err == nil {
		err = c.moveTo(at)
	}
	if err != nil {
		return nil, fmt.Errorf("data folder %s: %w", g.config.Folder.Dir, err)
	}
	c.applier = newApplier(g, at)
	return c, c.startRaft()
}

func (c *core) startRaft() (err error) {
	c.raw, err = raft.NewRawNode(&raft.Config{
		ID: c.id, Storage: c, Applied: c.handed.Index, Logger: raftLogger{c.config.Log},
		ElectionTick: electionTicks, HeartbeatTick: max(heartbeatTicks, c.ticksAtOnce()), PreVote: true, CheckQuorum: true, DisableProposalForwarding: true,
		StepDownOnRemoval: true,
		MaxSizePerMsg:     maxAppend, MaxInflightMsgs: senderBacklog / 2, MaxInflightBytes: maxInFlight,
	})
	if voters := c.roster.confState().Voters; err == nil && len(voters) == 1 && voters[0] == c.id {
		err = c.raw.Campaign()
	}
	return err
}

// moveTo takes the replica's position as the one to go on from.
func (c *core) moveTo(at kv.Position) (err error) {
	c.roster, err = decodeRoster(at.Members)
	if err != nil {
		return err
	}
	c.handed = at
	return c.follow(at)
}

func (c *core) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	return &raftpb.HardState{Term: new(c.CurrentTerm), Vote: new(c.Vote), Commit: new(c.Committed)}, c.roster.confState(), nil
}

// Snapshot only names a position. The checkpoint that is sent for it says where it really is.
func (c *core) Snapshot() (*raftpb.Snapshot, error) { return snapshotAt(c.handed, c.roster), nil }

func snapshotAt(at kv.Position, r roster) *raftpb.Snapshot {
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: &at.Index, Term: &at.Term, ConfState: r.confState()}}
}

func (c *core) run() error {
	c.running.Go(c.applier.run)
	defer c.endOffice()
	for {
		work := func(*core) {}
		select {
		case work = <-c.inbox:
		case <-c.clock:
		case <-c.applier.newTerm:
		case <-c.life.Done():
			return context.Cause(c.life)
		}
		c.busySince.Store(new(time.Now()))
		// What has gathered shares one sync.
		work(c)
		for range len(c.inbox) {
			(<-c.inbox)(c)
		}
		if c.tickIsDue.Swap(false) {
			c.tick()
		}
		c.advance()
		c.considerOffice()
		c.busySince.Store(nil)
	}
}

// ticksAtOnce is how many a group takes each time that it is woken. A node may have 64 groups, most of
// them idle. So all but shard 0 send half as many heartbeats, wake only for those, and all at the same moment.
func (g *Group) ticksAtOnce() int {
	if g.serial == 0 {
		return 1
	}
	return 2 * heartbeatTicks
}

// callForTick does not wake a follower that the next heartbeat is about to wake.
func (g *Group) callForTick() {
	g.tickIsDue.Store(true)
	if !g.hadHeartbeat.Swap(false) || g.serial == 0 {
		signal(g.clock)
	}
}

func (c *core) tick() {
	for range c.ticksAtOnce() {
		c.raw.Tick()
		c.ticks++
	}
	if c.serial != 0 && c.mayRest() {
		return
	}
	c.promoteLearners()
	c.followMap()
	if c.ticks%truncationTicks == 0 {
		c.failOn(c.trimLog())
	}
	if c.Lags(c.Replica.Format()) && !c.truncating.Load() {
		c.failOn(c.convertLog())
	}
	c.publishView()
}

// mayRest reports whether a group other than shard 0 can leave out the chores of a tick. A follower does
// them once a second, and a leader also before each report, unless something is changing.
func (c *core) mayRest() bool {
	lead := c.raw.BasicStatus().Lead
	if c.ticks%truncationTicks == 0 || lead != c.view.Load().leader.ID {
		return false
	}
	return lead != c.id || !c.roster.Founding && c.ticks%int(reportPause/tick) != 0
}

// failOn stops the node, unless the replica is being removed, which makes its work fail.
func (c *core) failOn(err error) {
	if err != nil && !errors.Is(context.Cause(c.life), errRemoved) {
		c.end(err)
	}
}

// advance does all that Raft asks for.
func (c *core) advance() {
	for c.life.Err() == nil && c.raw.HasReady() {
		ready := c.raw.Ready()
		if ready.SoftState != nil {
			c.noteLeader()
		}
		c.failOn(c.handle(&ready))
		if c.life.Err() == nil {
			c.raw.Advance(ready)
		}
	}
}

func (c *core) handle(ready *raft.Ready) error {
	// Followers write while the leader does. Raft counts the leader's own copy only after Advance.
	isEarly := func(m *raftpb.Message) bool {
		return m.GetType() == raftpb.MsgApp || m.GetType() == raftpb.MsgHeartbeat
	}
	routine := c.office != nil && len(ready.CommittedEntries) > 0 && !slices.ContainsFunc(ready.CommittedEntries, func(e *raftpb.Entry) bool {
		return e.GetType() != raftpb.EntryNormal
	})
	for _, m := range ready.Messages {
		if isEarly(m) && (!routine || !c.canWait(m)) {
			c.send(m)
		}
	}
	if !raft.IsEmptySnap(ready.Snapshot) {
		if err := c.installCheckpoint(); err != nil {
			return err
		}
	}
	if err := c.save(ready.HardState, ready.Entries, ready.MustSync); err != nil {
		return err
	}
	for _, m := range ready.Messages {
		if !isEarly(m) {
			c.send(m)
		}
	}
	for _, entry := range ready.CommittedEntries {
		if err := c.handToApplier(entry); err != nil {
			return err
		}
	}
	return nil
}

func (c *core) step(m *raftpb.Message) {
	// A node that calls for votes does not hear this one, and so does not count as running.
	if m.GetType() != raftpb.MsgPreVote && m.GetType() != raftpb.MsgVote {
		c.heard[m.GetFrom()] = c.ticks
	}
	if m.GetType() == raftpb.MsgHeartbeat {
		c.hadHeartbeat.Store(true)
		c.failOn(c.checkHeartbeat(m))
	}
	if c.life.Err() != nil || c.InDoubt() && !c.passesDoubt(m) {
		return
	}
	_ = c.raw.Step(m) // it refuses answers from a node that is no longer a member
}

func (c *core) leads() bool { return c.raw.BasicStatus().RaftState == raft.StateLeader }

// isRunning reports whether a node has been heard from lately.
func (c *core) isRunning(id uint64) bool {
	last, ever := c.heard[id]
	return id == c.id || ever && c.ticks-last < int(silence/tick)
}

// progress returns how far each node has the log. Only a leader knows.
func (c *core) progress() map[uint64]tracker.Progress {
	all := map[uint64]tracker.Progress{}
	c.raw.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) { all[id] = p })
	return all
}

// inStep counts the nodes, of these, that could help to commit at once: they run, and are not catching up.
func (c *core) inStep(ids ...uint64) (count int) {
	progress := c.progress()
	for _, id := range ids {
		if id == c.id || c.isRunning(id) && progress[id].Match >= c.olderThan(maxLag) {
			count++
		}
	}
	return count
}
