package store

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

func randomHash(random *rand.Rand) IDHash { return IDHash{random.Uint64(), random.Uint64()} }

// realBytes is what the table's field bytes should say.
func (t *idTable) realBytes() int {
	bytes := 8 * len(t.parts)
	for i, p := range t.parts {
		if i == 0 || p != t.parts[i-1] {
			bytes += partBytes + cap(p.slots)*hashSize
		}
	}
	return bytes
}

func TestATableOfIDsIsASet(t *testing.T) {
	for seed := range seeds(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		var table idTable
		var present []IDHash
		for _, size := range []int{3, 0, 6000, 40, 3000, 0} {
			for len(present) != size {
				// Some hashes differ from another only in their low half.
				h := randomHash(random)
				if len(present) > 0 && random.IntN(20) == 0 {
					h.high = present[random.IntN(len(present))].high
				}
				if table.has(h) || table.remove(h) {
					t.Fatalf("seed %d: it has a hash that was never added", seed)
				}
				if grows := len(present) < size; len(present) == 0 || grows == (random.IntN(4) > 0) {
					table.add(h)
					table.add(h)
					present = append(present, h)
					continue
				}
				i, last := random.IntN(len(present)), len(present)-1
				if !table.remove(present[i]) || table.has(present[i]) {
					t.Fatalf("seed %d: a removal has failed, among %d", seed, len(present))
				}
				present[i], present = present[last], present[:last]
			}
			for _, h := range present {
				if !table.has(h) {
					t.Fatalf("seed %d: it has lost one of %d", seed, size)
				}
			}
			if table.count != size || table.bytes != table.realBytes() || table.bytes > 100*size+2000 {
				t.Fatalf("seed %d: it counts %d of %d, and %d of %d bytes", seed, table.count, size, table.bytes, table.realBytes())
			}
		}
	}
}

func TestAGrowingTableOfIDsStaysSmallAndMovesLittleAtOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var table idTable
	for count := 1; count <= 200_000; count++ {
		h := randomHash(random)
		table.add(h)
		if count >= 100 && table.bytes >= 30*count {
			t.Fatalf("%d ids take %d bytes", count, table.bytes)
		}
		if size := len(table.partOf(h).slots) * hashSize; size > 32<<10 {
			t.Fatalf("with %d ids a part has %d bytes", count, size)
		}
	}
}

func TestHashesDependOnTheOwnersSecret(t *testing.T) {
	s, _ := open(t, vfs.NewMem())
	one, other := s.NewIDs(1), s.NewIDs(2)
	if id := message.String("7"); one.Hash(id) == other.Hash(id) || one.Hash(id) != one.Hash(message.NarrowInt(7)) {
		t.Error("an id has the same hash for two owners, or two for one")
	}
}

func TestAWindowIsStoredInFewRecordsAndLeavesNone(t *testing.T) {
	const window = time.Hour
	hashOf := func(ids *IDs, i int) IDHash { return ids.Hash(message.Int(int64(i))) }
	for name, test := range map[string]struct{ commits, each, records int }{
		"an id in each commit": {40, 1, 3},
		"deleted as a range":   {maxSingleDeletions + 1, 16, maxSingleDeletions + 1},
	} {
		t.Run(name, func(t *testing.T) {
			fs := vfs.NewMem()
			s, _ := open(t, fs)
			ids, count := s.NewIDs(7), test.commits*test.each
			for i := range count {
				s.gated(func() { ids.AddToWindow(hashOf(ids, i), window, int64(i), true) })
				if (i+1)%test.each == 0 {
					must(t, s.Sync())
				}
			}
			const secrets = 1
			if got := census(t, s)[string(rune(kindIDWindow))]; got != test.records+secrets {
				t.Errorf("there are %d records, want %d", got, test.records+secrets)
			}
			must(t, s.Close())

			s, recovered := open(t, fs)
			ids = recovered.ClaimIDs(7)
			for i := range count + 1 {
				if got := ids.InWindow(hashOf(ids, i), window, int64(window)); got != (i < count) {
					t.Fatalf("id %d of %d is in the window: %t", i, count, got)
				}
			}
			s.gated(func() { ids.AddToWindow(hashOf(ids, count), window, int64(count), true) })
			must(t, s.Sync())
			s.gated(ids.Drop)
			if got := census(t, s)[string(rune(kindIDWindow))]; got != 0 || s.shares.IDs.Held() != 0 {
				t.Errorf("%d records and %d bytes are left", got, s.shares.IDs.Held())
			}
		})
	}
}

