package store

import (
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

// A backlog is written as fast as the disk takes its bytes, and most bodies are text, such as JSON.
// So a chunk is compressed before it enters the batch, which shrinks the write-ahead log, the tables
// and a cluster's traffic alike. Pebble's own compression would help only the tables. One message
// by itself repeats little, but the messages of a chunk have the same field names.

const (
	// packedChunk begins the value of a compressed chunk, and no entry. A block of S2 follows.
	packedChunk = 0x10

	// A chunk below minPackedBytes gains too little. One above maxPackedBytes would take long, and much memory.
	minPackedBytes, maxPackedBytes = 4 << 10, 1 << 20
	// mostSkipped is the longest that a lane goes without trying, in chunks.
	mostSkipped = 63

	// A commit has one goroutine compress for each bytesForAPacker, up to mostPackers.
	bytesForAPacker, mostPackers = 64 << 10, 8
)

// packingOdds spares a lane of incompressible messages most attempts. It belongs to the committer.
type packingOdds struct {
	// pause is how many chunks were to be skipped after the last failure, and skip how many of those are left.
	pause, skip uint8
}

func (o *packingOdds) worthTrying(size int) bool {
	if size < minPackedBytes || size > maxPackedBytes {
		return false
	}
	if o.skip > 0 {
		o.skip--
		return false
	}
	o.skip = o.pause // The outcome comes only when all chunks of this commit are chosen, so expect another failure.
	return true
}

func (o *packingOdds) note(paid bool) {
	if paid {
		*o = packingOdds{}
		return
	}
	o.pause = min(2*o.pause+1, mostSkipped)
	o.skip = o.pause
}

// packer has the buffers for one chunk. They are pooled, so an idle broker keeps none.
type packer struct{ plain, packed []byte }

var packers = sync.Pool{New: func() any { return new(packer) }}

// chunkToPack is one that is worth trying to compress.
type chunkToPack struct {
	*chunkImage
	forms [maxChunkEntries]byte
	size  int
}

// packChunks adds the chunks to the batch. Compressing takes longer than all the rest of a commit's encoding, so the cores share it.
func (s *Store) packChunks(chunks []chunkToPack) {
	var mu sync.Mutex // guards chunks, the batch and the lanes' odds
	work := func() {
		p := packers.Get().(*packer)
		defer packers.Put(p)
		mu.Lock()
		defer mu.Unlock()
		for len(chunks) > 0 {
			c := &chunks[0]
			chunks = chunks[1:]
			mu.Unlock()
			value, paid := p.pack(c)
			mu.Lock()
			c.odds.note(paid)
			copy(s.batch.Reserve(c.key(), len(value)), value)
		}
	}
	total := 0
	for i := range chunks {
		total += chunks[i].size
	}
	var helpers sync.WaitGroup
	for range min(total/bytesForAPacker, len(chunks), runtime.GOMAXPROCS(0), runtime.NumCPU(), mostPackers) - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}

// pack returns the value to store for a chunk, which is valid until the next call, and whether that is compressed.
func (p *packer) pack(c *chunkToPack) (value []byte, paid bool) {
	p.plain = c.appendTo(slices.Grow(p.plain[:0], c.size), &c.forms)
	if size := 1 + s2.MaxEncodedLen(len(p.plain)); len(p.packed) < size {
		p.packed = make([]byte, max(size, 2*len(p.packed)))
	}
	size := 1 + len(s2.Encode(p.packed[1:], p.plain))
	// Each read has to unpack it, which a small saving does not pay for.
	if size > len(p.plain)*3/4 {
		return p.plain, false
	}
	p.packed[0] = packedChunk
	return p.packed[:size], true
}

// unpackChunk returns the entries of a stored chunk, end to end, in memory of their own or the Scratch's.
func unpackChunk(value []byte, scratch *Scratch) (string, error) {
	if len(value) == 0 || value[0] != packedChunk {
		return scratch.keep(value), nil
	}
	size, err := s2.DecodedLen(value[1:])
	if err != nil || size > maxPackedBytes {
		return "", errMalformed
	}
	plain, err := s2.Decode(scratch.take(size), value[1:])
	if err != nil {
		return "", errMalformed
	}
	return asString(plain), nil
}
