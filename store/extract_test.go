package store

import (
	"bytes"
	"maps"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestAnExtractCountsSharedBodiesInBoundedMemory(t *testing.T) {
	s, _ := open(t, vfs.NewMem())
	var lanes []*Lane
	var owners []uint64
	for range 3 {
		owners = append(owners, s.NewID())
		lanes = append(lanes, s.NewLane(Series{Owner: owners[len(owners)-1]}, true, WaiterFunc(func() {})))
	}
	const messages = 30
	fill(t, s, messages, 20_000, false, lanes...)
	snapshot, err := s.Snapshot()
	must(t, err)
	defer snapshot.Close()
	for _, atOnce := range []int{1, 7, 1000} {
		snapshot.bodiesAtOnce = atOnce
		var extract bytes.Buffer
		must(t, snapshot.Extract(&extract, nil, owners[:2]))
		bodies, counts := 0, map[uint64]int{}
		must(t, readExtract(&extract, func(key, value []byte) error {
			switch key[0] {
			case kindBody:
				bodies++
			case kindBodyCount:
				counts[(&decoder{rest: string(value)}).number()]++
			}
			return nil
		}))
		if bodies != messages || !maps.Equal(counts, map[uint64]int{2: messages}) {
			t.Errorf("with %d at once there are %d bodies, with the counts %v", atOnce, bodies, counts)
		}
	}
}

func TestNoTwoShardsGiveOutTheSameID(t *testing.T) {
	seen := map[uint64]bool{}
	for shard := range uint64(64) {
		s := &Store{idSource: idSource{stride: idStride, remainder: shard}}
		s.lastID.Store(shard)
		for _, floor := range []uint64{0, 64, 65, 1000, 500} {
			s.SkipIDs(floor)
			if id := s.NewID(); id <= floor || seen[id] {
				t.Fatalf("after %d, shard %d gives out %d", floor, shard, id)
			} else {
				seen[id] = true
			}
		}
	}
}
