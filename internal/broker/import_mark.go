package broker

import "github.com/cairnmq/cairnmq/internal/base/message"

// ImportMark says that some files have been imported, so that a cluster does it once and not once for each node.
type ImportMark struct{ Digest string }

func (m ImportMark) key() Key              { return Key{Kind: KindImport, Name: m.Digest} }
func (m ImportMark) check() error          { return checkNamed(m.Digest) }
func (ImportMark) fields() []message.Field { return nil }

// addTo adds nothing, since a broker that is set up from an export has not imported those files.
func (ImportMark) addTo(*Definitions) {}

// HasImported reports whether definitions with that mark have been applied.
func (b *Broker) HasImported(m ImportMark) bool {
	_, found := lookup[ImportMark](b, m.key())
	return found
}
