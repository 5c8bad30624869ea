package store

import (
	"fmt"
	"io"

	"github.com/cairnmq/cairnmq/internal/base/backup"
)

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
	reader, err := backup.NewReader(from)
	if err != nil {
		return err
	} else if reader.Format != formatVersion {
		return fmt.Errorf("the backup has format %.20q, and this CairnMQ reads format %s: use a newer release", reader.Format, formatVersion)
	}
	return buildFolder(options, func(b *builder) error { return reader.Each(b.put) })
}
