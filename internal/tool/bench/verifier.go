package bench

import (
	"bytes"
	"errors"
	"fmt"
	"time"
)

var (
	errLost      = errors.New("lost")
	errRepeated  = errors.New("repeated")
	errReordered = errors.New("reordered")
	errCorrupted = errors.New("corrupted")
	errMisrouted = errors.New("misrouted")
	errEarly     = errors.New("early")
)

// verifier checks what one queue delivers against what one producer sent.
type verifier struct {
	payload payload
	// The queue's share of the messages is first, first+stride, and so on.
	first, stride uint64
	anyOrder      bool

	seen bitset
	last uint64
}

// check returns the latency of a body that arrived at the time now, when the
// producer had sent that many messages. It lets a gap pass, because only what
// follows can tell a lost message from a reordered one.
func (v *verifier) check(body []byte, now time.Duration, sent uint64) (time.Duration, error) {
	if len(body) != v.payload.size {
		return 0, v.wrongSize(uint64(len(body)))
	}
	seq, origin, filler := splitBody(body)
	switch {
	case seq >= sent || origin < 0 || !bytes.Equal(filler, v.payload.filler(seq)):
		return 0, fmt.Errorf("message %d is %w", seq, errCorrupted)
	case v.stride > 1 && seq%v.stride != v.first:
		return 0, fmt.Errorf("message %d was %w", seq, errMisrouted)
	case !v.seen.add(seq):
		return 0, fmt.Errorf("message %d was %w", seq, errRepeated)
	case seq < v.last && !v.anyOrder:
		return 0, fmt.Errorf("message %d was %w: it came after message %d", seq, errReordered, v.last)
	case now < origin:
		return 0, fmt.Errorf("message %d came %v %w", seq, origin-now, errEarly)
	}
	v.last = seq
	return now - origin, nil
}

func (v *verifier) wrongSize(size uint64) error {
	return fmt.Errorf("a message is %w: it has %d bytes, not %d", errCorrupted, size, v.payload.size)
}

// checkComplete fails if any of the queue's share of the sent messages has not come.
func (v *verifier) checkComplete(sent uint64) error {
	for seq := v.first; seq < sent; seq += v.stride {
		if !v.seen.has(seq) {
			return fmt.Errorf("message %d was %w", seq, errLost)
		}
	}
	return nil
}
