package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/cairnmq/cairnmq/internal/server"
	"github.com/cairnmq/cairnmq/internal/tool/admin"
)

type stoppedFolderFlag struct {
	DataDir string `env:"CAIRNMQ_DATA_DIR" default:"./cairnmq-data" placeholder:"DIR" help:"The folder of a stopped broker, which is only read (default: ${default})."`
}

type checkCommand struct{ stoppedFolderFlag }

func (c *checkCommand) Run(ctx context.Context) (damage error) {
	others, _ := server.ShardFolders(c.DataDir) // the check of the first says what is wrong with the folder
	for _, dir := range append([]string{c.DataDir}, others...) {
		found, err := server.Check(ctx, dir)
		if err != nil {
			return fmt.Errorf("cannot check: %w", err)
		}
		damage = cmp.Or(damage, admin.Printer(os.Stdout).ShowCheck(dir, found))
	}
	return damage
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
	if others, _ := server.ShardFolders(c.DataDir); len(others) > 0 {
		notes = append(notes, "The node has more shards, which are not in the new folder. Repair each by itself: "+strings.Join(others, ", "))
	}
	return admin.Printer(os.Stdout).ShowRepair(c.To, found, notes)
}
