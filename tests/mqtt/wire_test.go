package mqtt

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMQTTBadPacketsEndOnlyTheirConnection(t *testing.T) {
	f := harness.FleetOf5(t, "--max-message-size", "1KiB")
	bystander, topic := f.Guest().Subscribe(1, "#"), harness.MQTTText("t")
	goesOn := func(t *testing.T) {
		bystander.T = t
		bystander.Publish(1, "still", "here")
		bystander.Want("still here 1")
	}
	for name, row := range map[string]struct{ packet, code string }{
		"type 0":                   {"\x00\x00", "\x81"},
		"reserved flags":           {"\xc1\x00", "\x81"},
		"a length of five bytes":   {"\x30\xff\xff\xff\xff\x01", "\x81"},
		"a padded length":          {"\xc0\x80\x00", "\x81"},
		"a ping with a body":       {"\xc0\x01x", "\x81"},
		"QoS 3":                    {harness.MQTTPacket(0x36, topic, "\x00\x01\x00"), "\x81"},
		"DUP at QoS 0":             {harness.MQTTPacket(0x38, topic, "\x00"), "\x81"},
		"a topic cut short":        {harness.MQTTPacket(0x30, "\x00\x09t"), "\x81"},
		"a topic not in UTF-8":     {harness.MQTTPacket(0x30, harness.MQTTText("\xed\xa0\x80"), "\x00"), "\x81"},
		"a null in a topic":        {harness.MQTTPacket(0x30, harness.MQTTText("a\x00"), "\x00"), "\x81"},
		"an unknown property":      {harness.MQTTPacket(0x30, topic, "\x02\x7f\x00"), "\x81"},
		"properties cut short":     {harness.MQTTPacket(0x30, topic, "\x09\x01"), "\x81"},
		"reserved options":         {harness.MQTTPacket(0x82, "\x00\x01\x00", topic, "\x40"), "\x81"},
		"a second CONNECT":         {harness.PlainConnect[5], "\x82"},
		"a server's packet":        {"\xd0\x00", "\x82"},
		"AUTH":                     {"\xf0\x00", "\x82"},
		"packet id 0":              {harness.MQTTPacket(0x32, topic, "\x00\x00\x00"), "\x82"},
		"a property twice":         {harness.MQTTPacket(0x30, topic, "\x04\x01\x00\x01\x00"), "\x82"},
		"an identifier in PUBLISH": {harness.MQTTPacket(0x30, topic, "\x02\x0b\x01"), "\x82"},
		"a wild response topic":    {harness.MQTTPacket(0x30, topic, "\x04\x08", harness.MQTTText("#")), "\x82"},
		"no topic":                 {harness.MQTTPacket(0x30, harness.MQTTText(""), "\x00"), "\x82"},
		"an unknown alias":         {harness.MQTTPacket(0x30, harness.MQTTText(""), "\x03\x23\x00\x01"), "\x82"},
		"no filter":                {harness.MQTTPacket(0x82, "\x00\x01\x00"), "\x82"},
		"identifier 0":             {harness.MQTTPacket(0x82, "\x00\x01\x02\x0b\x00", topic, "\x00"), "\x82"},
		"No Local in a share":      {harness.MQTTPacket(0x82, "\x00\x01\x00", harness.MQTTText("$share/g/t"), "\x04"), "\x82"},
		"a late session expiry":    {harness.MQTTPacket(0xe0, "\x00\x05\x11\x00\x00\x00\x01"), "\x82"},
		"a wildcard in a topic":    {harness.MQTTPacket(0x30, harness.MQTTText("a/+"), "\x00"), "\x90"},
		"alias 0":                  {harness.MQTTPacket(0x30, topic, "\x03\x23\x00\x00"), "\x94"},
		"alias 65":                 {harness.MQTTPacket(0x30, topic, "\x03\x23\x00\x41"), "\x94"},
		"a large payload":          {harness.MQTTPacket(0x32, topic, "\x00\x01\x00", strings.Repeat("x", 1025)), "\x95"},
		"a large packet announced": {"\x30\xff\xff\xff\x7f", "\x95"},
		"false UTF-8":              {harness.MQTTPacket(0x30, topic, "\x02\x01\x01\xff"), "\x99"},
	} {
		t.Run(name, func(t *testing.T) {
			f.MQTTWire(t, harness.PlainConnect[5], row.packet).Want(harness.ConnAccepted, "\xe0"+row.code, "")
			goesOn(t)
		})
	}
	id := harness.MQTTText("a")
	for name, row := range map[string]struct{ packets, answer string }{
		"no CONNECT":              {"\xc0\x00", ""},
		"HTTP":                    {"GET / HTTP/1.1\r\n\r\n", ""},
		"a large CONNECT":         {"\x10\xff\xff\x7f", ""},
		"3.1's name at level 4":   {harness.MQTTPacket(0x10, harness.MQTTText("MQIsdp"), "\x04\x02\x00\x00", id), "\x20\x00\x01"},
		"a session without an id": {harness.MQTTConnect("\x04\xc0\x00\x00", harness.MQTTText("")), "\x20\x00\x02"},
		"a padded CONNECT of 5.0": {paddedLength(harness.PlainConnect[5]), "\x20\x00\x81"},
		"DUP on SUBSCRIBE":        {harness.PlainConnect[3] + harness.MQTTPacket(0x8a, "\x00\x01", topic, "\x00"), harness.ConnAccepted},
		"the reserved flag":       {harness.MQTTConnect("\x05\xc3\x00\x00\x00", id), "\x20\x00\x81"},
		"receive maximum 0":       {harness.MQTTConnect("\x05\xc2\x00\x00\x03\x21\x00\x00", id), "\x20\x00\x82"},
		"data without a method":   {harness.MQTTConnect("\x05\xc2\x00\x00\x04\x16", id, id), "\x20\x00\x82"},
		"a long client id":        {harness.MQTTConnect("\x05\xc2\x00\x00\x00", harness.MQTTText(strings.Repeat("x", 1025))), "\x20\x00\x85"},
		"extended authentication": {harness.MQTTConnect("\x05\xc2\x00\x00\x04\x15", id, id), "\x20\x00\x8c"},
		"a wildcard in a will":    {harness.MQTTConnect("\x05\xc6\x00\x00\x00", id, "\x00", harness.MQTTText("#"), id), "\x20\x00\x90"},
		"a bad packet of 3.1.1":   {harness.PlainConnect[3] + harness.MQTTPacket(0x82, "\x00\x01", topic, "\x04"), harness.ConnAccepted},
	} {
		t.Run(name, func(t *testing.T) {
			f.MQTTWire(t, row.packets).Want(row.answer, "")
			goesOn(t)
		})
	}
}

