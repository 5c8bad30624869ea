package memory

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// minGarbage is allowed between two collections. A busy broker with empty
	// queues has a tiny heap, and would otherwise do little but collect.
	minGarbage = 20 << 20
	// Go takes a smaller heap for this much.
	minHeap = 4 << 20
)

// pacer lets garbage grow with what a collection has to scan, not with the whole heap.
// Most of that is messages and Pebble's buffers, which have no pointers and cost nothing to keep.
type pacer struct{ percent int }

// adjust runs after every collection, until ctx ends.
func (p *pacer) adjust(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(samples)
	// Only for a large change, since setting it stops the world.
	if percent := gcPercent(samples[0].Value.Uint64(), samples[1].Value.Uint64()); percent*4 > p.percent*5 || percent*5 < p.percent*4 {
		p.percent = percent
		debug.SetGCPercent(percent)
	}
	if ctx.Err() == nil {
		runtime.AddCleanup(new(*pacer), p.adjust, ctx)
	}
}

func gcPercent(live, scanned uint64) int {
	return int(max(100*max(minGarbage, scanned)/max(live, minHeap), 10))
}
