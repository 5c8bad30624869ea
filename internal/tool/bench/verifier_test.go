package bench

import (
	"errors"
	"testing"
	"time"
)

func TestVerifier(t *testing.T) {
	const (
		sent    = 4
		origin  = time.Second
		latency = time.Millisecond
	)
	p := newPayload(largeBody, 0)
	body := func(seq uint64) []byte { return append(appendStamp(nil, seq, origin), p.filler(seq)...) }
	bodies := func(seqs ...uint64) (all [][]byte) {
		for _, seq := range seqs {
			all = append(all, body(seq))
		}
		return all
	}
	flipped := func(offset int) [][]byte {
		b := body(0)
		b[offset] ^= 1
		return [][]byte{b}
	}
	ordered := verifier{payload: p, stride: 1}
	unordered := verifier{payload: p, stride: 1, anyOrder: true}
	odd := verifier{payload: p, first: 1, stride: 2}

	tests := []struct {
		name       string
		verifier   verifier
		deliveries [][]byte
		want       error
	}{
		{"all in order", ordered, bodies(0, 1, 2, 3), nil},
		{"the first lost", ordered, bodies(1, 2, 3), errLost},
		{"the last lost", ordered, bodies(0, 1, 2), errLost},
		{"one repeated at once", ordered, bodies(0, 0), errRepeated},
		{"one repeated later", ordered, bodies(0, 1, 2, 3, 1), errRepeated},
		{"two swapped", ordered, bodies(0, 2, 1, 3), errReordered},
		{"one that was never sent", ordered, bodies(sent), errCorrupted},
		{"a bit flipped in the sequence number", ordered, flipped(7), errCorrupted},
		{"a bit flipped in the last byte", ordered, flipped(largeBody - 1), errCorrupted},
		{"a body cut short", ordered, [][]byte{body(0)[:3]}, errCorrupted},
		{"delayed, in any order", unordered, bodies(3, 0, 2, 1), nil},
		{"delayed, one lost", unordered, bodies(3, 0, 1), errLost},
		{"delayed, one repeated", unordered, bodies(3, 0, 3), errRepeated},
		{"delayed, one early", unordered, [][]byte{append(appendStamp(nil, 0, origin+latency+1), p.filler(0)...)}, errEarly},
		{"a queue's share", odd, bodies(1, 3), nil},
		{"a queue's share less one", odd, bodies(1), errLost},
		{"another queue's share", odd, bodies(1, 2), errMisrouted},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			verify := func() error {
				for _, delivery := range test.deliveries {
					got, err := test.verifier.check(delivery, origin+latency, sent)
					if err != nil {
						return err
					}
					if got != latency {
						t.Errorf("latency is %v, want %v", got, latency)
					}
				}
				return test.verifier.checkComplete(sent)
			}
			if err := verify(); !errors.Is(err, test.want) {
				t.Errorf("got %v, want %v", err, test.want)
			}
		})
	}
}
