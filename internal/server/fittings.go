package server

import (
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/server/metrics"
)

// fittings are what lasts as long as the process, which in a cluster is longer than a Server.
type fittings struct {
	alarm        alarm.Alarm
	timings      metrics.Timings
	log          zerolog.Logger
	certificates *certificates // nil without TLS
	sockets      *socket.Quota
	lobby        socket.Lobby
}

func newFittings(config Config) (*fittings, error) {
	if err := config.checkDescriptors(); err != nil {
		return nil, err
	}
	f := &fittings{timings: metrics.NewTimings(), log: config.Log, sockets: socket.NewQuota(config.descriptors().sockets)}
	f.lobby.Capacity = int(config.MemoryLimit / memoryPerHandshake)
	if config.AMQPS+config.HTTPS+config.MQTTS == "" {
		return f, nil
	}
	f.certificates = &certificates{files: config.TLS}
	return f, f.certificates.load()
}

// Alarm blocks publishers while it is raised.
func (f *fittings) Alarm() *alarm.Alarm { return &f.alarm }

// ReloadTLS reads the TLS files again, for the connections to come, and logs how that went.
func (f *fittings) ReloadTLS() {
	if f.certificates == nil {
		f.log.Info().Msg("nothing to reload: no listener uses TLS")
	} else if err := f.certificates.load(); err != nil {
		f.log.Error().Err(err).Msg("cannot reload the TLS files: the old ones stay in use")
	} else {
		f.log.Info().Msg("reloaded the TLS files")
	}
}
