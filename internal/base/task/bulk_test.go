package task

import (
	"io"
	"testing"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestALongAnswerHasATurnOnlyBetweenItsWrites(t *testing.T) {
	var bulk Bulk
	w := bulk.Writer(writerFunc(func(p []byte) (int, error) {
		if len(bulkSlots) != 0 {
			t.Error("it keeps its turn while the client reads")
		}
		return io.Discard.Write(p)
	}))
	for i, step := range []struct{ size, turns int }{{100, 0}, {bulkWrite, 1}, {100, 1}} {
		if _, err := w.Write(make([]byte, step.size)); err != nil || len(bulkSlots) != step.turns {
			t.Errorf("after write %d, %d jobs have a turn: %v", i, len(bulkSlots), err)
		}
	}
	bulk.End()
	if len(bulkSlots) != 0 {
		t.Error("the turn was not given up")
	}
}
