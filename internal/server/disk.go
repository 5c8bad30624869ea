package server

import (
	"time"

	"github.com/rs/zerolog"
)

const diskCheckInterval = 100 * time.Millisecond

// diskWatch reports a disk as low when its free space falls below the limit. It reports a recovery
// only a little above the limit, so that the alarm does not flicker.
type diskWatch struct {
	spare func(reserve int64) (spare int64, known bool)
	limit int64
	log   zerolog.Logger
	// tell gets the outcome of every check.
	tell func(low bool)
	low  bool
}

func (w *diskWatch) check() {
	switch spare, known := w.spare(w.limit); {
	case known && !w.low && spare < w.limit:
		w.low = true
		w.log.Warn().Int64("spare", spare).Int64("limit", w.limit).Msg("disk space is low: publishers are blocked")
	case known && w.low && spare-w.limit > min(w.limit/16, 16<<20):
		w.low = false
		w.log.Info().Int64("spare", spare).Msg("disk space has recovered")
	}
	w.tell(w.low)
}

func (w *diskWatch) run(until <-chan struct{}) {
	ticker := time.NewTicker(diskCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			w.check()
		case <-until:
			return
		}
	}
}
