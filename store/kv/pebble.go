package kv

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
)

const (
	blockSize        = 32 << 10
	blockCacheSize   = 4 << 20
	maxRetainedBatch = 4 << 20
	memTableCount    = 3
	retryPause       = 20 * time.Millisecond
)

const (
	// MinOpenFiles is the fewest descriptors that a store works with: Pebble keeps 64 tables open whatever it is told.
	MinOpenFiles = 64 + uncachedFiles
	// DefaultOpenFiles is enough to keep the tables of a very large backlog open.
	DefaultOpenFiles = 1024

	// uncachedFiles are the logs, the manifest, the lock and the folder, the tables being
	// written, and the tables that a read still uses after they have left Pebble's cache.
	uncachedFiles = 32
	// pebbleOwnFiles is the part of those that Pebble subtracts from MaxOpenFiles by itself.
	pebbleOwnFiles = 10
)

// cacheSize has room for the memtables, since Pebble counts them against its cache.
func (o Options) cacheSize() int64 {
	return min(blockCacheSize, o.MemTableSize) + memTableCount*o.MemTableSize
}

func (d *DB) pebbleOptions(options Options) *pebble.Options {
	tuned := &pebble.Options{
		FS:         &zeroingFS{manifestFS{options.FS, &d.marks}, d.log, &d.marks}, // a pointer, since Pebble compares it
		DisableWAL: options.unlogged,
		Lock:       d.lock,
		Logger:     pebbleLogger{d},
		// Pinned, so that a newer Pebble does not change the format unasked.
		FormatMajorVersion:          pebble.FormatValueSeparation,
		MemTableSize:                uint64(options.MemTableSize),
		MemTableStopWritesThreshold: memTableCount,
		CacheSize:                   options.cacheSize(),
		MaxOpenFiles:                cmp.Or(options.OpenFiles, DefaultOpenFiles) - uncachedFiles + pebbleOwnFiles,
		L0StopWritesThreshold:       stopLayers,
		LBaseMaxBytes:               1 << 30,
		EventListener: &pebble.EventListener{
			BackgroundError: d.backgroundFailed,
			FlushBegin:      func(pebble.FlushInfo) { d.flushLag.begin() },
			FlushEnd:        func(pebble.FlushInfo) { d.flushLag.end() },
			// The read that met the damage returns an error, which stops the broker.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				d.Fail(d.withRemedy(fmt.Errorf("%s is damaged (%w)", info.Path, info.Details)))
			},
		},
	}
	// Pebble can move a table down a level without rewriting it, but only if the table is alone in
	// its compaction. And it adds neighbours to a compaction until that is as large as 25 tables of
	// the next level. These sizes make one flush larger than that, so it stays alone, and a queue's
	// backlog is written twice in all (the log and one table), not three times.
	tuned.TargetFileSizes[0], tuned.TargetFileSizes[1], tuned.TargetFileSizes[2] = 2*options.MemTableSize, options.MemTableSize/32, options.MemTableSize/2
	tuned.L0CompactionFileThreshold = 8
	// Pebble's usual scheduler wakes ten times a second to see whether more compactions may run at once, which
	// a node with 64 replicas would pay dearly for. That number is always one here, and each that ends starts the next.
	tuned.CompactionConcurrencyRange = func() (lower, upper int) { return 1, 1 }
	tuned.Experimental.CompactionScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
	// A move deletes at one queue and appends at another. One table for both would overlap every earlier flush of
	// that move, and add a layer each time (see throttle.go). So a flush is cut where it passes over other tables.
	tuned.FlushSplitBytes = options.MemTableSize / 2
	tuned.Levels[0].BlockSize = blockSize
	if kinds := options.Layout.Filtered; len(kinds) > 0 {
		tuned.Levels[0].FilterPolicy = newKindFilter(kinds)
	}
	tuned.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	// A table that held two kinds of record would overlap all that lies between
	// them, and every compaction would rewrite the backlog instead of moving it.
	tuned.Experimental.SpanPolicyFunc = func(start []byte) (pebble.SpanPolicy, []byte, error) {
		if d.layout.FirstSmall <= start[0] && start[0] <= d.layout.LastSmall {
			return pebble.SpanPolicy{}, []byte{d.layout.LastSmall + 1}, nil // these are few and small, and can share
		}
		return pebble.SpanPolicy{}, []byte{start[0] + 1}, nil
	}
	return tuned
}

// backgroundFailed stops the store, since Pebble would try again for ever with writes stalled.
// Two causes are let go: a lack of file descriptors, which passes, and a file system that cannot tell its free space.
func (d *DB) backgroundFailed(err error) {
	if errors.Is(err, pebble.ErrCancelledCompaction) {
		return // an excision has made a flush start again
	}
	if d.Err() == nil {
		d.log.Error().Err(err).Msg("background work on the store failed")
	}
	passing := errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, errors.ErrUnsupported)
	if !passing || d.opening.Load() || d.impatient.Load() {
		d.Fail(err)
	}
	time.Sleep(retryPause) // Pebble tries again as soon as this returns
}

type pebbleLogger struct{ db *DB }

func (l pebbleLogger) Infof(format string, args ...any)  { l.db.log.Debug().Msgf(format, args...) }
func (l pebbleLogger) Errorf(format string, args ...any) { l.db.log.Error().Msgf(format, args...) }

// Fatalf must not return: Pebble would go on to report a failed commit as done.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	l.db.Fail(err)
	if l.db.opening.Load() {
		// This may be one of Pebble's own goroutines, where nothing would catch a panic. The start ends with the error instead.
		select {}
	}
	panic(fatalError{err})
}

type fatalError struct{ error }

// catchFatal, deferred, turns the panic of Fatalf into an error.
func catchFatal(err *error) {
	switch cause := recover().(type) {
	case nil:
	case fatalError:
		*err = cause.error
	default:
		panic(cause)
	}
}
