package tests

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	paho311 "github.com/eclipse/paho.mqtt.golang"
)

// mqttLogin is what a client of either version connects with.
type mqttLogin struct {
	id string
	// as is a user and a password with a space between. Empty is guest, and nobody is none.
	as         string
	persistent bool
	will       *paho.WillMessage
	// keepAlive is in seconds.
	keepAlive uint16
	// dial, unless nil, takes the place of plain TCP.
	dial func() (net.Conn, error)
	// more changes the CONNECT of 5.0, and the client that sends it.
	more func(*paho.Connect, *paho.ClientConfig)
}

const nobody = " "

func (l mqttLogin) credentials() (user, password string) {
	if user, password, given := strings.Cut(l.as, " "); given {
		return user, password
	}
	return "guest", "guest"
}

func (b *broker) overTLS(config *tls.Config) func() (net.Conn, error) {
	return func() (net.Conn, error) { return tls.Dial("tcp", b.process.addresses["mqtts"], config) }
}

// device is one of the two Paho clients. What both receive is kept in the form of the newer.
type device struct {
	t    *testing.T
	conn net.Conn
	v3   paho311.Client
	v5   *paho.Client

	// code is that of CONNACK.
	code    byte
	resumed bool
	offered *paho.ConnackProperties
	inbox   chan *paho.Publish
	// ended gets the code of the broker's DISCONNECT, or 0 if there was none.
	ended chan byte
}

// fleet makes devices of one version, 3 or 5.
type fleet struct {
	*broker
	t       *testing.T
	version int
}

func eachPaho(t *testing.T, test func(*testing.T, fleet), flags ...string) {
	each(t, map[string]int{"3.1.1": 3, "5.0": 5}, func(t *testing.T, version int) { test(t, fleet{private(t, flags...), t, version}) })
}

func fleetOf5(t *testing.T, flags ...string) fleet { return fleet{private(t, flags...), t, 5} }

// code picks the one of the fleet's version.
func (f fleet) code(v3, v5 byte) byte {
	if f.version == 3 {
		return v3
	}
	return v5
}

func (f fleet) join(l mqttLogin) *device {
	f.t.Helper()
	d := f.try(l)
	equal(f.t, "code of CONNACK", d.code, 0)
	return d
}

func (f fleet) guest() *device { return f.join(mqttLogin{}) }

func (f fleet) try(l mqttLogin) *device {
	f.t.Helper()
	if l.dial == nil {
		l.dial = func() (net.Conn, error) { return net.Dial("tcp", f.process.addresses["mqtt"]) }
	}
	conn, err := l.dial()
	must(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	d := &device{t: f.t, conn: conn, inbox: make(chan *paho.Publish, 1000), ended: make(chan byte, 8)}
	if f.version == 3 {
		d.connect311(l)
	} else {
		d.connect5(l)
	}
	return d
}

func (d *device) connect311(l mqttLogin) {
	options := paho311.NewClientOptions().AddBroker("tcp://" + d.conn.RemoteAddr().String()).SetProtocolVersion(4).SetAutoReconnect(false)
	options.SetCustomOpenConnectionFn(func(*url.URL, paho311.ClientOptions) (net.Conn, error) { return d.conn, nil })
	options.ClientID, options.CleanSession, options.KeepAlive = l.id, !l.persistent, int64(l.keepAlive)
	if options.Username, options.Password = l.credentials(); l.will != nil {
		options.SetBinaryWill(l.will.Topic, l.will.Payload, l.will.QoS, l.will.Retain)
	}
	options.SetDefaultPublishHandler(func(_ paho311.Client, m paho311.Message) {
		d.inbox <- &paho.Publish{Topic: m.Topic(), Payload: m.Payload(), QoS: m.Qos(), Retain: m.Retained()}
	})
	options.SetConnectionLostHandler(func(paho311.Client, error) { d.ended <- 0 })
	d.v3 = paho311.NewClient(options)
	token := d.v3.Connect().(*paho311.ConnectToken)
	_ = d.await(token) // the code tells
	d.code, d.resumed = token.ReturnCode(), token.SessionPresent()
}

func (d *device) connect5(l mqttLogin) {
	user, password := l.credentials()
	connect := &paho.Connect{
		ClientID: l.id, CleanStart: !l.persistent, KeepAlive: l.keepAlive, WillMessage: l.will, Properties: &paho.ConnectProperties{RequestProblemInfo: true},
		Username: user, UsernameFlag: user != "", Password: []byte(password), PasswordFlag: password != "",
	}
	if l.persistent {
		connect.Properties.SessionExpiryInterval = new(uint32(3600))
	}
	config := paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(d.conn), PacketTimeout: patience,
		OnPublishReceived:  []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) { d.inbox <- r.Packet; return true, nil }},
		OnServerDisconnect: func(p *paho.Disconnect) { d.ended <- p.ReasonCode },
	}
	if l.more != nil {
		l.more(connect, &config)
	}
	d.v5 = paho.NewClient(config)
	ack, err := d.v5.Connect(d.t.Context(), connect)
	if ack == nil {
		d.t.Fatal(err)
	}
	d.code, d.resumed, d.offered = ack.ReasonCode, ack.SessionPresent, ack.Properties
}

