package tests

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	amqp "github.com/rabbitmq/amqp091-go"
)

func withoutAcks(window uint16) func(*paho.Connect, *paho.ClientConfig) {
	return func(connect *paho.Connect, config *paho.ClientConfig) {
		connect.Properties.ReceiveMaximum = &window
		config.EnableManualAcknowledgment, config.SendAcksInterval = true, time.Millisecond
	}
}

func TestMQTT5AnnouncesItsLimits(t *testing.T) {
	f := fleetOf5(t, "--max-message-size", "1KiB", "--mqtt-session-expiry", "1m")
	d := f.join(mqttLogin{persistent: true})
	o := d.offered
	equal(t, "limits", []any{*o.ReceiveMaximum, *o.TopicAliasMaximum, *o.MaximumPacketSize, *o.SessionExpiryInterval},
		[]any{uint16(1024), uint16(64), uint32(66 << 10), uint32(60)})
	equal(t, "resumed by the assigned id", f.join(mqttLogin{id: o.AssignedClientID, persistent: true}).resumed, true)
	d = f.guest()
	f.stop(t, syscall.SIGTERM)
	d.wantEnded(0x8b)
}

func TestMQTT5PropertiesCarryOver(t *testing.T) {
	f := fleetOf5(t)
	c, d := f.connect(t), f.guest().subscribe(1, "t")
	queue := c.boundQueue("amq.topic", "t")
	sent := paho.PublishProperties{
		ContentType: "text/plain", ResponseTopic: "replies/v1.2", CorrelationData: []byte("42"), PayloadFormat: new(byte(1)), MessageExpiry: new(uint32(600)),
		User: paho.UserProperties{{Key: "z", Value: "1"}, {Key: "a", Value: ""}, {Key: "z", Value: "1"}},
	}
	wantProperties := func(summary string, want paho.PublishProperties) {
		t.Helper()
		got := *d.want(summary).Properties
		if left := *got.MessageExpiry; left > 600 || left < 600-uint32(patience.Seconds()) {
			t.Fatalf("the message has %d s left", left)
		}
		got.MessageExpiry = want.MessageExpiry
		equal(t, "properties", got, want)
	}
	d.accepted(&paho.Publish{Topic: "t", QoS: 1, Payload: []byte("a"), Properties: &sent})
	wantProperties("t a 1", sent)
	got := c.get(queue)
	equal(t, "in AMQP", []any{got.ContentType, got.ReplyTo, got.CorrelationId, got.Expiration, got.Headers},
		[]any{"text/plain", "replies.v1/2", "42", "600000", amqp.Table{"z": "1", "a": ""}})

	for _, data := range []string{"\xff\x00", strings.Repeat("x", 256)} {
		sent.CorrelationData = []byte(data)
		d.accepted(&paho.Publish{Topic: "t", QoS: 1, Payload: []byte("b"), Properties: &sent})
		wantProperties("t b 1", sent)
		got = c.get(queue)
		equal(t, "in AMQP", []any{got.CorrelationId, got.Headers["x-correlation-id"]}, []any{"", []byte(data)})
	}

	for text, value := range map[string]any{"word": "word", "-7": int32(-7), "true": true, "1.5": 1.5} {
		c.publish("amq.topic", "t", amqp.Publishing{
			Body: []byte("c"), ContentType: "a/b", ReplyTo: "replies.v1/2", CorrelationId: "43", Expiration: "600000",
			Headers: amqp.Table{"kept": value, "nested": amqp.Table{}, "binary": []byte{0xff}},
		})
		wantProperties("t c 0", paho.PublishProperties{
			ContentType: "a/b", ResponseTopic: "replies/v1.2", CorrelationData: []byte("43"), User: paho.UserProperties{{Key: "kept", Value: text}},
		})
	}
}

