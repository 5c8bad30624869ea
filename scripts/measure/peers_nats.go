//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
)

// nats starts a new server of NATS for each run, and the load of scripts/natsload against it.
type nats struct {
	*launcher
	server, load string
}

func natsContenders(ctx context.Context, l *launcher) ([]contender, error) {
	server, serverErr := l.buildIn(ctx, "scripts/natsload", "github.com/nats-io/nats-server/v2", "nats-server")
	load, loadErr := l.buildIn(ctx, "scripts/natsload", ".", "natsload")
	n := nats{l, server, load}
	syncing := func(ctx context.Context, scenario string) (float64, error) {
		return n.run(ctx, scenario, "sync_interval: always")
	}
	return []contender{{"JetStream, syncing", syncing}, {"JetStream, not syncing", n.withoutSync}}, errors.Join(serverErr, loadErr)
}

// withoutSync gives the better of a stream's two modes of persistence.
func (n nats) withoutSync(ctx context.Context, scenario string) (float64, error) {
	usual, usualErr := n.run(ctx, scenario, "")
	async, err := n.run(ctx, scenario, "", "-async")
	if scenario == "latency" {
		return min(usual, async), errors.Join(usualErr, err)
	}
	return max(usual, async), errors.Join(usualErr, err)
}

func (n nats) run(ctx context.Context, scenario, setting string, flags ...string) (float64, error) {
	if scenario == "transient" || scenario == "topic" {
		return 0, errCannotDo // NATS has messages that are not stored, but not in a queue.
	}
	address, stop, err := n.start(ctx, setting)
	if err != nil {
		return 0, err
	}
	defer stop()
	flags = append(flags, "-url", address, "-scenario", scenario, "-duration", peerOptions.Duration.String(), "-messages", fmt.Sprint(peerOptions.Messages))
	load := exec.CommandContext(ctx, n.load, flags...)
	var complaint bytes.Buffer
	load.Stderr = &complaint
	output, err := load.Output()
	if err != nil {
		return 0, fmt.Errorf("%w: %s", err, &complaint)
	}
	var result struct{ Rate, P99 float64 }
	err = json.Unmarshal(output, &result)
	if scenario == "latency" {
		return result.P99, err
	}
	return result.Rate, err
}

func (n nats) start(ctx context.Context, setting string) (address string, stop func(), _ error) {
	address, addressErr := freeAddress()
	dir, err := n.tempPath("nats")
	if err := errors.Join(addressErr, err); err != nil {
		return "", nil, err
	}
	config := fmt.Sprintf("listen: %q\njetstream {\nstore_dir: %q\n%s\n}\n", address, dir, setting)
	if err := os.WriteFile(dir+".conf", []byte(config), 0o600); err != nil {
		return "", nil, err
	}
	server := exec.Command(n.server, "--config", dir+".conf")
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		_ = os.RemoveAll(dir)
	}
	starting, cancel := context.WithTimeoutCause(ctx, startPatience, errors.New("nats-server did not listen"))
	defer cancel()
	err = await(starting, func() (bool, error) {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil, nil
	})
	if err != nil {
		stop()
	}
	return address, stop, err
}
