package server

import (
	"cmp"
	"io"
	"maps"
	"net/http"

	"github.com/cairnmq/cairnmq/internal/server/metrics"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

// clusterMetrics returns a leader's handlers of /metrics and of /metrics/node.
func (s *Server) clusterMetrics() (whole, own http.Handler) {
	m, reported := s.term.member, s.reported
	reported.Nodes = m.peers.Nodes
	ofOne, withStanding := metrics.Handler(reported), reported
	withStanding.Standing = m.node.Standing
	own = withRelayed(m.node, func() string { return s.broker.ClusterName(reported.ClusterName) }, metrics.Handler(withStanding))

	ofAll := metrics.OfShards(&m.shares.Calls, func() metrics.Options {
		options := m.nodeMetrics(s.broker.ClusterName(defaultClusterName))
		options.Nodes = m.peers.Nodes
		return options
	}, func(r *http.Request) ([]metrics.Reading, error) {
		if s.keeper != nil {
			defer s.keeper.Steady()()
		}
		readings, failures := sharding.Each(m.peers.Shards(), func(shard int) (metrics.Reading, error) {
			return metricsCall.On(r.Context(), m.peers, shard, struct{}{})
		})
		// A sum that lacked a shard would look like a restart.
		if r.URL.Query().Get("partial") != "true" {
			return readings, sharding.JoinFailures(failures)
		}
		return readings, nil
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if m.node.Map() == nil {
			ofOne.ServeHTTP(w, r)
		} else {
			ofAll.ServeHTTP(w, r)
		}
	}), own
}

// nodeMetrics has all that needs no broker.
func (m *Member) nodeMetrics(clusterName string) metrics.Options {
	options := m.metricsOptions(m.config)
	options.ClusterName, options.Disk = clusterName, m.node.Replica.FolderUsage
	return options
}

// newOwnMetrics is for a cluster with a map. It has the shards that this node leads.
func (e *entrance) newOwnMetrics() http.Handler {
	return metrics.OfShards(&e.shares.Calls, func() metrics.Options {
		outline, _ := e.offline.readOutline() // only the cluster's name is wanted
		options := e.nodeMetrics(cmp.Or(outline.ClusterName, defaultClusterName))
		options.Standing, options.Shards = e.peers.Standing, e.peers.Statuses
		if e.leads(0) {
			options.Nodes = e.peers.Nodes
		}
		return options
	}, func(*http.Request) (readings []metrics.Reading, _ error) {
		for _, s := range e.runningServers() {
			if !s.http.open.TryRLock() {
				continue // it is stopping
			}
			reading, err := metrics.Read(s.reported)
			s.http.open.RUnlock()
			if err != nil {
				return nil, err
			}
			readings = append(readings, reading)
		}
		return readings, nil
	})
}

// serveOwnMetrics asks a shard about the login, but only once: a scrape must not wait for an election.
func (e *entrance) serveOwnMetrics(w http.ResponseWriter, r *http.Request) {
	shard, _ := e.peers.Any(true)
	envelope := sharding.EnvelopeFor(r)
	envelope.Shard, envelope.LoginOnly = shard, true
	question := r.Clone(r.Context())
	question.Body, question.ContentLength, question.Header = http.NoBody, 0, http.Header{"Authorization": r.Header["Authorization"], "Cookie": r.Header["Cookie"]}
	verdict, err := e.peers.Send(envelope, question)
	if err != nil {
		e.offline.ServeHTTP(w, r)
		return
	}
	defer func() { _ = verdict.Body.Close() }()
	if verdict.StatusCode == http.StatusOK {
		e.ownMetrics.ServeHTTP(w, r)
		return
	}
	maps.Copy(w.Header(), verdict.Header)
	w.WriteHeader(verdict.StatusCode)
	_, _ = io.Copy(w, verdict.Body) // this fails only if one side has gone
}
