//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// process is the id of one on this machine.
type process int

// memory is resident memory in bytes: now, and the most since the process started.
type memory struct{ resident, peak uint64 }

func (p process) memory() (memory, error) {
	proc, err := procfs.NewProc(int(p))
	if err != nil {
		return memory{}, fmt.Errorf("read the broker's memory: %w", err)
	}
	status, err := proc.NewStatus()
	if err == nil && status.VmRSS == 0 {
		err = errors.New("the broker has died")
	}
	return memory{status.VmRSS, status.VmHWM}, err
}

func (p process) memoryAfter(ctx context.Context, wait time.Duration) (memory, error) {
	if err := sleep(ctx, wait); err != nil {
		return memory{}, err
	}
	return p.memory()
}

// cpuTime reads the process's CPU clock, which counts nanoseconds where /proc counts hundredths of a second.
func (p process) cpuTime() (time.Duration, error) {
	// This is the id that clock_getcpuclockid(3) gives on Linux.
	const schedulerClock = 2
	var used unix.Timespec
	if err := unix.ClockGettime(^int32(p)<<3|schedulerClock, &used); err != nil {
		return 0, fmt.Errorf("read the broker's CPU time: %w", err)
	}
	return time.Duration(used.Nano()), nil
}

// meter reads what some work costs a process. Its start is a bench.Options.Watch.
type meter struct {
	process
	spent time.Duration
	err   error
}

func (m *meter) start() (stop func()) {
	before, err := m.cpuTime()
	return func() {
		after, afterErr := m.cpuTime()
		m.spent, m.err = after-before, errors.Join(m.err, err, afterErr)
	}
}

// microsecondsEach divides the CPU time of the last stretch among so many messages.
func (m *meter) microsecondsEach(messages uint64) float64 {
	return m.spent.Seconds() * 1e6 / float64(messages)
}
