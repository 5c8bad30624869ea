package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Identity is a certificate and its key, in memory and in files.
type Identity struct {
	tls.Certificate
	CertFile, KeyFile string
}

// NewIdentity makes a certificate that the authority signs. With a nil authority it makes a new authority.
func NewIdentity(t *testing.T, name string, authority *Identity) *Identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: authority == nil, BasicConstraintsValid: true,
	}
	parent, signer := template, any(key)
	if authority != nil {
		parent, signer = authority.Leaf, authority.PrivateKey
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	Must(t, err)
	id := &Identity{
		CertFile: FileOf(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))),
		KeyFile:  FileOf(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))),
	}
	id.Certificate, err = tls.LoadX509KeyPair(id.CertFile, id.KeyFile)
	Must(t, err)
	return id
}

// SecureBroker has both TLS listeners, and checks clients against its own authority.
type SecureBroker struct {
	*Broker
	Authority, Own *Identity
}

func Secured(t *testing.T, flags ...string) SecureBroker {
	t.Helper()
	authority := NewIdentity(t, "authority", nil)
	own := NewIdentity(t, "broker", authority)
	return SecureBroker{Private(t, append(flags, "--amqps", AnyPort, "--https", AnyPort,
		"--tls-cert", own.CertFile, "--tls-key", own.KeyFile, "--tls-client-ca", authority.CertFile)...), authority, own}
}

func (b SecureBroker) ClientConfig(as *Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(b.Authority.Leaf)
	if as != nil {
		// A callback is used because Go would withhold a listed certificate whose authority the broker does not name.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &as.Certificate, nil }
	}
	return config
}

// DialTLS logs in as guest, unless it is given a mechanism.
func (b SecureBroker) DialTLS(t *testing.T, as *Identity, mechanism ...amqp.Authentication) (*amqp.Connection, error) {
	conn, err := amqp.DialConfig("amqps://guest:guest@"+b.Process.Addresses["amqps"]+"/", amqp.Config{TLSClientConfig: b.ClientConfig(as), SASL: mechanism})
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

func (b SecureBroker) WantCertificate(t *testing.T, name string) {
	t.Helper()
	for _, protocol := range []string{"amqps", "https"} {
		conn, err := tls.Dial("tcp", b.Process.Addresses[protocol], b.ClientConfig(nil))
		Must(t, err)
		Equal(t, protocol+" certificate", conn.ConnectionState().PeerCertificates[0].Subject.CommonName, name)
		_ = conn.Close()
	}
}
