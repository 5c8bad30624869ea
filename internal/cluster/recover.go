package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/cairnmq/cairnmq/store/kv"
)

// These are why Recover has nothing to do.
var (
	ErrNoCluster = errors.New("belongs to no cluster")
	ErrNoData    = errors.New("never got the cluster's data")
)

// Recover makes a stopped node's folder that of a single node. It applies all of the log, also what
// this node did not know to be committed, since the others may have confirmed that. It can be run again.
func Recover(options kv.Options) error {
	logDir := logOptions(options).Dir
	if names, err := os.ReadDir(options.Dir); err != nil || len(names) == 0 {
		return cmp.Or(err, fmt.Errorf("data folder %s is empty", options.Dir))
	}
	replica, err := kv.OpenReplica(options)
	if err != nil {
		return err
	}
	at, err := replica.Position()
	if _, missing := os.Stat(logDir); err == nil && at.Index == 0 && missing != nil {
		err = fmt.Errorf("data folder %s %w", options.Dir, ErrNoCluster)
	}
	if hasData, dataErr := replica.HasData(); err == nil && at.Index == 0 && !hasData {
		err = cmp.Or(dataErr, fmt.Errorf("data folder %s %w", options.Dir, ErrNoData))
	}
	if err == nil && at.Index > 0 {
		err = applyLog(replica, at, logOptions(options))
	}
	if err == nil {
		err = replica.Detach()
	}
	if err == nil {
		err = os.RemoveAll(logDir)
	}
	return errors.Join(err, replica.Close())
}

func applyLog(replica *kv.Replica, at kv.Position, options kv.Options) (err error) {
	l, err := openRaftLog(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	// From here the replica may have what was never committed, and must not rejoin.
	l.SetNote(recoveringNote, encode(true))
	if err := l.follow(at); err != nil {
		return err
	}
	var failure error
	err = l.Scan(at.Index+1, l.last()+1, func(e kv.JournalEntry) bool {
		if raftpb.EntryType(e.Kind) == raftpb.EntryNormal {
			failure = replica.Apply(kv.Position{Index: e.Index, Term: e.Term}, e.Data)
		}
		return failure == nil
	})
	return cmp.Or(failure, err)
}
