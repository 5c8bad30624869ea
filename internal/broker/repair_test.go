package broker

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

func repairDisk(t testing.TB, from *disk) (_ *disk, _ store.Report, notes string) {
	to := newDisk(vfs.NewCrashableMem())
	report, all, err := Repair(t.Context(), store.Options{Dir: "data", FS: from}, store.Options{Dir: "data", FS: to, MemTableSize: 256 << 10})
	if err != nil {
		t.Fatal(err)
	}
	return to.afterPowerCut(0, 0), report, strings.Join(all, "\n")
}

type storedRecord struct{ key, value []byte }

// editRecords replaces all that a stopped broker's disk has, and leaves a sign of damage that costs nothing more.
func (r *rig) editRecords(edit func([]storedRecord) []storedRecord) {
	db, err := pebble.Open("data", &pebble.Options{FS: r.disk, Logger: quietLogger{}})
	r.must(err)
	var all []storedRecord
	keys, err := db.NewIter(nil)
	r.must(err)
	keys.First()
	for ; keys.Valid(); keys.Next() {
		all = append(all, storedRecord{bytes.Clone(keys.Key()), bytes.Clone(keys.Value())})
	}
	r.must(cmp.Or(keys.Close(), db.DeleteRange([]byte{0}, []byte{0xff}, pebble.NoSync)))
	for _, record := range edit(all) {
		r.must(db.Set(record.key, record.value, pebble.NoSync))
	}
	r.must(db.Close())
	options, err := r.disk.Create("data/OPTIONS-999999", vfs.WriteCategoryUnspecified)
	r.must(err)
	_, err = options.Write([]byte("[Options]\ncomparer=damaged\n"))
	r.must(cmp.Or(err, options.Close()))
}

func (r *rig) recordsNow() (all []storedRecord) {
	r.must(r.broker.Close())
	(&rig{t: r.t, disk: r.disk.afterPowerCut(0, 0)}).editRecords(func(found []storedRecord) []storedRecord { all = found; return nil })
	r.open()
	return all
}

// loseAndRepair stops the broker, loses some records, and starts it on what a repair makes of the rest.
func (r *rig) loseAndRepair(lost func(key, value []byte) bool, back ...storedRecord) (report store.Report, notes string) {
	r.must(r.broker.Close())
	r.editRecords(func(all []storedRecord) []storedRecord {
		return append(back, slices.DeleteFunc(all, func(s storedRecord) bool { return lost(s.key, s.value) })...)
	})
	r.disk, report, notes = repairDisk(r.t, r.disk)
	r.start()
	r.connectAsAdministrator("/")
	return report, notes
}

// connectAsAdministrator makes the vhost, or the right to it, if that was lost.
func (r *rig) connectAsAdministrator(vhost string) {
	users := r.broker.Accounts().Users
	name := users[slices.IndexFunc(users, func(u access.User) bool { return slices.Contains(u.Tags, access.Administrator) })].Name
	_, err := r.broker.Apply(Definitions{VHosts: []VHost{{Name: vhost}}, Permissions: []Permission{{vhost, name, Everything, Everything, Everything}}})
	r.must(err)
	r.Session, err = r.broker.Connect(name, vhost)
	r.must(err)
	r.quiesce()
}

// eachQueue visits those of the default vhost and of the recovered one, with a session there.
func (r *rig) eachQueue(visit func(name string, isStream bool)) {
	for _, vhost := range []string{"/", recoveredVHost} {
		r.connectAsAdministrator(vhost)
		for _, name := range slices.Backward(r.queueNames()) {
			visit(name, r.info(name).Type() == queue.TypeStream)
		}
	}
}

func (r *rig) queueNames() (names []string) {
	for info := range r.vhost.plane.EachQueue() {
		names = append(names, info.Name)
	}
	return names
}

func TestARepairOfASoundFolderKeepsAll(t *testing.T) {
	repaired, report, notes := repairDisk(t, loadFixture(t, "fixtures/format-1-d264770.zip"))
	if len(report.Damage)+len(report.Doubts)+len(notes) > 0 {
		t.Fatal(report, notes)
	}
	wantFormat(t, repaired, 1)
	openRig(t, repaired, roomyBudget, startOfTests.UnixNano()).wantFixtureWhole()
}

