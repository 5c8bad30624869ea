package server

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/store"
)

// formatPause is the time between two looks at the members, in a cluster that is being upgraded.
const formatPause = 100 * time.Millisecond

// raiseFormat moves the cluster to each later format as soon as all its members read it.
// It returns when the cluster has the newest, or when the leader's broker stops.
func (m *Member) raiseFormat(b *broker.Broker) {
	ticker := time.NewTicker(formatPause)
	defer ticker.Stop()
	for b.Format() < store.NewestFormat {
		if common := m.node.CommonFormat(); common > b.Format() {
			if err := b.RaiseFormat(common); err != nil {
				return // the store has halted, which ends the Server
			}
			m.log.Info().Int("format", int(common)).Msg("all nodes are upgraded: the cluster has a new format, which older releases cannot read")
		}
		select {
		case <-ticker.C:
		case <-b.Stopping():
			return
		}
	}
}
