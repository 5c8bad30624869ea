package bench

import (
	"fmt"
	"io"
	"strings"
)

const (
	chartWidth, chartTop, rowHeight = 760, 64, 28
	// The bars lie between the scenarios' names and the figures.
	barsFrom, barsWidth = 130, 400
)

// advantage returns how many times better than the peer's the headline figure is.
func (r report) advantage() float64 {
	if r.scenario.paced {
		return 1 / r.Peer.Ratio
	}
	return r.Peer.Ratio
}

// Bar is one scenario in a chart.
type Bar struct {
	Name string
	// Advantage is how many times better than the peer's the figure is.
	Advantage float64
	Figure    string
}

// drawChart writes an SVG with a bar for each report, all of which have a peer.
func drawChart(out io.Writer, reports []report) error {
	var bars []Bar
	for _, r := range reports {
		bars = append(bars, Bar{r.Name, r.advantage(), r.scenario.headline(r.Result)})
	}
	_, err := io.WriteString(out, Chart("the peer", reports[0].Runs, bars))
	return err
}

// Chart returns an SVG. It does not escape any text.
func Chart(peer string, runs int, bars []Bar) string {
	longest := 1.0
	for _, bar := range bars {
		longest = max(longest, bar.Advantage)
	}
	var svg strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	bottom := chartTop + rowHeight*len(bars)
	line(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" font-family="sans-serif" font-size="13" fill="#1c2624">`, chartWidth, bottom+32)
	line(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	line(`<text x="16" y="26" font-size="16" font-weight="bold">Times %s's best, in the same run</text>`, peer)
	line(`<text x="16" y="46" fill="#5b6663">Longer is better. Runs of each scenario: %d.</text>`, runs)
	for i, bar := range bars {
		top, length := chartTop+i*rowHeight, bar.Advantage/longest*barsWidth
		line(`<text x="%d" y="%d" text-anchor="end">%s</text>`, barsFrom-10, top+18, bar.Name)
		line(`<rect x="%d" y="%d" width="%.1f" height="20" fill="#12948a"/>`, barsFrom, top+4, length)
		line(`<text x="%.1f" y="%d"><tspan font-weight="bold">%.1f×</tspan><tspan dx="8" fill="#5b6663">%s</tspan></text>`,
			barsFrom+max(length, barsWidth/longest)+8, top+18, bar.Advantage, bar.Figure)
	}
	level := barsFrom + barsWidth/longest
	line(`<path d="M%.1f %dV%d" stroke="#1c2624" stroke-dasharray="3 3"/>`, level, chartTop, bottom+4)
	line(`<text x="%.1f" y="%d" text-anchor="middle" fill="#5b6663">%s</text>`, level, bottom+18, peer)
	line(`</svg>`)
	return svg.String()
}
