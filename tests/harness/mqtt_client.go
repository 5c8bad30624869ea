package harness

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

// MQTTLogin is what a client of either version connects with.
type MQTTLogin struct {
	ID string
	// As is a user and a password with a space between. Empty means guest, and Nobody sends no login.
	As         string
	Persistent bool
	Will       *paho.WillMessage
	// KeepAlive is in seconds.
	KeepAlive uint16
	// Dial, unless nil, takes the place of plain TCP.
	Dial func() (net.Conn, error)
	// More changes the CONNECT of 5.0, and the client that sends it.
	More func(*paho.Connect, *paho.ClientConfig)
}

const Nobody = " "

func (l MQTTLogin) credentials() (user, password string) {
	if user, password, given := strings.Cut(l.As, " "); given {
		return user, password
	}
	return "guest", "guest"
}

func (b *Broker) OverTLS(config *tls.Config) func() (net.Conn, error) {
	return func() (net.Conn, error) { return tls.Dial("tcp", b.Process.Addresses["mqtts"], config) }
}

// Device is a Paho client of MQTT 3.1.1 or of 5.0. It keeps what it receives as 5.0 messages,
// so that one test serves both versions.
type Device struct {
	T    *testing.T
	conn net.Conn
	v3   paho311.Client
	V5   *paho.Client

	// Code is the return code of the broker's CONNACK.
	Code    byte
	Resumed bool
	Offered *paho.ConnackProperties
	Inbox   chan *paho.Publish
	// ended gets the code of the broker's DISCONNECT, or 0 if there was none.
	ended chan byte
}

// Fleet makes devices of one version, 3 or 5.
type Fleet struct {
	*Broker
	T       *testing.T
	Version int
}

func EachPaho(t *testing.T, test func(*testing.T, Fleet), flags ...string) {
	Each(t, map[string]int{"3.1.1": 3, "5.0": 5}, func(t *testing.T, version int) { test(t, Fleet{Private(t, flags...), t, version}) })
}

func FleetOf5(t *testing.T, flags ...string) Fleet { return Fleet{Private(t, flags...), t, 5} }

// Code picks, from a 3.1.1 code and a 5.0 code, the one for the fleet's version.
func (f Fleet) Code(v3, v5 byte) byte {
	if f.Version == 3 {
		return v3
	}
	return v5
}

func (f Fleet) Join(l MQTTLogin) *Device {
	f.T.Helper()
	d := f.Try(l)
	Equal(f.T, "code of CONNACK", d.Code, 0)
	return d
}

func (f Fleet) Guest() *Device { return f.Join(MQTTLogin{}) }

func (f Fleet) Try(l MQTTLogin) *Device {
	f.T.Helper()
	if l.Dial == nil {
		l.Dial = func() (net.Conn, error) { return net.Dial("tcp", f.Process.Addresses["mqtt"]) }
	}
	conn, err := l.Dial()
	Must(f.T, err)
	f.T.Cleanup(func() { _ = conn.Close() })
	d := &Device{T: f.T, conn: conn, Inbox: make(chan *paho.Publish, 1000), ended: make(chan byte, 8)}
	if f.Version == 3 {
		d.connect311(l)
	} else {
		d.connect5(l)
	}
	return d
}

func (d *Device) connect311(l MQTTLogin) {
	options := paho311.NewClientOptions().AddBroker("tcp://" + d.conn.RemoteAddr().String()).SetProtocolVersion(4).SetAutoReconnect(false)
	options.SetCustomOpenConnectionFn(func(*url.URL, paho311.ClientOptions) (net.Conn, error) { return d.conn, nil })
	options.ClientID, options.CleanSession, options.KeepAlive = l.ID, !l.Persistent, int64(l.KeepAlive)
	options.Username, options.Password = l.credentials()
	if l.Will != nil {
		options.SetBinaryWill(l.Will.Topic, l.Will.Payload, l.Will.QoS, l.Will.Retain)
	}
	options.SetDefaultPublishHandler(func(_ paho311.Client, m paho311.Message) {
		d.Inbox <- &paho.Publish{Topic: m.Topic(), Payload: m.Payload(), QoS: m.Qos(), Retain: m.Retained()}
	})
	options.SetConnectionLostHandler(func(paho311.Client, error) { d.ended <- 0 })
	d.v3 = paho311.NewClient(options)
	token := d.v3.Connect().(*paho311.ConnectToken)
	_ = d.await(token) // the code tells
	d.Code, d.Resumed = token.ReturnCode(), token.SessionPresent()
}

func (d *Device) connect5(l MQTTLogin) {
	user, password := l.credentials()
	connect := &paho.Connect{
		ClientID: l.ID, CleanStart: !l.Persistent, KeepAlive: l.KeepAlive, WillMessage: l.Will, Properties: &paho.ConnectProperties{RequestProblemInfo: true},
		Username: user, UsernameFlag: user != "", Password: []byte(password), PasswordFlag: password != "",
	}
	if l.Persistent {
		connect.Properties.SessionExpiryInterval = new(uint32(3600))
	}
	config := paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(d.conn), PacketTimeout: Patience,
		OnPublishReceived:  []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) { d.Inbox <- r.Packet; return true, nil }},
		OnServerDisconnect: func(p *paho.Disconnect) { d.ended <- p.ReasonCode },
	}
	if l.More != nil {
		l.More(connect, &config)
	}
	d.V5 = paho.NewClient(config)
	ack, err := d.V5.Connect(d.T.Context(), connect)
	if ack == nil {
		d.T.Fatal(err)
	}
	d.Code, d.Resumed, d.Offered = ack.ReasonCode, ack.SessionPresent, ack.Properties
}