func TestMQTT5AnswersAPublishWithItsFate(t *testing.T) {
	f := fleetOf5(t)
	c, d, long := f.connect(t), f.guest(), strings.Repeat("x", 50_000)
	full := c.queueWith(traits{args: limit(0, "reject-publish")})
	c.bind(full, "amq.topic", "full")
	equal(t, "code for no subscriber", d.send(&paho.Publish{Topic: long, QoS: 1}), 0x10)
	for name, row := range map[string]struct {
		paho.Publish
		code byte
	}{
		"a full queue":                      {paho.Publish{Topic: "full"}, 0x97},
		"a long topic with long properties": {paho.Publish{Topic: long, Properties: &paho.PublishProperties{ContentType: long}}, 0x83},
		"false UTF-8":                       {paho.Publish{Topic: "t", Payload: []byte{0xff}, Properties: &paho.PublishProperties{PayloadFormat: new(byte(1))}}, 0x99},
	} {
		for row.QoS = 1; row.QoS <= 2; row.QoS++ {
			equal(t, "code for "+name, d.send(&row.Publish), row.code)
		}
	}
}

func TestMQTT5KeepsToTheClientsReceiveMaximum(t *testing.T) {
	f := fleetOf5(t)
	d := f.join(mqttLogin{more: withoutAcks(2)}).subscribe(1, "t").subscribe(0, "live")
	publisher := f.guest()
	publisher.publish(1, "t", "a", "b", "c", "d")
	publisher.publish(0, "live", "overtakes")
	first := d.want("t a 1")
	d.want("t b 1", "live overtakes 0")
	must(t, d.v5.Ack(first))
	d.want("t c 1")
	publisher.publish(0, "live", "again")
	d.want("live again 0")
}

func TestMQTT5SkipsWhatIsOverTheClientsMaximumPacketSize(t *testing.T) {
	f := fleetOf5(t)
	d := f.join(mqttLogin{more: func(c *paho.Connect, _ *paho.ClientConfig) { c.Properties.MaximumPacketSize = new(uint32(100)) }}).subscribe(1, "t")
	fits := strings.Repeat("x", 92)
	f.guest().publish(1, "t", fits+"x", fits)
	d.want("t " + fits + " 1")
	f.wantSeries(t, `cairnmq_messages_dropped_total{cause="slow_subscriber"} 1`)
	f.wantInSessions(0)
}

func TestMQTT5TopicAliases(t *testing.T) {
	d := fleetOf5(t).guest().subscribe(1, "#")
	for _, topic := range []string{"a", "", "b", ""} {
		d.accepted(&paho.Publish{Topic: topic, QoS: 1, Payload: []byte("x"), Properties: &paho.PublishProperties{TopicAlias: new(uint16(64))}})
	}
	d.want("a x 1", "a x 1", "b x 1", "b x 1")
}

func TestMQTT5SubscriptionOptions(t *testing.T) {
	f := fleetOf5(t)
	d, other := f.guest(), f.guest()
	d.subscribeWith(paho.SubscribeOptions{Topic: "chat", QoS: 1, NoLocal: true, RetainAsPublished: true}, new(268_435_455))
	d.publish(1, "chat", "mine")
	other.retain(1, "chat", "theirs")
	equal(t, "identifier", *d.want("chat theirs 1 retained").Properties.SubscriptionIdentifier, 268_435_455)

	for handling, replays := range []int{2, 1, 0} {
		d := f.guest()
		for range 2 {
			d.subscribeWith(paho.SubscribeOptions{Topic: "chat", QoS: 1, RetainHandling: byte(handling)}, nil)
		}
		d.publish(1, "chat", "end")
		for range replays {
			d.want("chat theirs 1 retained")
		}
		d.want("chat end 1")
	}
	for _, filter := range []string{"a/#/b", "a+", "$share/g", "$share//a", "$share/+/a"} {
		equal(t, "code for "+filter, d.trySubscribe(filter, 0), 0x8f)
	}
}

func TestMQTT5SubscriptionOptionsAreDurable(t *testing.T) {
	f, login := fleetOf5(t), mqttLogin{id: "a", persistent: true}
	f.join(login).subscribeWith(paho.SubscribeOptions{Topic: "t", QoS: 1, NoLocal: true, RetainAsPublished: true}, new(7))
	f.restart(t, syscall.SIGKILL)
	d := f.join(login)
	d.publish(1, "t", "mine")
	f.guest().retain(2, "t", "theirs")
	equal(t, "identifier", *d.want("t theirs 1 retained").Properties.SubscriptionIdentifier, 7)
}

