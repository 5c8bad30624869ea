package bench

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

const (
	terminalInterval = 200 * time.Millisecond
	logInterval      = 5 * time.Second
)

// Progress shows what is being measured: in one line that it rewrites on a
// terminal, and in occasional plain lines anywhere else. It is for one goroutine.
type Progress struct {
	out      io.Writer
	fd       int // of out, if that is a terminal
	terminal bool
	interval time.Duration

	label   string
	shownAt time.Duration
	width   int // of the line that is on the terminal
}

// NewProgress returns a Progress that writes to out.
func NewProgress(out *os.File) *Progress {
	if term.IsTerminal(int(out.Fd())) {
		return &Progress{out: out, fd: int(out.Fd()), terminal: true, interval: terminalInterval}
	}
	return &Progress{out: out, interval: logInterval}
}

// NoProgress returns a Progress that shows nothing.
func NoProgress() *Progress { return &Progress{out: io.Discard, interval: logInterval} }

// Begin names the work that the following updates are about.
func (p *Progress) Begin(label string) {
	p.label = label
	p.show("starting")
}

// Clear frees the terminal's line for other output.
func (p *Progress) Clear() {
	if p.width > 0 {
		p.printf("\r%*s\r", p.width, "")
		p.width = 0
	}
}

// update is dropped if it comes too soon after the last.
func (p *Progress) update(format string, args ...any) {
	if clock()-p.shownAt >= p.interval {
		p.show(fmt.Sprintf(format, args...))
	}
}

func (p *Progress) show(text string) {
	p.shownAt = clock()
	if !p.terminal {
		p.note(text)
		return
	}
	line := p.label + ": " + text
	// A line that wrapped could not be rewritten.
	if columns, _, err := term.GetSize(p.fd); err == nil && columns > 0 {
		line = line[:min(len(line), columns-1)]
	}
	p.printf("\r%-*s", p.width, line)
	p.width = len(line)
}

// note writes a line that stays.
func (p *Progress) note(text string) {
	p.Clear()
	p.printf("%s: %s\n", p.label, text)
}

// printf ignores errors: progress that cannot be shown is no reason to stop.
func (p *Progress) printf(format string, args ...any) { _, _ = fmt.Fprintf(p.out, format, args...) }
