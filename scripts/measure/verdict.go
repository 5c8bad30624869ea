//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

// verdict is how a broker fared under one hard client.
type verdict struct {
	name        string
	peak, limit uint64
	waits       *waits   // nil if the bystander did not finish
	longestHold *float64 // in seconds, or nil if it is not known
	took        time.Duration
	outcome     string
	err         error
}

func (v verdict) failures() (all []string) {
	if v.peak > v.limit {
		all = append(all, "over the memory limit")
	}
	if v.waits != nil && v.waits.p99 >= promisedP99 {
		all = append(all, "the bystander waited")
	}
	if v.err != nil {
		all = append(all, v.err.Error())
	}
	return all
}

const verdictHeader = "| Client | Peak MiB | Limit | Bystander's p99, ms | Its longest | Longest hold, ms | Took, s | Verdict | What became of it |\n" +
	"|---|--:|--:|--:|--:|--:|--:|---|---|\n"

var cellEscaper = strings.NewReplacer("|", `\|`, "\n", "; ")

func (v verdict) row() string {
	var p99, longest, hold string
	if v.waits != nil {
		p99, longest = fmt.Sprintf("%.1f", v.waits.p99), fmt.Sprintf("%.0f", v.waits.longest)
	}
	if v.longestHold != nil {
		hold = fmt.Sprintf("%.1f", *v.longestHold*1000)
	}
	result := "Pass"
	if failures := v.failures(); len(failures) > 0 {
		result = "**Fail**: " + strings.Join(failures, "; ")
	}
	return fmt.Sprintf("| `%s` | %d | %d | %s | %s | %s | %.0f | %s | %s |\n", v.name, v.peak>>20, v.limit>>20,
		p99, longest, hold, v.took.Seconds(), cellEscaper.Replace(result), cellEscaper.Replace(v.outcome))
}

// namesLimit tells a refusal at a limit from one of a mistake in the client, which has the same code.
var namesLimit = regexp.MustCompile(`(?i)limit|more than|larger than|at most|too many|may have|share of`)

// refusedAtLimit reports whether the broker has said, in any protocol, that a limit is reached.
func refusedAtLimit(err error) bool {
	if refusal, ok := errors.AsType[*bench.Refusal](err); ok {
		return namesLimit.MatchString(refusal.Text)
	}
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.code != http.StatusInternalServerError && namesLimit.MatchString(status.body)
	}
	return connect.IsWireError(err) && namesLimit.MatchString(err.Error())
}

// orRefusal makes a refusal at a limit part of the outcome. Any other error stays a failure.
func orRefusal(outcome string, err error) (string, error) {
	if refusedAtLimit(err) {
		return fmt.Sprintf("%s, and then %v", outcome, err), nil
	}
	return outcome, err
}
