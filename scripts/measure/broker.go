//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

// broker is a broker process, which may be killed and started again on the same data.
type broker struct {
	binary, dataDir string
	flags           []string
	// vhost is that of its AMQP clients. Empty means /.
	vhost string

	cmd *exec.Cmd // nil while it is not running
	process
	amqp, mqtt                            bench.Broker
	amqpAddress, mqttAddress, httpAddress string
	// earlierPeak is the most resident memory that it had before it was last killed.
	earlierPeak uint64
	// logReading is held to keep the log from being read.
	logReading sync.Mutex
}

// use starts the broker for a measurement, and removes it and its data afterwards.
func (b *broker) use(ctx context.Context, measure measurement) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer b.remove()
	if err := b.start(); err != nil {
		return err
	}
	return measure(ctx, b)
}

// start returns once the broker listens. It gets new ports each time.
func (b *broker) start() error {
	const anyPort = "127.0.0.1:0"
	cmd := exec.Command(b.binary, "serve", "--data-dir", b.dataDir, "--amqp", anyPort, "--http", anyPort, "--mqtt", anyPort)
	cmd.Args = append(cmd.Args, b.flags...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	log, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	b.cmd, b.process = cmd, process(cmd.Process.Pid)
	if err := b.readAddresses(log); err != nil {
		return err
	}
	go b.discardLog(log)
	var amqpErr, mqttErr error
	b.amqp, amqpErr = bench.ParseURL(b.amqpURL())
	b.mqtt, mqttErr = bench.ParseURL("mqtt://" + b.mqttAddress)
	return errors.Join(amqpErr, mqttErr)
}

func (b *broker) amqpURL() string { return "amqp://guest:guest@" + b.amqpAddress + "/" + b.vhost }

func (b *broker) readAddresses(log io.Reader) error {
	var last string
	for lines := bufio.NewScanner(log); lines.Scan(); last = lines.Text() {
		var entry struct{ Protocol, Address, Message string }
		_ = json.Unmarshal(lines.Bytes(), &entry) // any other line leaves it empty
		switch entry.Message + " " + entry.Protocol {
		case "listening amqp":
			b.amqpAddress = entry.Address
		case "listening mqtt":
			b.mqttAddress = entry.Address
		case "listening http":
			b.httpAddress = entry.Address
		case "started ":
			return nil
		}
	}
	return fmt.Errorf("the broker ended before it listened: %s", last)
}

// discardLog keeps the pipe from filling, except while logReading is held.
func (b *broker) discardLog(log io.Reader) {
	buffer := make([]byte, 4<<10)
	for {
		_, err := log.Read(buffer)
		if err != nil {
			return
		}
		b.logReading.Lock()
		b.logReading.Unlock() //nolint:staticcheck // it only waits for the holder
	}
}

// kill is kill -9.
func (b *broker) kill() {
	if b.cmd == nil {
		return
	}
	b.earlierPeak, _ = b.peak() // a broker that has died has no figure to add
	_ = b.cmd.Process.Kill()
	_ = b.cmd.Wait()
	b.cmd = nil
}

func (b *broker) restart() error {
	b.kill()
	return b.start()
}

func (b *broker) remove() {
	b.kill()
	_ = os.RemoveAll(b.dataDir)
}

// peak returns the most resident memory that the broker has had, across restarts.
func (b *broker) peak() (uint64, error) {
	m, err := b.memory()
	return max(m.peak, b.earlierPeak), err
}

// diskUsage is the data folder's size in KiB, with and without the space that Pebble reserves ahead.
type diskUsage struct{ allocated, written float64 }

func (b *broker) diskUsage(ctx context.Context) (usage diskUsage, err error) {
	for option, size := range map[string]*float64{"--": &usage.allocated, "--apparent-size": &usage.written} {
		output, err := exec.CommandContext(ctx, "du", "-sk", option, b.dataDir).Output()
		// It fails, but still gives a total, if a file is deleted as it looks.
		if _, noTotal := fmt.Sscan(string(output), size); noTotal != nil {
			return usage, errors.Join(err, noTotal)
		}
	}
	return usage, nil
}
