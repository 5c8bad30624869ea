package mqtt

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

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMQTTDeliversAtTheLowerQoS(t *testing.T) {
	harness.EachPaho(t, func(_ *testing.T, f harness.Fleet) {
		publisher := f.Guest()
		for granted := range byte(3) {
			topic := fmt.Sprint("to/", granted)
			subscriber := f.Guest().Subscribe(granted, topic)
			for qos := range byte(3) {
				publisher.Publish(qos, topic, "a")
				subscriber.Want(fmt.Sprint(topic, " a ", min(qos, granted)))
			}
		}
		f.WantInSessions(0)
	})
}

func TestMQTTFiltersMatchOnlyWhatMQTTSays(t *testing.T) {
	topics := strings.Fields("a a/b a.b a/* a/b.c a/b/c a/ /a * $SYS/a a/$")
	harness.EachPaho(t, func(_ *testing.T, f harness.Fleet) {
		expected := map[*harness.Device]string{}
		for filter, matches := range map[string]string{
			"#": "a a/b a.b a/* a/b.c a/b/c a/ /a * a/$", "+": "a a.b *", "+/a": "/a", "$SYS/#": "$SYS/a", "a/+": "a/b a/* a/b.c a/ a/$",
			"a/#": "a a/b a/* a/b.c a/b/c a/ a/$", "a/b": "a/b", "a.b": "a.b", "a/*": "a/*", "*": "*", "+/+/+": "a/b/c",
		} {
			expected[f.Guest().Subscribe(1, filter, "$end")] = matches + " $end"
		}
		publisher := f.Guest()
		for _, topic := range append(topics, "$end") {
			publisher.Publish(1, topic, "x")
		}
		for subscriber, matches := range expected {
			for topic := range strings.FieldsSeq(matches) {
				subscriber.Want(topic + " x 1")
			}
		}
	})
}

func TestMQTTOverlappingFiltersBringOneCopyUntilUnsubscribed(t *testing.T) {
	harness.EachPaho(t, func(t *testing.T, f harness.Fleet) {
		d := f.Guest().Subscribe(1, "a/+", "end").Subscribe(2, "a/#")
		d.Publish(2, "a/b", "both")
		d.Want("a/b both 2")
		d.Unsubscribe("a/#")
		d.Publish(2, "a/b", "one")
		d.Unsubscribe("a/+")
		d.Publish(2, "a/b", "none")
		d.Publish(1, "end", "x")
		d.Want("a/b one 1", "end x 1")
		harness.Equal(t, "code for a bad filter", d.TrySubscribe("a+", 0), f.Code(0x80, 0x8f))
	})
}

func TestMQTTAndAMQPShareTheTopicExchange(t *testing.T) {
	harness.EachPaho(t, func(t *testing.T, f harness.Fleet) {
		c, d := f.Connect(t), f.Guest().Subscribe(2, "down/+")
		queue := c.BoundQueue("amq.topic", "up.*")
		for qos, mode := range []uint8{0, 2, 2} {
			d.Publish(byte(qos), "up/v1.2", "reading")
			got := c.MustGet(queue)
			harness.Equal(t, "delivery", []any{got.Exchange, got.RoutingKey, string(got.Body), got.DeliveryMode}, []any{"amq.topic", "up.v1/2", "reading", mode})
		}
		capped := f.Guest().Subscribe(1, "down/#")
		c.MustPublish("amq.topic", "down.+", harness.Persistent("no topic has that name"))
		c.MustPublish("amq.topic", "down.v1/2", harness.Persistent("a"))
		d.Want("down/v1.2 a 2")
		c.MustPublish("amq.topic", "down.*", harness.Transient("b"))
		d.Want("down/* b 0")
		capped.Want("down/v1.2 a 1")
		harness.Equal(t, "returned", c.IsReturned("amq.topic", "down.x"), false)
	})
}