func TestMQTT5UnackedMessagesComeAgainWithTheirIDs(t *testing.T) {
	f, login := fleetOf5(t), mqttLogin{id: "a", persistent: true, more: withoutAcks(10)}
	d := f.join(login).subscribe(1, "t")
	f.guest().publish(1, "t", "a")
	id := d.want("t a 1").PacketID
	for _, interrupt := range []func(){d.vanish, func() { f.restart(t, syscall.SIGKILL) }} {
		interrupt()
		again := f.join(login).want("t a 1")
		equal(t, "id and DUP", []any{again.PacketID, again.Duplicate()}, []any{id, true})
	}
}

func TestMQTT5AShareOutlivesAMemberWithUnackedMessages(t *testing.T) {
	f := fleetOf5(t)
	dying := f.join(mqttLogin{more: withoutAcks(2)}).subscribe(1, "$share/g/t")
	f.guest().publish(1, "t", "a", "b", "c")
	dying.want("t a 1", "t b 1")
	heir := f.guest().subscribe(1, "$share/g/t")
	dying.vanish()
	heir.want("t a 1", "t b 1", "t c 1")
	f.wantInSessions(0)
}

func TestMQTT5AShareGetsAllOfAMemberThatUnsubscribesAndLeaves(t *testing.T) {
	f := fleetOf5(t)
	leaving := f.join(mqttLogin{more: withoutAcks(1)}).subscribe(1, "$share/g/t")
	f.guest().publish(1, "t", "a", "b", "c")
	leaving.want("t a 1")
	last := f.join(mqttLogin{more: withoutAcks(10)}).subscribe(1, "$share/g/t")
	leaving.unsubscribe("$share/g/t")
	last.want("t b 1", "t c 1")
	leaving.leave()
	last.want("t a 1")
	f.wantSeries(t, `cairnmq_messages_dropped_total{cause="session_ended"} 0`)
	last.leave()
	f.wantSeries(t, `cairnmq_messages_dropped_total{cause="session_ended"} 3`)
}

func TestMQTT5DisconnectCanAskForTheWillAndEndTheSession(t *testing.T) {
	f := fleetOf5(t)
	watcher := f.guest().subscribe(1, "gone")
	d := f.join(mqttLogin{id: "a", persistent: true, will: &paho.WillMessage{Topic: "gone", Payload: []byte("x")}, more: func(c *paho.Connect, _ *paho.ClientConfig) {
		c.WillProperties = &paho.WillProperties{WillDelayInterval: new(uint32(600)), User: paho.UserProperties{{Key: "k", Value: "v"}}}
	}})
	must(t, d.v5.Disconnect(&paho.Disconnect{ReasonCode: 4, Properties: &paho.DisconnectProperties{SessionExpiryInterval: new(uint32(0))}}))
	equal(t, "property", watcher.want("gone x 0").Properties.User.Get("k"), "v")
	equal(t, "resumed", f.join(mqttLogin{id: "a", persistent: true}).resumed, false)
}

func TestMQTT5TimeDelaysWillsAndEndsMessagesAndSessions(t *testing.T) {
	f := fleetOf5(t)
	watcher := f.guest().subscribe(1, "gone")
	brief := mqttLogin{id: "brief", persistent: true, more: func(c *paho.Connect, _ *paho.ClientConfig) { c.Properties.SessionExpiryInterval = new(uint32(1)) }}
	f.join(brief).leave()
	patient := mqttLogin{id: "patient", persistent: true, will: &paho.WillMessage{Topic: "gone", Payload: []byte("x")}, more: func(c *paho.Connect, _ *paho.ClientConfig) {
		c.WillProperties = &paho.WillProperties{WillDelayInterval: new(uint32(2))}
	}}
	f.join(patient).subscribe(1, "t").leave()
	f.wantConnections(1)
	watcher.accepted(&paho.Publish{Topic: "t", QoS: 1, Payload: []byte("stale"), Properties: &paho.PublishProperties{MessageExpiry: new(uint32(1))}})
	watcher.publish(1, "t", "fresh")
	doomed := patient
	doomed.id = "doomed"
	d, start := f.join(doomed), time.Now()
	d.vanish()
	watcher.want("gone x 0")
	wantNoSooner(t, start, 2000)
	f.wantSeries(t, `cairnmq_mqtt_sessions{vhost="/"} 3`)
	equal(t, "resumed after its expiry", f.join(brief).resumed, false)
	f.join(patient).want("t fresh 1")
}
