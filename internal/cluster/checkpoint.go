package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/cairnmq/cairnmq/store/kv"
)

const (
	// stallTimeout is how long a checkpoint may make no progress.
	stallTimeout    = 30 * time.Second
	checkpointPause = time.Second
)

// patientLink fails only when it stalls, however long the whole takes.
type patientLink struct{ link }

func (l patientLink) Read(p []byte) (int, error) {
	_ = l.SetDeadline(time.Now().Add(stallTimeout))
	return l.link.Read(p)
}

func (l patientLink) Write(p []byte) (int, error) {
	_ = l.SetDeadline(time.Now().Add(stallTimeout))
	return l.link.Write(p)
}

// sendCheckpoint streams the replica to a node that the log no longer reaches back to.
func (g *Group) sendCheckpoint(to member, term uint64, applied <-chan error) {
	// The receiver ignores a checkpoint from before it became a member.
	if g.await(applied) != nil {
		return
	}
	outcome, start := raft.SnapshotFinish, time.Now()
	if err := g.stream(to, term); err != nil {
		g.config.Log.Warn().Str("node", to.Name).Err(err).Msg("cannot send a checkpoint")
		outcome = raft.SnapshotFailure
		g.pause(checkpointPause)
	} else {
		g.config.Log.Info().Str("node", to.Name).Dur("took_ms", time.Since(start)).Msg("sent a checkpoint")
	}
	g.do(func(c *core) {
		c.raw.ReportSnapshot(to.ID, outcome)
		if outcome == raft.SnapshotFinish {
			c.heard[to.ID] = c.ticks // it was silent while it installed that, and now needs the log
		}
	})
}

func (g *Group) stream(to member, term uint64) error {
	l, _, err := g.call(g.life, to, request{Purpose: toCheckpoint, Term: term})
	if err != nil {
		return err
	}
	defer func() { _ = l.Close() }()
	var outcome reply
	if err := g.Replica.SendCheckpoint(patientLink{l}); err != nil {
		return err
	}
	if err := cmp.Or(l.CloseWrite(), readJSON(patientLink{l}, &outcome)); err != nil || outcome.Refusal == "" {
		return err
	}
	return refusal(outcome.Refusal)
}

func (g *Group) receiveCheckpoint(l link, r request) error {
	if !g.receiving.TryLock() {
		return fmt.Errorf("node %s is receiving another checkpoint", r.To)
	}
	defer g.receiving.Unlock()
	if !l.accept() {
		return nil
	}
	checkpoint, err := g.Replica.ReceiveCheckpoint(patientLink{l})
	if err == nil {
		err = g.ask(func(c *core) error { return c.offerCheckpoint(checkpoint, r) })
		if g.life.Err() == nil { // or it may still be in use, and the next start removes it
			err = errors.Join(err, checkpoint.Discard())
		}
	}
	if err != nil {
		g.config.Log.Warn().Err(err).Msg("cannot take in a checkpoint")
		refuse(l, err)
	} else {
		_ = writeJSON(patientLink{l}, reply{}) // the leader learns it from Raft too
	}
	return nil
}

// offerCheckpoint gives Raft a message that stands for the checkpoint. If that is from the leader
// and ahead of this node, Raft asks for it to be installed, which advance does before it returns.
func (c *core) offerCheckpoint(checkpoint *kv.Checkpoint, r request) error {
	members, err := decodeRoster(checkpoint.Members)
	if err != nil || r.ToID != c.id { // the replica may have been retired meanwhile
		return err
	}
	c.staged = checkpoint
	c.step(&raftpb.Message{Type: raftpb.MsgSnap.Enum(), From: &r.From.ID, To: &r.ToID, Term: &r.Term, Snapshot: snapshotAt(checkpoint.Position, members)})
	c.advance()
	c.staged = nil
	return nil
}

// installCheckpoint changes the replica first, and then the log. If a crash comes between,
// the next start brings the log into line with the replica.
func (c *core) installCheckpoint() error {
	if err := c.await(c.applier.drained()); err != nil {
		return err
	}
	if err := c.staged.Install(); err != nil {
		return err
	}
	c.config.Log.Info().Uint64("index", c.staged.Index).Msg("caught up from a checkpoint")
	return c.moveTo(c.staged.Position)
}
