package broker

import (
	"bytes"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

type faultKind string

// Each fault ends in a power cut, at the end of its round if not before.
const (
	cutAtConfirm faultKind = "a power cut right after a confirm"
	cutAtWrite   faultKind = "a power cut at a write"
	syncError    faultKind = "an error in syncing the log"
	readError    faultKind = "an error in reading a table"
)

// simFault is what goes wrong in one round. Its methods take nil for a calm round.
type simFault struct {
	kind faultKind
	// countdown is how many operations of its kind go well.
	countdown atomic.Int64
	injected  atomic.Bool
	failed    bool // a call has returned the injected error

	cutPower func()
	dark     atomic.Bool // the power is off: what the old broker does from here on never happened
	left     *disk

	// states are those that the broker may wake up in: the last that was confirmed, and each since.
	states []simLedger
	// repeat, unless nil, makes again a change of which nobody heard the outcome.
	repeat func()
}

func (f *simFault) over() bool { return f != nil && (f.failed || f.dark.Load()) }

func (f *simFault) failsCalls() bool {
	return f != nil && (f.kind == syncError || f.kind == readError)
}

func (f *simFault) startFrom(state simLedger) {
	if f != nil {
		f.states = []simLedger{state.clone()}
	}
}

func (f *simFault) onWrite(op errorfs.Op) error {
	switch {
	case f.kind == cutAtWrite && f.countdown.Add(-1) == -1:
		f.cutPower()
	case f.kind == syncError && syncsACommit(op):
		return f.inject()
	}
	return nil
}

// syncsACommit leaves out the syncs at the end of a log: if one of those fails, Pebble ends the process.
// A large batch ends the log that it is written to, and is still in commitWrite then.
func syncsACommit(op errorfs.Op) bool {
	if op.Kind != errorfs.OpFileSyncData || !strings.HasSuffix(op.Path, ".log") || !bytes.Contains(debug.Stack(), []byte("flushLoop")) {
		return false
	}
	var stacks strings.Builder
	return pprof.Lookup("goroutine").WriteTo(&stacks, 1) == nil && !strings.Contains(stacks.String(), ".commitWrite")
}

func (f *simFault) onRead(op errorfs.Op) error {
	if f.kind == readError && op.Kind == errorfs.OpFileReadAt && strings.HasSuffix(op.Path, ".sst") {
		return f.inject()
	}
	return nil
}

func (f *simFault) inject() error {
	if f.dark.Load() || f.countdown.Add(-1) != -1 {
		return nil
	}
	f.injected.Store(true)
	return errorfs.ErrInjected
}

func (s *simulation) newFault(kind faultKind, after int) *simFault {
	f, d := &simFault{kind: kind}, s.disk
	unsynced, seed := pick(s.random, 0, 0, 50, 100), s.random.Uint64()
	s.trace("%s, after %d; %d%% of what is not synced survives", kind, after, unsynced)
	f.countdown.Store(int64(after))
	f.cutPower = sync.OnceFunc(func() {
		f.dark.Store(true)
		s.audience.setDeaf(true)
		f.left = d.afterPowerCut(unsynced, seed)
	})
	onWrite, onRead := f.onWrite, f.onRead
	d.onWrite.Store(&onWrite)
	d.onRead.Store(&onRead)
	return f
}

func (s *simulation) armFault() {
	kind := pick(s.random, cutAtConfirm, cutAtConfirm, cutAtWrite, cutAtWrite, cutAtWrite, syncError, readError)
	s.fault = s.newFault(kind, pick(s.random, 0, 0, 1, 1, 2, 3, 4, 6))
	s.fault.startFrom(s.simLedger)
}

// ok reports whether a client hears that its call went well. Only an injected error may fail one.
func (s *simulation) ok(err error) bool {
	s.t.Helper()
	if err != nil {
		if s.fault == nil || !s.fault.injected.Load() {
			s.failf("%v", err)
		}
		s.fault.failed = true
	}
	return !s.fault.over()
}

// await is ok for a call that returns when it, and so all before it, is on disk.
func (s *simulation) await(err error) bool {
	s.t.Helper()
	ok := s.ok(err)
	if ok {
		s.confirm()
	}
	return ok
}

func (s *simulation) confirm() {
	s.fault.startFrom(s.simLedger)
	if s.fault != nil && s.fault.kind == cutAtConfirm {
		s.fault.cutPower()
	}
}

// noteState follows the booking of each atomic change.
func (s *simulation) noteState() {
	if s.fault != nil {
		s.fault.states = append(s.fault.states, s.clone())
	}
}

// markBatch adds a message to the journal queue, whose length after a crash tells which batches survived.
// A cut at a confirm leaves no doubt, and has no marks: they would force a sync, and hide one that is missing.
func (s *simulation) markBatch(batch *Batch) {
	if s.fault != nil && s.fault.kind != cutAtConfirm {
		_, err := batch.Publish(message.New("", journalQueue, persistent, ""), false)
		s.must(err)
		s.marks++
	}
	s.noteState()
}

// stop ends the broker and its clients. After a fault it goes on with what the power cut left.
func (s *simulation) stop(f *simFault) {
	if f != nil {
		f.cutPower()
	}
	s.audience.setDeaf(true)
	if err := s.broker.Close(); f == nil || !f.injected.Load() {
		s.must(err)
	}
	if f != nil {
		s.disk = newSimDisk(f.left, s.seed)
	}
	s.acceptInbox()
	s.noteStop(f != nil)
	s.held, s.consumers = nil, nil
	s.audience.beginRun()
}

func (s *simulation) start() {
	if s.chance(15) {
		f := s.newFault(cutAtWrite, s.random.IntN(40))
		s.open()
		s.stop(f)
	}
	if s.chance(15) {
		s.moveToRepairedFolder()
	}
	if s.chance(20) {
		s.moveToAShardAndBack()
	}
	s.open()
	s.audience.setDeaf(false)
}

// moveToAShardAndBack relies on a move changing nothing that a start has left.
func (s *simulation) moveToAShardAndBack() {
	s.trace("a move to another shard and back")
	p := newPair(s.rig, s.disk)
	p.move(1)
	p.move(0)
	p.close()
}

// moveToRepairedFolder relies on a power cut being no damage, and on the repair of a sound folder changing nothing.
func (s *simulation) moveToRepairedFolder() {
	repaired, report, _ := repairDisk(s.t, s.disk)
	if len(report.Damage) > 0 {
		s.failf("%v", report.Damage)
	}
	// A repair also saves the commits after a hole, which nobody has heard of.
	if len(report.Doubts) > 0 {
		return
	}
	for _, tally := range report.Tallies {
		if tally.Saved != tally.Counted {
			s.failf("the repair has counted %+v", tally)
		}
	}
	s.trace("a repair")
	s.disk = newSimDisk(repaired, s.seed)
}

func (s *simulation) stopAndStart() {
	s.trace("a clean stop")
	s.stop(nil)
	s.bookRestart()
	if s.chance(25) {
		s.stepBack()
	} else {
		s.stepForward(pick(s.random, 0, 3*time.Second))
	}
	s.start()
	s.bookRestart()
	s.repairTopology()
	s.audit()
}

// crashAndRecover wants the broker back in one of the states that it went through since the last confirm.
func (s *simulation) crashAndRecover() {
	f := s.fault
	s.stop(f)
	s.fault = nil
	s.start()
	// Deliveries come before their commit, and a requeue may be lost like an ack.
	for id, t := range s.tracks {
		s.tracks[id] = track{t.atRest, t.atRest, t.atRest}
	}
	for _, r := range s.dossiers {
		if r.settledIn == s.round {
			r.retryFrom, r.settledInACrash = 0, true
		}
	}
	var mismatches []string
	for i, state := range f.states {
		s.simLedger = state
		s.bookRestart()
		if mismatch := s.compareTotals(); mismatch != "" {
			mismatches = append(mismatches, mismatch)
			continue
		}
		s.trace("recovered %d of %d unconfirmed changes", i, len(f.states)-1)
		if f.repeat != nil {
			f.repeat()
			s.quiesce()
		}
		return
	}
	s.failf("after %s the broker is in no state that it has been in since its last confirm:\n%s", f.kind, strings.Join(mismatches, "\n"))
}
