package kv

import (
	"errors"
	"fmt"
	"sync"
)

// ErrClosed is the Err of what was closed before anything failed.
var ErrClosed = errors.New("the store is closed")

// Halter records that the use of a folder has stopped for good, and the first reason.
type Halter struct {
	folder   string
	halted   chan struct{}
	haltOnce sync.Once
	haltErr  error
}

// NewHalter returns one that has not halted. Its errors name the folder.
func NewHalter(folder string) *Halter { return &Halter{folder: folder, halted: make(chan struct{})} }

// Fail stops the store for good: nothing is committed or confirmed afterwards.
func (h *Halter) Fail(cause error) { h.halt(fmt.Errorf("the store in %s failed: %w", h.folder, cause)) }

// MarkClosed halts with ErrClosed.
func (h *Halter) MarkClosed() { h.halt(ErrClosed) }

// Halted is closed when the store has failed or was closed.
func (h *Halter) Halted() <-chan struct{} { return h.halted }

// Err returns why the store has halted, or nil.
func (h *Halter) Err() error {
	select {
	case <-h.halted:
		return h.haltErr
	default:
		return nil
	}
}

// Failure is Err, for which being closed does not count.
func (h *Halter) Failure() error {
	if err := h.Err(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}

func (h *Halter) halt(cause error) {
	h.haltOnce.Do(func() {
		h.haltErr = cause
		close(h.halted)
	})
}
