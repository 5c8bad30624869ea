package server

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access/oauth"
	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/server/metrics"
)

// process is the state that lasts as long as the program runs. In a cluster that is longer than a Server.
type process struct {
	alarm        alarm.Alarm
	timings      metrics.Timings
	log          zerolog.Logger
	certificates *certificates   // nil without TLS
	tokens       *oauth.Provider // nil without OAuth
	sockets      *socket.Quota
	lobby        socket.Lobby
	// In a cluster each broker has a part of the shares. What the fronts charge ends with a connection, so that needs no part.
	shares   *budget.Shares
	partials *socket.Partials
	outboxes *socket.Outboxes
	// heapLimit is the part of the memory limit that is left for the Go runtime.
	heapLimit atomic.Int64
}

func newProcess(config Config) (_ *process, err error) {
	if err := config.checkDescriptors(); err != nil {
		return nil, err
	}
	p := &process{timings: metrics.NewTimings(), log: config.Log, sockets: socket.NewQuota(config.descriptors().sockets)}
	p.shares = budget.Divide(config.MemoryLimit)
	p.partials, p.outboxes = &socket.Partials{Budget: p.shares.Partials.Limit, Share: &p.shares.Partials}, socket.NewOutboxes(&p.shares.Outboxes)
	p.heapLimit.Store(config.MemoryLimit - config.offHeap())
	p.lobby.Capacity = int(config.MemoryLimit / memoryPerHandshake)
	if config.OAuth != nil {
		p.tokens, err = oauth.New(*config.OAuth)
		if err != nil {
			return nil, err
		}
	}
	if config.AMQPS+config.HTTPS+config.MQTTS == "" {
		return p, nil
	}
	p.certificates = &certificates{files: config.TLS, log: config.Log}
	return p, p.certificates.load()
}

// Alarm blocks publishers while it is raised.
func (p *process) Alarm() *alarm.Alarm { return &p.alarm }

// Shares returns the shares of memory.
func (p *process) Shares() *budget.Shares { return p.shares }

// HeapLimit returns the part of the memory limit that is left for the Go runtime.
func (p *process) HeapLimit() int64 { return p.heapLimit.Load() }

// ReloadTLS reads the TLS files again, for the connections to come, and logs how that went.
func (p *process) ReloadTLS() {
	if p.certificates == nil {
		p.log.Info().Msg("nothing to reload: no listener uses TLS")
	} else {
		p.certificates.reload()
	}
}

// WatchTLS reads the TLS files again whenever they have changed, until the context ends.
func (p *process) WatchTLS(ctx context.Context) {
	if p.certificates != nil {
		p.certificates.watch(ctx)
	}
}

func (p *process) descriptors(config Config) socket.Descriptors {
	return socket.Descriptors{Limit: config.DescriptorLimit, Open: socket.OpenDescriptors(), Usage: p.sockets.Usage()}
}

// metricsOptions has what does not depend on a broker.
func (p *process) metricsOptions(config Config) metrics.Options {
	return metrics.Options{
		Timings: p.timings, Version: config.Version, Node: config.nodeName(), ClusterName: config.clusterName(),
		MemoryLimit: config.MemoryLimit, DiskFreeLimit: config.DiskFreeLimit, Alarm: &p.alarm, Shares: p.shares, LogLinesDropped: config.LogLinesDropped,
		Descriptors: func() socket.Descriptors { return p.descriptors(config) },
	}
}

// admitOutgoing counts a socket that the broker has opened as a client's.
func (p *process) admitOutgoing(conn net.Conn) (net.Conn, error) {
	slot := p.sockets.Adopt(conn)
	if err := slot.Admit(); err != nil {
		return nil, errors.Join(err, slot.Close())
	}
	return slot, nil
}
