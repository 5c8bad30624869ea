package bench

import (
	"context"
	"fmt"
	"io"
)

// Suite is a series of scenarios, each run several times.
type Suite struct {
	Options
	Scenarios []string // none for the standard set
	Target    Target
	Peer      *Broker // a broker to compare with, or nil
	Runs      int
	JSON      bool
	Chart     io.Writer // where to draw the comparison with Peer, or nil
}

// Run writes each scenario's medians to out as soon as it has them.
func (s Suite) Run(ctx context.Context, out io.Writer, progress *Progress) error {
	selected, err := selectScenarios(s.Scenarios, s.Target.Broker)
	if err != nil {
		return err
	}
	var reports []report
	for i, scenario := range selected {
		report, err := s.measure(ctx, scenario, progress)
		progress.Clear()
		if err != nil {
			return err
		}
		if s.JSON {
			err = report.writeJSON(out)
		} else {
			err = report.writeRow(out, selected[:i])
		}
		if err != nil {
			return err
		}
		reports = append(reports, report)
	}
	if s.Chart != nil {
		return drawChart(s.Chart, reports)
	}
	return nil
}

// measure takes the targets in turn within each round, so that a change in the
// machine's load falls on all of them alike.
func (s Suite) measure(ctx context.Context, scenario scenario, progress *Progress) (report, error) {
	peerTypes := []string{"classic", "quorum"}
	switch {
	case scenario.onStream:
		peerTypes, s.Target.QueueType = []string{streamType}, streamType
	case scenario.mqtt:
		peerTypes, s.Target.QueueType = []string{""}, ""
	}
	var targets []Target
	if s.Peer != nil {
		for _, queueType := range peerTypes {
			targets = append(targets, Target{*s.Peer, queueType})
		}
	}
	targets = append(targets, s.Target)
	runs := make([][]Result, len(targets))
	for round := range s.Runs {
		for i, target := range targets {
			label := fmt.Sprintf("%s on %v", scenario.name, target)
			if s.Runs > 1 {
				label += fmt.Sprintf(", run %d of %d", round+1, s.Runs)
			}
			progress.Begin(label)
			result, err := Measure(ctx, scenario.name, target, s.Options, progress)
			if err != nil {
				return report{}, fmt.Errorf("%s: %w", label, err)
			}
			progress.show(scenario.headline(result))
			if kept := result.kept(); kept != "" && s.Peer != nil {
				progress.note(kept) // the comparison has no column for it
			}
			if result.Lost > 0 && s.Peer != nil {
				progress.note(result.loss())
			}
			runs[i] = append(runs[i], result)
		}
	}
	r := report{scenario: scenario, Name: scenario.name, QueueType: s.Target.QueueType, Runs: s.Runs, Result: median(runs[len(runs)-1])}
	switch {
	case s.Peer == nil:
	case scenario.onStream:
		peer := median(runs[0])
		r.Peer = &comparison{Stream: peer, Ratio: r.Rate / peer.Rate}
	case scenario.mqtt:
		peer := median(runs[0])
		r.Peer = &comparison{MQTT: peer, Ratio: r.Rate / peer.Rate}
	default:
		r.Peer = &comparison{Classic: median(runs[0]), Quorum: median(runs[1])}
		r.Peer.Ratio = scenario.ratio(r.Result, r.Peer.Classic, r.Peer.Quorum)
	}
	return r, nil
}
