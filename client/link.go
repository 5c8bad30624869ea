package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	dialTimeout  = 30 * time.Second
	closeTimeout = time.Second
	firstBackOff = 20 * time.Millisecond
	maxBackOff   = 5 * time.Second
	// A connection or a channel that has lasted for steadyAfter ends the back-off.
	steadyAfter = 10 * time.Second
	// lossesToReport is how many connections in a row, lost before they were steady, make an error in the log.
	lossesToReport = 3
)

// link is a succession of connections, each dialled when the last is lost.
// Nothing of one is used on the next, so an old delivery tag settles nothing new.
type link struct {
	client *Client
	name   string
	log    *slog.Logger
	latest atomic.Pointer[connection]
	// failure is why the last connection ended, or the last dial failed.
	failure atomic.Pointer[error]
}

type connection struct {
	*amqp.Connection
	node   int // its index among the client's
	socket socket
	cork   cork
	tls    *tls.Config // nil without TLS
	blocks blocks
	lost   chan *amqp.Error
	// replaced is closed when the link has a newer connection.
	replaced chan struct{}
	// A request keeps its channel until the reply, which may itself be a publish
	// of this client. With one pool, requests could leave it no channel.
	publishers, requesters *pool
}

func (c *Client) openLink(ctx context.Context, name string) (*link, error) {
	l := &link{client: c, name: name, log: c.log.With("connection", name)}
	conn, err := l.dialAny(ctx, 0)
	if err != nil {
		return nil, err
	}
	l.latest.Store(conn)
	c.tasks.Go(l.maintain)
	return l, nil
}

// dial returns a connection on which the topology has been declared.
func (l *link) dial(ctx context.Context, node int, timeout time.Duration) (*connection, error) {
	conn, n := &connection{node: node, replaced: make(chan struct{})}, l.client.nodes[node]
	handshake, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var err error
	conn.socket.Conn, err = new(net.Dialer).DialContext(handshake, "tcp", net.JoinHostPort(n.host, strconv.Itoa(n.port)))
	if err != nil {
		return nil, err
	}
	keepSocket := context.AfterFunc(handshake, conn.hangUp)
	conn.cork.Conn, conn.tls, err = l.client.secure(handshake, &conn.socket, n)
	if err == nil {
		conn.Connection, err = amqp.DialConfig(n.url, amqp.Config{
			Properties: amqp.Table{"product": "CairnMQ Go client", "platform": "Go", "connection_name": l.name},
			Dial:       func(string, string) (net.Conn, error) { return newHeaderMover(&conn.cork), nil },
		})
	}
	if err != nil {
		conn.hangUp()
	}
	if !keepSocket() {
		return nil, handshake.Err()
	}
	if exception, ok := errors.AsType[*amqp.Error](err); ok {
		return nil, errors.New(exception.Reason)
	} else if err != nil {
		return nil, err
	}
	// As in amqp091-go, three of the broker's heartbeats may be missed. It sends two in each interval.
	conn.socket.limitSilence(conn.Config.Heartbeat * 3 / 2)
	notices := conn.NotifyBlocked(make(chan amqp.Blocking, 1))
	l.client.tasks.Go(func() { conn.blocks.follow(notices, l.log) })
	conn.lost = conn.NotifyClose(make(chan *amqp.Error, 1))
	conn.publishers, conn.requesters = newPool(conn, false), newPool(conn, true)

	defer context.AfterFunc(ctx, conn.hangUp)()
	if err := l.client.redeclare(conn); err != nil {
		conn.hangUp()
		return nil, err
	}
	return conn, nil
}

