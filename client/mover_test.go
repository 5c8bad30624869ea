package client

import (
	"bufio"
	"bytes"
	"io"
	"testing"
)

func FuzzHeaderMover(f *testing.F) {
	f.Add([]byte("\x02\x00\x01\x00\x00\x00\x16\x00\x3c\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x20\x00\x00\x00\x00\x04\x01at\x01\xce"))
	f.Add([]byte("\x01aA\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, input []byte) {
		readTable(input)
		output, _ := io.ReadAll(&headerMover{in: bufio.NewReader(bytes.NewReader(input))})
		if len(output) > 2*len(input) {
			t.Errorf("%d bytes became %d", len(input), len(output))
		}
	})
}
