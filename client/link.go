package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	dialTimeout  = 30 * time.Second
	closeTimeout = time.Second
	firstBackOff = 20 * time.Millisecond
	maxBackOff   = 5 * time.Second
)

// link is a succession of connections, each dialled when the last is lost.
// Nothing of one is used on the next, so an old delivery tag settles nothing new.
type link struct {
	client *Client
	name   string
	latest atomic.Pointer[connection]
}

type connection struct {
	*amqp.Connection
	node   int // its index among the client's
	socket net.Conn
	lost   chan *amqp.Error
	// replaced is closed when the link has a newer connection.
	replaced chan struct{}
	// A request keeps its channel until the reply, which may itself be a publish
	// of this client. With one pool, requests could leave it no channel.
	publishers, requesters *pool
}

func (c *Client) openLink(ctx context.Context, name string) (*link, error) {
	l := &link{client: c, name: name}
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
	conn := &connection{node: node, replaced: make(chan struct{})}
	handshake, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	keepSocket := func() bool { return true }
	config := amqp.Config{
		TLSClientConfig: l.client.tls.Clone(),
		Properties:      amqp.Table{"product": "CairnMQ Go client", "platform": "Go", "connection_name": l.name},
		Dial: func(network, address string) (_ net.Conn, err error) {
			if conn.socket, err = new(net.Dialer).DialContext(handshake, network, address); err == nil {
				keepSocket = context.AfterFunc(handshake, conn.hangUp)
			}
			return conn.socket, err
		},
	}
	var err error
	conn.Connection, err = amqp.DialConfig(l.client.nodes[node].url, config)
	if !keepSocket() {
		return nil, handshake.Err()
	}
	if exception, ok := errors.AsType[*amqp.Error](err); ok {
		return nil, errors.New(exception.Reason)
	} else if err != nil {
		return nil, err
	}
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
	life, log := l.client.life, l.client.log.With("connection", l.name)
	for {
		conn := l.latest.Load()
		select {
		case <-life.Done():
			conn.close()
			return
		case cause := <-conn.lost:
			// amqp091-go closes the socket only once no write is stuck on it.
			conn.hangUp()
			log.Warn("cairnmq: connection lost", "error", cause)
		}
		for wait := new(backOff); l.latest.Load() == conn; {
			if !sleep(life, wait.next()) {
				return
			}
			if next, err := l.dialAny(life, conn.node+1); err == nil {
				l.latest.Store(next)
			} else if life.Err() == nil {
				log.Warn("cairnmq: cannot reconnect yet", "error", err)
			}
		}
		close(conn.replaced)
		log.Info("cairnmq: reconnected")
	}
}

// use calls do with an open connection, and with the next one for as long as it
// returns errDisconnected.
func (l *link) use(ctx context.Context, do func(*connection) error) error {
	for {
		if l.client.life.Err() != nil {
			return ErrClosed
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		conn := l.latest.Load()
		if !conn.IsClosed() {
			if err := do(conn); !errors.Is(err, errDisconnected) {
				return err
			}
		}
		// If only the channel was lost, no replacement is coming.
		var retry <-chan time.Time
		if !conn.IsClosed() {
			retry = time.After(firstBackOff)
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
