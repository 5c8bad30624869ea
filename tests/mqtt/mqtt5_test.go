package mqtt

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func withoutAcks(window uint16) func(*paho.Connect, *paho.ClientConfig) {
	return func(connect *paho.Connect, config *paho.ClientConfig) {
		connect.Properties.ReceiveMaximum = &window
		config.EnableManualAcknowledgment, config.SendAcksInterval = true, time.Millisecond
	}
}

func TestMQTT5AnnouncesItsLimits(t *testing.T) {
	f := harness.FleetOf5(t, "--max-message-size", "1KiB", "--mqtt-session-expiry", "1m")
	d := f.Join(harness.MQTTLogin{Persistent: true})
	o := d.Offered
	harness.Equal(t, "limits", []any{*o.ReceiveMaximum, *o.TopicAliasMaximum, *o.MaximumPacketSize, *o.SessionExpiryInterval},
		[]any{uint16(1024), uint16(64), uint32(66 << 10), uint32(60)})
	harness.Equal(t, "resumed by the assigned id", f.Join(harness.MQTTLogin{ID: o.AssignedClientID, Persistent: true}).Resumed, true)
	d = f.Guest()
	f.Stop(t, syscall.SIGTERM)
	d.WantEnded(0x8b)
}

func TestMQTT5PropertiesCarryOver(t *testing.T) {
	f := harness.FleetOf5(t)
	c, d := f.Connect(t), f.Guest().Subscribe(1, "t")
	queue := c.BoundQueue("amq.topic", "t")
	sent := paho.PublishProperties{
		ContentType: "text/plain", ResponseTopic: "replies/v1.2", CorrelationData: []byte("42"), PayloadFormat: new(byte(1)), MessageExpiry: new(uint32(600)),
		User: paho.UserProperties{{Key: "z", Value: "1"}, {Key: "a", Value: ""}, {Key: "z", Value: "1"}},
	}
	wantProperties := func(summary string, want paho.PublishProperties) {
		t.Helper()
		got := *d.Want(summary).Properties
		if left := *got.MessageExpiry; left > 600 || left < 600-uint32(harness.Patience.Seconds()) {
			t.Fatalf("the message has %d s left", left)
		}
		got.MessageExpiry = want.MessageExpiry
		harness.Equal(t, "properties", got, want)
	}
	d.Accepted(&paho.Publish{Topic: "t", QoS: 1, Payload: []byte("a"), Properties: &sent})
	wantProperties("t a 1", sent)
	got := c.MustGet(queue)
	harness.Equal(t, "in AMQP", []any{got.ContentType, got.ReplyTo, got.CorrelationId, got.Expiration, got.Headers},
		[]any{"text/plain", "replies.v1/2", "42", "600000", amqp.Table{"z": "1", "a": ""}})

	for _, data := range []string{"\xff\x00", strings.Repeat("x", 256)} {
		sent.CorrelationData = []byte(data)
		d.Accepted(&paho.Publish{Topic: "t", QoS: 1, Payload: []byte("b"), Properties: &sent})
		wantProperties("t b 1", sent)
		got = c.MustGet(queue)
		harness.Equal(t, "in AMQP", []any{got.CorrelationId, got.Headers["x-correlation-id"]}, []any{"", []byte(data)})
	}

	for text, value := range map[string]any{"word": "word", "-7": int32(-7), "true": true, "1.5": 1.5} {
		c.MustPublish("amq.topic", "t", amqp.Publishing{
			Body: []byte("c"), ContentType: "a/b", ReplyTo: "replies.v1/2", CorrelationId: "43", Expiration: "600000",
			Headers: amqp.Table{"kept": value, "nested": amqp.Table{}, "binary": []byte{0xff}},
		})
		wantProperties("t c 0", paho.PublishProperties{
			ContentType: "a/b", ResponseTopic: "replies/v1.2", CorrelationData: []byte("43"), User: paho.UserProperties{{Key: "kept", Value: text}},
		})
	}
}

