package cluster

import (
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/cairnmq/cairnmq/store/kv"
)

const (
	// callTimeout is for a connection, its handshake, a request and its reply.
	callTimeout = 2 * time.Second
	// linkProtocol names the version of all that nodes say to each other.
	linkProtocol = "cairnmq-cluster/1"
)

var errStranger = errors.New("it has another cluster secret")

// links makes TLS connections on which both ends prove that they know the secret: it is the seed of the only key that they accept.
type links struct{ config *tls.Config }

func newLinks(secret []byte) (links, error) {
	seed, err := hkdf.Key(sha256.New, secret, nil, "CairnMQ cluster key", ed25519.SeedSize)
	if err != nil {
		return links{}, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	public := key.Public().(ed25519.PublicKey)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, key)
	return links{&tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{linkProtocol}, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		// No authority or name is checked, only the key. The handshake shows that the peer holds it.
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errStranger
			}
			return nil
		},
	}}, err
}

// The purposes of a connection.
const (
	toGreet      = "greet"
	toJoin       = "join"
	toSend       = "raft"
	toCheckpoint = "checkpoint"
	toRelay      = "relay"
	toAsk        = "ask"
	// These are used only in a cluster that has a map.
	toShare    = "shards"
	toReport   = "report"
	toFetchMap = "map"
	toRequest  = "http"
)

// request opens every connection, and is answered by a reply. What follows depends on its purpose.
type request struct {
	Purpose string `json:"purpose"`
	Cluster string `json:"cluster,omitempty"`
	From    member `json:"from"`
	// ToID is 0 if the node of that name will do, whatever its ID.
	To   string `json:"to"`
	ToID uint64 `json:"to_id,omitempty"`
	// Reads is the newest format that the caller reads. The first release leaves it out.
	Reads kv.Format `json:"reads,omitempty"`
	// Serial names the group that the call is about. Shard 0 has none.
	Serial uint64 `json:"serial,omitempty"`
	// Term is that of a leader which sends a checkpoint.
	Term     uint64 `json:"term,omitempty"`
	Client   Client `json:"client,omitzero"`
	Question []byte `json:"question,omitempty"`
}

type reply struct {
	Refusal  string   `json:"refusal,omitempty"`
	Greeting greeting `json:"greeting,omitzero"`
}

// refusal is another node's reason for not doing as it was asked.
type refusal string

func (r refusal) Error() string { return string(r) }

func refuse(conn net.Conn, why error) { _ = writeJSON(conn, reply{Refusal: why.Error()}) }

// link is a connection to another node, which is closed when its context ends.
type link struct {
	*tls.Conn
	forget func() bool
}

func newLink(ctx context.Context, conn *tls.Conn) link {
	_ = conn.SetDeadline(time.Now().Add(callTimeout)) // this fails only on a closed connection
	return link{conn, context.AfterFunc(ctx, func() { _ = conn.NetConn().Close() })}
}

// Close does not send TLS's closing alert, which could wait for a peer that does not read.
func (l link) Close() error {
	l.forget()
	return l.NetConn().Close()
}

func (l link) clearDeadline() { _ = l.SetDeadline(time.Time{}) }

func (g *Group) addressOf(m member) string {
	if address, given := g.config.Addresses[m.Name]; given {
		return address
	}
	return m.Address
}

// call returns a link that another node has accepted for a purpose.
func (g *Group) call(ctx context.Context, to member, r request) (link, reply, error) {
	r.To, r.ToID, r.From = to.Name, to.ID, member{Name: g.config.Name, Address: g.config.Addresses[g.config.Name]}
	r.Reads, r.Serial = g.reads(), g.serial
	if self := g.identity.Load(); self != nil {
		r.Cluster, r.From.ID = self.Cluster, self.ID
	}
	return g.node.links.call(ctx, g.addressOf(to), r)
}

func (ls links) call(ctx context.Context, address string, r request) (link, reply, error) {
	var answer reply
	conn, err := (&net.Dialer{Timeout: callTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return link{}, answer, fmt.Errorf("cannot reach node %s: %w", r.To, err)
	}
	l := newLink(ctx, tls.Client(conn, ls.config))
	err = writeJSON(l, r)
	if err == nil {
		err = readJSON(l, &answer)
	}
	if err != nil {
		if failed, ok := errors.AsType[*net.OpError](err); ok {
			failed.Source = nil // its port differs each time, and only a new complaint is logged
		}
		err = fmt.Errorf("cannot reach node %s: %w", r.To, err)
	} else if answer.Refusal != "" {
		err = refusal(answer.Refusal)
	}
	if err != nil {
		_ = l.Close()
		return link{}, answer, err
	}
	l.clearDeadline()
	return l, answer, nil
}

// accept replies that a request is granted, and reports false if that could not be said.
func (l link) accept() bool {
	defer l.clearDeadline()
	return writeJSON(l, reply{}) == nil
}
