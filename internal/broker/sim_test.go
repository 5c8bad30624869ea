package broker

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/shard"
)

var (
	simSeed  = flag.Int("sim.seed", -1, "run only this seed of the simulation, and log its steps")
	simFrom  = flag.Int("sim.from", 0, "the first seed of the simulation")
	simSeeds = flag.Int("sim.seeds", 0, "how many seeds of the simulation to run; 0 for a quick run")
)

const (
	simRounds  = 40
	quickSeeds = 120
	// largestStep bounds the work that the simulation asks for in one piece, which is a transaction with its dead letters.
	largestStep = 64
	// A store that has failed cannot close Pebble, whose memory only the end of the process frees.
	seedsPerProcess = 200
)

// simulation is one broker, with clients that check all that they see against a ledger.
//
// It goes in rounds. A round starts with the broker at rest, and makes a few calls
// that race with commits, reads and timers; some rounds end in a fault. The seed fixes the
// calls and the faults, but not those races, so a replay may need several runs.
type simulation struct {
	*rig
	seed   uint64
	round  int
	random *rand.Rand

	simTopology
	simBooks
	simKeying
	fault *simFault // nil in a calm round

	// elapsed sums the clock's steps forward. No wait ends before it has grown by as much.
	elapsed   atomic.Int64
	stepsBack int
	// latestTime is the latest from which the clock has stepped back.
	latestTime int64

	consumers   []*simConsumer
	held        []*holding
	audience    *audience
	idClients   idClients
	nameClients nameClients

	mu    sync.Mutex
	inbox []*holding // what consumers were given in this round
}

func TestSimulation(t *testing.T) {
	from, count := *simFrom, *simSeeds
	switch {
	case *simSeed >= 0:
		from, count = *simSeed, 1
	case count == 0:
		count = int(seeds(quickSeeds))
	case count > seedsPerProcess:
		simulateInProcesses(t, from, from+count)
		return
	}
	for seed := from; seed < from+count; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("to replay: go test ./internal/broker -run TestSimulation -sim.seed %d -count 20 -failfast", seed)
				}
			})
			simulate(t, uint64(seed))
		})
	}
}

func simulateInProcesses(t *testing.T, from, end int) {
	for ; from < end; from += seedsPerProcess {
		count := min(seedsPerProcess, end-from)
		output, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSimulation$", "-test.timeout=5m",
			fmt.Sprint("-sim.from=", from), fmt.Sprint("-sim.seeds=", count)).CombinedOutput()
		if err != nil {
			t.Errorf("-sim.from %d -sim.seeds %d: %v\n%s", from, count, err, output)
		} else {
			t.Logf("seeds %d to %d passed", from, from+count-1)
		}
	}
}

func simulate(t *testing.T, seed uint64) {
	budget := []int64{roomyBudget, 48 << 10, tinyBudget}[seed%3]
	r := openRig(t, newSimDisk(newDisk(vfs.NewCrashableMem()), seed), budget, startOfTests.UnixNano())
	s := &simulation{rig: r, seed: seed, simBooks: newBooks(), audience: newAudience(t, "billing", "search")}
	s.keyCount = keyCountFor(seed)
	s.shares = s.newShares
	s.broker.shard.Exclusively(func(*shard.Change) { s.broker.Shares().Keys.Limit = simKeyShare })
	s.reseed(0)
	s.buildTopology()
	for s.round = 1; s.round <= simRounds && !t.Failed(); s.round++ {
		s.reseed(0)
		s.playRound()
	}
	s.playShelfRounds()
	s.playReceiptRounds()
	s.empty()
}

// reseed gives each step its own numbers, so that a race which changes one step does not change all that follow.
func (s *simulation) reseed(step int) {
	s.random = rand.New(rand.NewPCG(s.seed, uint64(s.round<<8+step)))
}

func (s *simulation) chance(percent int) bool { return s.random.IntN(100) < percent }

func (s *simulation) trace(format string, args ...any) {
	if *simSeed >= 0 {
		s.t.Helper()
		s.t.Logf("round %d, %v: %s", s.round, time.Duration(s.clock.Load()-startOfTests.UnixNano()), fmt.Sprintf(format, args...))
	}
}

func (s *simulation) failf(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("round %d: %s", s.round, fmt.Sprintf(format, args...))
}

func (s *simulation) playRound() {
	switch n := s.random.IntN(100); {
	case n < 2:
		s.stopAndStart()
	case n < 6:
		s.quiesce() // The audit's reads may have woken a queue, and its batch would bring the old time with it.
		s.stepBack()
	case n < 13:
		s.armFault()
	}
	switch {
	case s.keyCount > 0 && s.chance(65):
		s.playKeyedRound()
	case s.chance(25):
		s.administer()
	default:
		for step := range 1 + s.random.IntN(5) {
			s.reseed(1 + step)
			s.beginCall()
			if !s.fault.over() {
				s.act()
			}
		}
		s.actWithIDs()
		s.actWithNames()
	}
	s.endRound()
}

func (s *simulation) endRound() {
	if s.ok(s.broker.Quiesce()) {
		s.confirm()
	}
	s.reseed(100)
	if s.fault != nil {
		s.crashAndRecover()
	}
	s.repairTopology()
	s.audit()
	s.auditHolds()
}

// auditHolds fails if a hold of the gate went on past its budget. A batch has a second budget for
// what its operations set in motion, and the step that uses up a budget is finished.
func (s *simulation) auditHolds() {
	if work, most := s.broker.shard.HeaviestHold(), 2*s.holdBudget()+largestStep; work > most {
		s.failf("one hold of the gate did %d units of work, and may do %d", work, most)
	}
}

// empty takes every message out, and wants nothing left of them on the disk.
func (s *simulation) empty() {
	s.crowdKeys(false)
	s.endSeries()
	for len(s.consumers) > 0 {
		s.cancel(s.consumers[0])
	}
	for _, f := range s.families {
		s.must(s.setRoute(f.deadRoute(), true))
	}
	s.quiesce()
	s.audit()
	s.ackAll()
	for _, wait := range []time.Duration{0, longestWait} {
		s.stepForward(wait)
		for left := -1; left != len(s.copies); {
			left = len(s.copies)
			s.beginCall()
			s.awaitRates()
			s.quiesce()
			for _, f := range s.families {
				for s.pull(f, f.work, false) || s.pull(f, f.dead, false) {
				}
			}
			s.beginCall()
			s.ackAll()
		}
	}
	s.quiesce()
	s.audit()
	if len(s.copies) > 0 {
		s.failf("never delivered: %v", s.copies)
	}
	s.readStreamToItsEnd()
	s.emptyIDQueues()
	s.emptyTimedQueue()
	s.drain(journalQueue)

	if s.chance(50) {
		s.must(s.broker.Delete(Key{Kind: KindVHost, VHost: "/"}))
		s.wantOnlyGuestStored()
		return
	}
	_, err := s.Topology.DeleteQueue(simStream, false, false)
	s.must(err)
	for _, kind := range s.storedKinds() {
		if kind != 'd' && kind != 'f' && kind != 'i' && kind != 'l' { // definitions, the format, the last id, and lanes
			s.failf("the emptied broker has left a key of kind %q", kind)
		}
	}
}
