package store

import "github.com/cairnmq/cairnmq/store/kv"

// Format is a version of what is stored. docs/disk-format.md says what each has added.
type Format = kv.Format

const (
	// JobsFormat is the first that has keys' lines and the ids of de-duplication.
	JobsFormat Format = 2
	// NewestFormat is the last that this release reads.
	NewestFormat = JobsFormat
)

// Format returns the newest format that the store may write. That is NewestFormat, unless the
// store is replicated and has yet to be raised to it. It never falls, and needs no gate.
func (s *Store) Format() Format { return s.db.Format() }

// RaiseFormat has the open epoch move a replicated store to a format that all its cluster's
// members read. Format returns it once that epoch is committed. The caller holds the gate.
func (s *Store) RaiseFormat(to Format) {
	if s.Format() < JobsFormat && to >= JobsFormat {
		s.noteUpgrade()
	}
	s.touch(formatRaise(to))
}

type formatRaise Format

func (r formatRaise) seal(e *sealedEpoch) { e.durable, e.format = true, max(e.format, Format(r)) }
