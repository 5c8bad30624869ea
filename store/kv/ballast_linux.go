package kv

import (
	"io/fs"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// reserveSpace leaves the file's length at 0, so that an archive of the folder need not carry it.
func reserveSpace(file vfs.File, size int64) error { return file.Preallocate(0, size) }

func spaceTakenBy(file fs.FileInfo) int64 {
	if stat, ok := file.Sys().(*syscall.Stat_t); ok {
		return stat.Blocks * 512
	}
	return file.Size()
}