func TestMQTTSessionsOutlastConnectionAndBroker(t *testing.T) {
	harness.EachPaho(t, func(t *testing.T, f harness.Fleet) {
		login := harness.MQTTLogin{ID: "meter", Persistent: true}
		d := f.Join(login).Subscribe(2, "kept").Subscribe(0, "live")
		harness.Equal(t, "resumed at first", d.Resumed, false)
		for _, outage := range []syscall.Signal{0, syscall.SIGKILL, syscall.SIGTERM} {
			d.Leave()
			f.WantConnections(0)
			publisher := f.Guest()
			publisher.Publish(2, "live", "missed")
			publisher.Publish(0, "kept", "missed")
			publisher.Publish(1, "kept", "a")
			publisher.Publish(2, "kept", "b")
			publisher.Leave()
			c := f.Connect(t)
			c.MustPublish("amq.topic", "kept", harness.Persistent("c"))
			harness.Must(t, c.Conn.Close())
			if outage != 0 {
				f.Restart(t, outage)
			}
			d = f.Join(login)
			harness.Equal(t, "resumed", d.Resumed, true)
			d.Want("kept a 1", "kept b 2", "kept c 2")
			f.WantInSessions(0)
		}
		d.Leave()
		d = f.Join(harness.MQTTLogin{ID: "meter"}).Subscribe(1, "end")
		harness.Equal(t, "resumed by a clean start", d.Resumed, false)
		d.Publish(1, "kept", "x")
		d.Publish(1, "end", "x")
		d.Want("end x 1")
	})
}

func TestMQTTOfflineSessionsDropAndCountPastTheirLimit(t *testing.T) {
	harness.EachPaho(t, func(t *testing.T, f harness.Fleet) {
		login := harness.MQTTLogin{ID: "meter", Persistent: true}
		f.Join(login).Subscribe(1, "t").Leave()
		f.WantConnections(0)
		f.Guest().Publish(1, "t", "a", "b", "c", "d", "e")
		f.WantSeries(t, `cairnmq_messages_dropped_total{cause="maxlen"} 3`)
		d := f.Join(login)
		d.Publish(1, "t", "f")
		d.Want("t a 1", "t b 1", "t f 1")
	}, "--mqtt-offline-messages", "2")
}

