package server

import (
	"sync/atomic"

	"github.com/rs/zerolog"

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
	certificates *certificates // nil without TLS
	sockets      *socket.Quota
	lobby        socket.Lobby
	// shares are those of the running Server's broker, and nil while there is none.
	shares atomic.Pointer[budget.Shares]
}

func newProcess(config Config) (*process, error) {
	if err := config.checkDescriptors(); err != nil {
		return nil, err
	}
	p := &process{timings: metrics.NewTimings(), log: config.Log, sockets: socket.NewQuota(config.descriptors().sockets)}
	p.lobby.Capacity = int(config.MemoryLimit / memoryPerHandshake)
	if config.AMQPS+config.HTTPS+config.MQTTS == "" {
		return p, nil
	}
	p.certificates = &certificates{files: config.TLS}
	return p, p.certificates.load()
}

// Alarm blocks publishers while it is raised.
func (p *process) Alarm() *alarm.Alarm { return &p.alarm }

// Shares returns the shares of memory. In a cluster each term has new ones, and a follower has nil.
func (p *process) Shares() *budget.Shares { return p.shares.Load() }

// ReloadTLS reads the TLS files again, for the connections to come, and logs how that went.
func (p *process) ReloadTLS() {
	if p.certificates == nil {
		p.log.Info().Msg("nothing to reload: no listener uses TLS")
	} else if err := p.certificates.load(); err != nil {
		p.log.Error().Err(err).Msg("cannot reload the TLS files: the old ones stay in use")
	} else {
		p.log.Info().Msg("reloaded the TLS files")
	}
}
