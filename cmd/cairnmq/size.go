package main

import (
	"bytes"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

// byteSize is a flag such as 16MiB or 2GB.
type byteSize int64

func (s *byteSize) UnmarshalText(text []byte) error {
	// The parser drops commas, and so would take 1,5GB for 15GB.
	if bytes.ContainsRune(text, ',') {
		return fmt.Errorf("expected a size without a comma, such as 1.5GiB or 1500MB, got %q", text)
	}
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size == 0 || size > math.MaxInt64 {
		return fmt.Errorf("expected a size such as 512MiB, got %q", text)
	}
	*s = byteSize(size)
	return nil
}

func (s byteSize) String() string { return humanize.IBytes(uint64(s)) }
