package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/store"
)

// stoppedFolder is for work on a data folder that no broker is using.
func stoppedFolder(dataDir string) store.Options {
	return store.Options{Dir: dataDir, MemTableSize: maxMemTable, OpenFiles: store.MinOpenFiles, Log: zerolog.Nop()}
}

// Restore makes a data folder from a backup.
func Restore(dataDir string, backup io.Reader) error {
	return store.Restore(stoppedFolder(dataDir), backup)
}

// Check looks for damage in a data folder.
func Check(ctx context.Context, dataDir string) (store.Report, error) {
	return store.Check(ctx, stoppedFolder(dataDir))
}

// Repair makes a data folder from what can be read of another.
func Repair(ctx context.Context, dataDir, newDir string) (_ store.Report, notes []string, _ error) {
	return broker.Repair(ctx, stoppedFolder(dataDir), stoppedFolder(newDir))
}

// ShardFolders returns those that a stopped node has beside its first, in order of shard. Each can be checked and repaired by itself.
func ShardFolders(dataDir string) (folders []string, _ error) {
	found, err := cluster.ShardFolders(stoppedFolder(dataDir).Folder())
	for _, shard := range slices.Sorted(maps.Keys(found)) {
		folders = append(folders, found[shard])
	}
	return folders, err
}

// checkUnsharded keeps a single node from the folder of a node with shards. Its first replica may be empty, and look like a new folder.
func checkUnsharded(options store.Options) error {
	if found, _ := cluster.ShardFolders(options.Folder()); len(found) > 0 { // opening the folder reports what is wrong with it
		return fmt.Errorf(`data folder %s: it belongs to a cluster: start it with --cluster, or if the other nodes are lost for good, run "cairnmq cluster recover"`, options.Dir)
	}
	return nil
}

// Recover makes the folder of a cluster's last node that of a single node.
func Recover(dataDir string) error {
	if checkUnsharded(stoppedFolder(dataDir)) != nil {
		return errors.New("the node has several shards, which have to be put together in a new folder: name that with --to")
	}
	return cluster.Recover(stoppedFolder(dataDir).Folder())
}

// RecoverShards makes a single node's folder from all the replicas that a node has. It returns the vhosts that are empty in it, since they were in other shards.
func RecoverShards(dataDir, newDir string) (empty []string, _ error) {
	found, err := cluster.ShardFolders(stoppedFolder(dataDir).Folder())
	if err != nil {
		return nil, err
	}
	found[0] = dataDir
	folders := map[int]store.Options{}
	for shard, dir := range found {
		err := cluster.Recover(stoppedFolder(dir).Folder())
		if err == nil || errors.Is(err, cluster.ErrNoCluster) { // as after an earlier try
			folders[shard] = stoppedFolder(dir)
		} else if !errors.Is(err, cluster.ErrNoData) {
			return nil, err
		}
	}
	if len(folders) == 0 {
		return nil, fmt.Errorf("data folder %s %w", dataDir, cluster.ErrNoData)
	}
	backup, writer := io.Pipe()
	var joining sync.WaitGroup
	joining.Go(func() {
		var err error
		empty, err = broker.JoinShards(writer, folders)
		writer.CloseWithError(err)
	})
	err = Restore(newDir, backup)
	_ = backup.Close() // it cannot fail
	joining.Wait()
	return empty, err
}
