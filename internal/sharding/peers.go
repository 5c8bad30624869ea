// Package sharding spreads a cluster's vhosts over several Raft groups. Package cluster runs the groups, and
// package broker stores what each has. This one decides, and has the shards talk to each other.
//
// Every node has Peers, through which it sends a request to the leader of any shard. The leader of shard 0
// also runs the Keeper, which alone changes the map: it passes the catalog of users and rights on to the other
// shards, places replicas and leaders, and moves vhosts. The Keeper goes by what shard 0 has stored and by
// what the nodes report. So when another node comes to lead shard 0, its Keeper goes on from there.
package sharding

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/cluster"
)

const (
	// ElectionPatience is how long a client waits for a leader, counted from when the last one was lost.
	ElectionPatience = 3 * time.Second
	// The pause before another attempt doubles from the first of these to the second.
	retryPause, longestRetryPause = 10 * time.Millisecond, 100 * time.Millisecond

	envelopeHeader = "Cairnmq-Envelope"
	// streamWindow is how much of one request or answer may wait in memory for its reader.
	streamWindow = 256 << 10
)

// LinkSettings are for both ends of the links that requests go over. One link carries all between two nodes,
// so no request that is slow to be read may use up what the others need.
func LinkSettings() (*http.Protocols, *http.HTTP2Config) {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true) // the link has TLS already
	return protocols, &http.HTTP2Config{
		MaxConcurrentStreams: 1 << 20, MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: 1 << 30,
		SendPingTimeout: 5 * time.Second, PingTimeout: 10 * time.Second,
	}
}

// Peers sends requests to the leaders of shards, this node too.
type Peers struct {
	Node *cluster.Node

	transport *http.Transport
	mu        sync.Mutex
	links     map[string]*peerLink
}

// peerLink may be read once dialled is closed.
type peerLink struct {
	dialled chan struct{}
	conn    *http.ClientConn
	err     error
}

// NewPeers returns Peers that have no link yet. Those that they make end with the node.
func NewPeers(node *cluster.Node) *Peers {
	p := &Peers{Node: node, links: map[string]*peerLink{}, transport: &http.Transport{DisableCompression: true}}
	p.transport.Protocols, p.transport.HTTP2 = LinkSettings()
	p.transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return node.DialRequests(ctx.Value(nodeKey{}).(string))
	}
	return p
}

type nodeKey struct{}

func (l *peerLink) isBroken() bool {
	select {
	case <-l.dialled:
		// A link that is sound may still take no more, as when it has used up its billion stream numbers.
		return l.err != nil || l.conn.Available() == 0
	default:
		return false
	}
}

// closeWhenIdle is for one that is broken.
func (l *peerLink) closeWhenIdle() {
	if l.err != nil {
		return
	}
	closeIfIdle := func(conn *http.ClientConn) {
		if conn.InFlight() == 0 {
			_ = conn.Close() // it holds nothing that could be lost
		}
	}
	l.conn.SetStateHook(closeIfIdle)
	closeIfIdle(l.conn)
}

// linkTo makes one attempt at a time, however many requests wait for it.
func (p *Peers) linkTo(ctx context.Context, node string) (*http.ClientConn, error) {
	p.mu.Lock()
	l := p.links[node]
	if l != nil && l.isBroken() {
		go l.closeWhenIdle()
		l = nil
	}
	if l == nil {
		l = &peerLink{dialled: make(chan struct{})}
		p.links[node] = l
		go func() {
			defer close(l.dialled)
			l.conn, l.err = p.transport.NewClientConn(context.WithValue(context.Background(), nodeKey{}, node), "http", "node:80")
		}()
	}
	p.mu.Unlock()
	select {
	case <-l.dialled:
		return l.conn, l.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// notBegun is the failure of a request of which the shard has done nothing.
type notBegun struct{ error }

func (e notBegun) Unwrap() error { return e.error }

// NotBegun marks a failure as one after which Persist tries again.
func NotBegun(err error) error { return notBegun{fault.Unavailable.Errorf("%v", err)} }

var errDeposed = errors.New("its leader has changed, or has fallen silent")

// Send makes one attempt to get the answer of the envelope's shard. Any error is a fault.Unavailable that names the shard.
func (p *Peers) Send(e Envelope, r *http.Request) (*http.Response, error) {
	leader, leadership, err := p.Node.Leader(e.Shard)
	if err != nil {
		return nil, NotBegun(err)
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	forget := context.AfterFunc(leadership, func() { cancel(errDeposed) })
	end := func() {
		forget()
		cancel(nil)
	}
	conn, err := p.linkTo(ctx, leader)
	if err != nil {
		end()
		return nil, NotBegun(fmt.Errorf("shard %d does not answer: %w", e.Shard, err))
	}

	r = r.Clone(ctx)
	text, _ := json.Marshal(e) // it has only texts and numbers
	r.Header.Set(envelopeHeader, base64.StdEncoding.EncodeToString(text))
	r.URL.Scheme, r.URL.Host, r.RequestURI = "http", "node", ""
	// That is about the client's own connection, and here would close the link that all requests share.
	r.Close = false
	r.Header.Del("Connection")
	response, err := conn.RoundTrip(r)
	if err != nil {
		defer end()
		err = fault.Unavailable.Errorf("shard %d has not answered: %v", e.Shard, cmp.Or(context.Cause(ctx), err))
		if r.Method == http.MethodGet || r.Method == http.MethodHead {
			return nil, NotBegun(err)
		}
		return nil, err
	}
	response.Body = endingBody{response.Body, end}
	if response.StatusCode == http.StatusMisdirectedRequest {
		defer func() { _ = response.Body.Close() }()
		why, _ := io.ReadAll(response.Body) // what has come will do
		return nil, NotBegun(errors.New(strings.TrimSpace(string(why))))
	}
	return response, nil
}

type endingBody struct {
	io.ReadCloser
	end func()
}

func (b endingBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}

// Persist repeats an attempt that was not begun, for as long as an election or a new map may take. The attempt says which shard it has tried.
func (p *Peers) Persist(ctx context.Context, attempt func() (shard int, _ error)) error {
	for start, pause := time.Now(), retryPause; ; pause = min(2*pause, longestRetryPause) {
		shard, err := attempt()
		if _, mayRepeat := errors.AsType[notBegun](err); !mayRepeat || ctx.Err() != nil || max(time.Since(start), p.Node.Unserved(shard)) > ElectionPatience {
			return err
		}
		time.Sleep(pause)
	}
}

// Any returns a shard that can check a login: the first that this node leads if that is preferred, or else the first that has a leader.
func (p *Peers) Any(preferOwn bool) (id int, found bool) {
	for _, s := range p.Node.Map().Shards {
		leader, _, err := p.Node.Leader(s.ID)
		switch {
		case err != nil || s.Founder != nil:
		case !preferOwn || leader == p.Node.Name():
			return s.ID, true
		case !found:
			id, found = s.ID, true
		}
	}
	return id, found
}

// Shards returns those that may have vhosts, in order.
func (p *Peers) Shards() (ids []int) { return openShards(&p.Node.Map().Layout) }

func openShards(l *cluster.Layout) (ids []int) {
	for _, s := range l.Shards {
		if s.Founder == nil {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// Each runs a function for some shards at once, and returns what each gave, in their order.
func Each[T any](shards []int, ask func(shard int) (T, error)) ([]T, []error) {
	answers, failures := make([]T, len(shards)), make([]error, len(shards))
	var asking sync.WaitGroup
	for i, shard := range shards {
		asking.Go(func() { answers[i], failures[i] = ask(shard) })
	}
	asking.Wait()
	return answers, failures
}
