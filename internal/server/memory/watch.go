// Package memory keeps the process under its memory limit: it tells the garbage
// collector, and raises the alarm that holds publishers back near the ceiling.
package memory

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
)

const (
	// MinLimit is the least that the broker can work in.
	MinLimit = 128 << 20

	defaultShare = 0.4
	// The alarm is raised and cleared at these shares of the limit. The rest is
	// room for the garbage collector.
	raiseShare = 0.8
	clearShare = 0.7
	// runtimeShare leaves room for the program's code, which is resident too.
	runtimeShare = 0.9

	checkInterval = 100 * time.Millisecond
	// While the alarm is raised little is allocated, so collections must be asked for.
	checksPerCollection = 10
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
func Watch(ctx context.Context, limit int64, a *alarm.Alarm, log zerolog.Logger) {
	debug.SetMemoryLimit(int64(runtimeShare * float64(limit)))
	new(pacer).adjust(ctx)
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for check := 0; ; check++ {
		metrics.Read(samples)
		used := samples[0].Value.Uint64() + samples[1].Value.Uint64()
		switch share := float64(used) / float64(limit); {
		case share > raiseShare && a.Set(alarm.Memory, true):
			log.Warn().Uint64("used", used).Int64("limit", limit).Msg("memory is low: publishers are blocked")
		case share < clearShare && a.Set(alarm.Memory, false):
			log.Info().Uint64("used", used).Msg("memory has recovered: publishers go on")
		case a.ShortOf(alarm.Memory) && check%checksPerCollection == 0:
			runtime.GC()
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
