package cluster

import (
	"errors"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
)

// Raft counts on a node never to forget an entry that it has acknowledged, or a vote. A node whose
// log is known to be damaged does not start. But a log that ends in a broken write may have been
// left so by a power cut, before anything was acknowledged, or by damage afterwards. Such a node
// starts in doubt. Were it to vote by its own log, it could help to elect a node that lacks a commit.
//
// It cannot simply abstain, since a power cut may leave every node in doubt. So it votes by the
// others' logs instead. Each voter without a leader keeps calling for pre-votes, and a call says
// where the caller's log ends. Whatever was committed is in one of those logs, and any election in
// which the node may have voted has raised one of their terms. Once it has heard from them all, it
// supports a candidate, itself too, that is behind none of them.
//
// The doubt ends when the node leads, or a leader confirms that it lacks nothing.

var errInDoubt = errors.New("this node may have lost the end of its log: until a leader confirms it, it votes only when all the other voters are running. " +
	`If one of them is lost for good, run "cairnmq cluster recover" on a node that is left`)

// errLostEntries is the state of a node that a leader knows to have had more of the log than it has.
var errLostEntries = errors.New("it has lost entries of the cluster's log that it had acknowledged, through damage or since it is an older copy: " +
	"empty it, and the node will join again")

// candidacy is the term that a node stands for, and the end of its log.
type candidacy struct{ term, lastTerm, lastIndex uint64 }

func candidacyIn(call *raftpb.Message) candidacy {
	return candidacy{call.GetTerm(), call.GetLogTerm(), call.GetIndex()}
}

func (a candidacy) behind(b candidacy) bool {
	return a.term < b.term || a.lastTerm < b.lastTerm || a.lastTerm == b.lastTerm && a.lastIndex < b.lastIndex
}

// maySupport is asked only in doubt.
func (c *core) maySupport(candidate candidacy) bool {
	for _, voter := range c.roster.confState().Voters {
		if other, heard := c.candidacies[voter]; voter != c.id && (!heard || candidate.behind(other)) {
			return false
		}
	}
	return true
}

// passesDoubt reports whether Raft may see a message while this node is in doubt.
func (c *core) passesDoubt(m *raftpb.Message) bool {
	switch m.GetType() {
	case raftpb.MsgPreVote:
		c.candidacies[m.GetFrom()] = candidacyIn(m)
		c.catchUpWithTerm(m)
		// A call from an old term is let through so that Raft refuses it: the refusal tells the caller of the present term.
		return m.GetTerm() <= c.CurrentTerm || c.maySupport(candidacyIn(m))
	case raftpb.MsgVote:
		return c.maySupport(candidacyIn(m))
	case raftpb.MsgPreVoteResp: // enough of these would have it vote for itself
		lastTerm, _ := c.Term(c.last())
		return m.GetReject() || c.maySupport(candidacy{m.GetTerm(), lastTerm, c.last()})
	case raftpb.MsgTimeoutNow:
		return false
	default:
		return true
	}
}

// catchUpWithTerm moves this node to the term that a caller is in, which is one before the term that
// it stands for. If this node had lost a later term, the others might otherwise never tell it.
func (c *core) catchUpWithTerm(call *raftpb.Message) {
	if term := call.GetTerm() - 1; term > c.raw.BasicStatus().GetTerm() {
		_ = c.raw.Step(&raftpb.Message{Type: raftpb.MsgPreVoteResp.Enum(), From: call.From, To: call.To, Term: &term, Reject: new(true)})
	}
}

// checkHeartbeat compares the log with what this node has acknowledged to the leader. That is the
// heartbeat's index. The first release leaves it out, and its commit index is then a lower bound.
func (c *core) checkHeartbeat(m *raftpb.Message) error {
	if m.GetTerm() < c.CurrentTerm {
		return nil
	}
	if max(m.GetIndex(), m.GetCommit()) > c.last() {
		c.SetNote(lostNote, encode(true))
		return errors.Join(fmt.Errorf("data folder %s: %w", c.config.Folder.Dir, errLostEntries), c.Commit(true))
	}
	// A log that has an entry of the leader's own term has all that earlier leaders committed.
	if term, _ := c.Term(m.GetCommit()); term == m.GetTerm() {
		return c.endDoubt()
	}
	return nil
}

func (c *core) endDoubt() error {
	if !c.InDoubt() {
		return nil
	}
	c.config.Log.Info().Msg("this node's log lacks nothing: it votes as usual again")
	return c.EndDoubt()
}
