package tests

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	paho311 "github.com/eclipse/paho.mqtt.golang"
)

func TestMQTTDeliversAtTheLowerQoS(t *testing.T) {
	eachPaho(t, func(_ *testing.T, f fleet) {
		publisher := f.guest()
		for granted := range byte(3) {
			topic := fmt.Sprint("to/", granted)
			subscriber := f.guest().subscribe(granted, topic)
			for qos := range byte(3) {
				publisher.publish(qos, topic, "a")
				subscriber.want(fmt.Sprint(topic, " a ", min(qos, granted)))
			}
		}
		f.wantInSessions(0)
	})
}

func TestMQTTFiltersMatchOnlyWhatMQTTSays(t *testing.T) {
	topics := strings.Fields("a a/b a.b a/* a/b.c a/b/c a/ /a * $SYS/a a/$")
	eachPaho(t, func(_ *testing.T, f fleet) {
		expected := map[*device]string{}
		for filter, matches := range map[string]string{
			"#": "a a/b a.b a/* a/b.c a/b/c a/ /a * a/$", "+": "a a.b *", "+/a": "/a", "$SYS/#": "$SYS/a", "a/+": "a/b a/* a/b.c a/ a/$",
			"a/#": "a a/b a/* a/b.c a/b/c a/ a/$", "a/b": "a/b", "a.b": "a.b", "a/*": "a/*", "*": "*", "+/+/+": "a/b/c",
		} {
			expected[f.guest().subscribe(1, filter, "$end")] = matches + " $end"
		}
		publisher := f.guest()
		for _, topic := range append(topics, "$end") {
			publisher.publish(1, topic, "x")
		}
		for subscriber, matches := range expected {
			for topic := range strings.FieldsSeq(matches) {
				subscriber.want(topic + " x 1")
			}
		}
	})
}

func TestMQTTOverlappingFiltersBringOneCopyUntilUnsubscribed(t *testing.T) {
	eachPaho(t, func(t *testing.T, f fleet) {
		d := f.guest().subscribe(1, "a/+", "end").subscribe(2, "a/#")
		d.publish(2, "a/b", "both")
		d.want("a/b both 2")
		d.unsubscribe("a/#")
		d.publish(2, "a/b", "one")
		d.unsubscribe("a/+")
		d.publish(2, "a/b", "none")
		d.publish(1, "end", "x")
		d.want("a/b one 1", "end x 1")
		equal(t, "code for a bad filter", d.trySubscribe("a+", 0), f.code(0x80, 0x8f))
	})
}

func TestMQTTAndAMQPShareTheTopicExchange(t *testing.T) {
	eachPaho(t, func(t *testing.T, f fleet) {
		c, d := f.connect(t), f.guest().subscribe(2, "down/+")
		queue := c.boundQueue("amq.topic", "up.*")
		for qos, mode := range []uint8{0, 2, 2} {
			d.publish(byte(qos), "up/v1.2", "reading")
			got := c.get(queue)
			equal(t, "delivery", []any{got.Exchange, got.RoutingKey, string(got.Body), got.DeliveryMode}, []any{"amq.topic", "up.v1/2", "reading", mode})
		}
		capped := f.guest().subscribe(1, "down/#")
		c.publish("amq.topic", "down.+", persistent("no topic has that name"))
		c.publish("amq.topic", "down.v1/2", persistent("a"))
		d.want("down/v1.2 a 2")
		c.publish("amq.topic", "down.*", transient("b"))
		d.want("down/* b 0")
		capped.want("down/v1.2 a 1")
		equal(t, "returned", c.isReturned("amq.topic", "down.x"), false)
	})
}

func TestMQTTSessionsOutlastConnectionAndBroker(t *testing.T) {
	eachPaho(t, func(t *testing.T, f fleet) {
		login := mqttLogin{id: "meter", persistent: true}
		d := f.join(login).subscribe(2, "kept").subscribe(0, "live")
		equal(t, "resumed at first", d.resumed, false)
		for _, outage := range []syscall.Signal{0, syscall.SIGKILL, syscall.SIGTERM} {
			d.leave()
			f.wantConnections(0)
			publisher := f.guest()
			publisher.publish(2, "live", "missed")
			publisher.publish(0, "kept", "missed")
			publisher.publish(1, "kept", "a")
			publisher.publish(2, "kept", "b")
			publisher.leave()
			c := f.connect(t)
			c.publish("amq.topic", "kept", persistent("c"))
			if must(t, c.conn.Close()); outage != 0 {
				f.restart(t, outage)
			}
			d = f.join(login)
			equal(t, "resumed", d.resumed, true)
			d.want("kept a 1", "kept b 2", "kept c 2")
			f.wantInSessions(0)
		}
		d.leave()
		d = f.join(mqttLogin{id: "meter"}).subscribe(1, "end")
		equal(t, "resumed by a clean start", d.resumed, false)
		d.publish(1, "kept", "x")
		d.publish(1, "end", "x")
		d.want("end x 1")
	})
}

func TestMQTTOfflineSessionsDropAndCountPastTheirLimit(t *testing.T) {
	eachPaho(t, func(t *testing.T, f fleet) {
		login := mqttLogin{id: "meter", persistent: true}
		f.join(login).subscribe(1, "t").leave()
		f.wantConnections(0)
		f.guest().publish(1, "t", "a", "b", "c", "d", "e")
		f.wantSeries(t, `cairnmq_messages_dropped_total{cause="maxlen"} 3`)
		d := f.join(login)
		d.publish(1, "t", "f")
		d.want("t a 1", "t b 1", "t f 1")
	}, "--mqtt-offline-messages", "2")
}