// maintain replaces lost connections until the client is closed.
func (l *link) maintain() {
	life := l.client.life
	// These two last for as long as each connection is lost before it is steady.
	pause, losses := backOff{}, 0
	for {
		conn, opened := l.latest.Load(), time.Now()
		cause := errDisconnected
		select {
		case <-life.Done():
			conn.close()
			return
		case exception := <-conn.lost:
			if exception != nil {
				cause = exception
			}
			// amqp091-go closes the socket only once no write is stuck on it.
			conn.hangUp()
		}
		l.failure.Store(&cause)
		if time.Since(opened) >= steadyAfter {
			pause, losses = backOff{}, 0
		}
		wait := pause.next()
		losses++
		if losses < lossesToReport {
			l.log.Warn("cairnmq: connection lost", "error", cause)
		} else {
			l.log.Error("cairnmq: the connection keeps failing soon after it opens", "error", cause, "times", losses, "pause", wait)
		}
		if !l.reconnect(conn, wait) {
			return
		}
	}
}

// reconnect dials, first after a wait, until it succeeds. It reports false if the client is closed instead.
func (l *link) reconnect(lost *connection, wait time.Duration) bool {
	life := l.client.life
	for retry := (backOff{ceiling: wait}); sleep(life, wait); wait = retry.next() {
		next, err := l.dialAny(life, lost.node+1)
		if err == nil {
			l.latest.Store(next)
			close(lost.replaced)
			l.log.Info("cairnmq: reconnected")
			return true
		}
		if life.Err() == nil {
			l.failure.Store(&err)
			l.log.Warn("cairnmq: cannot reconnect yet", "error", err)
		}
	}
	return false
}

// blame adds to the error of a call whose context has ended what it was waiting for, if that is known.
func (l *link) blame(err error) error {
	conn := l.latest.Load()
	if block := conn.blocks.current.Load(); block != nil {
		return fmt.Errorf("%w, while the broker blocks publishing: %s", err, block.reason)
	}
	if failure := l.failure.Load(); failure != nil && conn.IsClosed() {
		return fmt.Errorf("%w, while reconnecting after: %s", err, (*failure).Error())
	}
	return err
}

// use calls do with an open connection, and with the next one for as long as it
// returns errDisconnected.
func (l *link) use(ctx context.Context, do func(*connection) error) error {
	for pause := (backOff{}); ; {
		if l.client.life.Err() != nil {
			return ErrClosed
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		conn, started := l.latest.Load(), time.Now()
		if !conn.IsClosed() {
			if err := do(conn); !errors.Is(err, errDisconnected) {
				return err
			}
		}
		if time.Since(started) >= steadyAfter {
			pause = backOff{}
		}
		// If only the channel was lost, no replacement is coming.
		var retry <-chan time.Time
		if !conn.IsClosed() {
			retry = time.After(pause.next())
		}
		select {
		case <-conn.replaced:
		case <-retry:
		case <-ctx.Done():
		case <-l.client.life.Done():
		}
	}
}

func (conn *connection) hangUp() { _ = conn.socket.Close() }

// close says goodbye, but does not wait long for a broker that is not reading.
func (conn *connection) close() {
	defer time.AfterFunc(closeTimeout, conn.hangUp).Stop()
	_ = conn.Close()
	conn.hangUp()
}

// isCairnMQ does not go by "product", which says RabbitMQ for both.
func (conn *connection) isCairnMQ() bool { return conn.Properties["cairnmq_product"] != nil }

// hasJobs reports whether the broker has amq.settle, and with it keys, limits and de-duplication.
func (conn *connection) hasJobs() bool { return conn.announces("cairnmq.settle") }

// hasSchedules reports whether the broker has named and recurring messages.
func (conn *connection) hasSchedules() bool { return conn.announces("cairnmq.schedule") }

func (conn *connection) announces(capability string) bool {
	capabilities, _ := conn.Properties["capabilities"].(amqp.Table)
	return capabilities[capability] == true
}

// backOff gives waits that double, with jitter so that clients return apart.
type backOff struct{ ceiling time.Duration }

func (b *backOff) next() time.Duration {
	b.ceiling = min(max(2*b.ceiling, firstBackOff), maxBackOff)
	return b.ceiling/2 + rand.N(b.ceiling/2)
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
