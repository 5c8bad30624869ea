package tests

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// identity is a certificate and its key, in memory and in files.
type identity struct {
	tls.Certificate
	certFile, keyFile string
}

// newIdentity is signed by an authority, or with nil is one.
func newIdentity(t *testing.T, name string, authority *identity) *identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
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
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	id := &identity{
		certFile: fileOf(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))),
		keyFile:  fileOf(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))),
	}
	id.Certificate, err = tls.LoadX509KeyPair(id.certFile, id.keyFile)
	must(t, err)
	return id
}

// secureBroker has both TLS listeners, and checks clients against its own authority.
type secureBroker struct {
	*broker
	authority, own *identity
}

func secured(t *testing.T, flags ...string) secureBroker {
	t.Helper()
	authority := newIdentity(t, "authority", nil)
	own := newIdentity(t, "broker", authority)
	return secureBroker{private(t, append(flags, "--amqps", anyPort, "--https", anyPort,
		"--tls-cert", own.certFile, "--tls-key", own.keyFile, "--tls-client-ca", authority.certFile)...), authority, own}
}

func (b secureBroker) clientConfig(as *identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(b.authority.Leaf)
	if as != nil {
		// Certificates would be withheld if the broker does not name their authority.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &as.Certificate, nil }
	}
	return config
}

// dialTLS logs in as guest, unless it is given a mechanism.
func (b secureBroker) dialTLS(t *testing.T, as *identity, mechanism ...amqp.Authentication) (*amqp.Connection, error) {
	conn, err := amqp.DialConfig("amqps://guest:guest@"+b.process.addresses["amqps"]+"/", amqp.Config{TLSClientConfig: b.clientConfig(as), SASL: mechanism})
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

func (b secureBroker) wantCertificate(t *testing.T, name string) {
	t.Helper()
	for _, protocol := range []string{"amqps", "https"} {
		conn, err := tls.Dial("tcp", b.process.addresses[protocol], b.clientConfig(nil))
		must(t, err)
		equal(t, protocol+" certificate", conn.ConnectionState().PeerCertificates[0].Subject.CommonName, name)
		_ = conn.Close()
	}
}

func TestMessagesCrossTLS(t *testing.T) {
	b := secured(t)
	conn, err := b.dialTLS(t, nil)
	must(t, err)
	c := (&client{t: t, broker: b.broker, conn: conn}).newChannel()
	large := string(noise(1, 1<<20))
	c.consume(c.queueOf("small", large)).want("small", large)
}

func TestExternalLogsInTheCertificatesUser(t *testing.T) {
	b := secured(t, "--default-user", "orders", "--default-password", "unused")
	external := func(as *identity) error { return errOf(b.dialTLS(t, as, &amqp.ExternalAuth{})) }
	must(t, external(newIdentity(t, "orders", b.authority)))
	for who, as := range map[string]*identity{
		"no certificate":      nil,
		"an unknown user":     newIdentity(t, "nobody", b.authority),
		"a foreign authority": newIdentity(t, "orders", newIdentity(t, "authority", nil)),
	} {
		if external(as) == nil {
			t.Errorf("%s got in", who)
		}
	}
}

// withNegativeSerial signs a copy of a certificate by hand, since Go refuses to make such a one.
func withNegativeSerial(t *testing.T, id, authority *identity) *identity {
	t.Helper()
	var certificate struct {
		Signed, Algorithm asn1.RawValue
		Signature         asn1.BitString
	}
	must(t, errOf(asn1.Unmarshal(id.Leaf.Raw, &certificate)))
	serial, err := asn1.Marshal(id.Leaf.SerialNumber)
	must(t, err)
	signed := bytes.Clone(certificate.Signed.FullBytes)
	const afterTagAndLength, negative = 2, 0x80
	signed[bytes.Index(signed, serial)+afterTagAndLength] = negative
	digest := sha256.Sum256(signed)
	signature, err := ecdsa.SignASN1(rand.Reader, authority.PrivateKey.(*ecdsa.PrivateKey), digest[:])
	must(t, err)
	certificate.Signed.FullBytes, certificate.Signature = signed, asn1.BitString{Bytes: signature, BitLength: 8 * len(signature)}
	der, err := asn1.Marshal(certificate)
	must(t, err)
	return &identity{Certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: id.PrivateKey}}
}

func TestAClientCertificateMayHaveANegativeSerialNumber(t *testing.T) {
	b := secured(t, "--default-user", "orders", "--default-password", "unused")
	must(t, errOf(b.dialTLS(t, withNegativeSerial(t, newIdentity(t, "orders", b.authority), b.authority), &amqp.ExternalAuth{})))
}

func TestClientCertificateCanBeRequired(t *testing.T) {
	b := secured(t, "--tls-require-client-cert")
	must(t, errOf(b.dialTLS(t, newIdentity(t, "anyone", b.authority))))
	if errOf(b.dialTLS(t, nil)) == nil {
		t.Fatal("a client with no certificate got in")
	}
}

func TestSIGHUPReloadsTheCertificateOrKeepsTheOld(t *testing.T) {
	b := secured(t)
	open, err := b.dialTLS(t, nil)
	must(t, err)
	renewed := newIdentity(t, "renewed", b.authority)

	must(t, os.Rename(renewed.certFile, b.own.certFile))
	must(t, b.process.cmd.Process.Signal(syscall.SIGHUP))
	b.wantLogged(t, "private key does not match")
	b.wantCertificate(t, "broker")

	must(t, os.Rename(renewed.keyFile, b.own.keyFile))
	must(t, b.process.cmd.Process.Signal(syscall.SIGHUP))
	b.wantLogged(t, "reloaded the TLS files")
	b.wantCertificate(t, "renewed")
	must(t, errOf(open.Channel()))
}

func TestTheHealthCheckSeesTheCertificateRunOut(t *testing.T) {
	status, _ := secured(t).request(t, "GET", "/api/health/checks/certificate-expiration/1/days", "guest", "guest")
	equal(t, "status with an hour left", status, 503)
}

func TestSIGHUPWithoutTLSDoesNoHarm(t *testing.T) {
	b := private(t)
	must(t, b.process.cmd.Process.Signal(syscall.SIGHUP))
	b.wantLogged(t, "nothing to reload")
	b.connect(t)
}

func TestHTTPServersComplaintsAreLoggedAsJSON(t *testing.T) {
	b := secured(t)
	conn, err := net.Dial("tcp", b.process.addresses["https"])
	must(t, err)
	must(t, conn.Close())
	b.wantLogged(t, `"reason":"http: TLS handshake error`)
}
