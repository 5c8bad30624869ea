package footprint_test

import (
	"errors"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/broker"
)

func TestReceiptsAreCountedAndBounded(t *testing.T) {
	r := newRig(t)
	r.declare("q")
	r.publish("", "q", 121_000, 16, plain)
	received := 0
	for {
		got, err := r.Visibility.Receive(t.Context(), "q", broker.ReceiveCall{Max: 1000, Visibility: time.Minute, Wait: time.Minute})
		if errors.Is(err, broker.ErrTooManyInFlight) {
			break
		}
		r.must(err)
		received += len(got)
		if len(got) == 0 || received > 120_000 {
			t.Fatalf("%d are in flight, and the last receive got %d", received, len(got))
		}
	}
	r.compare("with all in flight that may be")
	for range 2 {
		r.advance(time.Minute)
	}
	r.compare("when they have lapsed")
	r.purge("q")
	r.compare("after a purge")
}
