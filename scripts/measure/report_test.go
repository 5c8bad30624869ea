//go:build linux

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func readPage(t *testing.T, path string) string {
	content, err := os.ReadFile("../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestAReportReplacesOnlyItsOwnBlock(t *testing.T) {
	page := "a\n<!-- measure poll -->\nold\n<!-- end -->\n<!-- measure poll wake -->\nother\n<!-- end -->\n"
	want := "a\n<!-- measure poll -->\n\n- $1\n\n| x |\n| y |\n\n- z\n\n<!-- end -->\n<!-- measure poll wake -->\nother\n<!-- end -->\n"
	if got := replaceBlock(page, "poll", asMarkdown("$1\n| x |\n| y |\nz\n")); got != want {
		t.Errorf("got %q", got)
	}
}

func TestTheReadmeTakesItsRowsFromTheFirstTable(t *testing.T) {
	page := "<!-- measure a -->\n| `x` | 2 |\n| `x-y` | 3 |\n<!-- end -->\n<!-- measure b -->\n| `x` | 4 |\n<!-- end -->"
	if got := repeatRows("| `x` | 0 |\n<!-- rows -->\n| `x` | 1 |\n<!-- end -->", page); got != "| `x` | 0 |\n<!-- rows -->\n| `x` | 2 |\n<!-- end -->" {
		t.Errorf("got %q", got)
	}
}

func TestTheReadmeAndTheChartAgreeWithThePage(t *testing.T) {
	page, chart := readPage(t, "docs/performance.md"), readPage(t, "docs/performance.svg")
	first, repeated := measuredBlock.FindString(page), repeatedBlock.FindString(readPage(t, "README.md"))
	if !strings.Contains(repeated, "/s |") || !strings.Contains(first, "/s |") {
		t.Fatal("the README or the page has no figures")
	}
	for line := range strings.Lines(repeated) {
		if strings.HasPrefix(line, "|") && !strings.Contains(first, line) {
			t.Errorf("only the README has %q", line)
		}
	}
	for line := range strings.Lines(first) {
		cells := strings.Split(strings.Trim(line, "| \n"), " | ")
		if strings.HasPrefix(line, "| `") && !strings.Contains(chart, ">"+cells[len(cells)-1]+`×</tspan><tspan dx="8" fill="#5b6663">`+cells[1]+"<") {
			t.Errorf("the chart lacks %q", line)
		}
	}
}

func TestEveryBlockOfThePageHasACommand(t *testing.T) {
	for _, block := range measuredBlock.FindAllStringSubmatch(readPage(t, "docs/performance.md"), -1) {
		arguments := strings.Fields(os.Expand(block[1], func(string) string { return "main.go" }))
		if _, err := kong.Must(&commands{}).Parse(arguments); err != nil {
			t.Errorf("%s: %v", block[1], err)
		}
	}
}
