package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/cairnmq/cairnmq/store/kv"
)

// identity is stored with the log, so a node that has lost its votes has lost its ID too.
type identity struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	ID      uint64 `json:"id"`
	// First is the roster of a cluster that this node is founding, until the replica has it.
	First *roster `json:"first,omitempty"`
	// FirstFormat is the one that all those nodes read.
	FirstFormat kv.Format `json:"first_format,omitempty"`
}

// newID is below 2^53, so that any reader of the log's JSON can hold it.
func newID() uint64 { return rand.Uint64N(1<<53-1) + 1 }

func (l *raftLog) readNote(name string, into any) (found bool, _ error) {
	note, err := l.Note(name)
	if err != nil || len(note) == 0 {
		return false, err
	}
	return true, json.Unmarshal(note, into)
}

// remember takes up the identity of an earlier run, if the two halves of the folder agree on it.
func (g *Group) remember() error {
	if err := g.finishRetiring(); err != nil {
		return err
	}
	var self identity
	found, noteErr := g.raftLog.readNote(identityNote, &self)
	at, positionErr := g.Replica.Position()
	recovering, err := g.raftLog.readNote(recoveringNote, new(bool))
	lost, lostErr := g.raftLog.readNote(lostNote, new(bool))
	hasData, dataErr := g.Replica.HasData()
	err = errors.Join(noteErr, positionErr, dataErr, lostErr, err)
	switch {
	case err != nil:
		return err
	case recovering:
		return errors.New(`"cairnmq cluster recover" did not finish: run it again`)
	case lost:
		return errLostEntries
	case !found && at.Index > 0:
		return fmt.Errorf("its folder %s is lost, and with it the node's votes: empty all of it, and the node will join again", kv.JournalFolder)
	case !found:
		return nil
	case self.Name != g.config.Name:
		return fmt.Errorf("it is that of node %s, and --node is %s", self.Name, g.config.Name)
	case hasData && at.Index == 0 && self.First == nil: // it began to join, and was then served alone
		return errors.New(`it has data of its own, which joining the cluster would destroy: empty it, or run "cairnmq cluster recover" to keep it as a single node's`)
	}
	return g.become(self)
}

func (g *Group) become(self identity) error {
	save := func() error {
		g.raftLog.SetNote(identityNote, encode(self))
		return g.raftLog.Commit(true)
	}
	if err := save(); err != nil {
		return err
	}
	if self.First != nil {
		// The log starts after this position, so every other node begins with a checkpoint.
		first := kv.Position{Index: 1, Term: 1, Members: encode(self.First)}
		if err := g.Replica.Apply(first, kv.NoChanges(max(self.FirstFormat, kv.FirstFormat))); err != nil {
			return err
		}
		if err := g.Replica.Flush(); err != nil {
			return err
		}
		self.First, self.FirstFormat = nil, 0
		if err := save(); err != nil {
			return err
		}
	}
	g.identity.Store(&self)
	return nil
}
