package kv

import (
	"sync/atomic"
	"time"
)

// Records that are written all over the keys, such as messages with random delays, can come faster than
// compaction sorts them. Each flush then adds a layer of tables to Pebble's top level, and at stopLayers
// Pebble stops all writes until a compaction has ended. In a large database that can take over ten seconds.
//
// So commits are slowed well before that, and the more so the less room is left. The last layers then
// last for over a minute, and every client goes on meanwhile.
const (
	stopLayers, throttleLayers = 64, 40
	// Bulk work, such as a move, rests for bulkPause between its slices from bulkLayers on. It then seldom makes others wait.
	bulkLayers, bulkPause = 32, 100 * time.Millisecond
	// With room for n more layers, one may be written in layerTime / n².
	layerTime = 400 * time.Second
	// A shorter pause than shortestPause is put off until more has gathered. longestPause bounds the wait of one commit.
	shortestPause, longestPause = 2 * time.Millisecond, time.Second
	// The layers are counted again after an eighth of one has been written, and after each countInterval while they are too many.
	countInterval = 100 * time.Millisecond
)

// throttle belongs to the goroutine that commits.
type throttle struct {
	layerBytes  int64
	countLayers func() int

	// crowded is for other goroutines, and is set from bulkLayers on.
	crowded atomic.Bool

	layers    int
	countedAt time.Time
	uncounted int64
	// paidAt is when all that has been written so far could have been, at the allowed rate.
	paidAt time.Time
}

// pauseFor returns how long to wait before writing so many bytes.
func (t *throttle) pauseFor(bytes int, now func() time.Time) time.Duration {
	t.uncounted += int64(bytes)
	if t.uncounted > t.layerBytes/8 || t.layers >= bulkLayers && now().Sub(t.countedAt) >= countInterval {
		t.layers, t.countedAt, t.uncounted = t.countLayers(), now(), 0
		t.crowded.Store(t.layers >= bulkLayers)
	}
	if t.layers < throttleLayers {
		return 0
	}
	room := float64(max(stopLayers-t.layers, 1))
	cost := time.Duration(float64(layerTime) / (room * room) * float64(bytes) / float64(t.layerBytes))
	at := now()
	pause := min(max(t.paidAt.Sub(at), 0)+cost, longestPause)
	t.paidAt = at.Add(pause)
	if pause < shortestPause {
		return 0
	}
	return pause
}

func (d *DB) countLayers() int { return int(d.pebble.Metrics().Levels[0].Sublevels) }

// admit comes before each commit.
func (d *DB) admit(bytes int) {
	d.flushLag.add(bytes)
	if pause := d.throttle.pauseFor(bytes, time.Now); pause > 0 {
		select {
		case <-time.After(pause):
		case <-d.halted:
		}
	}
}
