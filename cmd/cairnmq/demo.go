package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/server"
	"github.com/cairnmq/cairnmq/internal/server/memory"
	"github.com/cairnmq/cairnmq/internal/tool/demo"
)

const demoMemoryLimit, demoMaxMessageSize = 512 << 20, 16 << 20

const demoWelcome = `A small shop is running on a temporary broker.

  Open     http://%s/
  Log in   guest / guest
  Clients  %s

Ctrl-C stops it and removes its data.
`

type demoCommand struct {
	HTTP string `name:"http" default:"127.0.0.1:0" placeholder:"HOST:PORT" help:"Address for the web UI and the API (default: a free port of 127.0.0.1)."`
	AMQP string `name:"amqp" default:"127.0.0.1:0" placeholder:"HOST:PORT" help:"Address for AMQP 0-9-1 (default: a free port of 127.0.0.1)."`
}

func (c *demoCommand) Run(ctx context.Context) (err error) {
	if c.HTTP == "" || c.AMQP == "" {
		return errors.New("the demo needs both listeners: --http and --amqp cannot be empty")
	}
	log, err := newLogger("error")
	if err != nil {
		return err
	}
	// Closing the terminal must not leave the folder behind either.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	dir, err := os.MkdirTemp("", "cairnmq-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	config := server.Config{
		DataDir: filepath.Join(dir, "data"), DefinitionsFile: filepath.Join(dir, "definitions.json"),
		AMQP: c.AMQP, HTTP: c.HTTP, Version: version(), Log: log,
		MemoryLimit: demoMemoryLimit, MaxMessageSize: demoMaxMessageSize,
	}
	config.DescriptorLimit, err = socket.DescriptorLimit()
	if err != nil {
		return err
	}
	if err := os.WriteFile(config.DefinitionsFile, demo.Definitions, 0o600); err != nil {
		return err
	}
	running, err := server.Start(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, running.Stop()) }()
	go memory.Watch(ctx, running.HeapLimit, running.Alarm(), running.Shares, log)

	url := "amqp://guest:guest@" + running.Address("amqp") + "/"
	shop, err := demo.Open(url)
	if err != nil {
		return err
	}
	defer shop.Close()
	fmt.Printf(demoWelcome, running.Address("http"), url)
	select {
	case <-ctx.Done():
	case <-running.Failed():
	}
	return nil
}
