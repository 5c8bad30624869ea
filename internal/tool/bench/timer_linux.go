package bench

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// exactTimer sleeps to within microseconds, where the runtime's timers wake an
// idle process up to a millisecond late. It is a timerfd, which the runtime
// polls as it does a socket, so a sleeper neither spins nor holds a thread.
type exactTimer struct {
	fd          int
	file        *os.File
	expirations [8]byte
}

func newExactTimer() (*exactTimer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &exactTimer{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

// sleep needs a positive duration, because zero disarms the timer.
func (t *exactTimer) sleep(d time.Duration) error {
	setting := unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}
	if err := unix.TimerfdSettime(t.fd, 0, &setting, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	_, err := t.file.Read(t.expirations[:])
	return err
}

func (t *exactTimer) close() { _ = t.file.Close() }
