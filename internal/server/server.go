// Package server assembles a store, a broker and its listeners.
package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/front/amqp"
	"github.com/cairnmq/cairnmq/internal/front/mqtt"
	"github.com/cairnmq/cairnmq/internal/front/poll"
	"github.com/cairnmq/cairnmq/internal/front/sqs"
	"github.com/cairnmq/cairnmq/internal/server/memory"
	"github.com/cairnmq/cairnmq/internal/server/metrics"
	"github.com/cairnmq/cairnmq/internal/sharding"
	"github.com/cairnmq/cairnmq/internal/shovel"
	"github.com/cairnmq/cairnmq/mgmt-ui/api"
	"github.com/cairnmq/cairnmq/mgmt-ui/web"
)

// Server is a running broker.
type Server struct {
	*process
	broker  *broker.Broker
	amqp    *amqp.Server
	mqtt    *mqtt.Server
	shovels *shovel.Manager
	api     *api.API // nil, like http, if no listener needs it
	http    *httpServer
	// handler answers a request that is for this broker, and reported has the broker's part of the metrics.
	handler  http.Handler
	reported metrics.Options
	// term is nil on a single node, and keeper unless the broker is a cluster's shard 0. calls are those of other shards.
	term   *term
	keeper *sharding.Keeper
	calls  sharding.Service

	listeners []listener
	accepting sync.WaitGroup
	watching  sync.WaitGroup
}

// Start opens the data folder and listens.
func Start(config Config) (*Server, error) {
	if err := checkUnsharded(config.storeOptions()); err != nil {
		return nil, err
	}
	p, err := newProcess(config)
	if err != nil {
		return nil, err
	}
	s, err := p.start(config, func() ([]listener, error) { return p.bind(config) })
	if err != nil {
		return nil, err
	}
	for _, l := range s.listeners {
		l.announce(s.log)
	}
	return s, nil
}

func (p *process) start(config Config, listen func() ([]listener, error)) (_ *Server, err error) {
	s := &Server{process: p, term: config.term}
	s.broker, err = p.openBroker(config)
	if err != nil {
		return nil, err
	}
	s.listeners, err = listen()
	if err != nil {
		return nil, errors.Join(err, s.broker.Close())
	}
	if config.term == nil { // a Member watches its disk whether or not it leads
		disk := &diskWatch{spare: s.broker.SpareDisk, limit: config.DiskFreeLimit, log: s.log, tell: func(low bool) { s.alarm.Set(alarm.Disk, low) }}
		disk.check()
		s.watching.Go(func() { disk.run(s.broker.Stopping()) })
	}
	partials, outboxes, lobby := p.partials, p.outboxes, &p.lobby
	s.amqp = amqp.NewServer(amqp.Options{
		Broker: s.broker, Version: config.Version, Log: config.Log, Alarm: s.alarmOf(config),
		MaxMessageSize: config.MaxMessageSize, Partials: partials, HTTPPorts: httpPorts(s.listeners),
		Outboxes: outboxes, Lobby: lobby,
	})
	s.mqtt = mqtt.NewServer(mqtt.Options{
		Broker: s.broker, Log: config.Log, Alarm: s.alarmOf(config), MaxMessageSize: config.MaxMessageSize, Partials: partials,
		MaxSessionExpiry: cmp.Or(config.MQTTSessionExpiry, defaultSessionExpiry), AnonymousUser: config.MQTTAnonymousUser,
		Origins: config.WebSocketOrigins, Outboxes: outboxes, Lobby: lobby,
	})
	s.shovels = shovel.Start(shovel.Options{
		Broker: s.broker, Alarm: s.alarmOf(config), MaxMessageSize: config.MaxMessageSize, Admit: p.admitOutgoing, ClusterName: config.clusterName(), Log: config.Log,
		Dial: config.term.shovelDialer(),
	})
	// In a cluster, another node may bring requests even if this one has no listener for them.
	if config.HTTP != "" || config.HTTPS != "" || s.term != nil {
		s.startHTTP(config)
	}
	for _, l := range s.listeners {
		if l.isSecure() {
			l.Listener = tls.NewListener(l.Listener, s.certificates.serverConfig(l.alpn()))
		}
		switch {
		case l.isHTTP():
			s.accepting.Go(func() { s.http.serve(l) })
		case strings.HasPrefix(l.protocol, "mqtt"):
			s.accepting.Go(func() { s.mqtt.Serve(l) })
		default:
			s.accepting.Go(func() { s.amqp.Serve(l) })
		}
	}
	return s, nil
}

