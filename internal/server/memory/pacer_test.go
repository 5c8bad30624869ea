package memory

import "testing"

func TestGarbageGrowsWithPointersAndNotWithMessages(t *testing.T) {
	for name, row := range map[string]struct{ live, scanned, want uint64 }{
		"an idle broker": {1 << 20, 1 << 20, 500},
		"a backlog":      {80 << 20, 2 << 20, 25},
		"many queues":    {400 << 20, 360 << 20, 90},
		"huge messages":  {4 << 30, 2 << 20, 10},
	} {
		if got := gcPercent(row.live, row.scanned); got != int(row.want) {
			t.Errorf("%s: got %d, want %d", name, got, row.want)
		}
	}
}
