package store

import (
	"fmt"
	"regexp"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// tracingFS remembers the log, manifest or options file that was opened last.
// Pebble reads those one after another as it starts, and its errors name none of them.
type tracingFS struct {
	vfs.FS
	last atomic.Pointer[string]
}

var readAtStart = regexp.MustCompile(`^(\d+\.log|(MANIFEST|OPTIONS)-\d+)$`)

func (fs *tracingFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	if readAtStart.MatchString(fs.PathBase(name)) {
		fs.last.Store(&name)
	}
	return fs.FS.Open(name, options...)
}

func (fs *tracingFS) Unwrap() vfs.FS { return fs.FS }

func (fs *tracingFS) explain(err error) error {
	if last := fs.last.Load(); last != nil && !vfs.IsNoSpaceError(err) {
		return fmt.Errorf("in or after reading %s: %w", *last, err)
	}
	return err
}

// flushToClose empties the write-ahead log. Damage at the end of that looks like a
// write that a crash cut off, whereas damage in a table is always noticed.
func (d *disk) flushToClose() {
	d.closing.Store(true)
	if err := d.flush(); err != nil {
		d.Fail(err)
	}
}

func (d *disk) flush() (err error) {
	defer catchFatal(&err)
	flushed, err := d.db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case <-d.halted:
		return d.Err()
	}
}
