package store

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// The ballast is a file that only takes room. A start on a full disk deletes it,
// and so can write out the logs, take acks, and compact until space comes back.
const (
	ballastName = "ballast"
	// It is as large as so many memtables, but at most this part of the disk.
	ballastMemTables, ballastDiskShare = 8, 4
)

func (s *Store) ballastPath() string { return s.fs.PathJoin(s.dir, ballastName) }

// checkBallast runs before Pebble opens. Where free space cannot be told, there is no ballast.
func (s *Store) checkBallast(memTableSize int64) error {
	usage, err := s.fs.GetDiskUsage(s.dir)
	if err != nil {
		return nil
	}
	s.ballastSize = min(ballastMemTables*memTableSize, int64(usage.TotalBytes/ballastDiskShare))
	if _, err := s.fs.Stat(s.ballastPath()); err != nil {
		s.ballastMissing = true
	} else if int64(usage.AvailBytes) < s.ballastSize {
		s.log.Warn().Uint64("free", usage.AvailBytes).Msg("the disk is nearly full: deleting the ballast to make room")
		s.ballastMissing = true
		return s.fs.Remove(s.ballastPath())
	}
	return nil
}

// Spare returns the free bytes on the disk, and false if they cannot be told. It
// puts a missing ballast back once that leaves reserve, and until then returns
// less than reserve. One goroutine at a time may call it.
func (s *Store) Spare(reserve int64) (spare int64, known bool) {
	usage, err := s.fs.GetDiskUsage(s.dir)
	if spare = int64(usage.AvailBytes); err != nil || !s.ballastMissing {
		return spare, err == nil
	}
	// With less than its own size beside it, the next start would delete it again.
	if needed := s.ballastSize + max(reserve, s.ballastSize); spare < needed {
		return spare - needed + reserve, true
	}
	if err := s.writeBallast(); err != nil {
		s.log.Warn().Err(errors.Join(err, s.fs.Remove(s.ballastPath()))).Msg("cannot write the ballast, so a start on a full disk may fail")
	}
	s.ballastMissing = false
	return spare - s.ballastSize, true
}

func (s *Store) writeBallast() error {
	file, err := s.fs.Create(s.ballastPath(), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(reserveSpace(file, s.ballastSize), file.Close())
}
