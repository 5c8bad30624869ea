//go:build linux

package main

import (
	"errors"
	"math"
	"testing"

	"connectrpc.com/connect"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

func TestStudentTAgreesWithThePrintedTables(t *testing.T) {
	for degrees, want := range map[int]float64{1: 12.706, 6: 2.447, 7: 2.365, 15: 2.131, 30: 2.042, 120: 1.980} {
		if got := studentT(degrees); math.Abs(got/want-1) > 0.002 {
			t.Errorf("%d degrees of freedom: got %.3f, want %.3f", degrees, got, want)
		}
	}
}

func TestADriftThatFallsOnBothBuildsCancels(t *testing.T) {
	rate := func(s sample) float64 { return s.figure }
	drifting := []pair{{sample{figure: 100}, sample{figure: 90}}, {sample{figure: 400}, sample{figure: 360}}}
	if got := comparePairs(drifting, rate).ratio.String(); got != "0.90 (0.90 to 0.90)" {
		t.Errorf("got %s", got)
	}
}

func TestTheIntervalOfAGeometricMean(t *testing.T) {
	// The logarithms to base 2 are -1, 0 and 1, so the margin is 2 to the power of 4.303/√3.
	if got := geometricMean([]float64{0.5, 1, 2}).String(); got != "1.00 (0.18 to 5.60)" {
		t.Errorf("got %s", got)
	}
}

func TestEachBrokenPromiseFailsAHardClient(t *testing.T) {
	for name, c := range map[string]struct {
		verdict
		failures int
	}{
		"none":      {verdict{peak: 256, limit: 256, waits: &waits{p99: 49, longest: 900}}, 0},
		"memory":    {verdict{peak: 257, limit: 256, waits: &waits{}}, 1},
		"bystander": {verdict{limit: 256, waits: &waits{p99: 50}}, 1},
		"blocked":   {verdict{limit: 256, err: errors.New("the bystander: no progress")}, 1},
	} {
		if got := c.verdict.failures(); len(got) != c.failures {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestOnlyARefusalThatNamesALimitPasses(t *testing.T) {
	for err, want := range map[error]bool{
		&bench.Refusal{Code: 406, Text: "no room for a queue: raise --memory-limit"}:       true,
		&bench.Refusal{Code: 406, Text: "invalid argument x-max-priority"}:                 false,
		&statusError{503, "too many calls at once"}:                                        true,
		&statusError{404, "not found"}:                                                     false,
		connect.NewWireError(connect.CodeResourceExhausted, errors.New("too many leases")): true,
		connect.NewError(connect.CodeUnavailable, errors.New("too many open files")):       false,
	} {
		if got := refusedAtLimit(err); got != want {
			t.Errorf("%v: got %v", err, got)
		}
	}
}
