package broker

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// everyKind has every kind of record, and a purge that is still sweeping.
const everyKind = "fixtures/format-2.zip"

func newEmptyPair(t *testing.T) *pair {
	return pairFrom(t, newDisk(vfs.NewCrashableMem()), startOfTests.UnixNano())
}

func TestAMoveTakesEverythingAlong(t *testing.T) {
	for _, route := range [][]int{{1}, {1, 0}, {1, 0, 1}} {
		t.Run(fmt.Sprint("to ", route), func(t *testing.T) {
			for _, check := range fixtureChecks {
				p := pairFrom(t, loadFixture(t, everyKind), startOfTests.Add(check.after).UnixNano())
				for _, to := range route {
					p.move(to)
				}
				check.want(p.shard(route[len(route)-1]).connect())
				p.close()
			}
		})
	}
}

// openIn returns the shards that serve the vhost /.
func (p *pair) openIn() (ids []int) {
	for id := range 2 {
		if _, err := p.shard(id).broker.Connect("guest", "/"); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func TestACrashAtAnyPointOfAMoveLeavesTheVHostWholeInOneShard(t *testing.T) {
	model := pairFrom(t, loadFixture(t, everyKind), startOfTests.UnixNano())
	model.move(1)
	model.move(0)
	model.close()
	for count := range len(model.commits) + 1 {
		if testing.Short() && count%5 != 0 {
			continue
		}
		t.Run(fmt.Sprint("after commit ", count), func(t *testing.T) {
			p := pairFrom(t, loadFixture(t, everyKind), startOfTests.UnixNano(), model.commits[:count]...)
			if ids := p.openIn(); len(ids) > 1 {
				t.Fatal("both shards serve the vhost")
			}
			// The next Keeper finishes the move, or gives it up.
			p.spread()
			if moving, _ := p.first.broker.Placement("/"); moving.IsMoving() && count%2 == 0 {
				p.endMove(moving, p.copy(moving))
			} else if moving.IsMoving() {
				p.endMove(moving, 0)
			}
			placed, _ := p.first.broker.Placement("/")
			if ids := p.openIn(); !slices.Equal(ids, []int{placed.Shard}) {
				t.Fatalf("shards %v serve the vhost, which is placed in %d", ids, placed.Shard)
			}
			wantAllWhole(t, p.restoreBackup(), store.NewestFormat)
			p.wantNothingLeftIn(1 - placed.Shard)
		})
	}
}

// wantNothingLeftIn closes the pair.
func (p *pair) wantNothingLeftIn(id int) {
	s := p.shard(id)
	s.quiesce()
	p.close()
	// These are definitions, the format and the last id.
	if kinds := strings.Trim(kindsOn(s.t.(*testing.T), s.disk.afterPowerCut(100, 0)), "dfi"); kinds != "" {
		s.t.Errorf("shard %d still has records of the kinds %q", id, kinds)
	}
}

func TestACopyThatBreaksOffIsMadeAgainOrLeavesNothing(t *testing.T) {
	for _, isGivenUp := range []bool{false, true} {
		p := newEmptyPair(t)
		r := p.first.connect()
		r.declare("q")
		var want []string
		for i := range 40 {
			want = append(want, fmt.Sprint(i))
			r.send(message.New("", "q", persistent, padded(want[i], 50_000)))
		}
		moving := p.beginMove(1)
		_, err := p.second.broker.Receive(t.Context(), moving, func() (io.ReadCloser, error) {
			whole, err := p.extract(moving)
			return io.NopCloser(io.LimitReader(whole, 1<<20)), err
		})
		if err == nil {
			t.Fatal("half of an extract has been taken for the whole")
		}
		home, lastID := 0, uint64(0)
		if !isGivenUp {
			home, lastID = 1, p.copy(moving)
		}
		p.endMove(moving, lastID)
		p.shard(home).connect().wantDrained("q", want...)
		p.wantNothingLeftIn(1 - home)
	}
}

func TestACopyThatIsWholeIsNotMadeAgain(t *testing.T) {
	p := newEmptyPair(t)
	p.first.connect().declare("q")
	p.first.send(message.New("", "q", persistent, "kept"))
	moving := p.beginMove(1)
	second := make(chan error, 1)
	lastID, err := p.second.broker.Receive(t.Context(), moving, func() (io.ReadCloser, error) {
		go func() {
			_, err := p.second.broker.Receive(t.Context(), moving, func() (io.ReadCloser, error) { return nil, errors.New("it has begun again") })
			second <- err
		}()
		return p.extract(moving)
	})
	p.first.must(errors.Join(err, <-second))
	p.endMove(moving, lastID)
	p.second.connect().wantDrained("q", "kept")
}

func TestAMoveFlagsOnlyWhatWasDelivered(t *testing.T) {
	p := newEmptyPair(t)
	r := p.first.connect()
	r.declare("q")
	r.send(message.New("", "q", persistent, "out"), message.New("", "q", persistent, "waiting"))
	r.get("q")
	p.move(1)
	r = p.second.connect()
	if out, waiting := r.wantNext("q", "out"), r.wantNext("q", "waiting"); !out.Redelivered || waiting.Redelivered {
		t.Errorf("they are flagged as redelivered: %t and %t", out.Redelivered, waiting.Redelivered)
	}
}

func TestAReceiptFromBeforeAMoveSettlesNothing(t *testing.T) {
	p := newEmptyPair(t)
	receive := func(r *rig) string {
		leased, err := r.Leases.Receive(t.Context(), "q", shard.Poll{Max: 1, Invisible: time.Minute})
		r.must(err)
		return leased[0].Receipt
	}
	p.first.connect().declare("q")
	p.first.send(message.New("", "q", persistent, "first"))
	old := receive(p.first.rig)
	p.move(1)
	p.move(0)
	r := p.first.connect()
	receive(r)
	if failed, err := r.Leases.Settle("q", []string{old}, queue.Acked); err != nil || len(failed) != 1 {
		t.Errorf("the old receipt fails with %v: %v", failed, err)
	}
}

func TestAQueueDoesNotExpireWhileItsVHostIsClosed(t *testing.T) {
	p := newEmptyPair(t)
	p.first.connect().declare("q", "x-expires", 10_000)
	p.first.send(message.New("", "q", persistent, "kept"))
	moving := p.beginMove(1)
	p.first.advance(time.Minute)
	p.endMove(moving, 0)
	p.first.connect().wantDrained("q", "kept")
}

func TestAMoveThatCannotBeIsRefused(t *testing.T) {
	p := newEmptyPair(t)
	b := p.first.broker
	p.first.apply(Definitions{VHosts: []VHost{{Name: "other"}}})
	moving := p.beginMove(1)
	_, connectErr := b.Connect("guest", "/")
	_, _, visitErr := b.Visit(t.Context(), "/")
	for i, row := range []struct {
		err  error
		kind fault.Kind
	}{
		{b.BeginMove("missing", 1), fault.NotFound},
		{b.BeginMove("other", 2), fault.Precondition},
		{b.BeginMove("other", 0), fault.Conflict},
		{b.SetLayout(Layout{Open: []int{0}}), fault.Precondition},
		{b.EndMove(Placement{VHost: "/", Move: moving.Move + 1, To: 1}, 1), fault.Conflict},
		{connectErr, fault.Unavailable},
		{visitErr, fault.Unavailable},
	} {
		if !errors.Is(row.err, row.kind) {
			t.Errorf("row %d fails with %v, want a %v", i, row.err, row.kind)
		}
	}
}
