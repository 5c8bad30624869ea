//go:build linux

package main

// Some commands have parts, and print each part's figures beside their targets.

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// sizes are the flags of such a command.
type sizes struct {
	Rounds int     `default:"5" help:"Rounds of runs that a ratio is taken over."`
	Scale  float64 `default:"1" help:"A factor for all sizes and times. The targets are for 1."`
}

// finding is a row of the table.
type finding struct{ work, target, result, verdict string }

const missed = "**Missed**"

func metIf(met bool) string {
	if met {
		return "Met"
	}
	return missed
}

type part struct {
	name    string
	measure func(context.Context, *launcher) ([]finding, error)
}

// measureParts prints the table for the parts with those names, or for all. It fails if a target is missed.
func (c *sizes) measureParts(ctx context.Context, l *launcher, names []string, parts []part) error {
	const partTimeout = 10 * time.Minute
	if c.Rounds < 2 || c.Scale <= 0 {
		return errors.New("--rounds must be at least 2, and --scale above zero")
	}
	for _, name := range names {
		if !slices.ContainsFunc(parts, func(p part) bool { return p.name == name }) {
			return fmt.Errorf("there is no part %q: --help lists them", name)
		}
	}
	parts = slices.DeleteFunc(parts, func(p part) bool { return len(names) > 0 && !slices.Contains(names, p.name) })
	fmt.Println("| Work | Target | Result | Verdict |\n|---|---|---|---|")
	var failed, missing []string
	for _, part := range parts {
		partCtx, cancel := context.WithTimeoutCause(ctx, partTimeout, fmt.Errorf("not done after %v", partTimeout))
		findings, err := part.measure(partCtx, l)
		cancel()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			findings = append(findings, finding{work: part.name, result: cellEscaper.Replace(err.Error()), verdict: "**Failed**"})
		}
		for _, f := range findings {
			fmt.Printf("| %s | %s | %s | %s |\n", f.work, f.target, f.result, f.verdict)
		}
		if err != nil {
			failed = append(failed, part.name)
		} else if slices.ContainsFunc(findings, func(f finding) bool { return f.verdict == missed }) {
			missing = append(missing, part.name)
		}
	}
	switch {
	case len(failed) > 0:
		return fmt.Errorf("%d of %d parts failed: %s", len(failed), len(parts), strings.Join(failed, " "))
	case len(missing) > 0:
		return missedTargets(missing)
	}
	return nil
}

// missedExitCode says that all was measured, and some target was missed.
const missedExitCode = 3

// missedTargets names the parts that missed one.
type missedTargets []string

func (m missedTargets) Error() string { return "a target was missed in: " + strings.Join(m, " ") }

// ExitCode is for kong.
func (missedTargets) ExitCode() int { return missedExitCode }

func (c *sizes) count(full int) int { return max(int(float64(full)*c.Scale), 1) }

func (c *sizes) duration(full time.Duration) time.Duration {
	return time.Duration(float64(full) * c.Scale)
}

func grouped[N int | uint64 | float64](n N) string {
	return humanize.Comma(int64(math.Round(float64(n))))
}
