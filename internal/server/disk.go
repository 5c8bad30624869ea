package server

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/alarm"
)

const diskCheckInterval = 100 * time.Millisecond

// checkDisk raises the alarm below the limit, and clears it a little above, so that it does not flicker.
func (s *Server) checkDisk(limit int64) {
	switch spare, known := s.broker.SpareDisk(limit); {
	case known && spare < limit && s.alarm.Set(alarm.Disk, true):
		s.log.Warn().Int64("spare", spare).Int64("limit", limit).Msg("disk space is low: publishers are blocked")
	case known && spare-limit > min(limit/16, 16<<20) && s.alarm.Set(alarm.Disk, false):
		s.log.Info().Int64("spare", spare).Msg("disk space has recovered: publishers go on")
	}
}

func (s *Server) watchDisk(limit int64) {
	ticker := time.NewTicker(diskCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.checkDisk(limit)
		case <-s.broker.Stopping():
			return
		}
	}
}
