package cluster

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/cairnmq/cairnmq/store/kv"
)

const (
	stateNote, identityNote, recoveringNote, lostNote, retiredNote = "state", "identity", "recovering", "lost", "retired"
	// recentBytes of the newest entries stay in memory, to be applied and sent again from there.
	recentBytes = 8 << 20
	// entryWeight is added to each entry's size, which bounds their number too.
	entryWeight = 1 << 10
)

// logState is what Raft must remember, and the last entry that was dropped from the front of the log.
type logState struct {
	CurrentTerm uint64 `json:"term"`
	Vote        uint64 `json:"vote"`
	Committed   uint64 `json:"commit"`
	BaseIndex   uint64 `json:"base_index"`
	BaseTerm    uint64 `json:"base_term"`
}

// raftLog is the log on disk. With core's methods for the members and the snapshot it is a raft.Storage.
type raftLog struct {
	*kv.Journal
	logState
	// outline has an element for each entry after the base.
	outline []outline
	// recent are the last entries.
	recent                  []*raftpb.Entry
	recentSize, recentLimit int
}

type outline struct {
	term uint64
	// before is the weight of all earlier entries, from an arbitrary start, and after includes this one.
	before, after int64
}

func openRaftLog(options kv.Options) (*raftLog, error) {
	journal, err := kv.OpenJournal(options)
	if err != nil {
		return nil, err
	}
	l, gapless := &raftLog{Journal: journal, recentLimit: recentBytes}, true
	_, err = l.readNote(stateNote, &l.logState)
	if err == nil {
		err = journal.Scan(l.BaseIndex+1, math.MaxUint64, func(e kv.JournalEntry) bool {
			gapless = e.Index == l.last()+1
			if gapless {
				l.extend(e.Term, len(e.Data))
			}
			return gapless
		})
	}
	if missing := l.last() + 1; err == nil && (!gapless || l.Committed >= missing) {
		err = fmt.Errorf("entry %d is missing: %s", missing, kv.Findings{OfCluster: true}.Remedy())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the cluster's log in %s: %w", options.Dir, err), journal.Close())
	}
	return l, nil
}

func (l *raftLog) last() uint64 { return l.BaseIndex + uint64(len(l.outline)) }

func (l *raftLog) extend(term uint64, size int) {
	var before int64
	if n := len(l.outline); n > 0 {
		before = l.outline[n-1].after
	}
	l.outline = append(l.outline, outline{term, before, before + int64(size) + entryWeight})
}

func (l *raftLog) FirstIndex() (uint64, error) { return l.BaseIndex + 1, nil }

func (l *raftLog) LastIndex() (uint64, error) { return l.last(), nil }

func (l *raftLog) Term(index uint64) (uint64, error) {
	switch {
	case index < l.BaseIndex:
		return 0, raft.ErrCompacted
	case index == l.BaseIndex:
		return l.BaseTerm, nil
	case index > l.last():
		return 0, raft.ErrUnavailable
	}
	return l.outline[index-l.BaseIndex-1].term, nil
}

func (l *raftLog) Entries(from, to, maxSize uint64) (entries []*raftpb.Entry, err error) {
	if from <= l.BaseIndex {
		return nil, raft.ErrCompacted
	} else if to > l.last()+1 {
		return nil, raft.ErrUnavailable
	}
	first := l.outline[from-l.BaseIndex-1:]
	for n := range to - from {
		if n > 0 && uint64(first[n].after-first[0].before) > maxSize {
			to = from + n
			break
		}
	}
	if start := l.last() + 1 - uint64(len(l.recent)); from >= start {
		return slices.Clone(l.recent[from-start : to-start]), nil
	}
	err = l.Scan(from, to, func(e kv.JournalEntry) bool {
		entries = append(entries, &raftpb.Entry{Index: &e.Index, Term: &e.Term, Type: new(raftpb.EntryType(e.Kind)), Data: slices.Clone(e.Data)})
		return true
	})
	return entries, err
}

// save stores a state, unless that is nil, and entries, which replace all from their index on.
func (l *raftLog) save(state *raftpb.HardState, entries []*raftpb.Entry, sync bool) error {
	if len(entries) > 0 && entries[0].GetIndex() <= l.last() {
		l.Drop(entries[0].GetIndex(), l.last()+1)
		l.outline, l.recent, l.recentSize = l.outline[:entries[0].GetIndex()-l.BaseIndex-1], nil, 0
	}
	for _, e := range entries {
		l.Add(kv.JournalEntry{Index: e.GetIndex(), Term: e.GetTerm(), Kind: byte(e.GetType()), Data: e.Data})
		l.extend(e.GetTerm(), len(e.Data))
		l.recent, l.recentSize = append(l.recent, e), l.recentSize+len(e.Data)+entryWeight
	}
	for l.recentSize > l.recentLimit && len(l.recent) > 1 {
		l.recentSize -= len(l.recent[0].Data) + entryWeight
		l.recent[0], l.recent = nil, l.recent[1:]
	}
	if !raft.IsEmptyHardState(state) {
		l.CurrentTerm, l.Vote, l.Committed = state.GetTerm(), state.GetVote(), state.GetCommit()
		l.SetNote(stateNote, encode(l.logState))
	}
	return l.Commit(sync)
}

// follow makes the log agree with a replica's position. If it lacks that entry, the replica has
// taken in a checkpoint, and the log starts again from there.
func (l *raftLog) follow(at kv.Position) error {
	if at.Index < l.BaseIndex {
		return errors.New("its messages are older than its log allows, so part of it was lost or replaced: empty it, and the node will join again")
	}
	if term, err := l.Term(at.Index); err != nil || term != at.Term {
		l.Drop(0, math.MaxUint64)
		l.BaseIndex, l.BaseTerm, l.outline, l.recent, l.recentSize = at.Index, at.Term, nil, nil, 0
	}
	if l.CurrentTerm < at.Term {
		l.CurrentTerm, l.Vote = at.Term, 0
	}
	l.Committed = max(l.Committed, at.Index)
	l.SetNote(stateNote, encode(l.logState))
	return l.Commit(true)
}

// olderThan returns the last index that is not among the newest entries of that weight.
func (l *raftLog) olderThan(weight int64) uint64 {
	if len(l.outline) == 0 {
		return l.BaseIndex
	}
	end := l.outline[len(l.outline)-1].after
	n, _ := slices.BinarySearchFunc(l.outline, end-weight, func(o outline, bound int64) int {
		if o.after <= bound {
			return -1
		}
		return 1
	})
	return l.BaseIndex + uint64(n)
}

// truncate moves the base to an index that the replica has flushed. The entries up to it may then be forgotten.
func (l *raftLog) truncate(index uint64) error {
	dropped := index - l.BaseIndex
	l.BaseIndex, l.BaseTerm, l.outline = index, l.outline[dropped-1].term, l.outline[dropped:]
	if len(l.recent) > len(l.outline) {
		l.recent, l.recentSize = nil, 0
	}
	l.SetNote(stateNote, encode(l.logState))
	return l.Commit(true)
}
