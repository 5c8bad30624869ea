//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// settleTime lets flushes, compactions and the garbage collector finish.
const settleTime = 10 * time.Second

// broker is a broker process, which may be killed and started again on the same data.
type broker struct {
	binary, dataDir string
	flags           []string

	cmd *exec.Cmd
	// url is that of AMQP.
	url, httpURL             string
	amqpAddress, mqttAddress string
}

func (b *broker) start(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, b.binary, "serve", "--data-dir", b.dataDir, "--amqp", "127.0.0.1:0", "--http", "127.0.0.1:0", "--mqtt", "127.0.0.1:0")
	cmd.Args = append(cmd.Args, b.flags...)
	log, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	b.cmd = cmd
	var last string
	for lines := bufio.NewScanner(log); lines.Scan(); last = lines.Text() {
		var entry struct{ Protocol, Address, Message string }
		_ = json.Unmarshal(lines.Bytes(), &entry) // any other line leaves it empty
		switch entry.Message + " " + entry.Protocol {
		case "listening amqp":
			b.url, b.amqpAddress = "amqp://guest:guest@"+entry.Address+"/", entry.Address
		case "listening mqtt":
			b.mqttAddress = entry.Address
		case "listening http":
			b.httpURL = "http://" + entry.Address
		case "started ":
			go func() { _, _ = io.Copy(io.Discard, log) }() // a full pipe would stop the broker
			return nil
		}
	}
	return fmt.Errorf("the broker ended before it listened: %s", last)
}

func (b *broker) kill() {
	if b.cmd != nil {
		_ = b.cmd.Process.Kill()
		_ = b.cmd.Wait()
		b.cmd = nil
	}
}

func (b *broker) cpuTime() (time.Duration, error) {
	process, err := procfs.NewProc(b.cmd.Process.Pid)
	if err != nil {
		return 0, err
	}
	stat, err := process.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second)), err
}

func sleep(ctx context.Context, wait time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(wait):
	}
	return context.Cause(ctx)
}

// memory is resident memory in bytes: now, and the most since the process started.
type memory struct{ resident, peak uint64 }

func (b *broker) settledMemory(ctx context.Context) (memory, error) {
	return b.memoryAfter(ctx, settleTime)
}

func (b *broker) memoryAfter(ctx context.Context, wait time.Duration) (m memory, err error) {
	if err := sleep(ctx, wait); err != nil {
		return m, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.cmd.Process.Pid))
	if err != nil {
		return m, err
	}
	for name, figure := range map[string]*uint64{"VmRSS:": &m.resident, "VmHWM:": &m.peak} {
		_, rest, _ := strings.Cut(string(status), name)
		if _, err := fmt.Sscanf(rest, "%d kB", figure); err != nil {
			return m, fmt.Errorf("read the broker's %s %w", name, err)
		}
		*figure *= 1024
	}
	return m, nil
}
