package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// report is the outcome of all runs of one scenario.
type report struct {
	scenario  scenario
	Name      string `json:"scenario"`
	QueueType string `json:"queue_type,omitempty"`
	Runs      int    `json:"runs"`
	Result
	Peer *comparison `json:"peer,omitempty"`
}

type comparison struct {
	Classic Result  `json:"classic,omitzero"`
	Quorum  Result  `json:"quorum,omitzero"`
	Stream  Result  `json:"stream,omitzero"`
	MQTT    Result  `json:"mqtt,omitzero"`
	Ratio   float64 `json:"ratio"`
}

// headline returns the figure by which brokers are compared.
func (s scenario) headline(r Result) string {
	if s.paced {
		return "p99 " + formatMilliseconds(r.Latency.P99)
	}
	return formatRate(r.Rate)
}

// ratio divides a result's headline figure by the better of the peer's two.
func (s scenario) ratio(r, classic, quorum Result) float64 {
	if s.paced {
		return r.Latency.P99 / min(classic.Latency.P99, quorum.Latency.P99)
	}
	return r.Rate / max(classic.Rate, quorum.Rate)
}

func formatRate(rate float64) string       { return grouped(rate) + "/s" }
func formatMilliseconds(ms float64) string { return fmt.Sprintf("%.2f ms", ms) }

func (r report) writeJSON(out io.Writer) error { return json.NewEncoder(out).Encode(r) }

// writeRow writes the report as part of a table whose columns have fixed
// widths, because later rows are not measured yet.
func (r report) writeRow(out io.Writer, earlier []scenario) error {
	header, row := plainHeader, r.plainRow()
	switch {
	case r.Peer == nil:
	case r.scenario.onStream:
		header, row = pairHeader("Peer, stream"), r.pairRow(r.Peer.Stream)
	case r.scenario.mqtt:
		header, row = pairHeader("Peer"), r.pairRow(r.Peer.MQTT)
	default:
		header, row = markdownHeader, r.markdownRow()
	}
	switch {
	case len(earlier) == 0:
	case r.Peer != nil && earlier[len(earlier)-1].onStream != r.scenario.onStream:
		header = "\n" + header // a table with other columns
	default:
		header = ""
	}
	_, err := io.WriteString(out, header+row)
	return err
}

const (
	plainLayout    = "%-13s %13s %11s %11s %11s %11s\n"
	markdownLayout = "| %-13s | %14s | %14s | %14s | %6s |\n"
	pairLayout     = "| %-13s | %14s | %14s | %6s |\n"
)

var (
	plainHeader    = fmt.Sprintf(plainLayout, "scenario", "rate", "p50", "p99", "p99.9", "max")
	markdownHeader = fmt.Sprintf(markdownLayout, "Scenario", "Peer, classic", "Peer, quorum", "This broker", "Ratio") +
		"|---------------|---------------:|---------------:|---------------:|-------:|\n"
)

// pairHeader starts a table in which the peer has one column.
func pairHeader(peer string) string {
	return fmt.Sprintf(pairLayout, "Scenario", peer, "This broker", "Ratio") +
		"|---------------|---------------:|---------------:|-------:|\n"
}

func (r report) pairRow(peer Result) string {
	return fmt.Sprintf(pairLayout, r.Name, formatRate(peer.Rate), formatRate(r.Rate), fmt.Sprintf("%.2f", r.Peer.Ratio))
}

func (r report) markdownRow() string {
	headline := r.scenario.headline
	return fmt.Sprintf(markdownLayout, r.Name, headline(r.Peer.Classic), headline(r.Peer.Quorum),
		headline(r.Result), fmt.Sprintf("%.2f", r.Peer.Ratio))
}

func (r report) plainRow() string {
	row := plainLine(r.Name, formatRate(r.Rate), r.Latency)
	if r.ConfirmLatency != (Percentiles{}) {
		row += plainLine("  confirms", "", r.ConfirmLatency)
	}
	if r.ReleaseLag > 0 {
		row += "  all were in the queue " + formatMilliseconds(r.ReleaseLag) + " after the last due time\n"
	}
	if r.Stalled > 0 {
		row += fmt.Sprintf("  at most %s ahead of the limit, as seen by consumers that were up to %s late\n", formatMilliseconds(r.Ahead), formatMilliseconds(r.Stalled))
	}
	if r.Lost > 0 {
		row += "  " + r.loss() + "\n"
	}
	if kept := r.kept(); kept != "" {
		row += "  " + kept + "\n"
	}
	return row
}

func plainLine(name, rate string, p Percentiles) string {
	if p == (Percentiles{}) {
		return fmt.Sprintf(plainLayout, name, rate, "-", "-", "-", "-")
	}
	return fmt.Sprintf(plainLayout, name, rate,
		formatMilliseconds(p.P50), formatMilliseconds(p.P99), formatMilliseconds(p.P999), formatMilliseconds(p.Max))
}

func (r Result) loss() string { return grouped(r.Lost) + " deliveries were lost" }

// kept names what a run left on the broker, if anything.
func (r Result) kept() string {
	var text string
	if len(r.KeptQueues) > 0 {
		text += "kept queue " + strings.Join(r.KeptQueues, ", ")
	}
	if len(r.KeptExchanges) > 0 {
		text += " and exchange " + strings.Join(r.KeptExchanges, ", ")
	}
	return text
}
