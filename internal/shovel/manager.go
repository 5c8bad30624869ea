// Package shovel runs the shovels that the broker stores. A shovel consumes from a source and
// publishes to a target, and acks a message only when the target has confirmed it.
//
// Either side is local or remote. A local one is a session of the broker, with the rights of the
// shovel's creator, as a front would have it. A remote one is a connection by AMQP 0-9-1.
package shovel

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// runnerWeight is what a shovel that is started takes without any message: its goroutines, and buffers for two sockets.
const runnerWeight = 96 << 10

// Options configures a Manager.
type Options struct {
	Broker         *broker.Broker
	Alarm          *alarm.Alarm
	MaxMessageSize int64
	// Admit, unless nil, counts a shovel's socket among those of clients. With an error it has closed it.
	Admit func(net.Conn) (net.Conn, error)
	// Dial connects by AMQP, as a user, to a vhost that another shard has. It is nil on a single node.
	Dial func(vhost, user string) (net.Conn, error)
	// ClusterName goes in the header x-shovelled, until the broker has one of its own.
	ClusterName string
	Log         zerolog.Logger
}

type name struct{ vhost, shovel string }

// Manager keeps one runner for each stored shovel that is not stopped.
type Manager struct {
	options  Options
	life     context.Context
	end      context.CancelFunc
	watching sync.WaitGroup

	// syncing is held while runners are stopped and started, so a shovel never has two. Its holder may read runners without mu.
	syncing sync.Mutex
	mu      sync.Mutex
	runners map[name]*runner
}

// Start runs the broker's shovels, and follows their changes until Stop.
func Start(options Options) *Manager {
	m := &Manager{options: options, runners: map[name]*runner{}}
	m.life, m.end = context.WithCancel(context.Background())
	m.watching.Go(func() {
		for m.life.Err() == nil {
			m.Sync()
			select {
			case <-options.Broker.ShovelsChanged():
			case <-m.life.Done():
			}
		}
	})
	return m
}

// Stop returns when every shovel has acked what its target has confirmed, and has closed both sides.
func (m *Manager) Stop() {
	m.end()
	m.watching.Wait()
	m.Sync()
}

// Sync returns when no shovel runs but as it is now stored.
func (m *Manager) Sync() { m.Restart("", "") }

// Revive is Sync, and has one shovel try again at once if it has failed.
func (m *Manager) Revive(vhost, shovel string) {
	m.mu.Lock()
	r := m.runners[name{vhost, shovel}]
	m.mu.Unlock()
	if r != nil && r.status().State == Terminated {
		m.Restart(vhost, shovel)
	} else {
		m.Sync()
	}
}

// Restart is Sync, and has one shovel connect anew.
func (m *Manager) Restart(vhost, shovel string) {
	m.syncing.Lock()
	defer m.syncing.Unlock()
	wanted := map[name]broker.Shovel{}
	for _, s := range m.options.Broker.Shovels() {
		if !s.Stopped && m.life.Err() == nil && m.options.Broker.CheckServed(s.VHost) == nil {
			wanted[name{s.VHost, s.Name}] = s
		}
	}
	runners := maps.Clone(m.runners)
	var ending []*runner
	for n, r := range runners {
		if r.stored != wanted[n] || n == (name{vhost, shovel}) {
			r.stop()
			ending = append(ending, r)
			delete(runners, n)
		}
	}
	for _, r := range ending {
		<-r.ended
	}
	for n, s := range wanted {
		if runners[n] == nil {
			runners[n] = startRunner(m.life, &m.options, s)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.runners = runners
}

// CheckRoom refuses to start some more shovels if they would leave less than half of their share of memory for messages.
func CheckRoom(b *broker.Broker, starting ...broker.Shovel) error {
	started := map[name]bool{}
	for _, s := range append(b.Shovels(), starting...) {
		if !s.Stopped {
			started[name{s.VHost, s.Name}] = true
		}
	}
	if limit := b.Shares().Shovels.Limit; limit > 0 && int64(len(started)) > limit/2/runnerWeight {
		return fault.Precondition.Errorf("there is memory for %d shovels to run: stop some, or raise --memory-limit", limit/2/runnerWeight)
	}
	return nil
}

// Statuses returns those of all stored shovels, in order of vhost and name.
func (m *Manager) Statuses() (all []Status) {
	m.mu.Lock()
	runners := m.runners
	m.mu.Unlock()
	for _, s := range m.options.Broker.Shovels() {
		status := Status{Shovel: s, State: Starting, Since: m.options.Broker.StartedAt(), Remaining: unlimited}
		if r := runners[name{s.VHost, s.Name}]; s.Stopped {
			status.State = Stopped
		} else if r != nil && r.stored == s {
			status = r.status()
		}
		all = append(all, status)
	}
	slices.SortFunc(all, func(a, b Status) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name)) })
	return all
}
