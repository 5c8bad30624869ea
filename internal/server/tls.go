package server

import (
	"crypto/tls"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/trust"
)

// TLS names the PEM files of the secure listeners.
type TLS struct {
	CertFile, KeyFile string
	// ClientCAFile, unless empty, makes the listeners ask for a certificate, and check one that is given.
	ClientCAFile      string
	RequireClientCert bool
}

// certificates is the contents of the TLS files as of the last load that succeeded.
type certificates struct {
	files   TLS
	current atomic.Pointer[tls.Config]
}

func (c *certificates) load() error {
	pair, err := tls.LoadX509KeyPair(c.files.CertFile, c.files.KeyFile)
	if err != nil {
		return fmt.Errorf("--tls-cert %s with --tls-key %s: %w", c.files.CertFile, c.files.KeyFile, err)
	}
	// A resumed session skips the check of certificates, so it would outlive a reload that withdrew one.
	config := &tls.Config{Certificates: []tls.Certificate{pair}, SessionTicketsDisabled: true}
	if c.files.ClientCAFile != "" {
		config.ClientCAs, err = trust.Load(c.files.ClientCAFile)
		if err != nil {
			return fmt.Errorf("--tls-client-ca: %w", err)
		}
		config.ClientAuth = tls.VerifyClientCertIfGiven
	}
	if c.files.RequireClientCert {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	c.current.Store(config)
	return nil
}

func (c *certificates) expiry() time.Time { return c.current.Load().Certificates[0].Leaf.NotAfter }

// serverConfig offers the given application protocols, if there are any.
func (c *certificates) serverConfig(protocols []string) *tls.Config {
	return &tls.Config{
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			config := c.current.Load().Clone()
			config.NextProtos = protocols
			return config, nil
		},
	}
}
