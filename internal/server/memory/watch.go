// Package memory keeps the process under its memory limit: it tells the garbage
// collector, and raises the alarm that holds publishers back near the ceiling.
package memory

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
)

const (
	// MinLimit is the least that the broker can work in.
	MinLimit = 128 << 20

	defaultShare = 0.4
	// The alarm is raised and cleared at these shares of the limit. The rest is
	// room for the garbage collector.
	raiseShare = 0.8
	clearShare = 0.7
	// runtimeShare leaves room for what is resident beside the runtime's memory. That is mostly
	// the program's file, which takes programSize however small the limit is.
	runtimeShare = 0.9
	programSize  = 40 << 20
	// garbageShare is the least room for garbage. The runtime keeps half of it back, as a margin.
	garbageShare = 0.06

	checkInterval = 100 * time.Millisecond
	// reportInterval is how often the log says again what holds the memory, while the alarm lasts.
	reportInterval = time.Minute

	// After a forced collection the watcher rests for at least leastRest, and for restFactor
	// times its cost, which keeps them to a twentieth of a core.
	leastRest, restFactor = time.Second, 20
	// freedShare is the part of the limit that the shares must give up to cut that rest short.
	freedShare = 0.05
)

// DefaultLimit returns 40% of the machine's memory, or of the cgroup's limit if that is lower.
func DefaultLimit() (int64, error) {
	total, err := memlimit.FromSystem()
	if err != nil {
		return 0, fmt.Errorf("cannot tell how much memory there is, so set --memory-limit: %w", err)
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	return max(int64(float64(total)*defaultShare), MinLimit), nil
}

// Watch holds the Go runtime to a limit, and drives the alarm, until ctx ends.
// It asks for the limit anew at each check, since each replica of a shard takes some memory outside the heap.
func Watch(ctx context.Context, limit func() int64, a *alarm.Alarm, shares func() *budget.Shares, log zerolog.Logger) {
	new(pacer).adjust(ctx)
	w := &watcher{alarm: a, shares: shares, log: log, collect: collect}
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	var set int64 // the runtime's limit
	for {
		live := Live()
		w.limit = limit()
		w.check(time.Now(), live)
		// Only for a large change, since setting it stops the world.
		if wanted := w.runtimeLimit(live, overhead()); max(wanted-set, set-wanted) > w.limit/256 {
			debug.SetMemoryLimit(wanted)
			set = wanted
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// watcher raises and clears the alarm by the live heap.
//
// The runtime measures that only when it collects garbage, and with publishers blocked so little
// is allocated that it may not collect for minutes. The alarm would then outlast its cause, so
// the watcher forces collections. But one over a large heap costs much, and an alarm may last for
// hours. So after each it rests for many times its cost, unless the shares show that memory
// has been freed and another is worth it.
type watcher struct {
	limit  int64
	alarm  *alarm.Alarm
	shares func() *budget.Shares
	log    zerolog.Logger
	// collect runs the garbage collector, and returns the processor time that it took.
	collect func() time.Duration

	reportedAt, collectedAt time.Time
	// cost is that of the last forced collection, and charged is what the shares held then.
	cost    time.Duration
	charged int64
}

func (w *watcher) check(now time.Time, live int64) {
	raised, part := w.alarm.ShortOf(alarm.Memory), float64(live)/float64(w.limit)
	switch {
	case !raised && part > raiseShare:
		w.alarm.Set(alarm.Memory, true)
		w.collectedAt, w.charged = now, w.shares().Held()
		w.report(now, live, "memory is low: publishers are blocked")
	case raised && part < clearShare:
		w.alarm.Set(alarm.Memory, false)
		w.log.Info().Int64("used", live).Msg("memory has recovered: publishers go on")
	case raised && now.Sub(w.reportedAt) >= reportInterval:
		w.report(now, live, "memory is still low: publishers are blocked")
	case raised && w.isCollectionDue(now):
		w.collectedAt, w.charged = now, w.shares().Held()
		w.cost = w.collect()
	}
}

// runtimeLimit returns the memory that the Go runtime should keep to.
//
// When live data leaves no room below that, the runtime starts a collection at almost every
// allocation. Those free nothing and take a core from the consumers, who are the ones that could
// free something. So during an alarm the limit gives way, just enough for a little garbage.
//
// At a small limit, runtimeShare leaves too little for the program, so the runtime gets less.
// That too gives way as live data grows, so that garbage has as much room as it has at the alarm.
func (w *watcher) runtimeLimit(live, overhead int64) int64 {
	usual := int64(runtimeShare * float64(w.limit))
	if !w.alarm.ShortOf(alarm.Memory) {
		garbage := int64((runtimeShare - raiseShare) * float64(w.limit))
		return min(usual, max(w.limit-programSize, live+overhead+garbage))
	}
	return max(usual, live+overhead+int64(garbageShare*float64(w.limit)))
}

func (w *watcher) isCollectionDue(now time.Time) bool {
	rested, freed := now.Sub(w.collectedAt), w.charged-w.shares().Held()
	return rested >= leastRest && (rested >= restFactor*w.cost || float64(freed) >= freedShare*float64(w.limit))
}

// report logs what holds the memory, and what to do about the part that holds most.
func (w *watcher) report(now time.Time, live int64, message string) {
	w.reportedAt = now
	parts, shares := w.shares().Usage(live), zerolog.Dict()
	for _, part := range parts {
		text := humanize.IBytes(uint64(part.Used))
		if part.Limit > 0 {
			text += " of " + humanize.IBytes(uint64(part.Limit))
		}
		shares.Str(part.Key, text)
	}
	most := slices.MaxFunc(parts, func(a, b budget.Usage) int { return cmp.Compare(a.Used, b.Used) })
	w.log.Warn().Int64("used", live).Int64("limit", w.limit).Dict("shares", shares).
		Str("largest", most.Name).Str("advice", most.Advice).Msg(message)
}

func collect() time.Duration {
	spent := []metrics.Sample{{Name: "/cpu/classes/gc/total:cpu-seconds"}}
	metrics.Read(spent)
	before := spent[0].Value.Float64()
	runtime.GC()
	metrics.Read(spent)
	return time.Duration((spent[0].Value.Float64() - before) * float64(time.Second))
}
