// Package client is a Go client for CairnMQ. It confirms every publish, settles
// deliveries by what their handler returns, and brings back its connections,
// topology and consumers after the broker restarts.
//
// It also works with RabbitMQ, except for what returns [ErrNeedsCairnMQ].
// Package cairnmqtest has a broker for testing the code that uses it.
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Client is a session with one vhost of a broker. It is safe for concurrent use,
// and a program needs only one.
type Client struct {
	dialConfig
	uri amqp.URI
	// nodes are where the broker may be reached, the URL of Dial first.
	nodes []node
	// A broker that is short of memory stops reading from connections that
	// publish. Acks are what frees it, so they travel on another.
	publishing, consuming *link
	topology              declarations
	http                  *queueService

	// life ends at Close. The lock orders that with the start of a task.
	life  context.Context
	end   context.CancelFunc
	mu    sync.RWMutex
	tasks sync.WaitGroup
}

// DialOption is an option of [Dial].
type DialOption interface{ applyToDial(*dialConfig) }

type dialConfig struct {
	fallbacks []string
	httpURL   string
	tls       *tls.Config
	log       *slog.Logger

	aroundPublish []func(PublishFunc) PublishFunc
	aroundHandler []func(string, Handler) Handler
}

type dialOption func(*dialConfig)

func (o dialOption) applyToDial(c *dialConfig) { o(c) }

// WithHTTPURL says where [Client.Receive], [Client.Cancel] and the calls on groups
// find the broker's HTTP listener, if a proxy or a port mapping is in between.
// By default they use the AMQP host, and the port that the broker names.
// With amqps it must be https.
func WithHTTPURL(url string) DialOption {
	return dialOption(func(c *dialConfig) { c.httpURL = url })
}

// WithNodes gives the addresses of a cluster's other nodes, each as HOST:PORT. The
// client tries them in turn, with the login, vhost and scheme of its URL.
func WithNodes(addresses ...string) DialOption {
	return dialOption(func(c *dialConfig) { c.fallbacks = slices.Clone(addresses) })
}

// WithTLS configures TLS for an amqps URL, and for HTTPS beside it.
func WithTLS(config *tls.Config) DialOption {
	return dialOption(func(c *dialConfig) { c.tls = config.Clone() })
}

// WithLogger sets where lost or blocked connections and failed handlers are reported. The
// default is [slog.Default].
func WithLogger(log *slog.Logger) DialOption {
	return dialOption(func(c *dialConfig) { c.log = log })
}

// Dial connects to a URL such as amqp://user:password@host:5672/vhost. It tries
// each node once, and ctx bounds only that. From then on the client redials by
// itself until it is closed, and calls wait for it as long as their context lasts.
func Dial(ctx context.Context, url string, options ...DialOption) (*Client, error) {
	c := &Client{}
	for _, option := range options {
		option.applyToDial(&c.dialConfig)
	}
	if c.log == nil {
		c.log = slog.Default()
	}
	uri, err := c.parseURL(url)
	if err == nil {
		c.nodes, err = listNodes(url, uri, c.fallbacks)
	}
	if err != nil {
		return nil, fmt.Errorf("dial: %w", err)
	}
	c.uri = uri
	c.life, c.end = context.WithCancel(context.Background())
	c.consuming, err = c.openLink(ctx, "consuming")
	if err == nil {
		c.publishing, err = c.openLink(ctx, "publishing")
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	c.http = newQueueService(c)
	return c, nil
}

func (c *Client) parseURL(text string) (amqp.URI, error) {
	uri, err := amqp.ParseURI(text)
	if _, quotesPassword := errors.AsType[*url.Error](err); quotesPassword {
		return uri, errors.New("the URL is malformed: special characters in a password or a vhost must be percent-encoded")
	} else if err != nil {
		return uri, err
	}
	secure := uri.Scheme == "amqps"
	if c.tls != nil && !secure {
		return uri, errors.New("WithTLS needs an amqps URL")
	}
	if c.httpURL == "" {
		return uri, nil
	}
	switch base, err := url.Parse(c.httpURL); {
	case err != nil || base.Host == "" || base.User != nil || base.Scheme != "http" && base.Scheme != "https":
		return uri, errors.New("WithHTTPURL needs a URL such as https://host:15671, without credentials")
	case secure && base.Scheme != "https":
		return uri, errors.New("WithHTTPURL needs https beside amqps, or the password would be sent in clear text")
	}
	return uri, nil
}

// Close disconnects, and makes calls in progress fail. What running handlers
// hold is delivered again: to let them finish, first cancel [Client.Consume] and
// wait for it. Closing twice does no harm.
func (c *Client) Close() error {
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	c.tasks.Wait()
	if c.http != nil {
		c.http.client.CloseIdleConnections()
	}
	return nil
}

// background runs a task that Close waits for. The result is ErrClosed if it is
// too late for that.
func (c *Client) background(task func() error) <-chan error {
	result := make(chan error, 1)
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.life.Err() != nil {
		result <- ErrClosed
	} else {
		c.tasks.Go(func() { result <- task() })
	}
	return result
}

// whileOpen returns a context that also ends at Close, with the cause ErrClosed.
func (c *Client) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.life.Err() != nil {
		cancel(ErrClosed)
	}
	stop := context.AfterFunc(c.life, func() { cancel(ErrClosed) })
	return ctx, func() { stop(); cancel(nil) }
}
