package harness

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Process is a running cairnmq, with all that it has logged.
type Process struct {
	Cmd *exec.Cmd
	// Addresses has the listeners by protocol. It is complete when started is closed.
	Addresses       map[string]string
	started, Exited chan struct{}
	Stderr          LogBuffer
	// Exit is written by Follow, and may be read once Exited is closed.
	Exit error
	// behind are the other nodes of its cluster, which end with it.
	behind []*Process
}

// LogBuffer can be read while the process writes to it.
type LogBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *LogBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *LogBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// LogLine has the fields of the broker's JSON log that tests read.
type LogLine struct{ Level, Message, Protocol, Address string }

func (p *Process) Follow(stderr io.Reader) {
	defer close(p.Exited)
	log := io.TeeReader(stderr, &p.Stderr)
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var line LogLine
		if json.Unmarshal(lines.Bytes(), &line) == nil && line.Message == "listening" {
			p.Addresses[line.Protocol] = line.Address
		} else if line.Message == "started" {
			close(p.started)
			break
		}
	}
	_, err := io.Copy(io.Discard, log)
	p.Exit = errors.Join(err, p.Cmd.Wait())
}

func (b *Broker) WantLogged(t *testing.T, text string) {
	t.Helper()
	Eventually(t, func() error {
		if !strings.Contains(b.Process.Stderr.String(), text) {
			return fmt.Errorf("the log does not say %q", text)
		}
		return nil
	})
}

var crashReport = regexp.MustCompile(`WARNING: DATA RACE|panic: |fatal error: |goroutine \d+ \[`)

// End signals the process and reports anything wrong with its life or its exit.
func (p *Process) End(signal syscall.Signal) error {
	var err error
	// A client then learns of a stop from the node that serves it, as it would from a single one.
	for _, other := range p.behind {
		err = errors.Join(err, other.End(signal))
	}
	err = errors.Join(err, p.Cmd.Process.Signal(signal))
	// SIGQUIT makes a stuck broker dump its goroutines into the report below.
	stuck := time.AfterFunc(Patience, func() { _ = p.Cmd.Process.Signal(syscall.SIGQUIT) })
	defer stuck.Stop()
	<-p.Exited
	if signal != syscall.SIGKILL {
		err = errors.Join(err, p.Exit)
	}
	if crashReport.MatchString(p.Stderr.String()) {
		err = errors.Join(err, errors.New("it reported a race or a panic"))
	}
	if err != nil {
		return fmt.Errorf("ending cairnmq (%v): %w\n%s", signal, err, p.Stderr.String())
	}
	return nil
}
