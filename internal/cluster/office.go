package cluster

import (
	"errors"

	"go.etcd.io/raft/v3"
)

// A broker keeps much in memory that is ahead of its disk, and each of its commits is worked out
// from that. So a commit makes sense only on top of exactly the commits that this broker has made
// or recovered. Being Raft's leader is not enough for that: a new leader may not have applied its
// predecessor's last entries yet, and a node can lose the lead and win it back without its broker
// noticing, while another has written in between.
//
// An Office closes both gaps. It begins when the leader has applied an entry of its own term, and
// so all earlier ones, and it ends with any change of role. Its holder starts a new broker from the
// replica, as after a restart, and throws that broker away at the end:
//
//	elected --> own term applied --> Office --+-- the lead is lost ----------------------> Ended
//	                                          +-- Transfer --> Resigning --> Vacate -----> Ended
//
// A proposal is never forwarded, and one from an Office that has ended is dropped.

// ErrDeposed is the failure of a commit on a node that has lost the lead. The commit may or may not hold.
var ErrDeposed = errors.New("this node no longer leads the cluster")

// Office is the right to run the broker. It never outlasts a term.
type Office struct {
	group            *Group
	term             uint64
	applied          chan error
	resigning, ended chan struct{}
}

// Offices yields each that this node gets. The holder vacates one before it takes the next.
func (g *Group) Offices() <-chan *Office { return g.offices }

// Replicate returns once a majority has the changes on disk, and this node's replica has applied them. It takes one call at a time.
func (o *Office) Replicate(changes []byte) error {
	o.group.do(func(c *core) {
		if c.office == o && c.raw.Propose(changes) != nil {
			c.endOffice()
		}
	})
	select {
	case <-o.applied:
		return nil
	case <-o.ended:
		return ErrDeposed
	case <-o.group.life.Done():
		return ErrDeposed
	}
}

// Resigning is closed when the holder should stop in good order, since another node is to lead.
func (o *Office) Resigning() <-chan struct{} { return o.resigning }

// Ended is closed when nothing more can be committed.
func (o *Office) Ended() <-chan struct{} { return o.ended }

// Vacate says that the holder has stopped.
func (o *Office) Vacate() {
	o.group.do(func(c *core) {
		if c.office != o {
			return
		}
		if c.successor != 0 {
			c.raw.TransferLeader(c.successor)
		}
		c.endOffice()
	})
}

func (c *core) endOffice() {
	if c.office != nil {
		close(c.office.ended)
	}
	c.office, c.successor = nil, 0
}

// settled reports whether this node leads, knows all that was committed before, and is not handing over.
func (c *core) settled() bool {
	status := c.raw.BasicStatus()
	return status.RaftState == raft.StateLeader && status.LeadTransferee == 0 && c.applier.term.Load() == status.GetTerm()
}

func (c *core) considerOffice() {
	if c.office != nil || c.leaving || c.roster.Founding || !c.settled() {
		return
	}
	c.office = &Office{
		group: c.Group, term: c.raw.BasicStatus().GetTerm(),
		applied: make(chan error, 1), resigning: make(chan struct{}), ended: make(chan struct{}),
	}
	select {
	case <-c.offices: // it ended before anyone took it
	default:
	}
	c.offices <- c.office
	c.publishView()
}

// noteLeader follows any change of this node's role, or of who leads. Any such change ends the office.
func (c *core) noteLeader() {
	if c.leads() {
		c.failOn(c.endDoubt())
	}
	c.endOffice()
	if c.changing != nil {
		c.changing <- ErrDeposed
		c.changing = nil
	}
	c.beats.Clear()
	c.publishView()
}

// leave hands the lead to the running voter that has most of the log.
func (c *core) leave() {
	c.leaving = true
	c.endOffice()
	var best, most uint64
	for id, p := range c.progress() {
		if id != c.id && !p.IsLearner && c.isRunning(id) && p.Match >= most {
			best, most = id, p.Match
		}
	}
	if best != 0 && c.leads() {
		c.raw.TransferLeader(best)
	}
}