func TestMQTTWillsArePublishedUnlessTheClientSaysGoodbye(t *testing.T) {
	harness.EachPaho(t, func(t *testing.T, f harness.Fleet) {
		willing := func(id string, persistent bool) *harness.Device {
			return f.Join(harness.MQTTLogin{ID: id, Persistent: persistent, Will: &paho.WillMessage{Topic: "gone/" + id, Payload: []byte("x"), QoS: 1, Retain: persistent}})
		}
		watcher := f.Guest().Subscribe(2, "gone/+")
		willing("polite", false).Leave()
		f.WantConnections(1)
		willing("lost", false).Vanish()
		watcher.Want("gone/lost x 1")
		willing("replaced", false)
		f.Join(harness.MQTTLogin{ID: "replaced"})
		watcher.Want("gone/replaced x 1")

		willing("crashed", true)
		f.Restart(t, syscall.SIGKILL)
		harness.Equal(t, "topic", harness.Receive(t, f.Guest().Subscribe(1, "gone/+").Inbox).Topic, "gone/crashed")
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
	harness.EachPaho(t, func(t *testing.T, f harness.Fleet) {
		// It has been idle for longer than the other, so only its pings keep it.
		watcher := f.Join(harness.MQTTLogin{KeepAlive: 5}).Subscribe(0, "gone")
		conn, err := net.Dial("tcp", f.Process.Addresses["mqtt"])
		harness.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		link, start := &severable{Conn: conn}, time.Now()
		f.Join(harness.MQTTLogin{KeepAlive: 5, Will: &paho.WillMessage{Topic: "gone", Payload: []byte("x")}, Dial: func() (net.Conn, error) { return link, nil }})
		link.severed.Store(true)
		watcher.Want("gone x 0")
		harness.WantNoSooner(t, start, 7500)
		f.WantConnections(1)
	})
}

func TestMQTTRetainedMessagesAreDurableAndMatchedByWildcards(t *testing.T) {
	harness.EachPaho(t, func(t *testing.T, f harness.Fleet) {
		d := f.Guest().Subscribe(1, "room/a")
		d.Retain(1, "room/a", "old")
		d.Want("room/a old 1")
		for _, topic := range []string{"room", "room/a", "room/b", "room/c/d", "room.a", "rooms/a", "$room/a"} {
			d.Retain(2, topic, "x")
		}
		d.Retain(1, "room/b", "")
		f.Restart(t, syscall.SIGKILL)
		f.Guest().Retain(1, "zz", "end")
		for filter, topics := range map[string]string{
			"room/#": "room room/a room/c/d", "+/a": "room/a rooms/a", "room": "room", "room.a": "room.a", "$room/+": "$room/a", "room/b": "",
		} {
			d := f.Guest().Subscribe(1, filter, "zz")
			for topic := range strings.FieldsSeq(topics) {
				d.Want(topic + " x 1 retained")
			}
			d.Want("zz end 1 retained")
		}
	})
}

func TestMQTTSharedSubscriptionsGiveEachMessageToOneMember(t *testing.T) {
	harness.EachPaho(t, func(_ *testing.T, f harness.Fleet) {
		publisher := f.Guest()
		publisher.Retain(1, "jobs/old", "not for shares")
		first, second := f.Guest().Subscribe(1, "$share/g/jobs/+"), f.Guest().Subscribe(1, "$share/g/jobs/+")
		other := f.Guest().Subscribe(1, "$share/h/jobs/+")
		for i, member := range []*harness.Device{second, first, second, first} {
			publisher.Publish(1, "jobs/new", fmt.Sprint(i))
			member.Want(fmt.Sprint("jobs/new ", i, " 1"))
			other.Want(fmt.Sprint("jobs/new ", i, " 1"))
			f.WantInSessions(0)
		}
	})
}

func TestMQTTOverTLS(t *testing.T) {
	b := harness.Secured(t, "--mqtts", harness.AnyPort)
	for _, version := range []int{3, 5} {
		f := harness.Fleet{Broker: b.Broker, T: t, Version: version}
		d := f.Join(harness.MQTTLogin{Dial: b.OverTLS(b.ClientConfig(nil))}).Subscribe(1, "t")
		certified := func(name string) harness.MQTTLogin {
			return harness.MQTTLogin{As: harness.Nobody, Dial: b.OverTLS(b.ClientConfig(harness.NewIdentity(t, name, b.Authority)))}
		}
		f.Join(certified("guest")).Publish(1, "t", "a")
		d.Want("t a 1")
		harness.Equal(t, "code for an unknown name", f.Try(certified("stranger")).Code, f.Code(4, 0x86))
	}
}

func TestMQTTOverWebSocketFromListedOrigins(t *testing.T) {
	harness.EachPaho(t, func(t *testing.T, f harness.Fleet) {
		host := f.Process.Addresses["http"]
		from := func(origin string) func() (net.Conn, error) {
			header := http.Header{}
			if origin != "" {
				header.Set("Origin", origin)
			}
			return func() (net.Conn, error) {
				return paho311.NewWebsocket("ws://"+host+"/ws", nil, harness.Patience, header, nil)
			}
		}
		large := strings.Repeat("x", 100_000)
		for _, origin := range []string{"", "http://" + host, "https://shop.example", "https://eu.app.example"} {
			d := f.Join(harness.MQTTLogin{Dial: from(origin)}).Subscribe(2, "t")
			d.Publish(2, "t", "a", large)
			d.Want("t a 2", "t "+large+" 2")
			d.Leave()
		}
		for _, origin := range []string{"https://other.example", "http://shop.example", "https://shop.example.other.example", "null"} {
			if _, err := from(origin)(); err == nil {
				t.Errorf("a page from %s was let in", origin)
			}
		}
		f.WantLogged(t, "WebSocket refused")
	}, "--ws-origins", "https://shop.example,*.app.example")
}
