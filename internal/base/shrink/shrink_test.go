package shrink

import (
	"maps"
	"testing"
)

func TestAMapThatEmptiesKeepsTheRestAndForgetsItsPeak(t *testing.T) {
	var m Map[int, int]
	for i := range 10_000 {
		m.Put(i, -i)
	}
	for i := 2; i < 10_000; i++ {
		m.Delete(i)
	}
	if got := maps.Collect(m.All()); !maps.Equal(got, map[int]int{0: 0, 1: -1}) || m.Len() != 2 || m.Get(1) != -1 {
		t.Errorf("it has %v", got)
	}
	if m.peak > 128 {
		t.Errorf("it is still sized for %d entries", m.peak)
	}
}
