// Package kv keeps ordered keys and values in a folder, durably. It is the only
// importer of Pebble, and knows nothing of messages: package store says what is
// stored, and this one how. It is part of the broker, and not for import by other modules.
//
// A folder is opened in one of four ways:
//
//	Open         a single node's data, which a Batch changes and syncs
//	OpenReplica  a cluster node's data, which only the cluster's log changes
//	OpenJournal  that log
//	Build        a new folder, for a restore or a repair
//
// All but the journal are a DB, and are read alike. Around Pebble the package adds
// what a broker needs of its disk. It refuses a damaged folder before Pebble can
// change it (survey.go), saves what can be read of one (salvage.go), gives space
// back after deletions (reclaim.go), and can start on a full disk (ballast.go).
// docs/disk-format.md describes the files.
package kv

import (
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"
)

// FS is a file system that a folder can be on.
type FS = vfs.FS

// NewMemoryFS returns an FS that touches no disk.
func NewMemoryFS() FS { return vfs.NewMem() }

// Options says where a folder is, and how much memory and how many files it may use.
type Options struct {
	Dir string
	// FS is the file system; nil means the real one.
	FS     FS
	Layout Layout
	// MemTableSize is the size of each of Pebble's write buffers, and of a journal's segments.
	MemTableSize int64
	// OpenFiles is how many file descriptors may be used: at least MinOpenFiles, or 0 for DefaultOpenFiles.
	OpenFiles int
	// ReclaimPause is the time between two rounds of giving space back, or 0 for five seconds.
	ReclaimPause time.Duration
	Log          zerolog.Logger

	unlogged bool // Pebble keeps no write-ahead log
}

// kindPosition is the one kind of key that this package has for itself: a replica's Position.
const kindPosition = 'a'

// Layout is all that this package is told about its user's keys. The first
// byte of a key is its kind, which must come after 'a'.
type Layout struct {
	// The kinds from FirstSmall to LastSmall have few and small records, and
	// share tables. Every other kind gets tables of its own.
	FirstSmall, LastSmall byte
	// Owned are the kinds whose keys go on with the 8 bytes of an owner, who may have
	// very many records. Space is given back for each owner of those by itself.
	Owned []byte
	// Filtered are the kinds whose keys are looked up at random, and are often missing.
	Filtered []byte
	// Contents are for saying what a damaged table held.
	Contents []Content
	// Sentinel is a key that is there once anything has been stored.
	Sentinel []byte
	// Format is the newest that the user reads. Zero means FirstFormat.
	Format Format
}

// Content says in an operator's words what some kinds of record are for.
type Content struct {
	Kinds []byte
	Words string
}
