package memory

import (
	"runtime/metrics"

	"github.com/prometheus/procfs"
)

// Used returns the resident memory of the process, or where there is no /proc, what the Go runtime holds.
func Used() int64 {
	if self, err := procfs.Self(); err == nil {
		if stat, err := self.Stat(); err == nil {
			return int64(stat.ResidentMemory())
		}
	}
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// Live returns the heap that the last garbage collection kept, and the goroutines' stacks. The alarm goes by it.
func Live() int64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}

// overhead returns what the runtime counts against its limit beside objects and stacks:
// its own records, and the gaps between objects.
func overhead() int64 {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"},
	}
	metrics.Read(samples)
	bytes := samples[0].Value.Uint64()
	for _, part := range samples[1:] {
		bytes -= part.Value.Uint64()
	}
	return int64(bytes)
}
