package main

import (
	"context"
	"fmt"
	"os"

	"github.com/cairnmq/cairnmq/internal/server"
	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type stoppedFolderFlag struct {
	DataDir string `env:"CAIRNMQ_DATA_DIR" default:"./cairnmq-data" placeholder:"DIR" help:"The folder of a stopped broker, which is only read (default: ${default})."`
}

type checkCommand struct{ stoppedFolderFlag }

func (c *checkCommand) Run(ctx context.Context) error {
	found, err := server.Check(ctx, c.DataDir)
	if err != nil {
		return fmt.Errorf("cannot check: %w", err)
	}
	return admin.Printer(os.Stdout).ShowCheck(c.DataDir, found)
}

type repairCommand struct {
	stoppedFolderFlag
	To string `required:"" placeholder:"DIR" help:"Folder to make, which must be new or empty."`
}

func (c *repairCommand) Run(ctx context.Context) error {
	found, notes, err := server.Repair(ctx, c.DataDir, c.To)
	if err != nil {
		return fmt.Errorf("cannot repair: %w", err)
	}
	return admin.Printer(os.Stdout).ShowRepair(c.To, found, notes)
}
