// Package footprint_test compares the memory that a broker really takes with
// what its shares say. It has a process to itself, since it measures the heap.
package footprint_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"runtime"
	"slices"
	"strings"
)

// sampleBytes is the mean distance between the allocations that are recorded.
// At this rate the estimate of a heap of 4 MiB is good to about 2%.
const sampleBytes = 2048

func init() { runtime.MemProfileRate = sampleBytes }

// heapProfile is the bytes that survive a collection, by the function that allocated them.
type heapProfile map[string]int64

// liveHeap leaves out Pebble. Its write buffers and its cache have limits of their
// own, and here it also holds the disk.
func liveHeap() heapProfile {
	runtime.GC()
	runtime.GC() // A sync.Pool lets go only at the second.
	var records []runtime.MemProfileRecord
	count, complete := runtime.MemProfile(nil, false)
	for !complete {
		records = make([]runtime.MemProfileRecord, count+100)
		count, complete = runtime.MemProfile(records, false)
	}
	profile := heapProfile{}
	for _, record := range records[:count] {
		if record.InUseObjects() == 0 {
			continue
		}
		if function, counts := allocatorOf(record.Stack()); counts {
			size := float64(record.InUseBytes() / record.InUseObjects())
			chanceOfSample := 1 - math.Exp(-size/sampleBytes)
			profile[function] += int64(float64(record.InUseBytes()) / chanceOfSample)
		}
	}
	return profile
}

// allocatorOf returns the innermost function of the broker in a stack. It reports
// false for what Pebble allocated, and for the measurement itself.
func allocatorOf(stack []uintptr) (function string, counts bool) {
	frames := runtime.CallersFrames(stack)
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		switch {
		case strings.Contains(frame.Function, "/cockroachdb/"), strings.HasSuffix(frame.Function, ".liveHeap"), strings.HasSuffix(frame.Function, ".allocatorOf"):
			return "", false
		case strings.Contains(frame.Function, "/cairnmq/"):
			return path.Base(frame.Function), true
		}
	}
	return "others", true
}

func (p heapProfile) total() (bytes int64) {
	for _, allocated := range p {
		bytes += allocated
	}
	return bytes
}

// String lists the functions that hold the most.
func (p heapProfile) String() string {
	functions := slices.SortedFunc(maps.Keys(p), func(a, b string) int { return cmp.Compare(p[b], p[a]) })
	var list strings.Builder
	for _, function := range functions[:min(len(functions), 12)] {
		fmt.Fprintf(&list, "\n%8d KiB  %s", p[function]>>10, function)
	}
	return list.String()
}
