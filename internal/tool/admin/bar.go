package admin

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const (
	barCells = 20
	// barDelay keeps a bar from flashing up for work that is over at once.
	barDelay = 200 * time.Millisecond
	// eraseLine returns a terminal's cursor to the start of an emptied line.
	eraseLine = "\r\x1b[K"
)

// progressBar draws over one line of a terminal. To a file or a pipe it writes a line now and then.
type progressBar struct {
	out io.Writer
	// columns is the terminal's width, or 0 if out is no terminal.
	columns          int
	now              func() time.Time
	started, shownAt time.Time
	isDrawn          bool
}

func (c *Console) newProgressBar() *progressBar {
	bar := &progressBar{out: c.Err, now: time.Now, started: time.Now(), shownAt: time.Now()}
	if file, isFile := c.Err.(*os.File); isFile && os.Getenv("TERM") != "dumb" {
		bar.columns, _, _ = term.GetSize(int(file.Fd())) // it fails, with 0, for what is no terminal
	}
	return bar
}

// show takes texts of ASCII. It ignores errors: progress that cannot be shown is no reason to stop.
func (b *progressBar) show(verb string, fraction float64, counts string) {
	now := b.now()
	fraction = min(max(fraction, 0), 1)
	full := int(fraction * barCells)
	line := fmt.Sprintf("%s [%s%s] %3d%%  %s (%v)", verb, strings.Repeat("#", full), strings.Repeat("-", barCells-full),
		int(fraction*100), counts, seconds(now.Sub(b.started)))
	switch {
	case b.columns > 0 && now.Sub(b.started) >= barDelay:
		// A line that wrapped could not be drawn over.
		_, _ = io.WriteString(b.out, eraseLine+line[:min(len(line), b.columns-1)])
		b.isDrawn = true
	case b.columns == 0 && now.Sub(b.shownAt) >= progressInterval:
		_, _ = fmt.Fprintln(b.out, line)
		b.shownAt = now
	}
}

// clear leaves the line free for the result.
func (b *progressBar) clear() {
	if b.isDrawn {
		_, _ = io.WriteString(b.out, eraseLine)
	}
}
