package kv

import (
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// kindFilter gives tables a Bloom filter of the keys of some kinds. A Get of a random key
// would otherwise read a block of each recent table. Other kinds are read in order, and pay nothing.
type kindFilter struct {
	pebble.FilterPolicy
	kinds string
}

func newKindFilter(kinds []byte) pebble.FilterPolicy {
	const bitsPerKey = 10
	return kindFilter{bloom.FilterPolicy(bitsPerKey), string(kinds)}
}

// Name is stored in each table. It has the kinds, so a filter that was made for others is passed over.
func (f kindFilter) Name() string { return "cairnmq.bloom." + f.kinds }

func (f kindFilter) covers(key []byte) bool {
	return len(key) > 0 && strings.IndexByte(f.kinds, key[0]) >= 0
}

func (f kindFilter) MayContain(of pebble.FilterType, filter, key []byte) bool {
	return !f.covers(key) || f.FilterPolicy.MayContain(of, filter, key)
}

func (f kindFilter) NewWriter(of pebble.FilterType) pebble.FilterWriter {
	return kindFilterWriter{f.FilterPolicy.NewWriter(of), f}
}

type kindFilterWriter struct {
	pebble.FilterWriter
	filter kindFilter
}

func (w kindFilterWriter) AddKey(key []byte) {
	if w.filter.covers(key) {
		w.FilterWriter.AddKey(key)
	}
}
