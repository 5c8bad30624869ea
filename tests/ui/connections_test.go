//go:build !race

package ui

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/eclipse/paho.golang/paho"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// define imports definitions behind the page's back.
func (p tab) define(definitions string) {
	p.t.Helper()
	p.broker.Console(p.t).Run("definitions import", harness.FileOf(p.t, definitions))
}

// allowMissing lets a connection's page, and its dialog, find that it has ended.
func (p tab) allowMissing(conn *amqp.Connection) (view string) {
	name := url.PathEscape(fmt.Sprintf("%v -> %v", conn.LocalAddr(), conn.RemoteAddr()))
	name = await[string](p, fmt.Sprintf("encodeURIComponent(decodeURIComponent(%q))", name), nil)
	p.allowStatus("/api/connections/"+name, http.StatusNotFound)
	for _, list := range []string{"consumers?page_size=50&page=1", "channels?page_size=50&sort=number&page=1"} {
		p.allowStatus("/api/connections/"+name+"/"+list, http.StatusNotFound)
	}
	return "#/connections/" + name
}

func TestUIFindsAConnectionAndShowsWhatItConsumes(t *testing.T) {
	p := openTab(t)
	p.define(`{
		"users": [{"name": "ann", "password": "secret", "tags": "monitoring"}],
		"permissions": [{"user": "ann", "vhost": "/", "configure": "", "write": "", "read": ".*"}],
		"queues": [{"vhost": "/", "name": "mail"}]}`)
	mailer := p.broker.DialNamed(t, "guest", "guest", "/", "mailer")
	p.broker.DialNamed(t, "ann", "secret", "/", "billing")
	p.broker.DialNamed(t, "guest", "guest", "/", "shipping")
	ch, err := mailer.Channel()
	harness.Must(t, err)
	harness.Must(t, ch.Qos(2, 0, false))
	deliveries, err := ch.Consume("mail", "sender", false, false, false, false, nil)
	harness.Must(t, err)
	for range 3 {
		harness.Must(t, ch.Publish("", "mail", false, false, harness.Persistent("m")))
	}
	harness.Receive(t, deliveries)
	harness.Receive(t, deliveries)

	p.enter("#/connections", "Connections")
	p.wantNames(tableRows, "billing", "mailer", "shipping")
	p.click("Client")
	p.wantNames(tableRows, "shipping", "mailer", "billing")
	p.fill("Search by name or user", "ann")
	p.wantNames(tableRows, "billing")
	p.fill("Search by name or user", " Mail ")
	p.wantNames(tableRows, "mailer")
	p.follow("mailer", "mailer")
	p.wantText("AMQP 0-9-1, as guest in vhost /", "3 on open channels", "2 on open channels Unacked 2")
	p.within("Consumers").wantNames("td", "mail", "sender", "1", "2", "full 2")
	p.within("Channels").wantText("Delivered 1 1 2 2 0 ")

	// The dialog follows what happens while it is open.
	p.click("Close")
	p.wantText("2 unacked messages will be requeued")
	harness.Must(t, harness.ErrOf(ch.QueueDeclare("replies", false, false, true, false, nil)))
	harness.Must(t, ch.Publish("", "replies", false, false, harness.Transient("r")))
	p.wantText("1 queue will be deleted, and 1 message with it: replies")
	view := p.allowMissing(mailer)
	p.submit("Close connection")
	p.load(view)
	p.wantText("This connection has ended")

	p.follow("open connections", "Connections")
	p.click("Log out")
	p.logIn("ann", "secret")
	p.wantNames("td button", "Close billing")
	p.follow("shipping", "shipping")
	p.wantNames("main button")
}

func TestUIShowsAnMQTTClientsSession(t *testing.T) {
	p := openTab(t)
	meter := harness.Fleet{Broker: p.broker, T: t, Version: 5}.Join(harness.MQTTLogin{ID: "meter", More: func(_ *paho.Connect, config *paho.ClientConfig) { config.EnableManualAcknowledgment = true }})
	meter.Subscribe(1, "home/v1.2/+").Subscribe(0, "$share/all/alerts/#")
	meter.Publish(1, "home/v1.2/heat", "21")
	meter.Publish(1, "elsewhere", "unheard")
	meter.Want("home/v1.2/heat 21 1")

	p.enter("#/connections", "Connections")
	p.follow("meter", "meter")
	p.within("Subscriptions").wantNames("td", "$share/all/alerts/#", "0", "home/v1.2/+", "1")
	p.wantText("2 in all Delivered", "1 in all Unacked 1 Waiting 0 Dropped 0", "ends with the connection")
	p.click("Close")
	p.wantText("Its session will end, with its subscriptions and 1 message that it has not acked. Most clients")
}

func TestUIDoesNotCountAStreamsMessagesAsRequeued(t *testing.T) {
	p := openTab(t)
	c := p.broker.Connect(t)
	stream, queue := c.Stream("a", "b", "c"), c.QueueOf("d")
	ch, err := p.broker.DialNamed(t, "guest", "guest", "/", "reader").Channel()
	harness.Must(t, err)
	harness.Must(t, ch.Qos(10, 0, false))
	harness.Must(t, harness.ErrOf(ch.Consume(stream, "", false, false, false, false, amqp.Table{"x-stream-offset": "first"})))
	harness.Must(t, harness.ErrOf(ch.Consume(queue, "", false, false, false, false, nil)))

	p.enter("#/connections", "Connections")
	p.follow("reader", "reader")
	p.click("Close")
	p.wantText("1 unacked message will be requeued. Streams will keep 3 unacked messages in place")
}
