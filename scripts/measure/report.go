//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// reportCommand makes the figures of docs/performance.md again. The page says how: each block of
// figures follows a comment with the arguments of this program that print them.
//
//	<!-- measure backlog 1000000 -->
//	...
//	<!-- end -->
//
// A block of the README that begins "<!-- rows -->" repeats some rows of the page's first table.
type reportCommand struct {
	Commands []string `arg:"" optional:"" help:"Make only the blocks whose arguments begin with one of these."`
}

var (
	measuredBlock = regexp.MustCompile(`(?s)<!-- measure ([^\n]*) -->\n(.*?)<!-- end -->`)
	repeatedBlock = regexp.MustCompile(`(?s)<!-- rows -->\n(.*?)<!-- end -->`)
)

func (c *reportCommand) Run(ctx context.Context, l *launcher) error {
	root, err := repositoryRoot(ctx)
	if err != nil {
		return err
	}
	pagePath := filepath.Join(root, "docs", "performance.md")
	page, err := os.ReadFile(pagePath)
	if err != nil {
		return err
	}
	commands, err := c.commandsIn(string(page))
	if err != nil {
		return err
	}
	if err := l.build(ctx); err != nil {
		return err
	}
	var failures error
	for _, command := range commands {
		output, err := runSelf(ctx, root, l.binary, command)
		if err == nil {
			err = rewrite(pagePath, func(page string) string { return replaceBlock(page, command, asMarkdown(output)) })
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", command, err))
		}
	}
	page, err = os.ReadFile(pagePath)
	return errors.Join(failures, err, rewrite(filepath.Join(root, "README.md"), func(readme string) string { return repeatRows(readme, string(page)) }))
}

// commandsIn refuses at once a command that needs a variable which is not set, since the others may take an hour.
func (c *reportCommand) commandsIn(page string) (commands []string, err error) {
	for _, block := range measuredBlock.FindAllStringSubmatch(page, -1) {
		command := block[1]
		if len(c.Commands) > 0 && !slices.ContainsFunc(c.Commands, func(start string) bool { return strings.HasPrefix(command, start) }) {
			continue
		}
		commands = append(commands, command)
		os.Expand(command, func(name string) string {
			if os.Getenv(name) == "" {
				err = errors.Join(err, fmt.Errorf("%q needs the variable %s: docs/performance.md says what it is", command, name))
			}
			return ""
		})
	}
	if len(commands) == 0 {
		return nil, fmt.Errorf("docs/performance.md has no block for %q", c.Commands)
	}
	return commands, err
}

// runSelf returns what this program prints for some arguments. A missed target is a figure like any other.
func runSelf(ctx context.Context, dir, binary, command string) (string, error) {
	self, selfErr := os.Executable()
	binary, err := filepath.Abs(binary)
	if err := errors.Join(selfErr, err); err != nil {
		return "", err
	}
	arguments := []string{"--binary", binary}
	for _, argument := range strings.Fields(command) {
		arguments = append(arguments, os.ExpandEnv(argument))
	}
	fmt.Fprintln(os.Stderr, "measure", command)
	cmd := exec.CommandContext(ctx, self, arguments...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it removes its folders
	output, err := cmd.Output()
	fmt.Print(string(output))
	if exit, ended := errors.AsType[*exec.ExitError](err); ended && exit.ExitCode() == missedExitCode {
		err = nil
	}
	return string(output), err
}

func rewrite(path string, change func(string) string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(change(string(content))), 0o644)
}

// asMarkdown keeps the rows of tables, and makes a list of the other lines.
func asMarkdown(output string) string {
	var text strings.Builder
	inTable := false
	for line := range strings.Lines(output) {
		isRow := strings.HasPrefix(line, "|")
		if text.Len() > 0 && isRow != inTable {
			text.WriteString("\n")
		}
		inTable = isRow
		if !isRow {
			text.WriteString("- ")
		}
		text.WriteString(line)
	}
	return text.String()
}

func replaceBlock(page, command, figures string) string {
	opening := "<!-- measure " + command + " -->\n"
	return measuredBlock.ReplaceAllStringFunc(page, func(block string) string {
		if !strings.HasPrefix(block, opening) {
			return block
		}
		return opening + "\n" + figures + "\n<!-- end -->"
	})
}

// repeatRows replaces each row in the README's block by the page's first that begins with the same cell.
func repeatRows(readme, page string) string {
	return repeatedBlock.ReplaceAllStringFunc(readme, func(block string) string {
		var repeated strings.Builder
		rows := slices.Collect(strings.Lines(measuredBlock.FindString(page)))
		for line := range strings.Lines(block) {
			if cells := strings.SplitAfter(line, "|"); len(cells) > 2 {
				if i := slices.IndexFunc(rows, func(row string) bool { return strings.HasPrefix(row, cells[0]+cells[1]) }); i >= 0 {
					line = rows[i]
				}
			}
			repeated.WriteString(line)
		}
		return repeated.String()
	})
}
