package store

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/backup"
)

// restoring stands in for a folder's format until all of a backup is in it.
const restoring = "restoring"

// Backup writes the store as it is after a commit of all that has been done so far. It holds nobody up.
func (s *Store) Backup(w io.Writer) error {
	if err := s.Sync(); err != nil {
		return err
	}
	// One iterator sees one state, and a commit is one batch. A replica's position is left out, so any backup restores to a single node.
	return backup.Write(w, formatVersion, func(visit backup.Visitor) error { return s.scan([]byte{kindPosition + 1}, nil, visit) })
}

// Restore makes a store from a backup, in a folder that is new or empty. If it fails, the folder is left empty.
func Restore(options Options, from io.Reader) error {
	if options.FS == nil {
		options.FS = vfs.Default
	}
	fs, dir := options.FS, options.Dir
	reader, err := backup.NewReader(from)
	if err != nil {
		return err
	} else if reader.Format != formatVersion {
		return fmt.Errorf("the backup has format %.20q, and this CairnMQ reads format %s: use a newer release", reader.Format, formatVersion)
	}
	if err := fs.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if names, err := listOwn(fs, dir); err != nil {
		return err
	} else if len(names) > 0 {
		return fmt.Errorf("data folder %s is not empty: restore into a new one", dir)
	}
	d := newDisk(options)
	if d.lock, err = pebble.LockDirectory(dir, fs); err != nil {
		return fmt.Errorf("data folder %s: %w", dir, err)
	}
	if err = errors.Join(d.fill(options, reader), d.release()); err == nil {
		return setFormat(fs, dir, formatVersion)
	}
	names, listErr := listOwn(fs, dir)
	for _, name := range names {
		listErr = errors.Join(listErr, fs.RemoveAll(fs.PathJoin(dir, name)))
	}
	return errors.Join(err, listErr)
}

// listOwn leaves out what a file system has by itself, in a folder that is its root.
func listOwn(fs vfs.FS, dir string) ([]string, error) {
	names, err := fs.List(dir)
	return slices.DeleteFunc(names, func(name string) bool { return name == "lost+found" }), err
}

func (d *disk) fill(options Options, reader *backup.Reader) (err error) {
	defer catchFatal(&err)
	if err := setFormat(d.fs, d.dir, restoring); err != nil {
		return err
	}
	if d.db, err = pebble.Open(d.dir, d.pebbleOptions(options)); err != nil {
		return err
	}
	batch := d.db.NewBatch()
	err = reader.Each(func(key, value []byte) error {
		if err := batch.Set(key, value, nil); err != nil || batch.Len() < eagerBytes {
			return err
		}
		defer batch.Reset()
		return batch.Commit(pebble.NoSync)
	})
	if err == nil {
		err = batch.Commit(pebble.Sync)
	}
	return errors.Join(err, batch.Close())
}
