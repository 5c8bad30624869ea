package kv

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/base/backup"
)

const checkpointTableSize = 16 << 20

// SendCheckpoint writes the replica as it is at one position, in the format of a backup. It holds nobody up.
func (r *Replica) SendCheckpoint(w io.Writer) error { return r.writeRecords(w, nil) }

// Checkpoint is another replica's content, in tables beside this one's. A Replica has one at a time.
type Checkpoint struct {
	Position
	replica *Replica
	format  Format
	paths   []string
	table   *sstable.Writer
	size    int // of that table
}

func (r *Replica) stagingDir() string { return r.fs.PathJoin(r.dir, "incoming") }

// ReceiveCheckpoint reads what SendCheckpoint wrote. The caller discards it, whether or not it was installed.
func (r *Replica) ReceiveCheckpoint(from io.Reader) (*Checkpoint, error) {
	reader, err := backup.NewReader(from)
	if err != nil {
		return nil, err
	}
	format, err := r.layout.parseFormat("the leader", reader.Format)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{replica: r, format: format}
	err = r.fs.MkdirAll(r.stagingDir(), 0o700)
	if err == nil {
		err = reader.Each(c.add)
	}
	err = errors.Join(err, c.closeTable())
	if err != nil {
		return nil, errors.Join(err, c.Discard())
	}
	return c, nil
}

func (c *Checkpoint) add(key, value []byte) error {
	if key[0] == kindPosition {
		if err := c.read(key, value); err != nil {
			return err
		}
	}
	if r := c.replica; c.table == nil {
		path := r.fs.PathJoin(r.stagingDir(), fmt.Sprint(len(c.paths), ".sst"))
		file, err := r.fs.Create(path, vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		c.paths, c.size = append(c.paths, path), 0
		c.table = sstable.NewWriter(objstorageprovider.NewFileWritable(file),
			sstable.WriterOptions{TableFormat: r.pebble.TableFormat(), BlockSize: blockSize, Compression: sstable.NoCompression})
	}
	err := c.table.Set(key, value)
	// The position changes with every commit, and so is kept out of the tables of messages.
	c.size += len(key) + len(value)
	if err == nil && (c.size >= checkpointTableSize || key[0] == kindPosition) {
		return c.closeTable()
	}
	return err
}

func (c *Checkpoint) closeTable() (err error) {
	if c.table != nil {
		err, c.table = c.table.Close(), nil
	}
	return err
}

// Install puts the checkpoint in place of all that the replica has, in one step that outlasts a crash.
func (c *Checkpoint) Install() (err error) {
	defer catchFatal(&err)
	// Pebble would otherwise queue the tables behind its memory, and count on a log that a replica has not.
	if err := c.replica.Flush(); err != nil {
		return err
	}
	if err := c.replica.raiseFormat(c.format); err != nil {
		return err
	}
	_, err = c.replica.pebble.IngestAndExcise(context.Background(), c.paths, nil, nil, pebble.KeyRange{Start: []byte{0}, End: []byte{0xff}})
	return err
}

// Discard removes what is left of the checkpoint's files.
func (c *Checkpoint) Discard() error { return c.replica.fs.RemoveAll(c.replica.stagingDir()) }
