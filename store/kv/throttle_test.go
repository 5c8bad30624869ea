package kv

import (
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestWritesSlowDownLongBeforePebbleWouldStopThem(t *testing.T) {
	const layerBytes = 16 << 20
	for _, commit := range []int{1 << 10, 256 << 10} {
		var written int
		var waited time.Duration
		now := func() time.Time { return time.Unix(0, 0).Add(waited) }
		compacted := false
		limiter := throttle{layerBytes: layerBytes, countLayers: func() int {
			if compacted {
				return 0
			}
			return written / layerBytes
		}}
		for ; written < (stopLayers-4)*layerBytes; written += commit {
			pause := limiter.pauseFor(commit, now)
			if pause > 0 && written < throttleLayers*layerBytes || pause > time.Second/3 {
				t.Fatalf("a commit of %d bytes waits %v at %d layers", commit, pause, written/layerBytes)
			}
			if layers := written / layerBytes; layers != bulkLayers && limiter.crowded.Load() != (layers > bulkLayers) {
				t.Fatalf("at %d layers, crowded is %v", layers, limiter.crowded.Load())
			}
			waited += pause
		}
		if waited < time.Minute || waited > 2*time.Minute {
			t.Errorf("with commits of %d bytes, the room lasted %v", commit, waited)
		}
		compacted, waited = true, waited+countInterval
		if pause := limiter.pauseFor(commit, now); pause != 0 {
			t.Errorf("after the compaction a commit waits %v", pause)
		}
	}
}

func TestAFlushIsALayer(t *testing.T) {
	d := open(t, vfs.NewMem())
	var changes Changes
	changes.Put(keyOf(1, 1), nil)
	must(t, d.NewBatch().Commit(&changes, false))
	must(t, d.Flush())
	if got := d.throttle.countLayers(); got != 1 {
		t.Errorf("it counts %d", got)
	}
}
