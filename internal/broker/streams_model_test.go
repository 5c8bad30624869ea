package broker

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

const modelPartitions, modelKeys = 5, 17

// audience checks each delivery of a stream as it is made. A message's id is its number, and its key that modulo modelKeys.
type audience struct {
	t  *testing.T
	mu sync.Mutex
	// seen has the id at each offset of each partition. What was delivered must outlast any power cut.
	seen        [modelPartitions]map[uint64]int
	partitionOf map[int]uint16
	groups      []*groupModel
	// deaf is set from a power cut until the broker that it hit has stopped.
	deaf bool
}

func (a *audience) setDeaf(deaf bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deaf = deaf
}

func (a *audience) isDeaf() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.deaf
}

type groupModel struct {
	name    string
	members []*memberModel
	acked   map[int]bool
	// everAcked is by offset. The rest is of this run of the broker: where it began, and what has become of each offset since.
	everAcked [modelPartitions]map[uint64]bool
	begun     [modelPartitions]bool
	floor     [modelPartitions]uint64
	done      [modelPartitions]map[uint64]bool
	out       [modelPartitions]map[uint64]*outstanding
}

type outstanding struct {
	Got
	member *memberModel
	// settling is set while the broker may or may not have heard the outcome.
	settling bool
}

type memberModel struct {
	collector
	audience *audience
	group    *groupModel
	held     []*outstanding
}

func (m *memberModel) Deliver(d queue.Delivery) bool {
	a, g, p := m.audience, m.group, d.Partition
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.deaf {
		return false
	}
	fail := func(format string, args ...any) {
		a.t.Errorf("group %s, partition %d, offset %d: %s", g.name, p, d.Offset, fmt.Sprintf(format, args...))
	}
	id := number(Got{Delivery: d})
	if before, found := a.seen[p][d.Offset]; found && before != id {
		fail("has message %d, and had %d", id, before)
	}
	if earlier, found := a.seen[p][d.Offset-1]; found && earlier >= id {
		fail("message %d comes after %d", id, earlier)
	}
	if before, found := a.partitionOf[id%modelKeys]; found && before != p {
		fail("its key was in partition %d", before)
	}
	a.seen[p][d.Offset], a.partitionOf[id%modelKeys] = id, p

	for _, other := range g.out[p] {
		if !other.settling && (other.member != m || other.Offset == d.Offset) {
			fail("offset %d is still held", other.Offset)
		}
	}
	for ; !g.begun[p] && g.floor[p] < d.Offset; g.floor[p]++ {
		if !g.everAcked[p][g.floor[p]] {
			fail("the group starts past %d, which was never acked", g.floor[p])
		}
	}
	for g.begun[p] = true; g.done[p][g.floor[p]]; g.floor[p]++ {
	}
	if d.Offset < g.floor[p] || g.done[p][d.Offset] {
		fail("it was acked")
	}
	for earlier := g.floor[p]; earlier < d.Offset; earlier++ {
		if !g.done[p][earlier] && g.out[p][earlier] == nil {
			fail("it overtakes %d", earlier)
		}
	}
	g.out[p][d.Offset] = &outstanding{Got: Got{Delivery: d, From: m.from}, member: m}
	m.held = append(m.held, g.out[p][d.Offset])
	return true
}

// settle settles up to so many of a member's deliveries, from an index on, and returns how many that was.
func (m *memberModel) settle(r *rig, outcome queue.Outcome, from, most int) int {
	a, g := m.audience, m.group
	a.mu.Lock()
	from = min(from, len(m.held))
	taken := slices.Clone(m.held[from:min(from+most, len(m.held))])
	m.held = slices.Delete(m.held, from, from+len(taken))
	var deliveries []Got
	for _, one := range taken {
		one.settling, deliveries = true, append(deliveries, one.Got)
		if outcome == queue.Acked {
			g.done[one.Partition][one.Offset], g.everAcked[one.Partition][one.Offset], g.acked[number(one.Got)] = true, true, true
		}
	}
	a.mu.Unlock()
	r.settle(outcome, deliveries...)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, one := range taken {
		if g.out[one.Partition][one.Offset] == one {
			delete(g.out[one.Partition], one.Offset)
		}
	}
	return len(taken)
}

func (a *audience) beginRun() {
	for _, g := range a.groups {
		g.members = nil
		for p := range modelPartitions {
			g.begun[p], g.floor[p], g.done[p], g.out[p] = false, 0, map[uint64]bool{}, map[uint64]*outstanding{}
		}
	}
}

