package tests

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
)

func mqttPacket(first byte, parts ...string) string {
	body := strings.Join(parts, "")
	return string(binary.AppendUvarint([]byte{first}, uint64(len(body)))) + body
}

func mqttText(text string) string { return string(pack(len(text))) + text }

// mqttConnect logs in as guest. Its fields are those from the protocol level up to the user's name.
func mqttConnect(fields ...string) string {
	return mqttPacket(0x10, mqttText("MQTT"), strings.Join(fields, ""), mqttText("guest"), mqttText("guest"))
}

var plainConnect = map[int]string{3: mqttConnect("\x04\xc2\x00\x00", mqttText("")), 5: mqttConnect("\x05\xc2\x00\x00\x00", mqttText(""))}

// mqttWire is a client that sends any bytes.
type mqttWire struct {
	t      *testing.T
	conn   net.Conn
	reader *bufio.Reader
}

func (b *broker) mqttWire(t *testing.T, first ...string) mqttWire {
	t.Helper()
	conn, err := net.Dial("tcp", b.process.addresses["mqtt"])
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	w := mqttWire{t, conn, bufio.NewReader(conn)}
	w.send(first...)
	return w
}

func (w mqttWire) send(packets ...string) {
	w.t.Helper()
	must(w.t, errOf(io.WriteString(w.conn, strings.Join(packets, ""))))
}

// next returns a packet without its length, or nothing if the broker has hung up.
func (w mqttWire) next() string {
	w.t.Helper()
	first, err := w.reader.ReadByte()
	if errors.Is(err, io.EOF) {
		return ""
	}
	must(w.t, err)
	size, err := binary.ReadUvarint(w.reader)
	must(w.t, err)
	body := make([]byte, size)
	must(w.t, errOf(io.ReadFull(w.reader, body)))
	return string(append([]byte{first}, body...))
}

// want compares how the next packets begin. An empty one is the end.
func (w mqttWire) want(beginnings ...string) {
	w.t.Helper()
	for _, want := range beginnings {
		if got := w.next(); !strings.HasPrefix(got, want) || want == "" && got != "" {
			w.t.Fatalf("got %q, want %q", got, want)
		}
	}
}

const connAccepted = "\x20\x00\x00"

