package sharding

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"net"
	"net/http"
	"net/netip"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// Envelope goes with each request from one node to another. Only nodes can reach the port that reads it, so it is believed.
type Envelope struct {
	Shard int `json:"shard"`
	// Call, unless empty, names what one shard asks of another. Otherwise the request is a client's.
	Call string `json:"call,omitempty"`
	// VHost, unless empty, is the one that the shard must be serving.
	VHost string `json:"vhost,omitempty"`

	Remote        string         `json:"remote,omitempty"`
	Local         netip.AddrPort `json:"local,omitzero"`
	TLS           bool           `json:"tls,omitempty"`
	CertifiedName string         `json:"certified_name,omitempty"`
	// PartFor, unless nil, has logged in at another shard, which wants this one's part of the answer.
	PartFor *access.User `json:"part_for,omitempty"`
	// LoginOnly asks only whether the client would be let in.
	LoginOnly bool `json:"login_only,omitempty"`
}

// EnvelopeFor returns one that says where a client's request has come from.
func EnvelopeFor(r *http.Request) Envelope {
	e := Envelope{Remote: r.RemoteAddr, TLS: r.TLS != nil, CertifiedName: socket.CertifiedName(r.TLS)}
	if local, known := r.Context().Value(http.LocalAddrContextKey).(net.Addr); known {
		e.Local = socket.AddressOf(local)
	}
	return e
}

type envelopeKey struct{}

// EnvelopeIn returns that of a request which Open has returned, or else the zero one.
func EnvelopeIn(ctx context.Context) Envelope {
	e, _ := ctx.Value(envelopeKey{}).(Envelope)
	return e
}

// Open returns a request from another node as that node got it, with its envelope in the context.
func Open(r *http.Request) (*http.Request, error) {
	var e Envelope
	text, err := base64.StdEncoding.DecodeString(r.Header.Get(envelopeHeader))
	if err := cmp.Or(err, json.Unmarshal(text, &e)); err != nil {
		return nil, err
	}
	ctx := context.WithValue(r.Context(), envelopeKey{}, e)
	r = r.WithContext(context.WithValue(ctx, http.LocalAddrContextKey, net.TCPAddrFromAddrPort(e.Local)))
	r.Header.Del(envelopeHeader)
	r.RemoteAddr, r.TLS = e.Remote, nil
	if e.TLS {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	if e.TLS && e.CertifiedName != "" {
		r.TLS.VerifiedChains = [][]*x509.Certificate{{{Subject: pkix.Name{CommonName: e.CertifiedName}}}}
	}
	return r, nil
}

// Misdirect answers a request from another node that was not begun, and may be sent again when the sender knows better.
func Misdirect(w http.ResponseWriter, why error) {
	http.Error(w, why.Error(), http.StatusMisdirectedRequest)
}
