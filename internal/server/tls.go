package server

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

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
	log     zerolog.Logger
	current atomic.Pointer[tls.Config]
	// tried is the digest that the files had before the last load, whether or not that succeeded.
	tried atomic.Pointer[[sha256.Size]byte]
}

// filesPause is the time between two looks at the files. Their contents are compared, since a mounted secret changes by a link.
const filesPause = time.Second

func (c *certificates) digest() [sha256.Size]byte {
	var all []byte
	for _, path := range []string{c.files.CertFile, c.files.KeyFile, c.files.ClientCAFile} {
		// A pipe could be read only once.
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			text, _ := os.ReadFile(path) // load says what is wrong with one
			all = append(all, text...)
		}
	}
	return sha256.Sum256(all)
}

// watch loads files only once they have been the same for two looks, so it seldom meets a new certificate beside an old key.
func (c *certificates) watch(ctx context.Context) {
	ticker := time.NewTicker(filesPause)
	defer ticker.Stop()
	for last := *c.tried.Load(); ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		now := c.digest()
		if now == last && now != *c.tried.Load() {
			c.reload()
		}
		last = now
	}
}

func (c *certificates) reload() {
	if err := c.load(); err != nil {
		c.log.Error().Err(err).Msg("cannot reload the TLS files: the old ones stay in use")
	} else {
		c.log.Info().Msg("reloaded the TLS files")
	}
}

func (c *certificates) load() error {
	c.tried.Store(new(c.digest()))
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
