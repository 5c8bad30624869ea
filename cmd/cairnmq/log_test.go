package main

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// heldWriter is a pipe that is full until it is opened.
type heldWriter struct {
	opened chan struct{}
	text   strings.Builder
}

func (w *heldWriter) Write(p []byte) (int, error) {
	<-w.opened
	return w.text.Write(p)
}

func TestAFullLogDropsLinesAndSaysHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &heldWriter{opened: make(chan struct{})}
		buffer := &logBuffer{out: out, limit: 30, flushTimeout: time.Second}
		for range 10 {
			_, _ = io.WriteString(buffer, "ten bytes\n")
		}
		buffer.flush() // it must give up
		if dropped := buffer.dropped.Load(); dropped != 7 {
			t.Errorf("%d lines were dropped, want 7", dropped)
		}
		close(out.opened)
		buffer.flush()
		_, _ = io.WriteString(buffer, "later\n")
		buffer.flush()
		lines := strings.Split(out.text.String(), "\n")
		if len(lines) != 6 || lines[2] != "ten bytes" || !strings.Contains(lines[3], `"lines":7`) || lines[4] != "later" {
			t.Errorf("the log has %q", lines)
		}
	})
}

func TestTheLogIsWrittenOutBeforeAPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &heldWriter{opened: make(chan struct{})}
		log := (&logBuffer{out: out, limit: 1, flushTimeout: time.Minute}).logger()
		time.AfterFunc(time.Second, func() { close(out.opened) })
		defer func() {
			if text := out.text.String(); recover() == nil || !strings.Contains(text, "first") || !strings.Contains(text, "last") {
				t.Errorf("the log has %q", text)
			}
		}()
		log.Info().Msg("first")
		log.Panic().Msg("last")
	})
}
