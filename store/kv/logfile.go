package kv

import (
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"
)

const (
	zeroAhead = 512 << 10
	// Linux may cache one write as one unit, all of which each later sync then goes through and counts as written.
	zeroStep = 16 << 10
	// Past this many bytes between two syncs, zeroing ahead costs more than it saves.
	smallSync = 64 << 10
)

var zeros [zeroAhead]byte

// zeroingFS writes zeros ahead of the end of Pebble's write-ahead logs. A sync
// that grows a file must also commit the file system's journal, which takes
// twice as long as one that overwrites. Pebble reads zeros as the end of a log.
// It also marks how much of each log is synced.
type zeroingFS struct {
	vfs.FS
	log   zerolog.Logger
	marks *syncMarks
}

func isLog(name string) bool { return strings.HasSuffix(name, ".log") }

// report logs an error of the write-ahead log. One that comes as a log ends or
// begins makes Pebble end the process, with a panic that does not name the cause.
// The level is fatal, since only such a line is written out before the call returns.
func (fs zeroingFS) report(err error) error {
	if err != nil {
		fs.log.WithLevel(zerolog.FatalLevel).Err(err).Msg("cannot write the write-ahead log")
	}
	return err
}

func (fs zeroingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if !isLog(name) {
		return file, err
	}
	if err != nil {
		return nil, fs.report(err)
	}
	return &logFile{File: file, fs: fs, number: fileNumber(fs.PathBase(name))}, nil
}

func (fs zeroingFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	info, err := fs.Stat(oldName)
	if err != nil {
		return nil, fs.report(err)
	}
	file, err := fs.FS.ReuseForWrite(oldName, newName, category)
	if err != nil {
		return nil, fs.report(err)
	}
	return &logFile{File: file, fs: fs, number: fileNumber(fs.PathBase(newName)), size: info.Size()}, nil
}

func (fs zeroingFS) Unwrap() vfs.FS { return fs.FS }

type logFile struct {
	vfs.File
	fs              zeroingFS
	number          uint64
	written, synced int64 // offsets in the log
	size            int64 // of the file, with its zeros or its earlier content
}

func (f *logFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.written += int64(n)
	return n, f.fs.report(err)
}

// writeUnchanged is for bytes that others still read. A vfs.File may change those that it is given to Write.
func (f *logFile) writeUnchanged(p []byte) error {
	n, err := f.WriteAt(p, f.written)
	f.written += int64(n)
	return err
}

func (f *logFile) SyncData() error {
	if f.written > f.size && f.written-f.synced < smallSync {
		// A log that has only begun may be about to end, so it gets fewer.
		for f.size = f.written; f.size < f.written+min(f.written, zeroAhead); f.size += zeroStep {
			if _, err := f.WriteAt(zeros[:zeroStep], f.size); err != nil {
				return f.fs.report(err)
			}
		}
	}
	if err := f.File.SyncData(); err != nil {
		return f.fs.report(err)
	}
	f.synced = f.written
	f.fs.marks.note(f.number, f.synced)
	return nil
}