func TestMQTT5AnswersAPublishWithItsFate(t *testing.T) {
	f := harness.FleetOf5(t)
	c, d, long := f.Connect(t), f.Guest(), strings.Repeat("x", 50_000)
	full := c.QueueWith(harness.Traits{Args: harness.Limit(0, "reject-publish")})
	c.Bind(full, "amq.topic", "full")
	harness.Equal(t, "code for no subscriber", d.Send(&paho.Publish{Topic: long, QoS: 1}), 0x10)
	for name, row := range map[string]struct {
		paho.Publish
		code byte
	}{
		"a full queue":                      {paho.Publish{Topic: "full"}, 0x97},
		"a long topic with long properties": {paho.Publish{Topic: long, Properties: &paho.PublishProperties{ContentType: long}}, 0x83},
		"false UTF-8":                       {paho.Publish{Topic: "t", Payload: []byte{0xff}, Properties: &paho.PublishProperties{PayloadFormat: new(byte(1))}}, 0x99},
	} {
		for row.QoS = 1; row.QoS <= 2; row.QoS++ {
			harness.Equal(t, "code for "+name, d.Send(&row.Publish), row.code)
		}
	}
}

func TestMQTT5KeepsToTheClientsReceiveMaximum(t *testing.T) {
	f := harness.FleetOf5(t)
	d := f.Join(harness.MQTTLogin{More: withoutAcks(2)}).Subscribe(1, "t").Subscribe(0, "live")
	publisher := f.Guest()
	publisher.Publish(1, "t", "a", "b", "c", "d")
	publisher.Publish(0, "live", "overtakes")
	first := d.Want("t a 1")
	d.Want("t b 1", "live overtakes 0")
	harness.Must(t, d.V5.Ack(first))
	d.Want("t c 1")
	publisher.Publish(0, "live", "again")
	d.Want("live again 0")
}

func TestMQTT5SkipsWhatIsOverTheClientsMaximumPacketSize(t *testing.T) {
	f := harness.FleetOf5(t)
	d := f.Join(harness.MQTTLogin{More: func(c *paho.Connect, _ *paho.ClientConfig) { c.Properties.MaximumPacketSize = new(uint32(100)) }}).Subscribe(1, "t")
	fits := strings.Repeat("x", 92)
	f.Guest().Publish(1, "t", fits+"x", fits)
	d.Want("t " + fits + " 1")
	f.WantSeries(t, `cairnmq_messages_dropped_total{cause="slow_subscriber"} 1`)
	f.WantInSessions(0)
}

func TestMQTT5TopicAliases(t *testing.T) {
	d := harness.FleetOf5(t).Guest().Subscribe(1, "#")
	for _, topic := range []string{"a", "", "b", ""} {
		d.Accepted(&paho.Publish{Topic: topic, QoS: 1, Payload: []byte("x"), Properties: &paho.PublishProperties{TopicAlias: new(uint16(64))}})
	}
	d.Want("a x 1", "a x 1", "b x 1", "b x 1")
}

func TestMQTT5SubscriptionOptions(t *testing.T) {
	f := harness.FleetOf5(t)
	d, other := f.Guest(), f.Guest()
	d.SubscribeWith(paho.SubscribeOptions{Topic: "chat", QoS: 1, NoLocal: true, RetainAsPublished: true}, new(268_435_455))
	d.Publish(1, "chat", "mine")
	other.Retain(1, "chat", "theirs")
	harness.Equal(t, "identifier", *d.Want("chat theirs 1 retained").Properties.SubscriptionIdentifier, 268_435_455)

	for handling, replays := range []int{2, 1, 0} {
		d := f.Guest()
		for range 2 {
			d.SubscribeWith(paho.SubscribeOptions{Topic: "chat", QoS: 1, RetainHandling: byte(handling)}, nil)
		}
		d.Publish(1, "chat", "end")
		for range replays {
			d.Want("chat theirs 1 retained")
		}
		d.Want("chat end 1")
	}
	for _, filter := range []string{"a/#/b", "a+", "$share/g", "$share//a", "$share/+/a"} {
		harness.Equal(t, "code for "+filter, d.TrySubscribe(filter, 0), 0x8f)
	}
}

func TestMQTT5SubscriptionOptionsAreDurable(t *testing.T) {
	f, login := harness.FleetOf5(t), harness.MQTTLogin{ID: "a", Persistent: true}
	f.Join(login).SubscribeWith(paho.SubscribeOptions{Topic: "t", QoS: 1, NoLocal: true, RetainAsPublished: true}, new(7))
	f.Restart(t, syscall.SIGKILL)
	d := f.Join(login)
	d.Publish(1, "t", "mine")
	f.Guest().Retain(2, "t", "theirs")
	harness.Equal(t, "identifier", *d.Want("t theirs 1 retained").Properties.SubscriptionIdentifier, 7)
}

