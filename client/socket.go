package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// socket is a TCP connection that fails when the broker has been silent for too long.
//
// amqp091-go has such a limit too, but renews it on the goroutine that sends
// heartbeats. Behind a write that a blocking broker does not read, that goroutine
// is stuck, and the connection would end although the broker's heartbeats arrive.
type socket struct {
	net.Conn
	// silence is a time.Duration, or 0 for no limit.
	silence atomic.Int64
}

func (s *socket) limitSilence(d time.Duration) {
	s.silence.Store(int64(d))
	s.renewDeadline() // a read is already waiting
}

func (s *socket) renewDeadline() {
	if silence := time.Duration(s.silence.Load()); silence > 0 {
		_ = s.Conn.SetReadDeadline(time.Now().Add(silence)) // if the socket is closed, the read says so
	}
}

func (s *socket) Read(p []byte) (int, error) {
	s.renewDeadline()
	return s.Conn.Read(p)
}

// SetReadDeadline ignores the deadlines of amqp091-go.
func (s *socket) SetReadDeadline(time.Time) error { return nil }

// secure runs the TLS handshake if the client has an amqps URL. amqp091-go would
// do so by itself, but headerMover has to stand between it and TLS.
func (c *Client) secure(ctx context.Context, plain net.Conn, n node) (net.Conn, *tls.Config, error) {
	if c.uri.Scheme != "amqps" {
		return plain, nil, nil
	}
	config := c.tls.Clone()
	if config == nil {
		var err error
		config, err = tlsOfURL(c.uri)
		if err != nil {
			return nil, nil, err
		}
	}
	if config.ServerName == "" {
		config.ServerName = n.host
	}
	secured := tls.Client(plain, config)
	return secured, config, secured.HandshakeContext(ctx)
}

// tlsOfURL reads the files that a URL's query names. Each dial does so, and thus finds a renewed certificate.
func tlsOfURL(uri amqp.URI) (*tls.Config, error) {
	config := &tls.Config{ServerName: uri.ServerName}
	if uri.CACertFile != "" {
		authorities, err := os.ReadFile(uri.CACertFile)
		if err != nil {
			return nil, fmt.Errorf("cacertfile: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("cacertfile: %s has no certificate in PEM form", uri.CACertFile)
		}
	}
	if uri.CertFile != "" && uri.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(uri.CertFile, uri.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("certfile and keyfile: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