// Whatever is lost, and whatever is back, the broker starts, delivers what it counts, and leaves nothing behind.
func TestARepairedFolderAgreesWithItself(t *testing.T) {
	origin := openRig(t, loadFixture(t, "fixtures/format-1-d264770.zip"), roomyBudget, startOfTests.UnixNano())
	origin.furnishJobs()
	earlier := origin.recordsNow()
	for i := range 20 {
		timed := persistent.WithText(message.Expiration, strconv.Itoa(900_000-i))
		origin.send(message.New("both", "", timed, padded("early", 20_000)), message.New("both", "", persistent, padded("shared", 20_000)))
		origin.write(4+i, 5+i, 0)
		got, _ := origin.get([]string{"orders", "copy"}[i%2])
		origin.settle(queue.Acked, got)
	}
	origin.drainAtRest("keyed") // which ends the line of key b, and then it gets another
	origin.sendKeyed(slices.Concat(run("b", 31, 30+backlog), run("e", 1, backlog))...)
	origin.wantNext("keyed", "b31")
	origin.wantNext("keyed", "e01")
	origin.must(origin.broker.Close())

	for seed := range seeds(60) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			r := openRig(t, origin.disk.afterPowerCut(100, 0), []int64{roomyBudget, tinyBudget}[seed%2], startOfTests.UnixNano())
			back := slices.DeleteFunc(slices.Clone(earlier), func(storedRecord) bool { return random.IntN(2) == 0 })
			share := 2 + random.IntN(10)
			r.loseAndRepair(func([]byte, []byte) bool { return random.IntN(share) == 0 }, back...)
			r.advance(time.Duration(seed%3) * time.Hour)
			r.eachQueue(func(name string, isStream bool) {
				counts, _ := r.counts(name)
				delivered := 0
				if name == "keyed" && counts.Delayed > 0 { // what is behind a retry counts as ready, and has to wait
					return
				}
				if !isStream {
					delivered = len(r.drainAtRest(name))
				} else {
					reader := &collector{}
					consumer, err := r.Consumers.New(name, queue.Consumer{Sink: reader, Prefetch: 100}, table("x-stream-offset", "first"))
					r.must(cmp.Or(err, r.Consumers.Consume(name, consumer, func(s *Subscription) { reader.from = s })))
					r.quiesce()
					delivered = len(reader.take())
				}
				if int64(delivered) != counts.Ready {
					t.Errorf("%s counted %d messages, and delivered %d", name, counts.Ready, delivered)
				}
			})
			r.advance(48 * time.Hour)
			r.eachQueue(func(name string, isStream bool) {
				if !isStream {
					r.drainAtRest(name)
				}
			})
			r.must(r.broker.Close())
			if kinds := kindsOn(t, r.disk); strings.ContainsAny(kinds, "bckmnqrstu") {
				t.Errorf("records of the kinds %q are left", kinds)
			}
		})
	}
}

func TestMessagesOutlastTheLossOfEveryDefinition(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("orders", "x-queue-type", "quorum")
	r.declare("s", "x-queue-type", "stream")
	r.send(message.New("", "orders", persistent, "one"), message.New("", "orders", message.Properties{}, "two"))
	r.send(message.New("", "orders", persistent.WithText(message.Expiration, "1000"), "expiring"), message.New("", "orders", withHeaders("x-deliver-in", 1000), "scheduled"))
	r.write(0, 3, 0)
	r.publishOnce(r.openAsMeter(fixtureDevice{}), fromDevice("meter.state", "retained", message.Retain))
	_, notes := r.loseAndRepair(func(key, _ []byte) bool { return 'd' <= key[0] && key[0] <= 'l' })

	r.advance(time.Minute)
	var got []string
	r.eachQueue(func(name string, isStream bool) {
		if counts, _ := r.counts(name); isStream {
			got = append(got, fmt.Sprint(counts.Ready, " in a stream"))
		} else {
			got = append(got, strings.Join(idsOf(r.drain(name)), " "))
		}
	})
	retained, _, err := r.broker.shard.Store().ReadRetained(r.vhost.plane.ID(), "", "", func(string) bool { return true })
	slices.Sort(got)
	if !slices.Equal(got, []string{"3 in a stream", "expiring", "one two", "scheduled"}) || len(retained) != 1 || err != nil {
		t.Errorf("the queues have %q, %d are retained, and the error is %v", got, len(retained), err)
	}
	login := regexp.MustCompile(`user (\S+), password (\S+)`).FindStringSubmatch(notes)
	if u, ok := r.broker.Login(t.Context(), login[1], login[2], access.Origin{}); !ok || !slices.Contains(u.Tags, access.Administrator) {
		t.Errorf("the new administrator is %+v", u)
	}
	if _, exists := r.broker.User("guest"); exists {
		t.Error("the default user is back")
	}
}