func (d *device) await(token paho311.Token) error {
	d.t.Helper()
	if !token.WaitTimeout(patience) {
		d.t.Fatal("gave up waiting for the broker's answer")
	}
	return token.Error()
}

// trySubscribe returns the code of SUBACK.
func (d *device) trySubscribe(filter string, qos byte) byte {
	d.t.Helper()
	if d.v5 != nil {
		return d.subscribeWith(paho.SubscribeOptions{Topic: filter, QoS: qos}, nil)
	}
	token := d.v3.Subscribe(filter, qos, nil).(*paho311.SubscribeToken)
	must(d.t, d.await(token))
	for _, code := range token.Result() {
		return code
	}
	return 0xff
}

func (d *device) subscribeWith(options paho.SubscribeOptions, identifier *int) byte {
	d.t.Helper()
	ack, err := d.v5.Subscribe(d.t.Context(), &paho.Subscribe{
		Subscriptions: []paho.SubscribeOptions{options}, Properties: &paho.SubscribeProperties{SubscriptionIdentifier: identifier},
	})
	if ack == nil {
		d.t.Fatal(err)
	}
	return ack.Reasons[0]
}

func (d *device) subscribe(qos byte, filters ...string) *device {
	d.t.Helper()
	for _, filter := range filters {
		equal(d.t, "QoS granted for "+filter, d.trySubscribe(filter, qos), qos)
	}
	return d
}

func (d *device) unsubscribe(filter string) {
	d.t.Helper()
	if d.v5 != nil {
		must(d.t, errOf(d.v5.Unsubscribe(d.t.Context(), &paho.Unsubscribe{Topics: []string{filter}})))
	} else {
		must(d.t, d.await(d.v3.Unsubscribe(filter)))
	}
}

// send returns the code of the broker's last answer, which only 5.0 has.
func (d *device) send(p *paho.Publish) byte {
	d.t.Helper()
	if d.v3 != nil {
		must(d.t, d.await(d.v3.Publish(p.Topic, p.QoS, p.Retain, p.Payload)))
		return 0
	}
	ack, err := d.v5.Publish(d.t.Context(), p)
	if ack == nil {
		d.t.Fatal(err)
	}
	return ack.ReasonCode
}

func (d *device) accepted(p *paho.Publish) {
	d.t.Helper()
	if code := d.send(p); code >= 0x80 {
		d.t.Fatalf("a publish to %s was refused with %#x", p.Topic, code)
	}
}

func (d *device) publish(qos byte, topic string, bodies ...string) {
	d.t.Helper()
	for _, body := range bodies {
		d.accepted(&paho.Publish{Topic: topic, QoS: qos, Payload: []byte(body)})
	}
}

func (d *device) retain(qos byte, topic, body string) {
	d.t.Helper()
	d.accepted(&paho.Publish{Topic: topic, QoS: qos, Payload: []byte(body), Retain: true})
}

// wantForbidden publishes, and expects what the version has for a refusal.
func (d *device) wantForbidden(topic string) {
	d.t.Helper()
	if d.v5 != nil {
		equal(d.t, "code of PUBACK", d.send(&paho.Publish{Topic: topic, QoS: 1}), 0x87)
		return
	}
	d.v3.Publish(topic, 1, false, "")
	d.wantEnded(0)
}

// want takes the next messages, each as its topic, body and QoS, and "retained" if it is.
func (d *device) want(summaries ...string) (last *paho.Publish) {
	d.t.Helper()
	for _, want := range summaries {
		last = receive(d.t, d.inbox)
		got := fmt.Sprintf("%s %s %d", last.Topic, last.Payload, last.QoS)
		if last.Retain {
			got += " retained"
		}
		equal(d.t, "message", got, want)
	}
	return last
}

func (d *device) wantEnded(codeOf5 byte) {
	d.t.Helper()
	if code := receive(d.t, d.ended); d.v5 != nil {
		equal(d.t, "code of DISCONNECT", code, codeOf5)
	}
}

func (d *device) leave() {
	if d.v5 != nil {
		must(d.t, d.v5.Disconnect(&paho.Disconnect{}))
	} else {
		d.v3.Disconnect(uint(patience.Milliseconds()))
	}
}

// vanish ends the connection without DISCONNECT.
func (d *device) vanish() { must(d.t, d.conn.(interface{ CloseWrite() error }).CloseWrite()) }

func (f fleet) wantConnections(count int) {
	f.t.Helper()
	f.wantSeries(f.t, fmt.Sprint("rabbitmq_connections ", count))
}

func (f fleet) wantInSessions(messages int) {
	f.t.Helper()
	f.wantSeries(f.t, fmt.Sprint(`cairnmq_mqtt_session_messages{vhost="/"} `, messages))
}