func (a *audience) join(r *rig, g *groupModel, prefetch int) *memberModel {
	m := &memberModel{audience: a, group: g}
	r.must(r.subscribe(m, prefetch, table("x-consumer-group", g.name, "x-stream-offset", "first"), func(s *Subscription) { m.from = s }))
	g.members = append(g.members, m)
	return m
}

// finish has a group ack all that is left.
func (a *audience) finish(r *rig, g *groupModel) {
	a.join(r, g, 50)
	for settled := 1; settled > 0; {
		r.quiesce()
		settled = 0
		for _, m := range g.members {
			settled += m.settle(r, queue.Acked, 0, 50)
		}
	}
}

func newAudience(t *testing.T, groups ...string) *audience {
	a := &audience{t: t, partitionOf: map[int]uint16{}}
	for _, name := range groups {
		a.groups = append(a.groups, &groupModel{name: name, acked: map[int]bool{}})
	}
	for p := range modelPartitions {
		a.seen[p] = map[uint64]int{}
		for _, g := range a.groups {
			g.everAcked[p] = map[uint64]bool{}
		}
	}
	a.beginRun()
	return a
}

func TestGroupsGetEveryMessageInOrderThroughChurnAndPowerCuts(t *testing.T) {
	for seed := range seeds(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random := newRig(t, []int64{roomyBudget, 64 << 10, tinyBudget}[seed%3]), rand.New(rand.NewPCG(seed, 7))
			r.declare("s", "x-queue-type", "stream", "x-stream-partitions", modelPartitions, "x-stream-max-segment-size-bytes", 30_000,
				"x-stream-handover-timeout", int(time.Hour.Milliseconds()))
			a := newAudience(t, "billing", "search")
			confirmed := churn(r, a, random)
			for _, g := range a.groups {
				a.finish(r, g)
				if i := slices.IndexFunc(confirmed, func(id int) bool { return !g.acked[id] }); i >= 0 || len(confirmed) == 0 {
					t.Fatalf("of %d confirmed messages, group %s never got number %d", len(confirmed), g.name, i)
				}
			}
			for _, g := range r.groups() {
				if g.Lag != 0 || g.Missed != 0 {
					t.Errorf("at the end: %+v", g)
				}
			}
		})
	}
}

// churn acts at random, while the broker's commits and deliveries go on beside it.
func churn(r *rig, a *audience, random *rand.Rand) (confirmed []int) {
	type publication struct {
		id     int
		ticket Ticket
	}
	var unconfirmed []publication
	for step, next := 0, 0; step < 1200; step++ {
		for len(unconfirmed) > 0 && r.broker.Committed(unconfirmed[0].ticket) {
			confirmed, unconfirmed = append(confirmed, unconfirmed[0].id), unconfirmed[1:]
		}
		g := a.groups[random.IntN(len(a.groups))]
		switch choice := random.IntN(200); {
		case choice == 0:
			a.setDeaf(true)
			cut := r.disk.afterPowerCut(random.IntN(2)*50, uint64(step))
			r.must(r.broker.Close())
			r.disk, unconfirmed = cut, nil
			a.beginRun()
			a.setDeaf(false)
			r.open()
		case choice < 50:
			batch := r.NewBatch()
			for range 1 + random.IntN(12) {
				published, err := batch.Publish(message.New("", "s", withHeaders("x-partition-key", next%modelKeys), padded(strconv.Itoa(next), random.IntN(600))), false)
				r.must(err)
				unconfirmed, next = append(unconfirmed, publication{next, published.Ticket}), next+1
			}
			batch.End()
			if random.IntN(2) == 0 {
				r.must(r.broker.Wait(unconfirmed[len(unconfirmed)-1].ticket))
			}
			r.clock.Add(int64(10 * time.Millisecond))
		case choice < 62 || len(g.members) == 0:
			a.join(r, g, 1+random.IntN(30))
		default:
			i := random.IntN(len(g.members))
			switch m := g.members[i]; {
			case choice < 68: // it leaves, and may settle later
				r.must(r.Consumers.Cancel(m.from))
			case choice < 80: // it crashes
				r.must(r.Consumers.Cancel(m.from))
				m.settle(r, queue.Failed, 0, len(m.held))
				g.members = slices.Delete(g.members, i, i+1)
			case choice < 90:
				m.settle(r, queue.Returned, random.IntN(4), 1+random.IntN(3))
			default:
				m.settle(r, queue.Acked, random.IntN(3)/2, 1+random.IntN(30))
			}
		}
	}
	return confirmed
}
