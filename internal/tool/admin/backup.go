package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/cairnmq/cairnmq/internal/base/backup"
)

// Backup writes a copy of the whole broker. A file gets its name only once all of it is checked and on disk.
func (c *Console) Backup(ctx context.Context, path string) error {
	if path == standardStream {
		return c.download(ctx, c.Out)
	}
	if existing, err := os.Stat(path); err == nil && !existing.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file: name one, or - for standard output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return err
	}
	err = c.download(ctx, file)
	size, seekErr := file.Seek(0, io.SeekCurrent)
	err = errors.Join(err, seekErr, file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return c.say("Backed up %s to %s.", humanize.IBytes(uint64(size)), path)
}

func (c *Console) download(ctx context.Context, to io.Writer) error {
	response, err := c.open(ctx, route(http.MethodGet, "backup"))
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	reader, err := backup.NewReader(io.TeeReader(response.Body, to))
	if err != nil {
		return err
	}
	return reader.Each(func(_, _ []byte) error { return nil })
}
