package cluster

import (
	"sync/atomic"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/cairnmq/cairnmq/store/kv"
)

// applierBacklog is how many committed entries may wait for the store before Raft does too.
const applierBacklog = 32

// applier takes committed entries to the replica, in order.
type applier struct {
	group *Group
	work  chan application
	// term is that of the last entry applied. newTerm gets a signal when it changes.
	term    atomic.Uint64
	newTerm chan struct{}
}

type application struct {
	// at is zero if there is nothing to apply, and only done is wanted.
	at      kv.Position
	changes []byte
	// done, unless nil, gets a signal afterwards, and has room for it.
	done chan<- error
}

func newApplier(g *Group, at kv.Position) *applier {
	a := &applier{group: g, work: make(chan application, applierBacklog), newTerm: make(chan struct{}, 1)}
	a.term.Store(at.Term)
	return a
}

func (a *applier) run() {
	for {
		select {
		case next := <-a.work:
			if err := a.apply(next); err != nil {
				a.group.end(err)
				return
			}
			if next.done != nil {
				next.done <- nil
			}
		case <-a.group.life.Done():
			return
		}
	}
}

func (a *applier) apply(next application) error {
	if next.at.Index == 0 {
		return nil
	}
	if err := a.group.Replica.Apply(next.at, next.changes); err != nil {
		return err
	}
	if a.term.Swap(next.at.Term) != next.at.Term && len(a.newTerm) == 0 {
		a.newTerm <- struct{}{} // only this goroutine sends, so there is room
	}
	return nil
}

func (a *applier) add(next application) {
	// Once the group has ended, the select may drop an entry and take the next. That would leave a gap in the store.
	if a.group.life.Err() != nil {
		return
	}
	select {
	case a.work <- next:
	case <-a.group.life.Done():
	}
}

// drained gets a signal once all that was added so far has been applied.
func (a *applier) drained() <-chan error {
	done := make(chan error, 1)
	a.add(application{done: done})
	return done
}

// handToApplier passes on a committed entry. A change of members holds for Raft from now.
func (c *core) handToApplier(entry *raftpb.Entry) (err error) {
	next := application{at: kv.Position{Index: entry.GetIndex(), Term: entry.GetTerm()}}
	if entry.GetType() == raftpb.EntryConfChange {
		change := &raftpb.ConfChange{}
		err = proto.Unmarshal(entry.Data, change)
		if err == nil {
			c.roster, err = decodeRoster(change.Context)
		}
		if err != nil {
			return err
		}
		c.raw.ApplyConfChange(change)
		c.dismissSenders()
		c.config.Log.Info().RawJSON("roster", change.Context).Msg("the cluster's members have changed")
		c.publishView()
		next.at.Members, next.done, c.changing = change.Context, c.changing, nil
	} else {
		next.changes = entry.Data
		// An office has one proposal at a time, and nobody else proposes in its term, so this is the one that it waits for.
		if len(entry.Data) > 0 && c.office != nil && c.office.term == entry.GetTerm() {
			next.done = c.office.applied
		}
	}
	c.handed = next.at
	c.applier.add(next)
	return nil
}
