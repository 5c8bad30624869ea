//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// startPatience is how long another project's server has to start.
const startPatience = time.Minute

func repositoryRoot(ctx context.Context) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/cairnmq/cairnmq").Output()
	if err != nil {
		return "", fmt.Errorf("this must be run in the repository: %w", err)
	}
	return strings.TrimSpace(string(root)), nil
}

// buildIn builds a package in one of the repository's modules, and returns the path of the program.
func (l *launcher) buildIn(ctx context.Context, module, pkg, name string) (string, error) {
	root, err := repositoryRoot(ctx)
	if err != nil {
		return "", err
	}
	program, err := l.tempPath(name)
	if err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", program, pkg)
	build.Dir = filepath.Join(root, module)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	return program, nil
}

// freeAddress is for a server that tells a port which it has chosen only in its log.
func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
