package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store/kv"
)

// letterModel is a lane, and a plain list of the dead letters that wait in it.
type letterModel struct {
	*Lane
	t      *testing.T
	fs     vfs.FS
	random *rand.Rand
	now    int64
	// letters is by sequence, which is also each message's body. True is persistent.
	letters map[uint64]bool
}

func newLetterModel(t *testing.T, seed uint64) *letterModel {
	m := &letterModel{t: t, fs: vfs.NewMem(), random: rand.New(rand.NewPCG(seed, 0)), letters: map[uint64]bool{}}
	s, _ := open(t, m.fs)
	m.Lane = s.NewLane(Series{Owner: 1}, true, nobody)
	return m
}

func (m *letterModel) add(letter, persistent bool, deadline int64) {
	properties, build := message.Properties{}, message.New
	if persistent {
		properties = properties.WithPersistence()
	}
	if letter {
		build, m.letters[m.next] = message.NewDeadLetter, persistent
	}
	m.store.gated(func() {
		m.Append(Entry{Message: build("", "", properties, fmt.Sprintf("%4000d", m.next)), Deadline: deadline}, 0)
		m.Tidy()
	})
}

// addSome gives some a deadline, which makes them early.
func (m *letterModel) addSome(count int) {
	for range count {
		m.add(m.random.IntN(2) == 0, m.random.IntN(4) > 0, []int64{Never, m.now + (1+m.random.Int64N(100))<<30}[m.random.IntN(2)])
	}
}

// restart may first cut the lane's record down to what the first release wrote.
func (m *letterModel) restart(withCount bool) {
	key := m.series.key(kindLane)
	must(m.t, m.store.Sync())
	if !withCount {
		record, err := m.store.db.Get(key)
		must(m.t, err)
		d := decoder{rest: record}
		var numbers [7]uint64
		for i := range numbers {
			numbers[i] = d.number()
		}
		numbers[6] &= recordHasDeadlines
		var older kv.Changes
		older.Put(key, appendNumbers(nil, numbers[:]...))
		must(m.t, m.store.db.NewBatch().Commit(&older, true))
	}
	must(m.t, m.store.Close())
	_, recovered := open(m.t, m.fs)
	m.Lane = recovered.ClaimLanes(1, nobody)[0]
	maps.DeleteFunc(m.letters, func(_ uint64, persistent bool) bool { return !persistent })
}

// read does one Read, with something else between its Run and its Install.
func (m *letterModel) read(meanwhile func()) {
	var read *Read
	must(m.t, m.store.Sync())
	m.store.gated(func() { read = m.StartRead(m.now) })
	if read == nil {
		return
	}
	must(m.t, read.Run())
	meanwhile()
	m.store.gated(func() {
		expired, err := read.Install()
		must(m.t, err)
		for _, entry := range expired {
			sequence, _ := strconv.ParseUint(strings.TrimSpace(entry.Message.Body()), 10, 64)
			delete(m.letters, sequence)
		}
		m.Tidy()
	})
}

func (m *letterModel) takeSome() {
	m.store.gated(func() {
		for range m.random.IntN(30) {
			if _, ref, ok := m.Head(); ok {
				m.Take(ref)
				m.Settle(ref)
				delete(m.letters, ref.Sequence())
			}
		}
	})
}

func (m *letterModel) removeOne() {
	var look *Look
	for from := m.random.Uint64N(m.next); ; must(m.t, look.Run()) {
		m.store.gated(func() {
			var seen []Seen
			seen, from, look = m.Browse(from, look)
			if len(seen) > 0 {
				m.Remove(seen[0].Ref)
				delete(m.letters, seen[0].Sequence())
			}
		})
		if look == nil {
			return
		}
	}
}

// search returns the dead letters that the lane finds, and how often it went to the disk.
func (m *letterModel) search() (found []uint64, looks int) {
	var look *Look
	for from := uint64(0); from < m.next; {
		var seen []Seen
		before := from
		m.store.gated(func() { seen, from, look = m.BrowseDeadLetters(from, look) })
		for _, s := range seen {
			found = append(found, s.Sequence())
		}
		if look != nil {
			must(m.t, look.Run())
			looks++
		} else if from == before {
			m.read(func() {})
		}
	}
	return found, looks
}

func (m *letterModel) check() (complete bool) {
	m.t.Helper()
	count, complete := m.DeadLetters()
	if want := int64(len(m.letters)); count < 0 || count > want || complete && count != want {
		m.t.Fatalf("counted %d dead letters (complete: %t), want %d", count, complete, want)
	}
	return complete
}

func TestDeadLettersAreCountedWhateverHappensMeanwhile(t *testing.T) {
	for seed := range seeds(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newLetterModel(t, seed)
			m.add(true, true, Never)
			m.addSome(500)
			m.check()
			m.restart(false)
			if m.check() || m.store.Resident() > 0 {
				t.Fatal("the start has read the backlog")
			}
			for range 40 {
				switch n := m.random.IntN(40); {
				case n < 2:
					m.restart(n == 0)
				case n == 2 && seed%4 == 0:
					m.read(func() { m.store.gated(m.Purge); clear(m.letters) })
				case n < 10:
					m.takeSome()
				case n < 18:
					m.removeOne()
				case n < 21:
					m.addSome(20)
				case n < 24:
					m.store.gated(func() { m.Shed(); m.Tidy() })
				case n < 30:
					m.read(m.removeOne)
				default:
					m.now += 3 << 30
					m.read(func() {})
				}
				m.check()
			}
			for !m.check() {
				m.read(func() {})
			}
			m.restart(true)
			if !m.check() {
				t.Error("the count was not stored")
			}
			if found, _ := m.search(); !slices.Equal(found, slices.Sorted(maps.Keys(m.letters))) {
				t.Errorf("found %v, want %v", found, m.letters)
			}
		})
	}
}

func TestASearchForDeadLettersSkipsWhatIsAroundThem(t *testing.T) {
	m := newLetterModel(t, 0)
	for n := range 1000 {
		m.add(n == 500 || n == 501, true, Never)
	}
	for _, withCount := range []bool{true, false} {
		m.restart(withCount)
		for !m.check() {
			m.read(func() {})
		}
		if found, looks := m.search(); !slices.Equal(found, []uint64{500, 501}) || looks > 2 || m.store.Resident() > 0 {
			t.Errorf("found %v in %d looks, and keeps %d bytes", found, looks, m.store.Resident())
		}
	}
}