func TestIDsWithoutAnOwnerOrASecretAreDropped(t *testing.T) {
	fs := vfs.NewMem()
	s, _ := open(t, fs)
	s.gated(func() {
		for _, owner := range []uint64{1, 2} {
			ids := s.NewIDs(owner)
			h := ids.Hash(message.String("id"))
			ids.AddToWindow(h, time.Hour, 1, true)
			ids.Queued.Add(h, true)
			ids.Held.Add(h, true)
		}
		s.touch(secretChange{owner: 2})
	})
	must(t, s.Close())
	s, recovered := open(t, fs)
	if recovered.ClaimIDs(2) != nil {
		t.Error("ids were recovered without their secret")
	}
	s.gated(recovered.DropUnclaimed)
	if kinds := census(t, s); kinds[string(rune(kindIDWindow))]+kinds[string(rune(kindLiveID))] != 0 || s.shares.IDs.Held() != 0 {
		t.Errorf("%v and %d bytes are left", kinds, s.shares.IDs.Held())
	}
}

func TestOneOwnerLeavesRoomForTheIDsOfOthers(t *testing.T) {
	s, _ := open(t, vfs.NewMem())
	share, random := &s.shares.IDs, rand.New(rand.NewPCG(1, 0))
	share.Limit = 1 << 20
	fill := func(ids *IDs) int64 {
		for !ids.Full() {
			ids.AddToWindow(randomHash(random), time.Hour, 1, false)
		}
		return ids.Count()
	}
	greedy := s.NewIDs(1)
	most := fill(greedy)
	for range most { // as a mass release would
		greedy.AddToWindow(randomHash(random), time.Hour, 1, false)
	}
	if next := fill(s.NewIDs(2)); most < share.Limit/32 || next < most/10 || share.Used() > share.Limit || share.Held() < share.Limit*3/2 {
		t.Errorf("the first got %d ids and the next %d, and the share has %d bytes, or %d with overdrafts", most, next, share.Used(), share.Held())
	}
}

// BenchmarkAWindow takes the number of ids from -benchtime, as in 10000000x, and spreads them over the whole window.
func BenchmarkAWindow(b *testing.B) {
	const window, eachCommit = time.Hour, 1000
	options := Options{Dir: b.TempDir(), Shares: &budget.Shares{}, MemTableSize: 16 << 20, Log: zerolog.Nop()}
	s, _, err := Open(options)
	must(b, err)
	ids := s.NewIDs(1)
	var mostEach float64
	for first := 0; first < b.N; first += eachCommit {
		s.gated(func() {
			for i := first; i < first+eachCommit; i++ {
				h, now := ids.Hash(message.Int(int64(i))), int64(window)/int64(b.N)*int64(i)
				if !ids.InWindow(h, window, now) {
					ids.AddToWindow(h, window, now, true)
				}
			}
		})
		mostEach = max(mostEach, float64(options.Shares.IDs.Held())/float64(ids.Count()))
		s.request(s.Epoch())
	}
	b.StopTimer()
	must(b, s.Close())
	start := time.Now()
	s, recovered, err := Open(options)
	must(b, err)
	b.ReportMetric(time.Since(start).Seconds(), "s/restart")
	b.ReportMetric(mostEach, "B/id")
	if got := recovered.ClaimIDs(1).Count(); got < int64(b.N) {
		b.Errorf("%d ids were recovered", got)
	}
	must(b, s.Close())
}
