// Package cairnmqtest runs a real broker inside a test: in memory, on free
// loopback ports, and with a clock that the test can move.
package cairnmqtest

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/server"
	"github.com/cairnmq/cairnmq/store"
)

const (
	memoryLimit    = 256 << 20
	maxMessageSize = 16 << 20
	// Advance stops at so many deadlines. After that it takes strides, each of its whole way divided by as many.
	exactSteps = 1000
)

// Broker is a running broker with the vhost "/" and the user "guest". Its methods
// fail the test if they cannot do their work, and may be called from any goroutine.
type Broker struct {
	t          testing.TB
	config     server.Config
	amqp, http *port
	// ahead is how far the broker's clock is from the real one, in nanoseconds.
	ahead atomic.Int64

	mu     sync.Mutex
	server *server.Server // nil once stopped
}

// Start returns a new, empty broker, which stops when the test ends. Its warnings go to the test's output.
func Start(t testing.TB) *Broker {
	t.Helper()
	b := &Broker{t: t, amqp: reservePort(t), http: reservePort(t)}
	b.config = server.Config{
		DataDir: "data", FS: store.NewMemoryFS(), Now: b.Now,
		AMQP: b.amqp.Addr().String(), HTTP: b.http.Addr().String(), Listen: lendPorts(b.amqp, b.http),
		MemoryLimit: memoryLimit, MaxMessageSize: maxMessageSize, Version: "cairnmqtest", SQSAnonymousUser: access.Guest,
		Log: zerolog.New(zerolog.SyncWriter(t.Output())).Level(zerolog.WarnLevel),
	}
	var err error
	b.server, err = server.Start(b.config)
	if err != nil {
		t.Fatalf("cairnmqtest: cannot start: %v", err)
	}
	t.Cleanup(func() { b.whileRunning("stop", b.stop) })
	return b
}

// URL returns the AMQP address, with guest's credentials.
func (b *Broker) URL() string { return "amqp://guest:guest@" + b.config.AMQP + "/" }

// HTTPURL returns the address of the management API, the long poll and SQS, with no credentials and no
// trailing slash. The password of guest is "guest". An SQS client may have any made-up key, and acts as guest.
func (b *Broker) HTTPURL() string { return "http://" + b.config.HTTP }

// Now returns the time by the broker's clock, which runs like the real one, ahead by all that was given to Advance.
func (b *Broker) Now() time.Time { return time.Now().Add(time.Duration(b.ahead.Load())).Round(0) }

// Advance moves the broker's clock forward, and returns once all that fell due is
// in its queue: delays, retries, expired messages and lapsed leases. One deadline
// can lead to another on the way, but Advance waits for no consumer. It knows of
// a publish only once that has been confirmed. Connections stay up.
//
// It stops at every run of a recurring message, so none is missed, and the real
// time that it takes grows with their number.
func (b *Broker) Advance(d time.Duration) {
	b.t.Helper()
	if d < 0 {
		b.t.Errorf("cairnmqtest: cannot advance by %v: the clock only moves forward", d)
		return
	}
	b.whileRunning("advance", func() error {
		core := b.server.Broker()
		for steps, left := 0, d; ; steps++ {
			if err := core.Quiesce(); err != nil || left == 0 {
				return err
			}
			step := max(core.NextDue().Sub(b.Now()), 0)
			if steps >= exactSteps {
				step = max(step, d/exactSteps+1)
			}
			// A series would take a stride across its time for downtime, and miss the run.
			if run, found := core.NextRun(); found {
				step = min(step, max(run.Sub(b.Now()), 0))
			}
			step = min(step, left)
			b.ahead.Add(int64(step))
			left -= step
		}
	})
}

// Restart stops the broker as SIGTERM would, and starts it again at the same
// addresses and time. Clients are disconnected, and only what is durable is kept.
func (b *Broker) Restart() {
	b.t.Helper()
	b.whileRunning("restart", func() (err error) {
		err = b.stop()
		if err == nil {
			b.server, err = server.Start(b.config)
		}
		return err
	})
}

func (b *Broker) stop() error {
	defer func() { b.server = nil }()
	return b.server.Stop()
}

func (b *Broker) whileRunning(verb string, do func() error) {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.server == nil {
		b.t.Errorf("cairnmqtest: cannot %s: the broker has stopped", verb)
	} else if err := do(); err != nil {
		b.t.Errorf("cairnmqtest: cannot %s: %v", verb, err)
	}
}
