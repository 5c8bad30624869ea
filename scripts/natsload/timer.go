//go:build linux

package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// exactTimer is a timerfd, as "cairnmq bench" uses. Go's own timers may wake a millisecond late, which would count against the server.
type exactTimer struct {
	fd   int
	file *os.File
}

func newExactTimer() (exactTimer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	return exactTimer{fd, os.NewFile(uintptr(fd), "timerfd")}, err
}

func (t exactTimer) sleepUntil(due time.Time) error {
	wait := time.Until(due)
	if wait <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(wait.Nanoseconds())}, nil); err != nil {
		return err
	}
	_, err := t.file.Read(make([]byte, 8))
	return err
}

func (t exactTimer) close() { _ = t.file.Close() }
