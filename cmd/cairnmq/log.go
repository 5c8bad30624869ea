package main

import (
	"bytes"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"
)

const (
	// logBufferSize is room for several thousand lines.
	logBufferSize = 1 << 20
	// logFlushTimeout is how long a process that is ending waits for the log's reader.
	logFlushTimeout = 2 * time.Second
)

// stderr is standard error for everything that must not wait for its reader.
var stderr = &logBuffer{
	out: os.Stderr, limit: logBufferSize, flushTimeout: logFlushTimeout,
	forPeople: term.IsTerminal(int(os.Stderr.Fd())),
}

// newLogger writes to standard error: for people on a terminal, else as JSON
// lines. Clients' text goes in fields, never in the message, since both forms
// escape only the fields.
func newLogger(level string) (zerolog.Logger, error) {
	parsed, err := zerolog.ParseLevel(level)
	if err != nil {
		return zerolog.Logger{}, err
	}
	return stderr.logger().Level(parsed), nil
}

// logBuffer stands between the broker and whoever reads its log.
//
// Standard error is often a pipe, and a write to a full pipe waits. A goroutine
// that logs may hold a lock that every client needs, so a log collector that hangs
// would hang the broker. Here a write only adds its line to a list, which another
// goroutine writes out. When the list is full the line is dropped and counted, and
// the log says how many are missing as soon as it moves again.
type logBuffer struct {
	out          io.Writer
	limit        int
	flushTimeout time.Duration
	forPeople    bool

	dropped atomic.Int64

	mu    sync.Mutex
	lines [][]byte
	// size counts the lines that are being written too.
	size       int
	unreported int64
	// drained is closed when all has been written. It is nil while no goroutine writes.
	drained chan struct{}
}

func (b *logBuffer) logger() zerolog.Logger {
	return zerolog.New(flushOnPanic{b.formatted(b), b}).With().Timestamp().Logger()
}

func (b *logBuffer) formatted(out io.Writer) io.Writer {
	if b.forPeople {
		return zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly}
	}
	return out
}

// Write never waits, and never fails.
func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size >= b.limit {
		b.unreported++
		b.dropped.Add(1)
		return len(line), nil
	}
	b.lines = append(b.lines, bytes.Clone(line))
	b.size += len(line)
	if b.drained == nil {
		b.drained = make(chan struct{})
		go b.drain()
	}
	return len(line), nil
}

func (b *logBuffer) drain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.lines) > 0 || b.unreported > 0 {
		lines, size, missing := b.lines, b.size, b.unreported
		b.lines, b.unreported = nil, 0
		b.mu.Unlock()
		for _, line := range lines {
			_, _ = b.out.Write(line) // there is nowhere else to report a failure
		}
		if missing > 0 {
			direct := zerolog.New(b.formatted(b.out))
			direct.Error().Timestamp().Int64("lines", missing).Msg("log lines were dropped, because standard error was not read fast enough")
		}
		b.mu.Lock()
		b.size -= size
	}
	close(b.drained)
	b.drained = nil
}

// flush waits until all has been written, or flushTimeout has passed.
func (b *logBuffer) flush() {
	b.mu.Lock()
	drained := b.drained
	b.mu.Unlock()
	if drained == nil {
		return
	}
	select {
	case <-drained:
	case <-time.After(b.flushTimeout):
	}
}

// flushOnPanic writes the log out when a line says that the process is about to end.
type flushOnPanic struct {
	io.Writer
	buffer *logBuffer
}

func (w flushOnPanic) WriteLevel(level zerolog.Level, line []byte) (int, error) {
	if level == zerolog.FatalLevel || level == zerolog.PanicLevel {
		w.buffer.flush() // so that there is room for this line
		defer w.buffer.flush()
	}
	return w.Write(line)
}
