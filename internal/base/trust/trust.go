// Package trust reads the certificate authorities that a TLS peer is checked against.
package trust

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"os"
)

// Load reads a PEM file, which must hold at least one certificate.
func Load(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	// After a byte-order mark, the first certificate would be passed over.
	if !pool.AppendCertsFromPEM(bytes.TrimPrefix(text, []byte("\ufeff"))) {
		return nil, fmt.Errorf("%s holds no certificate in PEM", path)
	}
	return pool, nil
}
