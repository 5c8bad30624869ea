package memory

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
)

const testLimit, tooMuch = 240 << 20, 200 << 20

// watchRig runs a watcher on a clock that the test moves. Each collection costs half a second.
type watchRig struct {
	watcher
	now         time.Time
	current     *budget.Shares
	logged      bytes.Buffer
	collections int
}

func newWatchRig() *watchRig {
	r := &watchRig{now: time.Unix(1e9, 0), current: budget.Divide(testLimit)}
	r.watcher = watcher{
		limit: testLimit, alarm: new(alarm.Alarm), shares: func() *budget.Shares { return r.current }, log: zerolog.New(&r.logged),
		collect: func() time.Duration {
			r.collections++
			return time.Second / 2
		},
	}
	return r
}

func (r *watchRig) run(span time.Duration, live int64) {
	for range span / checkInterval {
		r.now = r.now.Add(checkInterval)
		r.check(r.now, live)
	}
}

// wantLogged checks that one line has been logged since the last call, and has some texts.
func (r *watchRig) wantLogged(t *testing.T, texts ...string) {
	t.Helper()
	logged := r.logged.String()
	r.logged.Reset()
	for _, text := range texts {
		if strings.Count(logged, "\n") != 1 || !strings.Contains(logged, text) {
			t.Errorf("want one line with %s, got:\n%s", text, logged)
		}
	}
}

func TestTheAlarmKeepsSayingWhatHoldsTheMemory(t *testing.T) {
	r := newWatchRig()
	r.current.Topology.Charge(150 << 20)
	r.run(reportInterval, tooMuch)
	r.wantLogged(t, "memory is low", `"topology":"150 MiB of 80 MiB"`, `"other":"50 MiB"`, `"advice":"Delete the queues`)

	r.current = budget.Divide(testLimit) // as in a cluster's next term
	r.current.Outboxes.Charge(180 << 20)
	r.run(reportInterval, tooMuch)
	r.wantLogged(t, "memory is still low", `"topology":"0 B of 80 MiB"`, `"largest":"messages on their way to slow clients"`)

	r.current = nil // as on a follower
	r.run(reportInterval, tooMuch)
	r.wantLogged(t, `"shares":{"other":"200 MiB"}`)

	r.run(2*reportInterval, testLimit/2)
	r.wantLogged(t, "memory has recovered")
	if r.alarm.Raised() != nil {
		t.Error("the alarm is still raised")
	}
}

func TestForcedCollectionsTakeATwentiethOfACoreUnlessMemoryIsFreed(t *testing.T) {
	r := newWatchRig()
	r.current.Topology.Charge(150 << 20)
	wantCollections := func(when string, want int) {
		t.Helper()
		if r.collections != want {
			t.Errorf("%s there were %d collections, want %d", when, r.collections, want)
		}
		r.collections = 0
	}
	r.run(time.Minute, testLimit/2)
	wantCollections("without an alarm", 0)
	r.run(95*time.Second, tooMuch)
	wantCollections("in 95 seconds of an alarm", 10)
	r.current.Topology.Refund(20 << 20)
	r.run(5*time.Second, tooMuch)
	wantCollections("after queues were deleted", 1)
}

func TestTheRuntimesLimitGivesWayOnlyToLiveDataDuringAnAlarm(t *testing.T) {
	const limit, overhead = 480 << 20, 2 << 20
	const usual = limit * 9 / 10
	r := newWatchRig()
	r.limit = limit
	for _, step := range []struct{ live, want int64 }{
		{200 << 20, usual}, {390 << 20, usual}, {460 << 20, 460<<20 + overhead + limit*6/100}, {200 << 20, usual},
	} {
		r.run(checkInterval, step.live)
		if got := r.runtimeLimit(step.live, overhead); got != step.want {
			t.Errorf("with %d bytes live, the limit is %d, want %d", step.live, got, step.want)
		}
	}
}

func TestASmallLimitLeavesRoomForTheProgramAndForGarbage(t *testing.T) {
	const limit, overhead = 120 << 20, 2 << 20
	r := newWatchRig()
	r.limit = limit
	for live, want := range map[int64]int64{30 << 20: 80 << 20, 66 << 20: 80 << 20, 80 << 20: 94 << 20, 95 << 20: 108 << 20} {
		if got := r.runtimeLimit(live, overhead); got != want {
			t.Errorf("with %d bytes live, the limit is %d, want %d", live, got, want)
		}
	}
}
