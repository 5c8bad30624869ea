package store

import (
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

const (
	// The format is named by a marker file, not a key, so that it can be
	// refused before Pebble has opened, and so changed, the folder.
	formatMarker  = "cairnmq-format"
	formatVersion = "1"
)

func claimFormat(fileSystem vfs.FS, dir string) (err error) {
	marker, version, err := atomicfs.LocateMarker(fileSystem, dir, formatMarker)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, marker.Close()) }()
	switch version {
	case formatVersion:
		return nil
	case "":
		return marker.Move(formatVersion)
	case restoring:
		return errors.New("a restore into it did not finish: empty it, and restore again")
	default:
		return fmt.Errorf("it has format %q, and this CairnMQ reads format %s: use a newer release", version, formatVersion)
	}
}

func setFormat(fs vfs.FS, dir, version string) error {
	marker, _, err := atomicfs.LocateMarker(fs, dir, formatMarker)
	if err != nil {
		return err
	}
	return errors.Join(marker.Move(version), marker.Close())
}
