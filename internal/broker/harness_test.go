package broker

import (
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// disk is a file system in memory whose power can be cut.
type disk struct {
	vfs.FS
	memory       *vfs.MemFS
	memTableSize int64 // of a store on it
	// MemFS.ReuseForWrite takes its clone lock twice, and would deadlock with a clone between.
	cloning         sync.Mutex
	onWrite, onRead atomic.Pointer[func(errorfs.Op) error]
}

func newDisk(memory *vfs.MemFS) *disk {
	d := &disk{memory: memory, memTableSize: 1 << 20}
	d.FS = errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if hook := d.onWrite.Load(); hook != nil && op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpReuseForWrite {
			return (*hook)(op)
		}
		if hook := d.onRead.Load(); hook != nil && op.Kind.ReadOrWrite() == errorfs.OpIsRead {
			return (*hook)(op)
		}
		return nil
	}))
	if testing.Short() {
		d.FS = fewZerosFS{d.FS} // a file in memory grows byte by byte, which is slow under the race detector
	}
	return d
}

func (d *disk) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	d.cloning.Lock()
	defer d.cloning.Unlock()
	return d.FS.ReuseForWrite(oldName, newName, category)
}

// afterPowerCut returns what the disk would hold: all that was synced, and so much of the rest.
func (d *disk) afterPowerCut(unsyncedPercent int, seed uint64) *disk {
	d.cloning.Lock()
	defer d.cloning.Unlock()
	return newDisk(d.memory.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: unsyncedPercent, RNG: rand.New(rand.NewPCG(seed, 0))}))
}

var startOfTests = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

const (
	offlineMessages = 1000

	roomyBudget = 32 << 20
	// tinyBudget sends every message to the disk and back, and has changes made in the smallest slices.
	tinyBudget = 1
)

// rig is a broker on a disk in memory, with a clock that the test moves.
type rig struct {
	// shares, unless nil, makes those of each start.
	shares func() *budget.Shares
	// adjust, unless nil, changes the options of each start.
	adjust func(*Options)

	*Session
	t      testing.TB
	broker *Broker
	disk   *disk
	budget int64
	clock  atomic.Int64
	alarm  alarm.Alarm
}

func newRig(t testing.TB, budget int64) *rig {
	return openRig(t, newDisk(vfs.NewCrashableMem()), budget, startOfTests.UnixNano())
}

func openRig(t testing.TB, d *disk, budget, now int64) *rig {
	r := &rig{t: t, disk: d, budget: budget}
	r.clock.Store(now)
	r.open()
	t.Cleanup(func() { _ = r.broker.Close() }) // some tests have made it fail
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) open() {
	r.t.Helper()
	r.start()
	var err error
	r.Session, err = r.broker.Connect("guest", "/")
	r.must(err)
	r.quiesce()
}

// start opens the broker, and no session.
func (r *rig) start() {
	r.t.Helper()
	var shares *budget.Shares
	if r.shares != nil {
		shares = r.shares()
	}
	options := Options{
		Store: store.Options{Dir: "data", FS: r.disk, Shares: shares, PagingBudget: r.budget, MemTableSize: r.disk.memTableSize},
		Now:   func() time.Time { return time.Unix(0, r.clock.Load()) },
		Alarm: &r.alarm,
		Log:   zerolog.Nop(),

		OfflineMessages: offlineMessages,
	}
	if r.adjust != nil {
		r.adjust(&options)
	}
	opened, err := Open(options)
	r.must(err)
	r.broker = opened
	if r.budget < roomyBudget {
		opened.shard.SetBudget(r.holdBudget(), nil)
	}
	opened.shard.HeaviestHold() // the restore is one hold, with nobody to wait for it
}

// holdBudget is the work that one hold of the gate may do. It shrinks with the paging budget.
func (r *rig) holdBudget() int {
	switch {
	case r.budget == tinyBudget:
		return shard.StepCost
	case r.budget < roomyBudget:
		return 16 * shard.StepCost
	default:
		return shard.DefaultBudget
	}
}

func (r *rig) quiesce() {
	r.t.Helper()
	r.must(r.broker.Quiesce())
}

func (r *rig) advance(d time.Duration) {
	r.t.Helper()
	r.clock.Add(int64(d))
	r.quiesce()
}

// restart stops the broker, cleanly or by a power cut, and starts it after some time.
func (r *rig) restart(cutPower bool, downtime time.Duration) {
	r.t.Helper()
	if cutPower {
		r.disk = r.disk.afterPowerCut(0, 0)
	}
	r.must(r.broker.Close())
	r.clock.Add(int64(downtime))
	r.open()
}

func table(pairs ...any) message.Table {
	var fields []message.Field
	for i := 0; i < len(pairs); i += 2 {
		field := message.Field{Name: pairs[i].(string)}
		switch value := pairs[i+1].(type) {
		case int:
			field.Value = message.Int(int64(value))
		case bool:
			field.Value = message.Bool(value)
		case string:
			field.Value = message.String(value)
		}
		fields = append(fields, field)
	}
	return message.NewTable(fields...)
}

