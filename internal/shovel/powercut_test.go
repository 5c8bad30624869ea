package shovel

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, disk *vfs.MemFS) (*broker.Broker, *broker.Session) {
	options := store.Options{Dir: "data", FS: disk, PagingBudget: 64 << 10, MemTableSize: 1 << 20, Shares: budget.Divide(128 << 20)}
	b, err := broker.Open(broker.Options{Store: options, Log: zerolog.Nop()})
	must(t, err)
	session, err := b.Connect("guest", "/")
	must(t, err)
	return b, session
}

func TestPowerCutsLoseNothingAndKeepTheOrder(t *testing.T) {
	const count = 2000
	for seed := range uint64(4) {
		random, disk := rand.New(rand.NewPCG(seed, 0)), vfs.NewCrashableMem()
		b, session := open(t, disk)
		value := withMembers(fmt.Sprintf(`"dest-queue": "to", "src-delete-after": "queue-length", "src-prefetch-count": %d`, 1+random.IntN(40)))
		_, err := b.Apply(broker.Definitions{
			Queues:  []broker.QueueDefinition{{VHost: "/", Spec: queue.Spec{Name: "from", Durable: true}}},
			Shovels: []broker.Shovel{{VHost: "/", Name: "s", Value: value, Creator: "guest"}},
		})
		must(t, err)
		var messages []message.Message
		for i := range count {
			messages = append(messages, message.New("", "from", message.Properties{}.WithPersistence(), strconv.Itoa(i)))
		}
		_, err = front.PublishAll(b, session, messages, 1<<30)
		must(t, err)

		for deadline := time.Now().Add(30 * time.Second); len(b.Shovels()) > 0; b, session = open(t, disk) {
			m, cutAfter := Start(Options{Broker: b, Alarm: new(alarm.Alarm), Log: zerolog.Nop()}), 1+random.Int64N(count/3)
			for all := m.Statuses(); len(all) > 0 && all[0].Forwarded < cutAfter; all = m.Statuses() {
				runtime.Gosched()
				if time.Now().After(deadline) {
					t.Fatalf("seed %d: %+v", seed, all)
				}
			}
			disk = disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: random.IntN(101), RNG: random})
			m.Stop()
			if held := b.Shares().Shovels.Used(); held != 0 {
				t.Errorf("seed %d: %d bytes are still charged", seed, held)
			}
			must(t, b.Close())
		}

		next := 0
		for {
			got, err := session.Consumers.Get("to", true)
			must(t, err)
			if got.From == nil {
				break
			} else if number, _ := strconv.Atoi(got.Message.Body()); number == next {
				next++
			} else if number > next {
				t.Fatalf("seed %d: got %d, want %d", seed, number, next)
			}
		}
		if left, _ := session.Topology.InspectQueue("from"); next != count || left.Ready != 0 {
			t.Errorf("seed %d: %d have arrived, and %d are left", seed, next, left.Ready)
		}
		must(t, b.Close())
	}
}
