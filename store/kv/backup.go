package kv

import (
	"cmp"
	"io"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cairnmq/cairnmq/internal/base/backup"
)

// Backup writes the folder as it is now. It holds nobody up.
func (d *DB) Backup(w io.Writer) error {
	// A replica's position is left out, so any backup restores to a single node.
	return d.writeRecords(w, []byte{kindPosition + 1})
}

// writeRecords writes those from a key on, as of one commit: an iterator sees one state, and a commit is one batch.
func (d *DB) writeRecords(w io.Writer, from []byte) error {
	iterator, err := d.pebble.NewIter(&pebble.IterOptions{LowerBound: from})
	if err != nil {
		return err
	}
	// A cluster's format may be raised at any moment. Only one that is read after the iterator was made covers all that it sees.
	err = backup.Write(w, d.Format().String(), func(visit backup.Visitor) error {
		// An iterator that fails looks like one that has ended, and the checksum must not follow then.
		return cmp.Or(visitAll(iterator, (*pebble.Iterator).First, (*pebble.Iterator).Next, visit), iterator.Error())
	})
	return cmp.Or(err, iterator.Close())
}

// Restore makes a folder of a backup's format from it, in one that is new or empty. If it fails, the folder is left empty.
func Restore(options Options, from io.Reader) error {
	reader, err := backup.NewReader(from)
	if err != nil {
		return err
	}
	format, err := options.Layout.parseFormat("the backup", reader.Format)
	if err != nil {
		return err
	}
	return Build(options, format, func(b *Builder) error { return reader.Each(b.Put) })
}
