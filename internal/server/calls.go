package server

import (
	"context"
	"errors"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/amqp"
	"github.com/cairnmq/cairnmq/internal/server/metrics"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

// These are what a node asks of a shard on behalf of its clients.
const (
	amqpLoginCall sharding.Call[amqp.Login, loginVerdict]  = "amqp-login"
	httpLoginCall sharding.Call[httpLogin, bool]           = "http-login"
	metricsCall   sharding.Call[struct{}, metrics.Reading] = "metrics"
)

type loginVerdict struct {
	IsRefused bool
	// Malformed, unless empty, says why no login could be read.
	Malformed string
}

type httpLogin struct {
	Name, Password []byte
	Address        string
	Origin         access.Origin
}

func (s *Server) newService() sharding.Service {
	calls := sharding.NewService(s.broker, s.term.group, s.term.member.peers)
	s.api.ServeCalls(calls)
	amqpLoginCall.Serve(calls, func(ctx context.Context, offered amqp.Login) (verdict loginVerdict, _ error) {
		_, name, err := offered.Check(ctx, s.broker)
		if errors.Is(err, front.ErrLoginRefused) {
			verdict.IsRefused = true
			s.log.Warn().Str("user", name).Stringer("peer", offered.Peer).Msg("AMQP login refused")
		} else if err != nil {
			verdict.Malformed = err.Error()
		}
		return verdict, ctx.Err()
	})
	httpLoginCall.Serve(calls, func(ctx context.Context, l httpLogin) (bool, error) {
		_, err := front.Login(ctx, s.broker, broker.Caller{Protocol: "poll", Address: l.Address}, string(l.Name), string(l.Password), l.Origin)
		return err == nil, ctx.Err()
	})
	metricsCall.Serve(calls, func(context.Context, struct{}) (metrics.Reading, error) { return metrics.Read(s.reported) })
	return calls
}
