package kv

import (
	"fmt"
	"io"

	"github.com/cairnmq/cairnmq/internal/base/backup"
)

// Backup writes the folder as it is now. It holds nobody up.
func (d *DB) Backup(w io.Writer) error {
	// One iterator sees one state, and a commit is one batch. A replica's position is left out, so any backup restores to a single node.
	return backup.Write(w, formatVersion, func(visit backup.Visitor) error { return d.Scan([]byte{kindPosition + 1}, nil, visit) })
}

// Restore makes a folder from a backup, in one that is new or empty. If it fails, the folder is left empty.
func Restore(options Options, from io.Reader) error {
	reader, err := backup.NewReader(from)
	if err != nil {
		return err
	} else if reader.Format != formatVersion {
		return fmt.Errorf("the backup has format %.20q, and this CairnMQ reads format %s: use a newer release", reader.Format, formatVersion)
	}
	return Build(options, func(b *Builder) error { return reader.Each(b.Put) })
}