func (r *rig) declare(name string, arguments ...any) {
	r.t.Helper()
	_, err := r.Topology.DeclareQueue(queue.Spec{Name: name, Durable: true, Arguments: table(arguments...)})
	r.must(err)
}

func (r *rig) setPolicy(name, pattern string, definition ...any) {
	r.t.Helper()
	r.apply(Definitions{Policies: []Policy{{VHost: "/", Name: name, Pattern: pattern, ApplyTo: applyToAll, Definition: table(definition...)}}})
}

// deadLettersTo returns the arguments that send a queue's dead letters to another, and some more.
func deadLettersTo(target string, more ...any) []any {
	return append([]any{"x-dead-letter-exchange", "", "x-dead-letter-routing-key", target}, more...)
}

var persistent = message.Properties{}.WithPersistence()

// padded returns a body of at least some size that idOf reads the id from.
// noiseMark ends the id in a body that is padded with noise.
const noiseMark = " ~"

// padded fills most bodies with noise, so that a backlog takes room on disk, and only some of its chunks are compressed.
func padded(id string, size int) string {
	body, hash := []byte(id+strings.Repeat(" ", max(size-len(id), 0))), crc32.ChecksumIEEE([]byte(id))
	if padding := body[len(id):]; hash%4 != 0 && len(padding) > len(noiseMark) {
		for i := range padding {
			hash = hash*1664525 + 1013904223
			padding[i] = '0' + byte(hash>>26)
		}
		copy(padding, noiseMark)
	}
	return string(body)
}

func idOf(m message.Message) string {
	id, _, _ := strings.Cut(m.Body(), noiseMark)
	return strings.TrimRight(id, " ")
}

// publish returns once the messages are confirmed.
func (r *rig) publish(messages ...message.Message) (results []Published, err error) {
	batch := r.NewBatch()
	var ticket Ticket
	for _, m := range messages {
		var published Published
		published, err = batch.Publish(m, false)
		if err != nil {
			break
		}
		results, ticket = append(results, published), ticket.Max(published.Ticket)
	}
	batch.End()
	if err != nil {
		return nil, err
	}
	return results, r.broker.Wait(ticket)
}

func (r *rig) send(messages ...message.Message) []Published {
	r.t.Helper()
	results, err := r.publish(messages...)
	r.must(err)
	return results
}

func (r *rig) get(name string) (Got, bool) {
	r.t.Helper()
	got, err := r.Consumers.Get(name, false)
	r.must(err)
	return got, got.From != nil
}

func (r *rig) settle(outcome queue.Outcome, deliveries ...Got) {
	batch := r.NewBatch()
	for _, got := range deliveries {
		batch.Settle(got.From, outcome, got.Ref)
	}
	batch.End()
}

// drain acks and returns all that is ready in a queue.
func (r *rig) drain(name string) (all []Got) {
	r.t.Helper()
	for got, ok := r.get(name); ok; got, ok = r.get(name) {
		r.settle(queue.Acked, got)
		all = append(all, got)
	}
	return all
}

// drainAtRest is drain, but also waits for the held messages that it makes room for.
func (r *rig) drainAtRest(name string) (all []Got) {
	r.t.Helper()
	for {
		r.quiesce()
		more := r.drain(name)
		if len(more) == 0 {
			return all
		}
		all = append(all, more...)
	}
}

func (r *rig) counts(name string) (counts queue.Counts, exists bool) {
	info, _, err := r.vhost.plane.QueueInfo(name)
	return info.Counts, err == nil
}

func (r *rig) info(name string) QueueInfo {
	r.t.Helper()
	info, _, err := r.vhost.plane.QueueInfo(name)
	r.must(err)
	return info
}

// withHeaders returns the properties of a persistent message.
func withHeaders(pairs ...any) message.Properties { return persistent.WithHeaders(table(pairs...)) }

func idsOf(deliveries []Got) (ids []string) {
	for _, got := range deliveries {
		ids = append(ids, idOf(got.Message))
	}
	return ids
}

// collector is a queue.Sink that takes whatever it is given.
type collector struct {
	mu       sync.Mutex
	consumer *queue.Consumer
	from     *Subscription
	received []Got
}

func (c *collector) Deliver(d queue.Delivery) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received = append(c.received, Got{Delivery: d, From: c.from})
	return true
}

func (c *collector) Flush()     {}
func (c *collector) Cancelled() {}

func (c *collector) take() []Got {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.received
	c.received = nil
	return taken
}

func (r *rig) consume(name string, options queue.Consumer) (*collector, error) {
	c := &collector{consumer: &options}
	options.Sink = c
	return c, r.Consumers.Consume(name, &options, func(s *Subscription) { c.from = s })
}

// seeds is fewer with -short, which is how the race detector is run.
func seeds(all uint64) uint64 {
	if testing.Short() {
		return 3 // one for each paging budget
	}
	return all
}
