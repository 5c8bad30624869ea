package harness

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"
	"testing"
)

// Console runs admin commands. Its methods take a command line, which is split at spaces,
// and then further arguments, which are passed whole.
type Console struct {
	T     *testing.T
	Env   []string
	input string
}

func ConsoleAt(t *testing.T, url string) Console {
	return Console{T: t, Env: []string{"CAIRNMQ_API_URL=" + url}}
}

func (b *Broker) Console(t *testing.T) Console {
	return ConsoleAt(t, "http://"+b.Process.Addresses["http"])
}

// Operated starts a broker for the test alone, and returns a console and an AMQP client for it.
func Operated(t *testing.T, flags ...string) (Console, *Client) {
	t.Helper()
	b := Private(t, flags...)
	return b.Console(t), b.Connect(t)
}

func (c Console) With(variables ...string) Console {
	c.Env = append(variables, c.Env...)
	return c
}

func (c Console) As(user, password string) Console {
	return c.With("CAIRNMQ_USER="+user, "CAIRNMQ_PASSWORD="+password)
}

func (c Console) Reading(input string) Console {
	c.input = input
	return c
}

func (c Console) Try(line string, more ...string) (stdout, stderr string, err error) {
	c.T.Helper()
	Must(c.T, ErrOf(executable())) // the build is not on the command's time
	ctx, cancel := context.WithTimeout(c.T.Context(), Patience)
	defer cancel()
	cmd, err := Command(ctx, append(strings.Fields(line), more...), c.Env...)
	Must(c.T, err)
	var out, complaints strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.input), &out, &complaints
	err = cmd.Run()
	if ctx.Err() != nil || crashReport.MatchString(complaints.String()) {
		c.T.Fatalf("cairnmq %s did not end in good order: %v\n%s", line, err, &complaints)
	}
	return out.String(), complaints.String(), err
}

func (c Console) Run(line string, more ...string) string {
	c.T.Helper()
	stdout, stderr, err := c.Try(line, more...)
	if err != nil {
		c.T.Fatalf("cairnmq %s: %v\n%s", line, err, stderr)
	}
	return stdout
}

func (c Console) WantFailure(mention, line string, more ...string) {
	c.T.Helper()
	if _, stderr, err := c.Try(line, more...); err == nil || !strings.Contains(stderr, mention) {
		c.T.Fatalf("cairnmq %s: %v with %q, want a failure that mentions %q", line, err, stderr, mention)
	}
}

var spaces = regexp.MustCompile(" +")

// WantShown looks for some text in the output, whatever the width of its columns.
func (c Console) WantShown(want, line string, more ...string) {
	c.T.Helper()
	if output := c.Run(line, more...); !strings.Contains(spaces.ReplaceAllString(output, " "), want) {
		c.T.Fatalf("cairnmq %s shows no %q:\n%s", line, want, output)
	}
}

// Column returns one field of each object that a command lists with --json.
func (c Console) Column(field, line string, more ...string) (values []string) {
	c.T.Helper()
	var items []map[string]any
	Must(c.T, json.Unmarshal([]byte(c.Run(line, append(more, "--json")...)), &items))
	for _, item := range items {
		value, _ := item[field].(string)
		values = append(values, value)
	}
	return values
}

// RunCommand runs a command that must end by itself.
func RunCommand(t *testing.T, args ...string) (output string, exitCode int) {
	t.Helper()
	Must(t, ErrOf(executable())) // the build is not on the command's time
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	cmd, err := Command(ctx, args)
	Must(t, err)
	out, err := cmd.CombinedOutput()
	exitCode = cmd.ProcessState.ExitCode()
	if exitCode < 0 || crashReport.Match(out) {
		t.Fatalf("cairnmq %q did not end in good order: %v\n%s", args, err, out)
	}
	return string(out), exitCode
}

func WantFailure(t *testing.T, args []string, mentions ...string) {
	t.Helper()
	output, exitCode := RunCommand(t, args...)
	for _, mention := range mentions {
		if exitCode == 0 || !strings.Contains(output, mention) {
			t.Fatalf("exit code %d with %q, want a failure that mentions %q", exitCode, output, mention)
		}
	}
}
