package kv

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// manifestFS syncs the folder as soon as a manifest is created in it. Pebble does
// so only after it has also created the marker that names the manifest, and a power
// cut between may keep the marker alone, which leaves a folder that cannot be opened.
// It also marks how much of a manifest is synced.
type manifestFS struct {
	vfs.FS
	marks *syncMarks
}

func (fs manifestFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || !isManifest(fs.PathBase(name)) {
		return file, err
	}
	if err := syncFolder(fs, fs.PathDir(name)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &manifestFile{File: file, marks: fs.marks, number: fileNumber(fs.PathBase(name))}, nil
}

func (fs manifestFS) Unwrap() vfs.FS { return fs.FS }

func syncFolder(fs vfs.FS, dir string) error {
	folder, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

type manifestFile struct {
	vfs.File
	marks   *syncMarks
	number  uint64
	written int64
}

func (f *manifestFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.written += int64(n)
	return n, err
}

func (f *manifestFile) Sync() error {
	err := f.File.Sync()
	if err == nil {
		f.marks.note(f.number|manifestBit, f.written)
	}
	return err
}
