package broker

import (
	"archive/zip"
	"bytes"
	"cmp"
	stdflag "flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// A fixture is a data folder as a power cut left it, a backup of that folder, or the folder of a
// cluster's node. It is named for its format, and must never be written again once that is released.
var kindsOfFormat = map[store.Format]string{1: "bcdeiklmnoprstv", 2: "bcdefiklmnopqrstuvwxy"}

var writeFixture = stdflag.String("write-fixture", "", "add fixtures/NAME.zip, NAME.backup and NAME.node.zip")

// fixtureDevice is an MQTT connection that notes what it is sent.
type fixtureDevice struct{ bodies chan string }

func (d fixtureDevice) Deliver(sent mailbox.Delivery) mailbox.Verdict {
	d.bodies <- sent.Message.Body()
	return mailbox.Sent
}

func (fixtureDevice) Release(uint16) {}
func (fixtureDevice) Flush()         {}
func (fixtureDevice) Evict(bool)     {}

func fromDevice(key, body string, marks message.Marks) message.Message {
	var builder message.Builder
	builder.Start([]byte(mqttsession.TopicExchange), []byte(key))
	builder.UseProperties(persistent, message.FromMQTT|message.ExactlyOnce|marks)
	return builder.Finish(nil, []byte(body))
}

func (r *rig) openAsMeter(device fixtureDevice) *mqttsession.Handle {
	handle, err := r.OpenMQTT(device, mqttsession.Request{ClientID: "meter", Expiry: 24 * time.Hour})
	r.must(err)
	return handle
}

func (r *rig) publishOnce(handle *mqttsession.Handle, m message.Message) {
	batch := r.NewBatch()
	_, err := handle.Publish(batch, m, 7, 10)
	r.must(cmp.Or(err, batch.Commit()))
}

func (r *rig) furnishFixture() {
	r.setPolicy("retry", "^retrying$", "delayed-retry-type", "all", "delayed-retry-min", 60_000)
	r.must(r.Topology.DeclareExchange(exchange.Spec{Name: "both", Type: "fanout", Durable: true}))
	r.declare("orders", "x-delivery-limit", 5)
	r.declare("copy")
	r.declare("retrying")
	r.declare("purged")
	r.declare("s", "x-queue-type", "stream", "x-stream-partitions", 2)
	r.must(r.Topology.Bind(Binding{Source: "both", Destination: "orders"}))
	r.must(r.Topology.Bind(Binding{Source: "both", Destination: "copy"}))
	r.send(message.New("", "orders", persistent, "acked"), message.New("", "orders", persistent, "tried"),
		message.New("both", "", persistent, padded("shared", 20_000)), message.New("", "orders", persistent.WithText(message.Expiration, "30000"), "early"),
		message.New("", "copy", withHeaders("x-deliver-in", 3_600_000).WithText(message.MessageID, "id"), "scheduled"), message.New("", "retrying", persistent, "retried"))
	for _, step := range []struct {
		queue   string
		outcome queue.Outcome
	}{{"orders", queue.Acked}, {"orders", queue.Failed}, {"retrying", queue.Failed}} {
		got, _ := r.get(step.queue)
		r.settle(step.outcome, got)
	}
	r.write(0, 4, 0)
	r.move(stream.AllPartitions, stream.AtOffset(1))

	handle := r.openAsMeter(fixtureDevice{})
	_, err := handle.Subscribe([]*mailbox.Subscription{{Filter: "meter.+", QoS: 2}})
	r.must(err)
	r.publishOnce(handle, fromDevice("meter.state", "on", message.Retain))
	handle.Close(24*time.Hour, true)

	// Clearing up after so many early messages takes more than one commit.
	many := []message.Message{message.New("", "purged", persistent, "")}
	for i := range 1100 {
		many = append(many, message.New("", "purged", persistent.WithText(message.Expiration, strconv.Itoa(1_000_000-i)), ""))
	}
	r.send(many...)
	r.quiesce()
}

func kindsOn(t *testing.T, d *disk) string {
	db, err := pebble.Open("data", &pebble.Options{FS: d.afterPowerCut(0, 0), ReadOnly: true, Logger: quietLogger{}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	keys, _ := db.NewIter(nil)
	defer func() { _ = keys.Close() }()
	var kinds []byte
	keys.First()
	for ; keys.Valid(); keys.Next() {
		kinds = append(kinds, keys.Key()[0])
	}
	return string(slices.Compact(kinds))
}

func makeFixture(t *testing.T, path string) {
	r := newRig(t, roomyBudget)
	r.furnishFixture()
	r.furnishJobs()
	r.furnishTimes()
	r.furnishSQS()
	r.furnishChunks()
	r.budget = tinyBudget // so that what is purged is on disk alone
	r.restart(false, 0)
	_, err := r.Backlog.Purge("purged")
	r.must(err)
	cut := r.disk.afterPowerCut(0, 0) // the later commits of the purge are not synced
	var archive bytes.Buffer
	out := zip.NewWriter(&archive)
	names, err := cut.List("data")
	r.must(err)
	for _, name := range slices.Sorted(slices.Values(names)) {
		from, openErr := cut.Open("data/" + name)
		to, createErr := out.Create(name)
		r.must(cmp.Or(openErr, createErr))
		_, err = io.Copy(to, from)
		r.must(cmp.Or(err, from.Close()))
	}
	r.must(cmp.Or(out.Close(), os.WriteFile(path+".zip", archive.Bytes(), 0o644)))

	var backup bytes.Buffer
	r.must(r.broker.Backup(&backup))
	r.must(os.WriteFile(path+".backup", backup.Bytes(), 0o644))
}

func restoreFixture(t *testing.T, path string) *disk {
	d := newDisk(vfs.NewCrashableMem())
	backup, err := os.ReadFile(path)
	if err == nil {
		err = store.Restore(store.Options{Dir: "data", FS: d, MemTableSize: d.memTableSize}, bytes.NewReader(backup))
	}
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func loadFixture(t *testing.T, path string) *disk {
	in, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = in.Close() }()
	return diskWith(t, in)
}

func diskWith(t *testing.T, in fs.FS) *disk {
	d, archive := newDisk(vfs.NewCrashableMem()), &rig{t: t}
	files, err := fs.ReadDir(in, ".")
	archive.must(cmp.Or(err, d.MkdirAll("data", 0o700)))
	for _, file := range files {
		content, readErr := fs.ReadFile(in, file.Name())
		to, createErr := d.Create("data/"+file.Name(), vfs.WriteCategoryUnspecified)
		archive.must(cmp.Or(readErr, createErr))
		_, err = to.Write(content)
		archive.must(cmp.Or(err, to.Close()))
	}
	return d.afterPowerCut(100, 0)
}

func TestEveryFixtureOpensWhole(t *testing.T) {
	if *writeFixture != "" {
		makeFixture(t, "fixtures/"+*writeFixture)
		makeNodeFixture(t, "fixtures/"+*writeFixture+nodeSuffix)
	}
	files, err := os.ReadDir("fixtures")
	if err != nil || len(files) == 0 {
		t.Fatal("there are no fixtures: ", err)
	}
	for _, file := range files {
		t.Run(file.Name(), func(t *testing.T) {
			var format store.Format
			if _, err := fmt.Sscanf(file.Name(), "format-%d", &format); err != nil {
				t.Fatal(err)
			}
			d := unpackFixture(t, "fixtures/"+file.Name(), format)
			wantFormat(t, d, format)
			wantAllWhole(t, d, format)
		})
	}
}

// fixtureChecks each need a copy of a fixture to themselves, opened so long after it was made.
var fixtureChecks = []struct {
	since store.Format
	after time.Duration
	want  func(*rig)
}{
	{1, 0, (*rig).wantFixtureWhole},
	{store.JobsFormat, 0, (*rig).wantJobsWhole},
	{store.JobsFormat, time.Second, (*rig).wantTimesWhole},
	{store.JobsFormat, time.Second, (*rig).wantSQSWhole},
	{store.JobsFormat, 0, (*rig).wantChunksWhole},
}

func wantAllWhole(t *testing.T, d *disk, format store.Format) {
	for _, check := range fixtureChecks {
		if format >= check.since {
			r := openRig(t, d.afterPowerCut(100, 0), roomyBudget, startOfTests.Add(check.after).UnixNano())
			check.want(r)
			r.must(r.broker.Close())
		}
	}
}

func unpackFixture(t *testing.T, path string, format store.Format) *disk {
	switch {
	case strings.HasSuffix(path, ".backup"):
		return restoreFixture(t, path)
	case strings.HasSuffix(path, nodeSuffix):
		return recoverFixture(t, path)
	}
	d := loadFixture(t, path)
	if kinds := kindsOn(t, d); kinds != kindsOfFormat[format] {
		t.Errorf("the fixture has the kinds of record %q, want %q", kinds, kindsOfFormat[format])
	}
	return d
}

func wantFormat(t *testing.T, d *disk, want store.Format) {
	t.Helper()
	if report, err := store.Check(t.Context(), store.Options{Dir: "data", FS: d}); err != nil || report.Format != want {
		t.Errorf("a check finds format %v, want %v: %v", report.Format, want, err)
	}
}

// wantFixtureWhole looks for all that furnishFixture put in.
func (r *rig) wantFixtureWhole() {
	tried, _ := r.get("orders")
	r.settle(queue.Acked, tried)
	if idOf(tried.Message) != "tried" || tried.Ref.Attempts() != 1 {
		r.t.Errorf("first is %q, after %d attempts", idOf(tried.Message), tried.Ref.Attempts())
	}
	r.wantDrained("retrying")
	r.wantDrained("purged")
	r.advance(time.Minute)
	r.wantDrained("orders", "shared")
	r.wantDrained("retrying", "retried")
	r.wantDrained("copy", "shared")
	r.advance(time.Hour)
	r.send(message.New("both", "", persistent, "bound"))
	r.wantDrained("copy", "scheduled", "bound")
	r.expect(r.join(9), "2 3")

	device := fixtureDevice{make(chan string, 10)}
	handle, batch := r.openAsMeter(device), r.NewBatch()
	_, err := handle.Use(batch, func(box *mailbox.Mailbox) { box.Attach(device, 10) })
	r.must(cmp.Or(err, batch.Commit()))
	r.publishOnce(handle, fromDevice("meter.state", "a repeat of its packet id", 0))
	r.send(message.New(mqttsession.TopicExchange, "meter.command", persistent, "off"))
	r.quiesce()
	r.must(handle.SendRetained(batch, &mailbox.Subscription{Filter: "#"}, func() {}))
	close(device.bodies)
	var got []string
	for body := range device.bodies {
		got = append(got, body)
	}
	if !slices.Equal(got, []string{"on", "off", "on"}) {
		r.t.Errorf("the device got %q", got)
	}
}
