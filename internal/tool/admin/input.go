package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

func readPasswordFile(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	return passwordIn(text)
}

// passwordIn takes away what an editor or echo puts round a password.
func passwordIn(text []byte) (string, error) {
	password := strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	if password == "" || !utf8.ValidString(password) || strings.ContainsAny(password, "\x00\r\n") {
		return "", errors.New("expected a password, on one line of UTF-8")
	}
	return password, nil
}

// newPassword asks twice on a terminal, and otherwise reads standard input.
func (c *Console) newPassword(ctx context.Context) (string, error) {
	in, isFile := c.In.(*os.File)
	if !isFile || !term.IsTerminal(int(in.Fd())) {
		text, err := c.readInput(ctx)
		if err != nil {
			return "", err
		}
		password, err := passwordIn(text)
		if err != nil {
			return "", fmt.Errorf("standard input: %w", err)
		}
		return password, nil
	}
	first, err := c.prompt(ctx, int(in.Fd()), "New password: ")
	if err != nil {
		return "", err
	}
	second, err := c.prompt(ctx, int(in.Fd()), "Once more: ")
	if err != nil {
		return "", err
	}
	if string(first) != string(second) {
		return "", errors.New("the two passwords differ")
	}
	return passwordIn(first)
}

func (c *Console) prompt(ctx context.Context, terminal int, question string) ([]byte, error) {
	state, err := term.GetState(terminal)
	if err != nil {
		return nil, err
	}
	defer func() { _ = term.Restore(terminal, state) }() // an interrupt would leave the echo off
	defer c.note("")
	_, _ = io.WriteString(c.Err, question)
	return interruptible(ctx, func() ([]byte, error) { return term.ReadPassword(terminal) })
}

func (c *Console) readInput(ctx context.Context) ([]byte, error) {
	return interruptible(ctx, func() ([]byte, error) { return io.ReadAll(c.In) })
}

// interruptible abandons a read when ctx ends, as the process is about to.
func interruptible(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
