package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// nodeTimeout takes the place of dialTimeout where there is another node to try. It outlasts an election.
const nodeTimeout = 5 * time.Second

// node is one address of the broker.
type node struct {
	// url has the scheme amqp even for TLS, which amqp091-go would otherwise add once more.
	url, host string
	port      int
}

func listNodes(first string, uri amqp.URI, others []string) ([]node, error) {
	_, afterScheme, _ := strings.Cut(first, ":")
	first = "amqp:" + afterScheme
	nodes := []node{{first, uri.Host, uri.Port}}
	for _, address := range others {
		host, portText, _ := net.SplitHostPort(address)
		port, err := strconv.ParseUint(portText, 10, 16)
		if err != nil || host == "" {
			return nil, errors.New("WithNodes needs addresses such as host:5672, without a scheme or credentials")
		}
		other, err := url.Parse(first)
		if err != nil {
			return nil, err
		}
		other.Host = address
		nodes = append(nodes, node{other.String(), host, int(port)})
	}
	return nodes, nil
}

// dialAny tries each node once, starting at an index.
func (l *link) dialAny(ctx context.Context, start int) (_ *connection, failures error) {
	nodes, timeout := l.client.nodes, dialTimeout
	if len(nodes) > 1 {
		timeout = nodeTimeout
	}
	for i := start; i < start+len(nodes); i++ {
		conn, err := l.dial(ctx, i%len(nodes), timeout)
		if err == nil {
			return conn, nil
		}
		n := nodes[i%len(nodes)]
		failures = errors.Join(failures, fmt.Errorf("dial %s, port %d: %w", n.host, n.port, err))
		if ctx.Err() != nil {
			break
		}
	}
	return nil, failures
}
