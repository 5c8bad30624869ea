package kv

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Folder is a plain folder beside the databases, on the same file system. Its changes outlast a crash.
type Folder struct {
	fs  FS
	dir string
}

// FolderAt returns one that need not exist yet, though its parent must. A nil FS is the real one.
func FolderAt(fs FS, dir string) Folder { return Folder{cmp.Or(fs, vfs.Default), dir} }

// Path returns that of something in the folder.
func (f Folder) Path(name string) string { return f.fs.PathJoin(f.dir, name) }

// List returns the names in the folder, in order.
func (f Folder) List() ([]string, error) {
	names, err := f.fs.List(f.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	slices.Sort(names)
	return names, err
}

// WriteFile replaces a small file in one step. It adds a line with a checksum.
func (f Folder) WriteFile(name string, text []byte) error {
	if err := f.fs.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	draft := f.Path(name + ".new")
	file, err := f.fs.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(append(slices.Clip(text), checksumLine(text)...))
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := f.fs.Rename(draft, f.Path(name)); err != nil {
		return err
	}
	return errors.Join(syncFolder(f.fs, f.dir), syncFolder(f.fs, f.fs.PathDir(f.dir)))
}

func checksumLine(text []byte) []byte { return fmt.Appendf(nil, "\n%08x\n", crc32.ChecksumIEEE(text)) }

// ReadFile returns what WriteFile has written, or ErrMalformed if that is damaged.
func (f Folder) ReadFile(name string) ([]byte, error) {
	file, err := f.fs.Open(f.Path(name))
	if err != nil {
		return nil, err
	}
	all, err := io.ReadAll(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	text := all[:max(len(all)-len(checksumLine(nil)), 0)]
	if !bytes.Equal(all[len(text):], checksumLine(text)) {
		return nil, ErrMalformed
	}
	return text, nil
}

// MakeFolder makes an empty one in this one, unless it exists.
func (f Folder) MakeFolder(name string) error {
	return cmp.Or(f.fs.MkdirAll(f.Path(name), 0o700), syncFolder(f.fs, f.dir))
}

// RemoveFolder deletes a folder in this one. A crash leaves all of it, or a rest whose name ends in Removed.
func (f Folder) RemoveFolder(name string) error {
	if !strings.HasSuffix(name, Removed) {
		if err := cmp.Or(f.fs.Rename(f.Path(name), f.Path(name+Removed)), syncFolder(f.fs, f.dir)); err != nil {
			return err
		}
		name += Removed
	}
	return f.fs.RemoveAll(f.Path(name))
}

// Removed ends the name of a folder that RemoveFolder has yet to finish.
const Removed = ".removed"
