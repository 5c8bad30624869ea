package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

func testOptions(fs vfs.FS) Options {
	return Options{Dir: "data", FS: fs, PagingBudget: 256 << 10, MemTableSize: 1 << 20, Log: zerolog.Nop(), reclaimPause: time.Millisecond}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, fs vfs.FS) (*Store, *Recovered) {
	t.Helper()
	s, recovered, err := Open(testOptions(fs))
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s, recovered
}

// seeds returns how many to try: one under -short, which is for the race detector, where the work is slow.
func seeds(all uint64) uint64 {
	if testing.Short() {
		return 1
	}
	return all
}

var nobody = WaiterFunc(func() {})

func (s *Store) gated(change func()) {
	s.Gate.RLock()
	defer s.Gate.RUnlock()
	change()
}

// census counts the stored records by kind, once the sweeps are over.
func census(t *testing.T, s *Store) map[string]int {
	t.Helper()
	for {
		must(t, s.Sync())
		kinds := map[string]int{}
		must(t, s.db.Scan(nil, nil, func(key, _ []byte) error {
			kinds[string(key[:1])]++
			return nil
		}))
		if kinds[string(rune(kindSweep))] == 0 {
			delete(kinds, string(rune(kindLastID)))
			return kinds
		}
	}
}

// numbered cannot be compressed, so it takes its size on disk.
func numbered(n, size int) message.Message {
	body := fmt.Appendf(nil, "%*d", size, n)
	if padding := bytes.LastIndexByte(body, ' '); padding > 0 {
		var seed [32]byte
		copy(seed[:], body[padding:])
		_, _ = rand.NewChaCha8(seed).Read(body[:padding])
	}
	return message.New("", "", message.Properties{}.WithPersistence(), string(body))
}

func numberOf(m message.Message) int {
	n, err := strconv.Atoi(m.Body()[strings.LastIndexByte(m.Body(), ' ')+1:])
	if err != nil {
		panic(err)
	}
	return n
}

// fill appends messages to all the lanes, in several epochs, with deadlines that make most of them early.
func fill(t *testing.T, s *Store, count, size int, timed bool, lanes ...*Lane) {
	for n := range count {
		entry := Entry{Message: numbered(n, size), Deadline: Never}
		entry.SharedID = s.SharedID(entry.Message, len(lanes))
		if timed {
			entry.Deadline = int64(1+(n*7919)%1000) << 40
		}
		s.gated(func() {
			for _, l := range lanes {
				l.Append(entry, 0)
				l.Tidy()
			}
		})
		if n%50 == 49 {
			must(t, s.Sync())
		}
	}
	must(t, s.Sync())
}

// takeNext reads whatever it has to, to take a lane's next message.
func takeNext(t *testing.T, l *Lane) (m message.Message, ref Ref) {
	for ok := false; !ok; {
		var read *Read
		l.store.gated(func() {
			m, ref, ok = l.Head()
			if ok {
				l.Take(ref)
			} else {
				read = l.StartRead(0)
			}
			l.Tidy()
		})
		if read != nil {
			must(t, read.Run())
			l.store.gated(func() {
				_, err := read.Install()
				must(t, err)
			})
		}
	}
	return m, ref
}

func TestEveryWayOfEmptyingLanesLeavesNoRecordBehind(t *testing.T) {
	drain := func(t *testing.T, l *Lane) {
		for n := range int(l.Count()) {
			m, ref := takeNext(t, l)
			if got := numberOf(m); got != n {
				t.Fatalf("message %d is %d", n, got)
			}
			l.store.gated(func() { l.Settle(ref) })
		}
	}
	ways := map[string]func(*testing.T, *Lane){
		"drain": drain,
		"purge": func(_ *testing.T, l *Lane) { l.store.gated(l.Purge) },
		"drop with a message taken": func(t *testing.T, l *Lane) {
			takeNext(t, l)
			l.store.gated(l.Drop)
		},
	}
	for name, empty := range ways {
		for _, size := range []int{100, 40_000} {
			for _, timed := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s, %d bytes, timed %t", name, size, timed), func(t *testing.T) {
					s, _ := open(t, vfs.NewMem())
					lanes := []*Lane{s.NewLane(Series{1, 0}, true, nobody), s.NewLane(Series{2, 0}, true, nobody)}
					count := min(3000, 4_000_000/size)
					fill(t, s, count, size, timed, lanes...)
					if bodies := census(t, s)[string(rune(kindBody))]; size > shareBytes/2 && bodies != count {
						t.Fatalf("%d messages for two lanes are stored as %d shared bodies", count, bodies)
					}
					empty(t, lanes[0])
					census(t, s)
					drain(t, lanes[1]) // which finds the shared bodies still there
					s.gated(func() { lanes[0].Drop(); lanes[1].Drop() })
					if left := census(t, s); len(left) > 0 || s.Resident() != 0 {
						t.Fatalf("left behind: %v, and %d bytes of memory", left, s.Resident())
					}
				})
			}
		}
	}
}

func TestABacklogTakesBoundedMemoryAndRecoveryReadsNoneOfIt(t *testing.T) {
	fs := vfs.NewMem()
	s, _ := open(t, fs)
	l := s.NewLane(Series{1, 0}, true, nobody)
	fill(t, s, 5000, 1000, false, l)
	s.gated(func() { l.Tidy() })
	if s.Resident() > s.PagingBudget() {
		t.Fatalf("%d bytes are resident, with a budget of %d", s.Resident(), s.PagingBudget())
	}
	must(t, s.Close())

	s, recovered := open(t, fs)
	l = recovered.ClaimLanes(1, nobody)[0]
	if l.Count() != 5000 || l.Bytes() != 5000*1000 || s.Resident() != 0 {
		t.Fatalf("recovered %d messages of %d bytes, %d resident", l.Count(), l.Bytes(), s.Resident())
	}
}

func TestOneUnsettledMessagePinsOneChunk(t *testing.T) {
	s, _ := open(t, vfs.NewMem())
	l := s.NewLane(Series{1, 0}, true, nobody)
	fill(t, s, 1000, 100, false, l)
	takeNext(t, l)
	for range 999 {
		_, ref := takeNext(t, l)
		s.gated(func() { l.Settle(ref) })
	}
	if records := census(t, s)[string(rune(kindChunk))]; records != 2 {
		t.Fatalf("%d chunk records are left, not one chunk and its state", records)
	}
}

func TestTransientMessagesThatFitInMemoryAreNeverWritten(t *testing.T) {
	s, _ := open(t, vfs.NewMem())
	l := s.NewLane(Series{1, 0}, true, nobody)
	s.gated(func() { l.Append(Entry{Message: message.New("", "", message.Properties{}, "a"), Deadline: Never}, 0) })
	if stored := census(t, s); len(stored) > 0 {
		t.Fatalf("stored %v", stored)
	}
}
