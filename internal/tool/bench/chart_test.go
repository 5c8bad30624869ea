package bench

import (
	"bytes"
	"encoding/xml"
	"slices"
	"testing"
)

func TestTheChartsBarsAreAsLongAsTheAdvantages(t *testing.T) {
	var out bytes.Buffer
	err := drawChart(&out, []report{
		{Name: "durable", Peer: &comparison{Ratio: 8}},
		{Name: "serial", Peer: &comparison{Ratio: 0.5}},
		{Name: "latency", scenario: scenario{paced: true}, Peer: &comparison{Ratio: 0.25}},
	})
	var chart struct {
		Bars []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err != nil || xml.Unmarshal(out.Bytes(), &chart) != nil {
		t.Fatalf("%v: %s", err, &out)
	}
	var widths []string
	for _, bar := range chart.Bars[1:] {
		widths = append(widths, bar.Width)
	}
	if want := []string{"400.0", "25.0", "200.0"}; !slices.Equal(widths, want) {
		t.Fatalf("got %v, want %v", widths, want)
	}
}
