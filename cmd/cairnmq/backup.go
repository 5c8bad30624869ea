package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/cairnmq/cairnmq/internal/server"
)

type backupCommand struct {
	brokerFlags
	File string `arg:"" help:"File to write, or - for standard output."`
}

func (c *backupCommand) Run(ctx context.Context) error {
	console, err := c.console("")
	if err != nil {
		return err
	}
	return console.Backup(ctx, c.File)
}

type restoreCommand struct {
	File    string `arg:"" help:"File that backup wrote, or - for standard input."`
	DataDir string `env:"CAIRNMQ_DATA_DIR" default:"./cairnmq-data" placeholder:"DIR" help:"Folder to make, which must be new or empty (default: ${default})."`
}

func (c *restoreCommand) Run(ctx context.Context) (err error) {
	var file io.ReadCloser = os.Stdin
	if c.File != "-" {
		file, err = os.Open(c.File)
		if err != nil {
			return err
		}
	}
	// Closing it fails the next read, and so lets an interrupted restore clear up.
	context.AfterFunc(ctx, func() { _ = file.Close() })
	if err := server.Restore(c.DataDir, file); err != nil {
		return fmt.Errorf("cannot restore %s: %w", c.File, err)
	}
	_, err = fmt.Printf("Restored into %s.\n", c.DataDir)
	return err
}
