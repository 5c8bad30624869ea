//go:build !race

package tests

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/eclipse/paho.golang/paho"
	amqp "github.com/rabbitmq/amqp091-go"
)

// dialNamed opens a connection that calls itself by a name.
func (b *broker) dialNamed(t *testing.T, user, password, vhost, name string) *amqp.Connection {
	t.Helper()
	conn, err := amqp.DialConfig(b.url, amqp.Config{
		SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}, Vhost: vhost, Properties: amqp.Table{"connection_name": name},
	})
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// define imports definitions behind the page's back.
func (p tab) define(definitions string) {
	p.t.Helper()
	p.broker.console(p.t).run("definitions import", fileOf(p.t, definitions))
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
	mailer := p.broker.dialNamed(t, "guest", "guest", "/", "mailer")
	p.broker.dialNamed(t, "ann", "secret", "/", "billing")
	p.broker.dialNamed(t, "guest", "guest", "/", "shipping")
	ch, err := mailer.Channel()
	must(t, err)
	must(t, ch.Qos(2, 0, false))
	deliveries, err := ch.Consume("mail", "sender", false, false, false, false, nil)
	must(t, err)
	for range 3 {
		must(t, ch.Publish("", "mail", false, false, persistent("m")))
	}
	receive(t, deliveries)
	receive(t, deliveries)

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
	must(t, errOf(ch.QueueDeclare("replies", false, false, true, false, nil)))
	must(t, ch.Publish("", "replies", false, false, transient("r")))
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
	meter := fleet{p.broker, t, 5}.join(mqttLogin{id: "meter", more: func(_ *paho.Connect, config *paho.ClientConfig) { config.EnableManualAcknowledgment = true }})
	meter.subscribe(1, "home/v1.2/+").subscribe(0, "$share/all/alerts/#")
	meter.publish(1, "home/v1.2/heat", "21")
	meter.publish(1, "elsewhere", "unheard")
	meter.want("home/v1.2/heat 21 1")

	p.enter("#/connections", "Connections")
	p.follow("meter", "meter")
	p.within("Subscriptions").wantNames("td", "$share/all/alerts/#", "0", "home/v1.2/+", "1")
	p.wantText("2 in all Delivered", "1 in all Unacked 1 Waiting 0 Dropped 0", "ends with the connection")
	p.click("Close")
	p.wantText("Its session will end, with its subscriptions and 1 message that it has not acked. Most clients")
}
