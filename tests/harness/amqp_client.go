package harness

import (
	"crypto/rand"
	"errors"
	"net"
	"net/url"
	"sync"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Client is one amqp091-go channel in confirm mode. Its own methods fail the
// test on an error; the embedded ones return it.
type Client struct {
	*amqp.Channel
	T      *testing.T
	Broker *Broker
	Conn   *amqp.Connection
	Socket net.Conn
	Closed chan *amqp.Error
}

// Connect makes the test parallel and connects it to the common broker.
func Connect(t *testing.T) *Client {
	t.Helper()
	return shared(t).Connect(t)
}

func (b *Broker) Connect(t *testing.T) *Client {
	t.Helper()
	c := &Client{T: t, Broker: b}
	var err error
	c.Conn, err = amqp.DialConfig(b.URL, amqp.Config{
		Heartbeat: time.Minute,
		Dial: func(network, address string) (net.Conn, error) {
			socket, err := amqp.DefaultDial(Patience)(network, address)
			c.Socket = socket
			return socket, err
		},
	})
	Must(t, err)
	// amqp091-go would wait for ever for a reply that does not come.
	watchdog := time.AfterFunc(4*Patience, func() { _ = c.Socket.Close() })
	t.Cleanup(func() {
		_ = c.Conn.Close() // many tests have ended it already
		watchdog.Stop()
	})
	return c.NewChannel()
}

func (c *Client) NewConnection() *Client {
	c.T.Helper()
	return c.Broker.Connect(c.T)
}

func (c *Client) NewChannel() *Client {
	c.T.Helper()
	next := c.PlainChannel()
	c.Must(next.Confirm(false))
	return next
}

// PlainChannel is NewChannel without confirm mode.
func (c *Client) PlainChannel() *Client {
	c.T.Helper()
	next := *c
	var err error
	next.Channel, err = c.Conn.Channel()
	c.Must(err)
	next.Closed = next.NotifyClose(make(chan *amqp.Error, 1))
	return &next
}

func (c *Client) Must(err error) {
	c.T.Helper()
	Must(c.T, err)
}

// cleanupConnection deletes what a test has declared, since many tests break their own connections.
var cleanupConnection = sync.OnceValues(func() (*amqp.Connection, error) { return amqp.Dial(common.URL) })

// Name returns an unused name. Any queue or exchange that bears it is deleted
// after the test.
func (c *Client) Name() string {
	name := "test-" + rand.Text()[:12]
	c.DeleteLater(name)
	return name
}

func (c *Client) DeleteLater(name string) {
	if c.Broker != common {
		return
	}
	c.T.Cleanup(func() {
		conn, err := cleanupConnection()
		c.Must(err)
		ch, err := conn.Channel()
		c.Must(err)
		c.Must(ch.ExchangeDelete(name, false, false))
		// An exclusive queue is locked, but goes with its connection.
		if _, err := ch.QueueDelete(name, false, false, false); ReplyCode(err) != amqp.ResourceLocked {
			c.Must(errors.Join(err, ch.Close()))
		}
	})
}

var Stops = map[string]syscall.Signal{"clean stop": syscall.SIGTERM, "kill": syscall.SIGKILL}

// Restart restarts the broker under c, and connects c again.
func (c *Client) Restart(signal syscall.Signal) {
	c.T.Helper()
	c.Broker.Restart(c.T, signal)
	*c = *c.NewConnection()
}

// DialNamed opens a connection that calls itself by a name.
func (b *Broker) DialNamed(t *testing.T, user, password, vhost, name string) *amqp.Connection {
	t.Helper()
	conn, err := amqp.DialConfig(b.URL, amqp.Config{
		SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}, Vhost: vhost, Properties: amqp.Table{"connection_name": name},
	})
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// ConnectTo is Connect for another vhost.
func (b *Broker) ConnectTo(t *testing.T, vhost string) *Client {
	t.Helper()
	other := *b
	other.URL += url.PathEscape(vhost)
	return other.Connect(t)
}
