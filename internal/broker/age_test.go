package broker

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

func (r *rig) wantAge(name string, want time.Duration) {
	r.t.Helper()
	if age := r.info(name).OldestAge; age != want {
		r.t.Errorf("the oldest message of %s is %v old, want %v", name, age, want)
	}
}

// wantEntered leases a queue's next message, and wants it to have entered so long after the start of the tests.
func (r *rig) wantEntered(name string, want time.Duration) {
	r.t.Helper()
	leased, err := r.Leases.Receive(r.t.Context(), name, Poll{Max: 1, Invisible: 24 * time.Hour})
	r.must(err)
	if len(leased) != 1 || leased[0].EnteredAt.Sub(startOfTests) != want {
		r.t.Errorf("%s gives %v, want a message that entered %v after the start", name, leased, want)
	}
}

func TestMessagesOfTheFirstReleaseCountFromTheUpgradeThroughLaterRestarts(t *testing.T) {
	const upgrade = time.Second
	r := openRig(t, loadFixture(t, "fixtures/format-1-d264770.zip"), tinyBudget, startOfTests.Add(upgrade).UnixNano())
	r.restart(true, 2*time.Second)
	r.send(message.New("", "orders", persistent, "new"))
	r.restart(true, time.Second)
	r.wantAge("orders", 3*time.Second)
	r.wantAge("retrying", 3*time.Second)
	r.wantEntered("orders", upgrade)
	r.advance(time.Minute)
	r.wantEntered("retrying", upgrade)
	r.wantAge("purged", 0)
}

func TestAClusterStoresNoEntryTimeUntilItIsUpgraded(t *testing.T) {
	r := newLeaderRig(t)
	r.declare("q", "x-delayed-retry-type", "all", "x-delayed-retry-min", millis(time.Hour))
	r.send(message.New("", "q", persistent, "retried"), message.New("", "q", persistent, "ready"))
	retried, _ := r.get("q")
	r.settle(queue.Failed, retried)
	r.advance(time.Minute)
	r.wantAge("q", 0)
	r.must(r.replica.Scan([]byte{'c'}, []byte{'u'}, func(key, value []byte) error {
		// The first release knows no record 'f', and no entry that begins with the byte 32.
		if key[0] == 'f' || strings.ContainsRune("ct", rune(key[0])) && value[0] == 32 {
			t.Errorf("format 1 has the record %q: %q", key, value)
		}
		return nil
	}))

	r.must(r.broker.RaiseFormat(store.JobsFormat))
	r.advance(time.Minute)
	r.send(message.New("", "q", persistent, "later"))
	r.must(r.broker.Close())
	r.clock.Add(int64(time.Minute))
	r.lead()
	r.wantAge("q", 2*time.Minute)
	r.wantEntered("q", time.Minute)
	r.wantEntered("q", 2*time.Minute)
}

func TestEntryTimesOutlastABackupAndARepair(t *testing.T) {
	r := newRig(t, tinyBudget)
	r.declare("retrying", "x-delayed-retry-type", "all", "x-delayed-retry-min", millis(time.Hour))
	r.declare("ready")
	for range 2 {
		r.send(message.New("", "retrying", persistent, "m"), message.New("", "ready", persistent.WithSentAt(7), "m"))
		r.advance(time.Minute)
	}
	for range 2 {
		got, _ := r.get("retrying")
		r.settle(queue.Failed, got)
	}
	r.quiesce()
	var backup bytes.Buffer
	r.must(r.broker.Backup(&backup))
	restored := newDisk(vfs.NewCrashableMem())
	r.must(store.Restore(store.Options{Dir: "data", FS: restored, MemTableSize: restored.memTableSize}, &backup))
	repaired, _, _ := repairDisk(t, r.disk.afterPowerCut(100, 0))
	for _, d := range []*disk{restored, repaired} {
		copied := openRig(t, d, tinyBudget, r.clock.Load())
		copied.wantAge("retrying", 2*time.Minute)
		copied.wantAge("ready", 2*time.Minute)
		if got := copied.info("ready").HeadTimestamp; got != 7 {
			t.Errorf("the head's timestamp is %d", got)
		}
		copied.wantEntered("ready", 0)
		copied.wantEntered("ready", time.Minute)
	}
}

func TestADeadLetterEntersAnewAndKeepsItsAgeWhileStranded(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("work", "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "dead", "x-dead-letter-strategy", "at-least-once")
	r.send(message.New("", "work", persistent, "m"))
	r.advance(time.Hour)
	got, _ := r.get("work")
	r.settle(queue.Discarded, got)
	r.advance(time.Minute)
	r.declare("unrelated") // Any new route has the stranded letters tried again.
	r.restart(true, time.Minute)
	r.wantAge("work", 2*time.Minute)

	r.declare("dead")
	r.advance(0)
	r.wantAge("work", 0)
	r.wantEntered("dead", time.Hour+2*time.Minute)
}
