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

func (d *disk) ballastPath() string { return d.fs.PathJoin(d.dir, ballastName) }

// checkBallast runs before Pebble opens. Where free space cannot be told, there is no ballast.
func (d *disk) checkBallast(memTableSize int64) error {
	usage, err := d.fs.GetDiskUsage(d.dir)
	if err != nil {
		return nil
	}
	d.ballastSize = min(ballastMemTables*memTableSize, int64(usage.TotalBytes/ballastDiskShare))
	if _, err := d.fs.Stat(d.ballastPath()); err != nil {
		d.ballastMissing = true
	} else if int64(usage.AvailBytes) < d.ballastSize {
		d.log.Warn().Uint64("free", usage.AvailBytes).Msg("the disk is nearly full: deleting the ballast to make room")
		d.ballastMissing = true
		return d.fs.Remove(d.ballastPath())
	}
	return nil
}

// Spare returns the free bytes on the disk, and false if they cannot be told. It
// puts a missing ballast back once that leaves reserve, and until then returns
// less than reserve. One goroutine at a time may call it.
func (d *disk) Spare(reserve int64) (spare int64, known bool) {
	usage, err := d.fs.GetDiskUsage(d.dir)
	if spare = int64(usage.AvailBytes); err != nil || !d.ballastMissing {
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

func (d *disk) writeBallast() error {
	file, err := d.fs.Create(d.ballastPath(), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(reserveSpace(file, d.ballastSize), file.Close())
}
