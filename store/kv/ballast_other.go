//go:build !linux

package kv

import (
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble's Preallocate does nothing here.
func reserveSpace(file vfs.File, size int64) (err error) {
	for ; size > 0 && err == nil; size -= zeroAhead {
		_, err = file.Write(zeros[:])
	}
	return err
}

func spaceTakenBy(file fs.FileInfo) int64 { return file.Size() }