func TestMQTTBadPacketsEndOnlyTheirConnection(t *testing.T) {
	f := fleetOf5(t, "--max-message-size", "1KiB")
	bystander, topic := f.guest().subscribe(1, "#"), mqttText("t")
	goesOn := func(t *testing.T) {
		bystander.t = t
		bystander.publish(1, "still", "here")
		bystander.want("still here 1")
	}
	for name, row := range map[string]struct{ packet, code string }{
		"type 0":                   {"\x00\x00", "\x81"},
		"reserved flags":           {"\xc1\x00", "\x81"},
		"a length of five bytes":   {"\x30\xff\xff\xff\xff\x01", "\x81"},
		"a padded length":          {"\xc0\x80\x00", "\x81"},
		"a ping with a body":       {"\xc0\x01x", "\x81"},
		"QoS 3":                    {mqttPacket(0x36, topic, "\x00\x01\x00"), "\x81"},
		"DUP at QoS 0":             {mqttPacket(0x38, topic, "\x00"), "\x81"},
		"a topic cut short":        {mqttPacket(0x30, "\x00\x09t"), "\x81"},
		"a topic not in UTF-8":     {mqttPacket(0x30, mqttText("\xed\xa0\x80"), "\x00"), "\x81"},
		"a null in a topic":        {mqttPacket(0x30, mqttText("a\x00"), "\x00"), "\x81"},
		"an unknown property":      {mqttPacket(0x30, topic, "\x02\x7f\x00"), "\x81"},
		"properties cut short":     {mqttPacket(0x30, topic, "\x09\x01"), "\x81"},
		"reserved options":         {mqttPacket(0x82, "\x00\x01\x00", topic, "\x40"), "\x81"},
		"a second CONNECT":         {plainConnect[5], "\x82"},
		"a server's packet":        {"\xd0\x00", "\x82"},
		"AUTH":                     {"\xf0\x00", "\x82"},
		"packet id 0":              {mqttPacket(0x32, topic, "\x00\x00\x00"), "\x82"},
		"a property twice":         {mqttPacket(0x30, topic, "\x04\x01\x00\x01\x00"), "\x82"},
		"an identifier in PUBLISH": {mqttPacket(0x30, topic, "\x02\x0b\x01"), "\x82"},
		"a wild response topic":    {mqttPacket(0x30, topic, "\x04\x08", mqttText("#")), "\x82"},
		"no topic":                 {mqttPacket(0x30, mqttText(""), "\x00"), "\x82"},
		"an unknown alias":         {mqttPacket(0x30, mqttText(""), "\x03\x23\x00\x01"), "\x82"},
		"no filter":                {mqttPacket(0x82, "\x00\x01\x00"), "\x82"},
		"identifier 0":             {mqttPacket(0x82, "\x00\x01\x02\x0b\x00", topic, "\x00"), "\x82"},
		"No Local in a share":      {mqttPacket(0x82, "\x00\x01\x00", mqttText("$share/g/t"), "\x04"), "\x82"},
		"a late session expiry":    {mqttPacket(0xe0, "\x00\x05\x11\x00\x00\x00\x01"), "\x82"},
		"a wildcard in a topic":    {mqttPacket(0x30, mqttText("a/+"), "\x00"), "\x90"},
		"alias 0":                  {mqttPacket(0x30, topic, "\x03\x23\x00\x00"), "\x94"},
		"alias 65":                 {mqttPacket(0x30, topic, "\x03\x23\x00\x41"), "\x94"},
		"a large payload":          {mqttPacket(0x32, topic, "\x00\x01\x00", strings.Repeat("x", 1025)), "\x95"},
		"a large packet announced": {"\x30\xff\xff\xff\x7f", "\x95"},
		"false UTF-8":              {mqttPacket(0x30, topic, "\x02\x01\x01\xff"), "\x99"},
	} {
		t.Run(name, func(t *testing.T) {
			f.mqttWire(t, plainConnect[5], row.packet).want(connAccepted, "\xe0"+row.code, "")
			goesOn(t)
		})
	}
	id := mqttText("a")
	for name, row := range map[string]struct{ packets, answer string }{
		"no CONNECT":              {"\xc0\x00", ""},
		"HTTP":                    {"GET / HTTP/1.1\r\n\r\n", ""},
		"a large CONNECT":         {"\x10\xff\xff\x7f", ""},
		"3.1's name at level 4":   {mqttPacket(0x10, mqttText("MQIsdp"), "\x04\x02\x00\x00", id), "\x20\x00\x01"},
		"a session without an id": {mqttConnect("\x04\xc0\x00\x00", mqttText("")), "\x20\x00\x02"},
		"a padded CONNECT of 5.0": {paddedLength(plainConnect[5]), "\x20\x00\x81"},
		"DUP on SUBSCRIBE":        {plainConnect[3] + mqttPacket(0x8a, "\x00\x01", topic, "\x00"), connAccepted},
		"the reserved flag":       {mqttConnect("\x05\xc3\x00\x00\x00", id), "\x20\x00\x81"},
		"receive maximum 0":       {mqttConnect("\x05\xc2\x00\x00\x03\x21\x00\x00", id), "\x20\x00\x82"},
		"data without a method":   {mqttConnect("\x05\xc2\x00\x00\x04\x16", id, id), "\x20\x00\x82"},
		"a long client id":        {mqttConnect("\x05\xc2\x00\x00\x00", mqttText(strings.Repeat("x", 1025))), "\x20\x00\x85"},
		"extended authentication": {mqttConnect("\x05\xc2\x00\x00\x04\x15", id, id), "\x20\x00\x8c"},
		"a wildcard in a will":    {mqttConnect("\x05\xc6\x00\x00\x00", id, "\x00", mqttText("#"), id), "\x20\x00\x90"},
		"a bad packet of 3.1.1":   {plainConnect[3] + mqttPacket(0x82, "\x00\x01", topic, "\x04"), connAccepted},
	} {
		t.Run(name, func(t *testing.T) {
			f.mqttWire(t, row.packets).want(row.answer, "")
			goesOn(t)
		})
	}
}

