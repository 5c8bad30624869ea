package kv

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// A later format only adds kinds of record, so a folder moves to it without being rewritten. The
// danger is the other direction: an older release would pass over the records that it does not know,
// and so lose messages. Whatever holds records therefore names its format, which is raised before
// the first record of a new kind can get there, and a release refuses any format beyond its own:
//
//	a folder               in the name of its marker file
//	a backup, checkpoint   in its first line
//	a list of changes      in its first byte
//
// A single node raises its folder to the newest format as it opens it. A replica never decides that
// by itself: it follows the lists and checkpoints that it is given. So a cluster moves to a format
// by committing one list that names it, and a node with an older release cannot get past that entry.

// Format is a version of what is stored. The package's user says what each means.
type Format int

// FirstFormat is that of the first release, and of a new folder until it is raised.
const FirstFormat Format = 1

func (f Format) String() string { return strconv.Itoa(int(f)) }

const (
	// The format is named by a marker file, not a key, so that it can be
	// refused before Pebble has opened, and so changed, the folder.
	formatMarker = "cairnmq-format"
	// restoring stands in for the format of a folder that is being built.
	restoring = "restoring"
)

// Newest returns the last of the formats that can be read.
func (l Layout) Newest() Format { return cmp.Or(l.Format, FirstFormat) }

// parseFormat refuses a format that cannot be read. The subject is what has it, for the error.
func (l Layout) parseFormat(subject, name string) (Format, error) {
	number, err := strconv.Atoi(name)
	if format := Format(number); err == nil && format >= FirstFormat && format <= l.Newest() {
		return format, nil
	}
	return 0, fmt.Errorf("%s has format %.20q, and this CairnMQ reads up to format %v: use a newer release", subject, name, l.Newest())
}

// Format returns that of the folder: it has no record of a later one.
func (d *DB) Format() Format { return Format(d.format.Load()) }

// readMarker returns 0 for a folder that has none.
func (d *DB) readMarker() (Format, error) {
	name, err := atomicfs.ReadMarker(d.fs, d.dir, formatMarker)
	switch {
	case err != nil || name == "":
		return 0, err
	case name == restoring:
		return 0, errors.New("a restore or a repair into it did not finish: empty it, and run that again")
	}
	return d.layout.parseFormat("it", name)
}

func (d *DB) claimFormat() error {
	format, err := d.readMarker()
	if err != nil {
		return err
	}
	d.format.Store(int64(format))
	return d.raiseFormat(FirstFormat)
}

// raiseFormat returns once a crash would leave the folder with that format or a later one.
func (d *DB) raiseFormat(format Format) error {
	if format <= d.Format() {
		return nil
	}
	return d.setFormat(format)
}

func (d *DB) setFormat(format Format) error {
	if err := moveMarker(d.fs, d.dir, format.String()); err != nil {
		return err
	}
	d.format.Store(int64(format))
	return nil
}

func moveMarker(fs vfs.FS, dir, name string) error {
	marker, _, err := atomicfs.LocateMarker(fs, dir, formatMarker)
	if err != nil {
		return err
	}
	return errors.Join(marker.Move(name), marker.Close())
}
