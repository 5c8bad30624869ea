package server

import (
	"context"
	"io"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/broker"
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