func TestMQTTRoutesARepeatedQoS2PublishOnceAndBoundsTheOpenOnes(t *testing.T) {
	f := fleetOf5(t)
	d, w := f.guest().subscribe(1, "t"), f.mqttWire(t, plainConnect[5])
	publish := func(first byte, id int, topic, body string) string {
		return mqttPacket(first, mqttText(topic), string(pack(id)), "\x00", body)
	}
	const release = "\x62\x02\x00\x01"
	w.send(publish(0x34, 1, "t", "a"), publish(0x3c, 1, "t", "a"), release, release, publish(0x34, 1, "t", "b"))
	w.want(connAccepted, "\x50\x00\x01", "\x50\x00\x01", "\x70\x00\x01", "\x70\x00\x01\x92", "\x50\x00\x01")
	d.want("t a 1", "t b 1")
	for id := 2; id <= 1024; id++ {
		w.send(publish(0x34, id, "elsewhere", ""))
		w.want("\x50")
	}
	w.send(publish(0x34, 1025, "t", ""))
	w.want("\xe0\x93", "")
}

func TestMQTTKeepAliveEndsASilentClientAndPublishesItsWill(t *testing.T) {
	f := fleetOf5(t)
	watcher := f.guest().subscribe(0, "gone")
	w := f.mqttWire(t, mqttConnect("\x05\xc6\x00\x01\x00", mqttText("a"), "\x00", mqttText("gone"), mqttText("x")))
	w.want(connAccepted)
	start := time.Now()
	w.send("\xc0\x00")
	w.want("\xd0", "\xe0\x8d", "")
	wantNoSooner(t, start, 1500)
	watcher.want("gone x 0")
}

var slowDrops = regexp.MustCompile(`\ncairnmq_messages_dropped_total{cause="slow_subscriber"} (\d+)`)

func TestMQTTAStalledLiveSubscriberLosesCountedMessagesAndHoldsUpNobody(t *testing.T) {
	f := fleetOf5(t)
	stalled := f.mqttWire(t, plainConnect[3], mqttPacket(0x82, "\x00\x01", mqttText("t"), "\x00"))
	stalled.want(connAccepted, "\x90")
	keen, body := f.guest().subscribe(0, "t"), make([]byte, 512<<10)
	sent, dropped := 0, 0
	for ; dropped == 0; dropped, _ = strconv.Atoi(slowDrops.FindStringSubmatch(f.scrape(t))[1]) {
		if sent > 400 {
			t.Fatal("200 MiB wait for a subscriber that does not read")
		}
		for range 16 {
			keen.accepted(&paho.Publish{Topic: "t", QoS: 1, Payload: body})
			equal(t, "size", len(receive(t, keen.inbox).Payload), len(body))
			sent++
		}
	}
	for range sent - dropped {
		stalled.want("\x30")
	}
	stalled.send("\xc0\x00")
	stalled.want("\xd0")
}

func (b *broker) hasOnDisk(t *testing.T, text string) (found bool) {
	paths, err := filepath.Glob(filepath.Join(b.dataDir, "*"))
	must(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		found = found || strings.Contains(string(content), text)
	}
	return found
}

var syncCount = regexp.MustCompile(`cairnmq_sync_duration_seconds_count (\d+)`)

func TestMQTTLiveBroadcastWritesNothingToDisk(t *testing.T) {
	eachPaho(t, func(t *testing.T, f fleet) {
		syncs, err := strconv.Atoi(syncCount.FindStringSubmatch(f.scrape(t))[1])
		must(t, err)
		subscribers, large := []*device{f.join(mqttLogin{id: "fleeting"}).subscribe(0, "t", "fleeting"), f.guest().subscribe(0, "#")}, strings.Repeat("fleeting", 6000)
		c := f.connect(t)
		for qos := range byte(3) {
			subscribers[0].publish(qos, "t", large)
		}
		c.publish("amq.topic", "t", persistent(large))
		for _, d := range subscribers {
			for range 4 {
				d.want("t " + large + " 0")
			}
			d.leave()
		}
		f.wantConnections(1)
		f.guest().retain(1, "t", "lasting") // its commit takes along whatever was waiting for one
		f.wantSeries(t, fmt.Sprint("cairnmq_sync_duration_seconds_count ", syncs+1))
		equal(t, "on disk", []bool{f.hasOnDisk(t, "lasting"), f.hasOnDisk(t, "fleeting")}, []bool{true, false})
	})
}