func TestMQTT5UnackedMessagesComeAgainWithTheirIDs(t *testing.T) {
	f, login := harness.FleetOf5(t), harness.MQTTLogin{ID: "a", Persistent: true, More: withoutAcks(10)}
	d := f.Join(login).Subscribe(1, "t")
	f.Guest().Publish(1, "t", "a")
	id := d.Want("t a 1").PacketID
	for _, interrupt := range []func(){d.Vanish, func() { f.Restart(t, syscall.SIGKILL) }} {
		interrupt()
		again := f.Join(login).Want("t a 1")
		harness.Equal(t, "id and DUP", []any{again.PacketID, again.Duplicate()}, []any{id, true})
	}
}

func TestMQTT5AShareOutlivesAMemberWithUnackedMessages(t *testing.T) {
	f := harness.FleetOf5(t)
	dying := f.Join(harness.MQTTLogin{More: withoutAcks(2)}).Subscribe(1, "$share/g/t")
	f.Guest().Publish(1, "t", "a", "b", "c")
	dying.Want("t a 1", "t b 1")
	successor := f.Guest().Subscribe(1, "$share/g/t")
	dying.Vanish()
	successor.Want("t a 1", "t b 1", "t c 1")
	f.WantInSessions(0)
}

func TestMQTT5AShareGetsAllOfAMemberThatUnsubscribesAndLeaves(t *testing.T) {
	f := harness.FleetOf5(t)
	leaving := f.Join(harness.MQTTLogin{More: withoutAcks(1)}).Subscribe(1, "$share/g/t")
	f.Guest().Publish(1, "t", "a", "b", "c")
	leaving.Want("t a 1")
	last := f.Join(harness.MQTTLogin{More: withoutAcks(10)}).Subscribe(1, "$share/g/t")
	leaving.Unsubscribe("$share/g/t")
	last.Want("t b 1", "t c 1")
	leaving.Leave()
	last.Want("t a 1")
	f.WantSeries(t, `cairnmq_messages_dropped_total{cause="session_ended"} 0`)
	last.Leave()
	f.WantSeries(t, `cairnmq_messages_dropped_total{cause="session_ended"} 3`)
}

func TestMQTT5DisconnectCanAskForTheWillAndEndTheSession(t *testing.T) {
	f := harness.FleetOf5(t)
	watcher := f.Guest().Subscribe(1, "gone")
	d := f.Join(harness.MQTTLogin{ID: "a", Persistent: true, Will: &paho.WillMessage{Topic: "gone", Payload: []byte("x")}, More: func(c *paho.Connect, _ *paho.ClientConfig) {
		c.WillProperties = &paho.WillProperties{WillDelayInterval: new(uint32(600)), User: paho.UserProperties{{Key: "k", Value: "v"}}}
	}})
	harness.Must(t, d.V5.Disconnect(&paho.Disconnect{ReasonCode: 4, Properties: &paho.DisconnectProperties{SessionExpiryInterval: new(uint32(0))}}))
	harness.Equal(t, "property", watcher.Want("gone x 0").Properties.User.Get("k"), "v")
	harness.Equal(t, "resumed", f.Join(harness.MQTTLogin{ID: "a", Persistent: true}).Resumed, false)
}

func TestMQTT5TimeDelaysWillsAndEndsMessagesAndSessions(t *testing.T) {
	f := harness.FleetOf5(t)
	watcher := f.Guest().Subscribe(1, "gone")
	brief := harness.MQTTLogin{ID: "brief", Persistent: true, More: func(c *paho.Connect, _ *paho.ClientConfig) { c.Properties.SessionExpiryInterval = new(uint32(1)) }}
	f.Join(brief).Leave()
	patient := harness.MQTTLogin{ID: "patient", Persistent: true, Will: &paho.WillMessage{Topic: "gone", Payload: []byte("x")}, More: func(c *paho.Connect, _ *paho.ClientConfig) {
		c.WillProperties = &paho.WillProperties{WillDelayInterval: new(uint32(2))}
	}}
	f.Join(patient).Subscribe(1, "t").Leave()
	f.WantConnections(1)
	watcher.Accepted(&paho.Publish{Topic: "t", QoS: 1, Payload: []byte("stale"), Properties: &paho.PublishProperties{MessageExpiry: new(uint32(1))}})
	watcher.Publish(1, "t", "fresh")
	doomed := patient
	doomed.ID = "doomed"
	d, start := f.Join(doomed), time.Now()
	d.Vanish()
	watcher.Want("gone x 0")
	harness.WantNoSooner(t, start, 2000)
	f.WantSeries(t, `cairnmq_mqtt_sessions{vhost="/"} 3`)
	harness.Equal(t, "resumed after its expiry", f.Join(brief).Resumed, false)
	f.Join(patient).Want("t fresh 1")
}