func TestMQTTRoutesARepeatedQoS2PublishOnceAndBoundsTheOpenOnes(t *testing.T) {
	f := harness.FleetOf5(t)
	d, w := f.Guest().Subscribe(1, "t"), f.MQTTWire(t, harness.PlainConnect[5])
	publish := func(first byte, id int, topic, body string) string {
		return harness.MQTTPacket(first, harness.MQTTText(topic), string(harness.Pack(id)), "\x00", body)
	}
	const release = "\x62\x02\x00\x01"
	w.Send(publish(0x34, 1, "t", "a"), publish(0x3c, 1, "t", "a"), release, release, publish(0x34, 1, "t", "b"))
	w.Want(harness.ConnAccepted, "\x50\x00\x01", "\x50\x00\x01", "\x70\x00\x01", "\x70\x00\x01\x92", "\x50\x00\x01")
	d.Want("t a 1", "t b 1")
	for id := 2; id <= 1024; id++ {
		w.Send(publish(0x34, id, "elsewhere", ""))
		w.Want("\x50")
	}
	w.Send(publish(0x34, 1025, "t", ""))
	w.Want("\xe0\x93", "")
}

func TestMQTTKeepAliveEndsASilentClientAndPublishesItsWill(t *testing.T) {
	f := harness.FleetOf5(t)
	watcher := f.Guest().Subscribe(0, "gone")
	w := f.MQTTWire(t, harness.MQTTConnect("\x05\xc6\x00\x01\x00", harness.MQTTText("a"), "\x00", harness.MQTTText("gone"), harness.MQTTText("x")))
	w.Want(harness.ConnAccepted)
	start := time.Now()
	w.Send("\xc0\x00")
	w.Want("\xd0", "\xe0\x8d", "")
	harness.WantNoSooner(t, start, 1500)
	watcher.Want("gone x 0")
}

var slowDrops = regexp.MustCompile(`\ncairnmq_messages_dropped_total{cause="slow_subscriber"} (\d+)`)

func TestMQTTAStalledLiveSubscriberLosesCountedMessagesAndHoldsUpNobody(t *testing.T) {
	f := harness.FleetOf5(t)
	stalled := f.MQTTWire(t, harness.PlainConnect[3], harness.MQTTPacket(0x82, "\x00\x01", harness.MQTTText("t"), "\x00"))
	stalled.Want(harness.ConnAccepted, "\x90")
	keen, body := f.Guest().Subscribe(0, "t"), make([]byte, 512<<10)
	sent, dropped := 0, 0
	for ; dropped == 0; dropped, _ = strconv.Atoi(slowDrops.FindStringSubmatch(f.Scrape(t))[1]) {
		if sent > 400 {
			t.Fatal("200 MiB wait for a subscriber that does not read")
		}
		for range 16 {
			keen.Accepted(&paho.Publish{Topic: "t", QoS: 1, Payload: body})
			harness.Equal(t, "size", len(harness.Receive(t, keen.Inbox).Payload), len(body))
			sent++
		}
	}
	for range sent - dropped {
		stalled.Want("\x30")
	}
	stalled.Send("\xc0\x00")
	stalled.Want("\xd0")
}

func TestMQTTLiveBroadcastWritesNothingToDisk(t *testing.T) {
	harness.OnlyOneNode(t, "this test counts the commits of one store, and reads its folder")
	harness.EachPaho(t, func(t *testing.T, f harness.Fleet) {
		syncs, err := strconv.Atoi(harness.SyncCount.FindStringSubmatch(f.Scrape(t))[1])
		harness.Must(t, err)
		subscribers, large := []*harness.Device{f.Join(harness.MQTTLogin{ID: "fleeting"}).Subscribe(0, "t", "fleeting"), f.Guest().Subscribe(0, "#")}, strings.Repeat("fleeting", 6000)
		c := f.Connect(t)
		for qos := range byte(3) {
			subscribers[0].Publish(qos, "t", large)
		}
		c.MustPublish("amq.topic", "t", harness.Persistent(large))
		for _, d := range subscribers {
			for range 4 {
				d.Want("t " + large + " 0")
			}
			d.Leave()
		}
		f.WantConnections(1)
		f.Guest().Retain(1, "t", "lasting") // its commit also stores every earlier change
		f.WantSeries(t, fmt.Sprint("cairnmq_sync_duration_seconds_count ", syncs+1))
		harness.Equal(t, "on disk", []bool{f.HasOnDisk(t, "lasting"), f.HasOnDisk(t, "fleeting")}, []bool{true, false})
	})
}
