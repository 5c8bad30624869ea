package store

import (
	"errors"
	"fmt"
	"sync"
)

// halter records that something has stopped for good, and the first reason.
type halter struct {
	folder   string
	halted   chan struct{}
	haltOnce sync.Once
	haltErr  error
}

func newHalter(folder string) *halter { return &halter{folder: folder, halted: make(chan struct{})} }

// Fail stops the store for good: nothing is committed or confirmed afterwards.
func (h *halter) Fail(cause error) { h.halt(fmt.Errorf("the store in %s failed: %w", h.folder, cause)) }

// Halted is closed when the store has failed or was closed.
func (h *halter) Halted() <-chan struct{} { return h.halted }

// Err returns why the store has halted, or nil.
func (h *halter) Err() error {
	select {
	case <-h.halted:
		return h.haltErr
	default:
		return nil
	}
}

// failure is Err, for which being closed does not count.
func (h *halter) failure() error {
	if err := h.Err(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}

func (h *halter) halt(cause error) {
	h.haltOnce.Do(func() {
		h.haltErr = cause
		close(h.halted)
	})
}
