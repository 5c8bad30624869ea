package kv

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
	// restoring stands in for the format of a folder that is being built.
	restoring = "restoring"
)

func claimFormat(fileSystem vfs.FS, dir string) (err error) {
	marker, version, err := atomicfs.LocateMarker(fileSystem, dir, formatMarker)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, marker.Close()) }()
	if version == "" {
		return marker.Move(formatVersion)
	}
	return checkFormat(version)
}

func checkFormat(version string) error {
	switch version {
	case formatVersion:
		return nil
	case restoring:
		return errors.New("a restore or a repair into it did not finish: empty it, and run that again")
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