func (s *Server) startHTTP(config Config) {
	if s.term != nil && s.broker.Shard() == 0 {
		s.keeper = sharding.StartKeeper(s.broker, s.term.member.peers, config.Log)
	}
	s.reported = s.metricsOptions(config)
	s.reported.Broker, s.reported.SQSCalls, s.reported.Shovels = s.broker, metrics.NewSQSCalls(), s.shovels.Statuses
	s.api = s.newAPI(config)
	s.handler = s.withWebSocket(s.withLongPoll(config, s.withSQS(config, s.reported.SQSCalls, s.api)))
	if s.term == nil {
		s.http = newHTTPServer(s.handler, config.Log)
	} else {
		s.http, s.calls = newHTTPServer(http.HandlerFunc(s.serveUnrouted), config.Log), s.newService()
	}
	s.http.admitThrough(&s.lobby)
}

func (s *Server) withWebSocket(others http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/ws" {
			s.mqtt.ServeHTTP(w, r)
		} else {
			others.ServeHTTP(w, r)
		}
	})
}

func (s *Server) withLongPoll(config Config, others http.Handler) http.Handler {
	return poll.NewHandler(poll.Options{
		Broker: s.broker, Log: config.Log, Alarm: s.alarmOf(config),
		MaxMessageSize: config.MaxMessageSize, SendBudget: s.broker.Shares().Partials.Limit / 2,
	}, others)
}

func (s *Server) withSQS(config Config, calls *metrics.SQSCalls, others http.Handler) http.Handler {
	return sqs.NewHandler(sqs.Options{
		Broker: s.broker, Log: config.Log, Alarm: s.alarmOf(config), Count: calls.Count,
		MaxMessageSize: config.MaxMessageSize, PublicURL: config.PublicURL, AnonymousUser: config.SQSAnonymousUser,
	}, others)
}

func (s *Server) newAPI(config Config) *api.API {
	reported := s.reported
	options := api.Options{
		Broker: s.broker, Version: config.Version, Node: reported.Node, ClusterName: reported.ClusterName, MaxMessageSize: config.MaxMessageSize, Log: config.Log,
		Alarm: s.alarmOf(config), MemoryLimit: config.MemoryLimit, DiskFreeLimit: config.DiskFreeLimit, Descriptors: reported.Descriptors,
		Shovels: s.shovels, PublicURL: config.PublicURL, PublicMetrics: config.PublicMetrics, TakesTokens: s.tokens != nil,
		UI:     http.HandlerFunc(web.Serve),
		Memory: func() (resident, live int64) { return memory.Used(), memory.Live() },
	}
	if s.term == nil {
		options.Metrics = metrics.Handler(reported)
		reported.Standing = func() cluster.Standing { return cluster.Standing{Role: cluster.Leader, HasLeader: true} }
		options.NodeMetrics = metrics.Handler(reported)
	} else {
		options.Peers, options.Keeper = s.term.member.peers, s.keeper
		options.Metrics, options.NodeMetrics = s.clusterMetrics()
	}
	if s.tokens != nil && s.tokens.OffersLogin() {
		options.Provider = s.tokens
	}
	if s.certificates != nil {
		options.CertificateExpiry = s.certificates.expiry
	}
	for _, l := range s.listeners {
		options.Listeners = append(options.Listeners, l.describe())
	}
	return api.New(options)
}

// Broker returns the core, for a caller that moves its clock.
func (s *Server) Broker() *broker.Broker { return s.broker }

// Failed is closed if the store fails. Stop then returns why.
func (s *Server) Failed() <-chan struct{} { return s.broker.Halted() }

// Stop closes the clients, then flushes and closes the store.
func (s *Server) Stop() error {
	closeAll(s.listeners)
	s.accepting.Wait()
	s.broker.BeginStop()
	// The protocols stop side by side, so that no protocol's clients wait for another's to leave.
	var protocols sync.WaitGroup
	protocols.Go(s.shovels.Stop)
	protocols.Go(s.mqtt.Stop)
	protocols.Go(s.amqp.Stop)
	if s.keeper != nil {
		protocols.Go(s.keeper.Stop)
	}
	if s.http != nil {
		s.http.stop()
		s.api.Close()
	}
	protocols.Wait()
	s.watching.Wait()
	return s.broker.Close()
}
