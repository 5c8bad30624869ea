package admin

import (
	"reflect"
	"slices"
	"testing"
)

func TestStatusSaysWhatHoldsTheMemory(t *testing.T) {
	shares := []memoryShare{
		{"messages", "queued messages", "Consume.", 0, 32 << 20},
		{"other", "the rest", "Raise the limit.", 20 << 20, 0},
		{"topology", "queues", "Delete some.", 150 << 20, 85 << 20},
	}
	const total, alarm = "230 MiB of 256 MiB", "; ALARM: publishers are blocked"
	for _, c := range []struct {
		alarm  bool
		shares []memoryShare
		want   []row
	}{
		{false, shares, []row{{"Memory", total + " (topology 150 MiB, other 20 MiB)"}}},
		{true, shares, []row{{"Memory", total + alarm}, {"", "150 MiB of 85 MiB for queues"}, {"", "20 MiB for the rest"}, {"Advice", "Delete some."}}},
		{false, nil, []row{{"Memory", total}}},
		{true, nil, []row{{"Memory", total + alarm}}},
	} {
		n := node{MemoryUsed: 230 << 20, MemoryLimit: 256 << 20, MemoryAlarm: c.alarm, Shares: slices.Clone(c.shares)}
		if got := n.memoryRows(); !reflect.DeepEqual(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
