package kv

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// The ballast is a file that only takes room. A start on a full disk deletes it,
// and so can write out the logs, take acks, and compact until space comes back.
const (
	ballastName = "ballast"
	// It is as large as eight memtables, but at most a quarter of the disk.
	ballastMemTables, ballastDiskShare = 8, 4
)

func (d *DB) ballastPath() string { return d.fs.PathJoin(d.dir, ballastName) }

// makeRoom runs before Pebble opens, which writes out the logs before it deletes anything.
// Where free space cannot be told, there is no ballast.
func (d *DB) makeRoom(found *survey) error {
	usage, err := d.fs.GetDiskUsage(d.dir)
	if err != nil {
		return nil
	}
	d.ballastSize = min(ballastMemTables*d.memTableSize, int64(usage.TotalBytes/ballastDiskShare))
	// A copy of the folder has the ballast's name, and none of its room.
	info, err := d.fs.Stat(d.ballastPath())
	d.ballastMissing = err != nil || spaceTakenBy(info) < d.ballastSize/2
	if int64(usage.AvailBytes) >= d.ballastSize {
		return nil
	}
	d.log.Warn().Uint64("free", usage.AvailBytes).Msg("the disk is nearly full: deleting the ballast and the spent logs to make room")
	d.ballastMissing = true
	return errors.Join(d.fs.RemoveAll(d.ballastPath()), found.removeSpentLogs())
}

// removeSpentLogs syncs the manifest first: a killed process may have left unsynced the record that calls a log spent.
func (s *survey) removeSpentLogs() error {
	if s.firstLog == 0 {
		return nil
	}
	manifest, err := s.fs.OpenReadWrite(s.manifestPath, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	err = errors.Join(manifest.Sync(), manifest.Close())
	for number, path := range s.logs {
		if number < s.firstLog && err == nil {
			err = s.fs.Remove(path)
		}
	}
	return err
}

// Spare returns the free bytes on the disk, and false if they cannot be told. It
// puts a missing ballast back once that leaves reserve, and until then returns
// less than reserve. One goroutine at a time may call it.
func (d *DB) Spare(reserve int64) (spare int64, known bool) {
	usage, err := d.fs.GetDiskUsage(d.dir)
	spare = int64(usage.AvailBytes)
	if err != nil || !d.ballastMissing {
		return spare, err == nil
	}
	// With less than its own size beside it, the next start would delete it again.
	if needed := d.ballastSize + max(reserve, d.ballastSize); spare < needed {
		return spare - needed + reserve, true
	}
	if err := d.writeBallast(); err != nil {
		d.log.Warn().Err(errors.Join(err, d.fs.Remove(d.ballastPath()))).Msg("cannot write the ballast, so a start on a full disk may fail")
	}
	d.ballastMissing = false
	return spare - d.ballastSize, true
}

func (d *DB) writeBallast() error {
	file, err := d.fs.Create(d.ballastPath(), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(reserveSpace(file, d.ballastSize), file.Close())
}
