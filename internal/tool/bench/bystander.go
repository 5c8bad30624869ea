package bench

import (
	"context"
	"encoding/binary"
	"math"
	"time"
)

const (
	bystanderRate = 200
	// bystanderPatience is short, since a broker that makes a bystander wait for so long has failed anyway.
	bystanderPatience = 5 * time.Second
)

// Bystander is a light, steady flow of persistent messages, which shows what
// some other load costs everybody else. Its messages leave on a schedule and are
// timed from it, so a stall counts for every message that it delays.
type Bystander struct {
	// Delay, unless 0, schedules each message. Its latency then counts from when it is due.
	Delay time.Duration
	// Started is called as the first message leaves.
	Started func()
	// Stop ends the sending when it is closed. What was due by then must still arrive.
	Stop <-chan struct{}
}

// Measure fails if five seconds pass without a confirm or a delivery. It leaves its
// queue on the broker, which by then may be in no state to delete it.
func (b Bystander) Measure(ctx context.Context, broker Broker, progress *Progress) (Result, error) {
	watch := func() (stop func()) {
		b.Started()
		return func() {}
	}
	r, err := startRun(ctx, Target{broker, "classic"}, Options{Watch: watch}, progress)
	if err != nil {
		return Result{}, err
	}
	defer r.hangUp()
	f := durable.toQueue(r.topology.queue())
	f.ackEvery, f.rate, f.count = 1, bystanderRate, math.MaxUint64
	f.until, f.patience = b.Stop, bystanderPatience
	if b.Delay > 0 {
		f.maxDelay = b.Delay
		f.addIntegerHeader("x-deliver-in")
		f.vary = func(placeholder []byte, _ uint64) time.Duration {
			binary.BigEndian.PutUint64(placeholder, uint64(b.Delay.Milliseconds()))
			return b.Delay.Truncate(time.Millisecond)
		}
	}
	return r.stream(f)
}
