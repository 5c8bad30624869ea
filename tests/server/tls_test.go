package server

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/asn1"
	"net"
	"os"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMessagesCrossTLS(t *testing.T) {
	b := harness.Secured(t)
	conn, err := b.DialTLS(t, nil)
	harness.Must(t, err)
	c := (&harness.Client{T: t, Broker: b.Broker, Conn: conn}).NewChannel()
	large := string(harness.Noise(1, 1<<20))
	c.MustConsume(c.QueueOf("small", large)).Want("small", large)
}

func TestExternalLogsInTheCertificatesUser(t *testing.T) {
	b := harness.Secured(t, "--default-user", "orders", "--default-password", "unused")
	external := func(as *harness.Identity) error { return harness.ErrOf(b.DialTLS(t, as, &amqp.ExternalAuth{})) }
	harness.Must(t, external(harness.NewIdentity(t, "orders", b.Authority)))
	for who, as := range map[string]*harness.Identity{
		"no certificate":      nil,
		"an unknown user":     harness.NewIdentity(t, "nobody", b.Authority),
		"a foreign authority": harness.NewIdentity(t, "orders", harness.NewIdentity(t, "authority", nil)),
	} {
		if external(as) == nil {
			t.Errorf("%s got in", who)
		}
	}
}

// withNegativeSerial signs a copy of a certificate by hand, since Go refuses to make such a one.
func withNegativeSerial(t *testing.T, id, authority *harness.Identity) *harness.Identity {
	t.Helper()
	var certificate struct {
		Signed, Algorithm asn1.RawValue
		Signature         asn1.BitString
	}
	harness.Must(t, harness.ErrOf(asn1.Unmarshal(id.Leaf.Raw, &certificate)))
	serial, err := asn1.Marshal(id.Leaf.SerialNumber)
	harness.Must(t, err)
	signed := bytes.Clone(certificate.Signed.FullBytes)
	const afterTagAndLength, negative = 2, 0x80
	signed[bytes.Index(signed, serial)+afterTagAndLength] = negative
	digest := sha256.Sum256(signed)
	signature, err := ecdsa.SignASN1(rand.Reader, authority.PrivateKey.(*ecdsa.PrivateKey), digest[:])
	harness.Must(t, err)
	certificate.Signed.FullBytes, certificate.Signature = signed, asn1.BitString{Bytes: signature, BitLength: 8 * len(signature)}
	der, err := asn1.Marshal(certificate)
	harness.Must(t, err)
	return &harness.Identity{Certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: id.PrivateKey}}
}

func TestAClientCertificateMayHaveANegativeSerialNumber(t *testing.T) {
	b := harness.Secured(t, "--default-user", "orders", "--default-password", "unused")
	harness.Must(t, harness.ErrOf(b.DialTLS(t, withNegativeSerial(t, harness.NewIdentity(t, "orders", b.Authority), b.Authority), &amqp.ExternalAuth{})))
}

func TestClientCertificateCanBeRequired(t *testing.T) {
	b := harness.Secured(t, "--tls-require-client-cert")
	harness.Must(t, harness.ErrOf(b.DialTLS(t, harness.NewIdentity(t, "anyone", b.Authority))))
	if harness.ErrOf(b.DialTLS(t, nil)) == nil {
		t.Fatal("a client with no certificate got in")
	}
}

func TestSIGHUPReloadsTheCertificateOrKeepsTheOld(t *testing.T) {
	b := harness.Secured(t)
	open, err := b.DialTLS(t, nil)
	harness.Must(t, err)
	renewed := harness.NewIdentity(t, "renewed", b.Authority)

	harness.Must(t, os.Rename(renewed.CertFile, b.Own.CertFile))
	harness.Must(t, b.Process.Cmd.Process.Signal(syscall.SIGHUP))
	b.WantLogged(t, "private key does not match")
	b.WantCertificate(t, "broker")

	harness.Must(t, os.Rename(renewed.KeyFile, b.Own.KeyFile))
	harness.Must(t, b.Process.Cmd.Process.Signal(syscall.SIGHUP))
	b.WantLogged(t, "reloaded the TLS files")
	b.WantCertificate(t, "renewed")
	harness.Must(t, harness.ErrOf(open.Channel()))
}

func TestTheHealthCheckSeesTheCertificateRunOut(t *testing.T) {
	status, _ := harness.Secured(t).Request(t, "GET", "/api/health/checks/certificate-expiration/1/days", "guest", "guest")
	harness.Equal(t, "status with an hour left", status, 503)
}

func TestSIGHUPWithoutTLSDoesNoHarm(t *testing.T) {
	b := harness.Private(t)
	harness.Must(t, b.Process.Cmd.Process.Signal(syscall.SIGHUP))
	b.WantLogged(t, "nothing to reload")
	b.Connect(t)
}

func TestHTTPServersComplaintsAreLoggedAsJSON(t *testing.T) {
	b := harness.Secured(t)
	conn, err := net.Dial("tcp", b.Process.Addresses["https"])
	harness.Must(t, err)
	harness.Must(t, conn.Close())
	b.WantLogged(t, `"reason":"http: TLS handshake error`)
}
