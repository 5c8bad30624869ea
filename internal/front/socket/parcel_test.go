package socket

import (
	"slices"
	"strings"
	"testing"
)

// writes is the sizes of the writes that it was given.
type writes []int

func (w *writes) Write(p []byte) (int, error) {
	*w = append(*w, len(p))
	return len(p), nil
}

func TestAParcelMakesNoEmptyWrite(t *testing.T) {
	for size, want := range map[int]writes{
		0:             nil,
		1:             {1},
		largeText:     {largeText},
		writeSize:     {writeSize},
		writeSize + 1: {writeSize, 1},
	} {
		var p Parcel
		var got writes
		p.AppendText(strings.Repeat("x", size))
		if err := p.writeTo(&got, writeBuffersFor(&p, true)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%d bytes were written as %v, want %v: %v", size, got, want, err)
		}
	}
}