func (d *Device) await(token paho311.Token) error {
	d.T.Helper()
	if !token.WaitTimeout(Patience) {
		d.T.Fatal("gave up waiting for the broker's answer")
	}
	return token.Error()
}

// TrySubscribe returns the code of SUBACK.
func (d *Device) TrySubscribe(filter string, qos byte) byte {
	d.T.Helper()
	if d.V5 != nil {
		return d.SubscribeWith(paho.SubscribeOptions{Topic: filter, QoS: qos}, nil)
	}
	token := d.v3.Subscribe(filter, qos, nil).(*paho311.SubscribeToken)
	Must(d.T, d.await(token))
	for _, code := range token.Result() {
		return code
	}
	return 0xff
}

func (d *Device) SubscribeWith(options paho.SubscribeOptions, identifier *int) byte {
	d.T.Helper()
	ack, err := d.V5.Subscribe(d.T.Context(), &paho.Subscribe{
		Subscriptions: []paho.SubscribeOptions{options}, Properties: &paho.SubscribeProperties{SubscriptionIdentifier: identifier},
	})
	if ack == nil {
		d.T.Fatal(err)
	}
	return ack.Reasons[0]
}

func (d *Device) Subscribe(qos byte, filters ...string) *Device {
	d.T.Helper()
	for _, filter := range filters {
		Equal(d.T, "QoS granted for "+filter, d.TrySubscribe(filter, qos), qos)
	}
	return d
}

func (d *Device) Unsubscribe(filter string) {
	d.T.Helper()
	if d.V5 != nil {
		Must(d.T, ErrOf(d.V5.Unsubscribe(d.T.Context(), &paho.Unsubscribe{Topics: []string{filter}})))
	} else {
		Must(d.T, d.await(d.v3.Unsubscribe(filter)))
	}
}

// Send returns the code of the broker's last answer, which only 5.0 has.
func (d *Device) Send(p *paho.Publish) byte {
	d.T.Helper()
	if d.v3 != nil {
		Must(d.T, d.await(d.v3.Publish(p.Topic, p.QoS, p.Retain, p.Payload)))
		return 0
	}
	ack, err := d.V5.Publish(d.T.Context(), p)
	if ack == nil {
		d.T.Fatal(err)
	}
	return ack.ReasonCode
}

func (d *Device) Accepted(p *paho.Publish) {
	d.T.Helper()
	if code := d.Send(p); code >= 0x80 {
		d.T.Fatalf("a publish to %s was refused with %#x", p.Topic, code)
	}
}

func (d *Device) Publish(qos byte, topic string, bodies ...string) {
	d.T.Helper()
	for _, body := range bodies {
		d.Accepted(&paho.Publish{Topic: topic, QoS: qos, Payload: []byte(body)})
	}
}

func (d *Device) Retain(qos byte, topic, body string) {
	d.T.Helper()
	d.Accepted(&paho.Publish{Topic: topic, QoS: qos, Payload: []byte(body), Retain: true})
}

// WantForbidden publishes, and expects a refusal in the form that the device's version has for it.
func (d *Device) WantForbidden(topic string) {
	d.T.Helper()
	if d.V5 != nil {
		Equal(d.T, "code of PUBACK", d.Send(&paho.Publish{Topic: topic, QoS: 1}), 0x87)
		return
	}
	d.v3.Publish(topic, 1, false, "")
	d.WantEnded(0)
}

// Want takes the next messages, each as its topic, body and QoS, and "retained" if it is.
func (d *Device) Want(summaries ...string) (last *paho.Publish) {
	d.T.Helper()
	for _, want := range summaries {
		last = Receive(d.T, d.Inbox)
		got := fmt.Sprintf("%s %s %d", last.Topic, last.Payload, last.QoS)
		if last.Retain {
			got += " retained"
		}
		Equal(d.T, "message", got, want)
	}
	return last
}

func (d *Device) WantEnded(codeOf5 byte) {
	d.T.Helper()
	if code := Receive(d.T, d.ended); d.V5 != nil {
		Equal(d.T, "code of DISCONNECT", code, codeOf5)
	}
}

func (d *Device) Leave() {
	if d.V5 != nil {
		Must(d.T, d.V5.Disconnect(&paho.Disconnect{}))
	} else {
		d.v3.Disconnect(uint(Patience.Milliseconds()))
	}
}

// Vanish ends the connection without DISCONNECT.
func (d *Device) Vanish() { Must(d.T, d.conn.(interface{ CloseWrite() error }).CloseWrite()) }

func (f Fleet) WantConnections(count int) {
	f.T.Helper()
	f.WantSeries(f.T, fmt.Sprint("rabbitmq_connections ", count))
}

func (f Fleet) WantInSessions(messages int) {
	f.T.Helper()
	f.WantSeries(f.T, fmt.Sprint(`cairnmq_mqtt_session_messages{vhost="/"} `, messages))
}
