package kv

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"
)

// What an operator can do about damage, in a single node's folder and in that of a cluster's node.
const (
	singleRemedy = `restore a backup, or save what can be read with "cairnmq repair"`
	nodeRemedy   = `empty this node's data folder, and it will join again; or if the other nodes are lost too, save what can be read with "cairnmq repair"`
)

// Damage is something wrong with one file of a data folder.
type Damage struct {
	Path string
	// Problem completes a sentence that begins with the path.
	Problem string
}

func (d Damage) Error() string { return d.Path + " " + d.Problem }

// unreadable returns the problem of a file that is missing, or that the disk fails to give.
// It is empty for any other error, such as a lack of rights, which says nothing about the file.
func unreadable(err error) string {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "is missing"
	case errors.Is(err, syscall.EIO):
		return "cannot be read: " + syscall.EIO.Error()
	default:
		return ""
	}
}

func warnOfDoubt(log zerolog.Logger, doubt *Damage) {
	log.Warn().Err(doubt).Msg("dropping the end of a log: nothing shows that it was confirmed, and a power cut can leave it so")
}

func (d *DB) withRemedy(damage error) error { return fmt.Errorf("%w: %s", damage, d.remedy) }

// explain is for Pebble's refusal to open a folder. Unless the system gave the error, the folder is damaged.
func (d *DB) explain(refusal error, found *survey) error {
	tables, _ := found.listedTables() // the refusal is the error to report
	for _, table := range tables {
		if found.tables[table.file] == "" {
			return d.withRemedy(Damage{found.pathOf(table), "is missing"})
		}
	}
	if errno, ofSystem := errors.AsType[syscall.Errno](refusal); ofSystem && errno != syscall.EIO {
		return refusal
	}
	return d.withRemedy(refusal)
}

// tracingFS remembers the log, manifest or options file that was opened last.
// Pebble reads those one after another as it starts, and its errors name none of them.
type tracingFS struct {
	vfs.FS
	last atomic.Pointer[string]
}

var readAtStart = regexp.MustCompile(`^(\d+\.log|(MANIFEST|OPTIONS)-\d+)$`)

func (t *tracingFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	if readAtStart.MatchString(t.PathBase(name)) {
		t.last.Store(&name)
	}
	return t.FS.Open(name, options...)
}

func (t *tracingFS) Unwrap() vfs.FS { return t.FS }

func (t *tracingFS) explain(err error) error {
	if last := t.last.Load(); last != nil && !vfs.IsNoSpaceError(err) {
		return fmt.Errorf("in or after reading %s: %w", *last, err)
	}
	return err
}
