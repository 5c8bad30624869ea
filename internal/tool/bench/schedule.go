package bench

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	// releaseHorizon is how far off the last due time may be for a run to wait for it.
	releaseHorizon = 5 * time.Minute
	countInterval  = 10 * time.Millisecond
)

func measureSchedule(r *run) (Result, error) {
	queue := r.topology.queue()
	f := durable.toQueue(queue)
	f.bodySize = max(cmp.Or(int(min(r.Scale, hugeBody)), f.bodySize), durableSmall.bodySize)
	f.exchange = r.topology.exchange("direct")
	r.topology.bind(queue, f.exchange, f.key)

	firstDue := time.Now().Add(r.Delay).UnixMilli()
	lastDue, spread := firstDue, r.Spread.Milliseconds()
	f.addIntegerHeader("x-deliver-at")
	f.vary = func(placeholder []byte, _ uint64) time.Duration {
		due := firstDue + rand.Int64N(spread+1)
		lastDue = max(lastDue, due)
		binary.BigEndian.PutUint64(placeholder, uint64(due))
		return 0 // nobody consumes these, so their origin does not matter
	}
	defer r.watch()()
	p, err := r.fill(f)
	if err != nil {
		return Result{}, err
	}
	result := r.backlogResult(p)
	if r.Delay+r.Spread >= releaseHorizon {
		// A broker that ignores the header would otherwise pass with the rate of fill.
		_, err = r.countReleased(queue, time.UnixMilli(firstDue))
		return result, err
	}
	lag, err := r.awaitRelease(queue, time.UnixMilli(firstDue), time.UnixMilli(lastDue))
	result.ReleaseLag = milliseconds(lag)
	return result, err
}

func (r *run) countReleased(queue string, firstDue time.Time) (uint64, error) {
	count, err := r.topology.count(queue)
	switch {
	case err != nil:
		return 0, err
	case count > 0 && time.Now().Before(firstDue):
		return 0, fmt.Errorf("%s messages reached the queue %w: does the broker know x-deliver-at?", grouped(count), errEarly)
	case count > r.Messages:
		return 0, fmt.Errorf("%s messages were %w", grouped(count-r.Messages), errRepeated)
	}
	return count, nil
}

// awaitRelease returns how long after lastDue the queue held all the messages.
func (r *run) awaitRelease(queue string, firstDue, lastDue time.Time) (time.Duration, error) {
	var last uint64
	changedAt := time.Now()
	for {
		count, err := r.countReleased(queue, firstDue)
		if err != nil {
			return 0, err
		}
		lag := time.Since(lastDue)
		switch {
		case count == r.Messages && lag < 0:
			return 0, fmt.Errorf("the last message reached the queue %v %w", -lag, errEarly)
		case count == r.Messages:
			return lag, nil
		case count != last:
			last, changedAt = count, time.Now()
		case min(lag, time.Since(changedAt)) > stallTimeout:
			return 0, fmt.Errorf("%s messages were %w: %w for %v", grouped(r.Messages-count), errLost, errStalled, stallTimeout)
		}
		r.progress.update("%s in the queue, the last due in %v", grouped(count), max(-lag, 0).Round(time.Second))
		if err := pause(r.ctx, countInterval); err != nil {
			return 0, err
		}
	}
}