func TestMQTTWillsArePublishedUnlessTheClientSaysGoodbye(t *testing.T) {
	eachPaho(t, func(t *testing.T, f fleet) {
		willing := func(id string, persistent bool) *device {
			return f.join(mqttLogin{id: id, persistent: persistent, will: &paho.WillMessage{Topic: "gone/" + id, Payload: []byte("x"), QoS: 1, Retain: persistent}})
		}
		watcher := f.guest().subscribe(2, "gone/+")
		willing("polite", false).leave()
		f.wantConnections(1)
		willing("lost", false).vanish()
		watcher.want("gone/lost x 1")
		willing("replaced", false)
		f.join(mqttLogin{id: "replaced"})
		watcher.want("gone/replaced x 1")

		willing("crashed", true)
		f.restart(t, syscall.SIGKILL)
		equal(t, "topic", receive(t, f.guest().subscribe(1, "gone/+").inbox).Topic, "gone/crashed")
	})
}

// severable is a connection whose network can fail without a word to the other end.
type severable struct {
	net.Conn
	severed atomic.Bool
}

func (c *severable) Write(p []byte) (int, error) {
	if c.severed.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *severable) Close() error {
	if c.severed.Load() {
		return nil
	}
	return c.Conn.Close()
}

func TestMQTTKeepAliveEndsOnlyTheClientWhosePingsStop(t *testing.T) {
	eachPaho(t, func(t *testing.T, f fleet) {
		// It has been idle for longer than the other, so only its pings keep it.
		watcher := f.join(mqttLogin{keepAlive: 5}).subscribe(0, "gone")
		conn, err := net.Dial("tcp", f.process.addresses["mqtt"])
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		link, start := &severable{Conn: conn}, time.Now()
		f.join(mqttLogin{keepAlive: 5, will: &paho.WillMessage{Topic: "gone", Payload: []byte("x")}, dial: func() (net.Conn, error) { return link, nil }})
		link.severed.Store(true)
		watcher.want("gone x 0")
		wantNoSooner(t, start, 7500)
		f.wantConnections(1)
	})
}

func TestMQTTRetainedMessagesAreDurableAndMatchedByWildcards(t *testing.T) {
	eachPaho(t, func(t *testing.T, f fleet) {
		d := f.guest().subscribe(1, "room/a")
		d.retain(1, "room/a", "old")
		d.want("room/a old 1")
		for _, topic := range []string{"room", "room/a", "room/b", "room/c/d", "room.a", "rooms/a", "$room/a"} {
			d.retain(2, topic, "x")
		}
		d.retain(1, "room/b", "")
		f.restart(t, syscall.SIGKILL)
		f.guest().retain(1, "zz", "end")
		for filter, topics := range map[string]string{
			"room/#": "room room/a room/c/d", "+/a": "room/a rooms/a", "room": "room", "room.a": "room.a", "$room/+": "$room/a", "room/b": "",
		} {
			d := f.guest().subscribe(1, filter, "zz")
			for topic := range strings.FieldsSeq(topics) {
				d.want(topic + " x 1 retained")
			}
			d.want("zz end 1 retained")
		}
	})
}

func TestMQTTSharedSubscriptionsGiveEachMessageToOneMember(t *testing.T) {
	eachPaho(t, func(_ *testing.T, f fleet) {
		publisher := f.guest()
		publisher.retain(1, "jobs/old", "not for shares")
		first, second := f.guest().subscribe(1, "$share/g/jobs/+"), f.guest().subscribe(1, "$share/g/jobs/+")
		other := f.guest().subscribe(1, "$share/h/jobs/+")
		for i, member := range []*device{second, first, second, first} {
			publisher.publish(1, "jobs/new", fmt.Sprint(i))
			member.want(fmt.Sprint("jobs/new ", i, " 1"))
			other.want(fmt.Sprint("jobs/new ", i, " 1"))
			f.wantInSessions(0)
		}
	})
}

func TestMQTTOverTLS(t *testing.T) {
	b := secured(t, "--mqtts", anyPort)
	for _, version := range []int{3, 5} {
		f := fleet{b.broker, t, version}
		d := f.join(mqttLogin{dial: b.overTLS(b.clientConfig(nil))}).subscribe(1, "t")
		certified := func(name string) mqttLogin {
			return mqttLogin{as: nobody, dial: b.overTLS(b.clientConfig(newIdentity(t, name, b.authority)))}
		}
		f.join(certified("guest")).publish(1, "t", "a")
		d.want("t a 1")
		equal(t, "code for an unknown name", f.try(certified("stranger")).code, f.code(4, 0x86))
	}
}

func TestMQTTOverWebSocketFromListedOrigins(t *testing.T) {
	eachPaho(t, func(t *testing.T, f fleet) {
		host := f.process.addresses["http"]
		from := func(origin string) func() (net.Conn, error) {
			header := http.Header{}
			if origin != "" {
				header.Set("Origin", origin)
			}
			return func() (net.Conn, error) { return paho311.NewWebsocket("ws://"+host+"/ws", nil, patience, header, nil) }
		}
		large := strings.Repeat("x", 100_000)
		for _, origin := range []string{"", "http://" + host, "https://shop.example", "https://eu.app.example"} {
			d := f.join(mqttLogin{dial: from(origin)}).subscribe(2, "t")
			d.publish(2, "t", "a", large)
			d.want("t a 2", "t "+large+" 2")
			d.leave()
		}
		for _, origin := range []string{"https://other.example", "http://shop.example", "https://shop.example.other.example", "null"} {
			if _, err := from(origin)(); err == nil {
				t.Errorf("a page from %s was let in", origin)
			}
		}
		f.wantLogged(t, "WebSocket refused")
	}, "--ws-origins", "https://shop.example,*.app.example")
}