func TestAQueueOutlastsTheLossOfItsVHost(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.setPolicy("short", "^orders$", "max-length", 1)
	r.declare("orders")
	r.send(message.New("", "orders", persistent, "one"))
	r.loseAndRepair(func(_, value []byte) bool { return bytes.Contains(value, []byte("Default virtual host")) })
	r.restart(true, 0)
	got, _ := r.get("orders")
	r.settle(queue.Acked, got)
	r.send(message.New("", "orders", persistent, "two"), message.New("", "orders", persistent, "three"))
	if rest := idsOf(r.drain("orders")); idOf(got.Message) != "one" || !slices.Equal(rest, []string{"three"}) {
		t.Errorf("got %q, then %q", idOf(got.Message), rest)
	}
}

func TestWhatIsBackGivesWayToWhatReplacedIt(t *testing.T) {
	r := newRig(t, roomyBudget)
	ann := Definitions{Users: []access.User{{Name: "ann", Password: access.NewPassword("old")}}, Permissions: []Permission{{"/", "ann", Everything, Everything, Everything}}}
	_, err := r.broker.Apply(ann)
	r.must(err)
	r.declare("orders")
	r.send(message.New("", "orders", persistent, "old"))
	earlier := r.recordsNow()
	r.must(r.broker.Delete(Key{Kind: KindUser, User: "ann"}))
	_, err = r.broker.Apply(Definitions{Users: ann.Users})
	r.must(err)
	_, err = r.Topology.DeleteQueue("orders", false, false)
	r.must(err)
	r.declare("orders")
	r.send(message.New("", "orders", persistent, "new"))

	r.loseAndRepair(func([]byte, []byte) bool { return false }, earlier...)
	if _, err := r.broker.Connect("ann", "/"); err == nil {
		t.Error("the new user has the rights of the old one")
	}
	r.must(r.broker.Delete(Key{Kind: KindUser, User: "ann"}))
	r.restart(true, 0)
	if _, exists := r.broker.User("ann"); exists {
		t.Error("the old user is back after the new one was deleted")
	}
	var got []string
	r.eachQueue(func(name string, _ bool) { got = append(got, idsOf(r.drain(name))...) })
	if !slices.Equal(got, []string{"new", "old"}) {
		t.Errorf("the queues have %q", got)
	}
}

func TestAHoleInAStreamIsClosedFromBeforeAndItsGroupMovesWithIt(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("s", "x-queue-type", "stream")
	for first := 0; first < 9; first += 3 {
		r.write(first, first+3, 0)
	}
	r.move(stream.AllPartitions, stream.AtOffset(1))
	report, _ := r.loseAndRepair(func(key, _ []byte) bool { return key[0] == 'o' && key[len(key)-1] == 3 })
	if want := (store.Tally{Owner: "stream 's' in vhost '/'", Saved: 6, Counted: 9}); !slices.Equal(report.Tallies, []store.Tally{want}) {
		t.Errorf("the tallies are %+v", report.Tallies)
	}
	r.write(9, 10, 0)
	r.expectGroup("at [{4 6}], lag 6, missed 0")
	r.expect(r.join(10), "1 2 6 7 8 9")
	r.expect(r.read(10, "x-stream-offset", 7), "7 8 9")
}
