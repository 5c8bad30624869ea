package admin

import (
	"strings"
	"testing"
	"time"
)

func TestProgressIsDrawnOverOnATerminalAndRareInALog(t *testing.T) {
	for columns, want := range map[int]string{
		0: "Moving [##########----------]  50%  some (2s)\n",
		36: "\r\x1b[KMoving [#####---------------]  25% " +
			"\r\x1b[KMoving [##########----------]  50% " +
			"\r\x1b[KMoving [####################] 100% " + "\r\x1b[K",
	} {
		var out strings.Builder
		now := time.Unix(0, 0)
		bar := progressBar{out: &out, columns: columns, now: func() time.Time { return now }, started: now, shownAt: now}
		for _, fraction := range []float64{0, 0.25, 0.5, 1.5} {
			bar.show("Moving", fraction, "some")
			now = now.Add(time.Second)
		}
		bar.clear()
		if out.String() != want {
			t.Errorf("with %d columns:\n got %q\nwant %q", columns, out.String(), want)
		}
	}
}
