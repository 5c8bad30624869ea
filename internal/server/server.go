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
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/front/sqs"
	"github.com/cairnmq/cairnmq/internal/server/memory"
	"github.com/cairnmq/cairnmq/internal/server/metrics"
	"github.com/cairnmq/cairnmq/internal/shovel"
	"github.com/cairnmq/cairnmq/mgmt-ui/api"
	"github.com/cairnmq/cairnmq/mgmt-ui/web"
)

// Server is a running broker.
type Server struct {
	*process
	broker    *broker.Broker
	amqp      *amqp.Server
	mqtt      *mqtt.Server
	shovels   *shovel.Manager
	api       *api.API // nil, like http, if no listener needs it
	http      *httpServer
	listeners []listener
	accepting sync.WaitGroup
	watching  sync.WaitGroup
}

// Start opens the data folder and listens.
func Start(config Config) (*Server, error) {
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
	s := &Server{process: p}
	s.broker, err = p.openBroker(config)
	if err != nil {
		return nil, err
	}
	s.listeners, err = listen()
	if err != nil {
		return nil, errors.Join(err, s.broker.Close())
	}
	p.shares.Store(s.broker.Shares())
	if config.node == nil { // a Member watches its disk whether or not it leads
		disk := &diskWatch{spare: s.broker.SpareDisk, limit: config.DiskFreeLimit, log: s.log, tell: func(low bool) { s.alarm.Set(alarm.Disk, low) }}
		disk.check()
		s.watching.Go(func() { disk.run(s.broker.Stopping()) })
	}
	shares := s.broker.Shares()
	partials := &socket.Partials{Budget: shares.Partials.Limit, Share: &shares.Partials}
	outboxes := socket.NewOutboxes(&shares.Outboxes)
	lobby := &p.lobby
	s.amqp = amqp.NewServer(amqp.Options{
		Broker: s.broker, Version: config.Version, Log: config.Log, Alarm: &s.alarm,
		MaxMessageSize: config.MaxMessageSize, Partials: partials, HTTPPorts: httpPorts(s.listeners),
		Outboxes: outboxes, Lobby: lobby,
	})
	s.mqtt = mqtt.NewServer(mqtt.Options{
		Broker: s.broker, Log: config.Log, Alarm: &s.alarm, MaxMessageSize: config.MaxMessageSize, Partials: partials,
		MaxSessionExpiry: cmp.Or(config.MQTTSessionExpiry, defaultSessionExpiry), AnonymousUser: config.MQTTAnonymousUser,
		Origins: config.WebSocketOrigins, Outboxes: outboxes, Lobby: lobby,
	})
	s.shovels = shovel.Start(shovel.Options{
		Broker: s.broker, Alarm: &s.alarm, MaxMessageSize: config.MaxMessageSize, Admit: p.admitOutgoing, ClusterName: config.clusterName(), Log: config.Log,
	})
	if config.HTTP != "" || config.HTTPS != "" {
		sqsCalls := metrics.NewSQSCalls()
		s.api = s.newAPI(config, sqsCalls)
		s.http = newHTTPServer(s.withWebSocket(s.withLongPoll(config, s.withSQS(config, sqsCalls, s.api))), config.Log)
		s.http.admitThrough(lobby)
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
		Broker: s.broker, Log: config.Log, Alarm: &s.alarm,
		MaxMessageSize: config.MaxMessageSize, SendBudget: s.broker.Shares().Partials.Limit / 2,
	}, others)
}

func (s *Server) withSQS(config Config, calls *metrics.SQSCalls, others http.Handler) http.Handler {
	return sqs.NewHandler(sqs.Options{
		Broker: s.broker, Log: config.Log, Alarm: &s.alarm, Count: calls.Count,
		MaxMessageSize: config.MaxMessageSize, PublicURL: config.PublicURL, AnonymousUser: config.SQSAnonymousUser,
	}, others)
}

func (s *Server) newAPI(config Config, sqsCalls *metrics.SQSCalls) *api.API {
	reported := s.metricsOptions(config)
	reported.Broker, reported.SQSCalls, reported.Shovels = s.broker, sqsCalls, s.shovels.Statuses
	options := api.Options{
		Broker: s.broker, Version: config.Version, Node: reported.Node, ClusterName: reported.ClusterName, MaxMessageSize: config.MaxMessageSize, Log: config.Log,
		Alarm: &s.alarm, MemoryLimit: config.MemoryLimit, DiskFreeLimit: config.DiskFreeLimit, Descriptors: reported.Descriptors,
		Shovels: s.shovels, PublicURL: config.PublicURL, PublicMetrics: config.PublicMetrics, TakesTokens: s.tokens != nil,
		UI:     http.HandlerFunc(web.Serve),
		Memory: func() (resident, live int64) { return memory.Used(), memory.Live() },
	}
	standing := func() cluster.Standing { return cluster.Standing{Role: cluster.Leader, HasLeader: true} }
	if config.node != nil {
		options.Cluster, reported.Nodes, standing = config.node, config.node.Nodes, config.node.Standing
	}
	options.Metrics = metrics.Handler(reported)
	reported.Standing = standing
	options.NodeMetrics = withRelayed(config.node, func() string { return s.broker.ClusterName(reported.ClusterName) }, metrics.Handler(reported))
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
	if s.http != nil {
		s.http.stop()
		s.api.Close()
	}
	protocols.Wait()
	s.watching.Wait()
	s.shares.Store(nil)
	return s.broker.Close()
}
