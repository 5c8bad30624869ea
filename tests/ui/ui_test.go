//go:build !race

package ui

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

const (
	// The names of the rows in a table, and in a list of messages.
	tableRows, messageRows = "td:first-child > :first-child", "summary"
)

func (p tab) logIn(user, password string) {
	p.t.Helper()
	p.fill("Username", user)
	p.fill("Password", password)
	p.click("Log in")
}

// enter logs in at a view's URL, and waits for its heading.
func (p tab) enter(view, heading string) {
	p.t.Helper()
	p.load(view)
	p.logIn("guest", "guest")
	p.wantHeading(heading)
}

func openUI(t *testing.T) (tab, *harness.Client) {
	t.Helper()
	p := openTab(t)
	return p, p.broker.Connect(t)
}

// wantField compares one field of an object in the API with some JSON.
func (p tab) wantField(path, field, want string) {
	p.t.Helper()
	status, body := p.broker.Request(p.t, http.MethodGet, "/api/"+path, "guest", "guest")
	harness.Equal(p.t, "status of "+path, status, http.StatusOK)
	var object map[string]any
	var wanted any
	harness.Must(p.t, json.Unmarshal([]byte(body), &object))
	harness.Must(p.t, json.Unmarshal([]byte(want), &wanted))
	harness.Equal(p.t, field+" of "+path, object[field], wanted)
}

func TestUILogsInAndOut(t *testing.T) {
	p := openTab(t)
	cookies := func() []*network.Cookie {
		return devTools(p, network.GetCookies, network.GetCookiesParams{}).Cookies
	}
	p.load("")
	p.allowStatus("/api/login", http.StatusUnauthorized)
	p.logIn("guest", "wrong")
	p.wantNames("[role=alert]", "Login failed")
	harness.Equal(t, "cookies after a wrong password", len(cookies()), 0)

	p.logIn("guest", "guest")
	p.wantHeading("Overview")
	given := cookies()
	harness.Equal(t, "cookies", len(given), 1)
	harness.Equal(t, "HttpOnly and SameSite", []any{given[0].HTTPOnly, string(given[0].SameSite)}, []any{true, "Strict"})
	awaitValue(p, "localStorage.length + sessionStorage.length + document.cookie.length", 0)
	p.load("")
	p.wantHeading("Overview")

	p.click("Log out")
	p.wantNames("form button", "Log in")
	harness.Equal(t, "cookies after logging out", len(cookies()), 0)
	// The broker has ended the login too, so a copy of the cookie is of no use.
	devTools(p, network.SetCookie, network.SetCookieParams{URL: p.origin, Name: given[0].Name, Value: given[0].Value})
	p.load("#/queues")
	p.wantNames("form button", "Log in")
}

func TestUIDeclaresAndPublishes(t *testing.T) {
	p, c := openUI(t)
	p.enter("#/queues", "Queues")
	p.click("New queue")
	p.fill("Name", "orders")
	p.choose("Type", "quorum")
	p.fill("Message TTL", "soon")
	p.fill("Dead-letter exchange", "amq.default")
	p.fill("Dead-letter routing key", "parked")
	p.fill("Delivery limit", "5")
	p.choose("Back-off", "Exponential")
	p.fill("First wait", "2s")
	p.fill("Longest wait", "10m")
	p.click("Declare")
	p.wantText("Message TTL: “soon” is not a duration")
	p.fill("Message TTL", "1h 30m")
	p.submit("Declare")
	p.within("Settings").wantText("Message TTL 1h 30m argument")
	p.wantField("queues/%2F/orders", "arguments", `{
		"x-queue-type": "quorum", "x-message-ttl": 5400000,
		"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "parked", "x-delivery-limit": 5,
		"x-delayed-retry-type": "all", "x-delayed-retry-backoff": "exponential",
		"x-delayed-retry-min": 2000, "x-delayed-retry-max": 600000}`)

	p.follow("Exchanges", "Exchanges")
	p.click("New exchange")
	p.fill("Name", "events")
	p.choose("Type", "topic")
	p.submit("Declare")
	p.wantHeading("events")
	p.wantField("exchanges/%2F/events", "type", `"topic"`)

	p.click("Add binding")
	p.fill("Routing key", "order.#")
	p.fill("Destination", "absent")
	p.allowStatus("/api/bindings/%2F/e/events/q/absent", http.StatusNotFound)
	p.click("Bind")
	p.wantText("no queue 'absent'")
	p.fill("Destination", "orders")
	p.submit("Bind")
	p.within("Bindings").wantText("orders order.#")

	p.click("Publish")
	p.fill("Routing key", "user.new")
	p.fill("Body", "first")
	p.fill("Headers", "tries: 7\nzip: \"7\"")
	p.fill("Message id", "m1")
	p.click("Publish")
	p.wantText("No queue is bound")
	p.fill("Routing key", "order.paid")
	p.submit("Publish")
	d := c.MustGet("orders")
	harness.Equal(t, "published", []any{harness.Summary(d), d.RoutingKey, d.MessageId, d.DeliveryMode, d.Headers["tries"], d.Headers["zip"]},
		[]any{"first", "order.paid", "m1", amqp.Persistent, int64(7), "7"})

	p.click("Publish")
	p.fill("Routing key", "order.timeout")
	p.fill("Delay", "2h")
	p.submit("Publish")
	p.wantField("exchanges/%2F/events", "messages_scheduled", "1")
	c.WantQueue("orders")

	p.click("Unbind events from orders")
	p.submit("Unbind")
	c.MustPublish("events", "order.paid", harness.Persistent("unbound"))
	c.WantQueue("orders")
	p.click("Delete")
	p.wantText("1 scheduled message will be dropped")
	p.allowGone("/%2F/events")
	p.submit("Delete")
	p.wantHeading("Exchanges")
	c.WantGone((*harness.Client).FindExchange, "events")
}

func TestUIBrowsesWithoutConsuming(t *testing.T) {
	p, c := openUI(t)
	queue := c.Queue()
	bodies := []string{`{"order":9007199254740993,"items":["map"]}`, "\x00\xffAB"}
	for i := len(bodies); i < 26; i++ {
		bodies = append(bodies, fmt.Sprint(i))
	}
	for i, body := range bodies {
		c.MustPublish("", queue, amqp.Publishing{MessageId: fmt.Sprint("m", i), Body: []byte(body)})
	}
	p.enter("#/queues", "Queues")
	p.follow(queue, queue)
	p.click("m0")
	awaitValue(p, `document.querySelector("pre").innerText`, "{\n  \"order\": 9007199254740993,\n  \"items\": [\n    \"map\"\n  ]\n}")
	p.click("m1")
	p.wantText("0000 00 ff 41 42 ..AB")
	p.click("Next")
	p.wantNames(messageRows, "m25")
	c.WantQueue(queue, bodies...)
}

func TestUIPausesPurgesAndDeletesAQueue(t *testing.T) {
	p, c := openUI(t)
	queue := c.Queue()
	p.enter("#/queues/"+queue, queue)
	p.click("Pause")
	p.wantText("Paused")
	consumer := c.MustConsume(queue)
	c.Send(queue, "a", "b", "c")
	c.WantReady(queue, 3)

	p.click("Purge")
	p.wantText("3 messages will be deleted")
	p.submit("Keep")
	c.WantReady(queue, 3)
	p.click("Purge")
	p.submit("Purge")
	c.WantReady(queue, 0)

	c.Send(queue, "d", "e")
	p.click("Resume")
	consumer.Want("d", "e")
	p.click("Delete")
	p.wantText("2 messages will be deleted", "1 consumer cancelled")
	p.allowGone("/%2F/" + queue)
	p.submit("Delete")
	p.wantText("There are no queues yet")
	c.WantGone((*harness.Client).FindQueue, queue)
}

func TestUIReplaysDeadLetters(t *testing.T) {
	p, c := openUI(t)
	c.Bury("orders", "parked", "a", "b", "c", "d", "e")
	p.enter("", "Overview")
	p.within("Needs attention").wantText("parked holds 5 messages")
	p.follow("Dead letters", "Dead letters")
	p.follow("parked", "parked")
	p.wantText("Rejected by a consumer of orders, once")

	p.click("Replay b")
	p.wantNames(messageRows, "a", "c", "d", "e")
	c.WantQueue("orders", "b")

	p.click("Select a")
	p.click("Select d")
	p.click("Replay selected (2)")
	p.wantNames(messageRows, "c", "e")
	c.WantQueue("orders", "a", "d")

	p.click("Replay all")
	p.wantText("2 messages will go back")
	p.submit("Replay")
	p.wantText("No dead letters are left")
	c.WantQueue("orders", "c", "e")
	c.WantQueue("parked")
}

func TestUISearchesCancelsAndReleasesScheduledMessages(t *testing.T) {
	p, c := openUI(t)
	queue := c.Queue()
	for i, id := range []string{"kept", "cancelled", "released"} {
		c.MustPublish("", queue, harness.Identified(id, amqp.Table{"x-deliver-in": (2*i + 1) * harness.HourMillis / 2}))
	}
	p.enter("#/scheduled", "Scheduled")
	p.wantText("1 message due in the next 1h, and 2 later")
	p.wantNames(messageRows, "kept", "cancelled", "released")

	p.click("Release now released")
	p.submit("Release")
	c.WantQueue(queue, "released")

	p.fill("Search by message id", "cancelled")
	p.wantNames(messageRows, "cancelled")
	p.click("Cancel cancelled")
	p.wantText("1 message will be deleted")
	p.submit("Cancel message")
	p.wantText("No waiting message has exactly that id")
	harness.Equal(t, "still waiting", p.broker.Console(t).Column("payload", "scheduled"), []string{"kept"})
	c.WantQueue(queue)
}

func TestUITracesARoute(t *testing.T) {
	p, c := openUI(t)
	c.Must(c.DeclareExchange("events", "topic", harness.Traits{}))
	c.Must(c.DeclareExchange("regions", "headers", harness.Traits{}))
	c.BindExchange("regions", "events", "order.*")
	for _, region := range []string{"eu", "us"} {
		c.Must(c.DeclareQueue(region, harness.Traits{}))
		c.Must(c.QueueBind(region, "", "regions", false, amqp.Table{"region": region}))
	}
	p.enter("#/topology", "Topology")
	drawing := p.within("Topology map")
	drawing.wantNames("a", "exchange events", "exchange regions", "queue eu", "queue us")

	p.choose("Exchange", "events")
	p.fill("Routing key", "order.paid")
	p.fill("Headers", "region: eu")
	p.click("Trace")
	p.wantText("It would reach eu")
	drawing.wantNames("a.lit", "exchange events", "exchange regions", "queue eu")
	c.WantQueue("eu")

	p.fill("Routing key", "user.new")
	p.click("Trace")
	p.wantText("It would reach no queue")
	drawing.wantNames("a.lit", "exchange events")
	drawing.follow("queue us", "us")
}

func TestUIClosesAConnection(t *testing.T) {
	p, bystander := openUI(t)
	queue := bystander.QueueOf("held")
	conn, err := amqp.DialConfig(p.broker.URL, amqp.Config{Properties: amqp.Table{"connection_name": "mailer"}})
	harness.Must(t, err)
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	ch, err := conn.Channel()
	harness.Must(t, err)
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	harness.Must(t, err)
	harness.Receive(t, deliveries)

	p.enter("#/connections", "Connections")
	p.allowMissing(conn)
	p.click("Close mailer")
	p.wantText("1 unacked message will be requeued")
	p.submit("Close connection")
	harness.Equal(t, "reply code", harness.Receive(t, closed).Code, amqp.ConnectionForced)
	bystander.WantQueue(queue, "held*")
}

func TestUIAdministers(t *testing.T) {
	p := openTab(t)
	p.enter("#/admin", "Admin")
	p.click("New user")
	p.fill("Name", "ann")
	p.fill("Password", "secret")
	p.click("management")
	p.submit("Save")
	p.wantField("users/ann", "tags", `["management"]`)

	p.click("Vhosts")
	p.click("New vhost")
	p.fill("Name", "shop")
	p.submit("Save")
	p.wantNames(tableRows, "/", "shop")
	p.click("Protect shop")
	p.wantText("Protected “shop”")
	p.wantField("vhosts/shop", "protected_from_deletion", "true")
	p.click("Unprotect shop")
	p.submit("Unprotect")
	p.wantField("vhosts/shop", "protected_from_deletion", "false")
	harness.Equal(t, "login without a permission fails", p.broker.Login("ann", "secret", "shop") != nil, true)

	p.click("Permissions")
	p.click("Set permission")
	p.choose("User", "ann")
	p.choose("In vhost", "shop")
	p.fill("Configure", "^ann-")
	p.submit("Save")
	p.wantField("permissions/shop/ann", "configure", `"^ann-"`)
	harness.Must(t, p.broker.Login("ann", "secret", "shop"))

	p.click("Policies")
	p.wantText("Policies in vhost /")
	p.choose("Vhost", "shop")
	p.within("Policies in vhost shop").click("New policy")
	p.fill("Name", "short")
	p.fill("Pattern", "^ann-")
	p.fill("Most messages", "100")
	p.submit("Save")
	p.wantField("policies/shop/short", "definition", `{"max-length": 100}`)

	p.click("Definitions")
	p.click("Import a file")
	p.attach("Definitions file", harness.FileOf(t, `{"queues": [{"vhost": "shop", "name": "amq.left-over"}]}`))
	p.click("Dry run")
	p.submit("Import")
	p.wantText("An import would leave out", "amq.left-over")
	p.click("Import a file")
	p.attach("Definitions file", harness.FileOf(t, `{"queues": [{"vhost": "shop", "name": "ann-orders", "durable": true}]}`))
	p.submit("Import")
	p.wantField("queues/shop/ann-orders", "policy", `"short"`)

	p.click("Log out")
	p.logIn("ann", "secret")
	p.follow("Queues", "Queues")
	p.follow("ann-orders", "ann-orders")
	p.within("Settings").wantText("Most messages 100 policy", "Its policy is short")
	p.follow("Admin", "Admin")
	p.wantNames("main nav a", "Policies", "Shovels")
}

func TestUITakesNamesAndBodiesAsText(t *testing.T) {
	const odd = `<img src=x onerror=alert(1)> a/b %2F 100% #1?&+ "订单" </b>`
	const queue, exchange, graveyard = "q " + odd, "x " + odd, "dead " + odd
	p, c := openUI(t)
	wantNoMarkup := func() {
		t.Helper()
		p.wantNames("img[src=x]")
	}
	c.Must(c.DeclareQueue(graveyard, harness.Traits{}))
	p.enter("#/queues", "Queues")
	p.click("New queue")
	p.fill("Name", queue)
	p.fill("Dead-letter exchange", "amq.default")
	p.fill("Dead-letter routing key", graveyard)
	p.submit("Declare")
	p.wantHeading(queue)

	p.follow("Exchanges", "Exchanges")
	p.click("New exchange")
	p.fill("Name", exchange)
	p.submit("Declare")
	p.wantHeading(exchange)
	p.click("Add binding")
	p.fill("Routing key", odd)
	p.fill("Destination", queue)
	p.submit("Bind")
	p.click("Publish")
	p.fill("Routing key", odd)
	p.fill("Body", "body "+odd)
	p.fill("Headers", "name "+odd+": value "+odd)
	p.fill("Message id", "id "+odd)
	p.submit("Publish")

	p.follow("Trace a route", "Topology")
	p.fill("Routing key", odd)
	p.click("Trace")
	p.wantText("It would reach " + queue)
	wantNoMarkup()
	p.follow("queue "+queue, queue)
	p.do(chromedp.Reload())
	p.click("id " + odd)
	p.wantText("Body body "+odd, "name "+odd+" value "+odd, "exchange "+exchange)
	wantNoMarkup()
	d := c.MustGet(queue)
	harness.Equal(t, "published", []any{harness.Summary(d), d.Exchange, d.RoutingKey, d.Headers},
		[]any{"body " + odd, exchange, odd, amqp.Table{"name " + odd: "value " + odd}})

	c.Must(d.Reject(false))
	c.WantReady(graveyard, 1)
	p.follow("Dead letters", "Dead letters")
	p.follow(graveyard, graveyard)
	p.wantText("Rejected by a consumer of " + queue)
	wantNoMarkup()
	p.click("Replay id " + odd)
	c.WantQueue(queue, "body "+odd)

	c.MustPublish(exchange, odd, harness.Identified(odd, amqp.Table{"x-deliver-in": harness.HourMillis}))
	c.MustPublish(exchange, odd, harness.Identified("other", amqp.Table{"x-deliver-in": harness.HourMillis}))
	p.follow("Scheduled", "Scheduled")
	p.fill("Search by message id", odd)
	p.wantNames(messageRows, odd)
	p.follow(exchange, exchange)
	p.click("Unbind " + exchange + " from " + queue)
	wantNoMarkup()
	p.submit("Unbind")
	c.MustPublish(exchange, odd, harness.Persistent("unbound"))
	c.WantQueue(queue)
}

func TestUIViewsHaveURLsAndBackWorks(t *testing.T) {
	p, c := openUI(t)
	for queue, bodies := range map[string][]string{"order-a": {"1"}, "order-b": {"1", "2"}, "other": nil} {
		c.Must(c.DeclareQueue(queue, harness.Traits{}))
		c.Send(queue, bodies...)
	}
	back := func() { await[bool](p, "history.back(); true", nil) }
	p.enter("", "Overview")
	p.follow("Queues", "Queues")
	p.fill("Search queues", "order")
	p.wantNames(tableRows, "order-a", "order-b")
	p.click("Ready")
	p.wantNames(tableRows, "order-b", "order-a")
	sorted := await[string](p, "location.hash", nil)
	p.follow("order-a", "order-a")

	back()
	p.wantNames(tableRows, "order-b", "order-a")
	back()
	p.wantNames(tableRows, "order-a", "order-b")
	back()
	p.wantHeading("Overview")

	p.load(sorted)
	p.wantNames(tableRows, "order-b", "order-a")
	p.wantValue("Search queues", "order")
	p.load("#/nowhere")
	p.wantHeading("No such page")
}

func TestUIRefreshKeepsFocusAndTyping(t *testing.T) {
	p, c := openUI(t)
	p.enter("#/topology", "Topology")
	p.fill("Routing key", "order.pa")
	// Only a refresh can show these, and the exchange changes the form itself.
	c.Must(c.DeclareExchange("events", "topic", harness.Traits{}))
	queue := c.BoundQueue("events", "#")
	p.within("Topology map").wantNames("a", "exchange events", "queue "+queue)
	awaitValue(p, p.call("focused"), "Routing key")
	p.do(chromedp.KeyEvent("id"))
	p.wantValue("Routing key", "order.paid")
}

func TestUIShowsABannerWhileTheBrokerIsLost(t *testing.T) {
	p := openTab(t)
	// The broker comes back on another port, so the page needs an address that stays.
	var address atomic.Value
	address.Store(p.broker.Process.Addresses["http"])
	front := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: address.Load().(string)})
			r.Out.Host = r.In.Host
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	t.Cleanup(front.Close)
	p.origin = front.URL
	p.enter("#/admin/definitions", "Admin")

	p.allowFailure("/api/login", "net::ERR_")
	p.allowFailure("/api/vhosts?columns=name", "net::ERR_")
	address.Store("") // another test's broker may get the old port
	p.broker.Stop(t, syscall.SIGKILL)
	p.wantText("The broker does not answer", "Download definitions")

	p.broker.Start(t)
	address.Store(p.broker.Process.Addresses["http"])
	p.wantNames("[role=alert]")
	p.logIn("guest", "guest") // a login does not outlast the process
	p.wantHeading("Admin")
}

func TestUIFitsAPhone(t *testing.T) {
	const width = 375
	p, c := openUI(t)
	long := strings.Repeat("W", 100)
	queue, graveyard, id := "q"+long, "dead"+long, "id"+long
	c.Bury(queue, graveyard, id)
	c.Must(c.DeclareExchange(long, "topic", harness.Traits{}))
	c.Bind(queue, long, long)
	c.MustPublish(long, long, harness.Identified(id, amqp.Table{long: long}))
	c.MustPublish(long, long, harness.Identified(id, amqp.Table{"x-deliver-in": harness.HourMillis}))
	wantFit := func(view string) {
		t.Helper()
		const overflow = `Math.max(...[...document.querySelectorAll("html, dialog")].map((e) => e.scrollWidth - e.clientWidth))`
		if excess := await[int](p, overflow, nil); excess > 0 {
			t.Errorf("%s scrolls sideways by %d px", view, excess)
		}
	}
	p.do(chromedp.EmulateViewport(width, 700))
	p.load("")
	p.wantText("Username")
	wantFit("the login")
	p.logIn("guest", "guest")

	for _, view := range []struct{ path, shows, opens string }{
		{"", "Needs attention", ""},
		{"queues", "Consumers", "New queue"},
		{"queues/" + queue, "Settings", "Delete"},
		{"dead-letters", "Queues that hold them", ""},
		{"dead-letters/" + graveyard, "Select this page", "Replay all"},
		{"scheduled", "What is due when", "Cancel " + id},
		{"exchanges", "New exchange", "New exchange"},
		{"exchanges/" + long, "Trace a route", "Publish"},
		{"topology?exchange=" + long + "&key=" + long, "It would reach", ""},
		{"connections", "1 connection", ""},
		{"admin/users", "New user", "New user"},
		{"admin/vhosts", "New vhost", ""},
		{"admin/permissions", "Set permission", "Set permission"},
		{"admin/keys", "New key", "New key"},
		{"admin/policies", "New policy", "New policy"},
		{"admin/definitions", "Import a file", "Import a file"},
	} {
		await[string](p, fmt.Sprintf("location.hash = %q", "#/"+view.path), nil)
		p.wantText(view.shows)
		wantFit("#/" + view.path)
		if strings.Contains(view.path, queue) || strings.Contains(view.path, graveyard) {
			p.click(id)
			p.wantText("Properties")
			wantFit("a message in #/" + view.path)
		}
		if view.opens != "" {
			p.click(view.opens)
			p.wantDialogs(1)
			wantFit("the dialog of " + view.opens)
			p.do(chromedp.KeyEvent("\x1b"))
			p.wantDialogs(0)
		}
	}
}

func TestUIShowsMovesAndForgetsAStreamsGroups(t *testing.T) {
	p, c := openUI(t)
	c.Must(c.DeclareQueue("events", harness.StreamOf(amqp.Table{"x-stream-partitions": 2})))
	c.Send("events", "a", "b", "c", "d", "e")
	admin := p.broker.Console(t)
	admin.Run("groups move events audit next")
	admin.Run("groups move events billing first")
	const lags = "td:nth-child(4)"

	p.enter("#/topology", "Topology")
	p.wantText("5 kept")
	p.follow("queue events", "events")
	groups, partitions := p.within("Consumer groups"), p.within("Lag of billing by partition")
	groups.wantNames(tableRows, "audit", "billing")
	groups.click("billing")
	partitions.wantNames(lags, "3", "2")

	partitions.click("Move partition 1")
	p.fill("To", "next")
	p.submit("Move")
	partitions.wantNames(lags, "3", "0")

	groups.click("Forget billing")
	p.wantText("3 messages")
	p.submit("Forget")
	groups.wantNames(tableRows, "audit")
}

func TestUIWatchesAnExchangeAndListsAnMQTTClient(t *testing.T) {
	p, c := openUI(t)
	device, err := net.Dial("tcp", p.broker.Process.Addresses["mqtt"])
	harness.Must(t, err)
	defer func() { _ = device.Close() }()
	harness.Must(t, harness.ErrOf(io.WriteString(device, "\x10\x1f\x00\x04MQTT\x04\xc2\x00\x00\x00\x05meter\x00\x05guest\x00\x05guest")))
	harness.Must(t, harness.ErrOf(io.ReadFull(device, make([]byte, len("\x20\x02\x00\x00")))))

	p.enter("#/exchanges/amq.topic", "amq.topic")
	p.fill("Keys that match", "a.*")
	p.click("Watch")
	p.wantText("No message has passed yet")
	c.MustPublish("amq.topic", "b", harness.Persistent("unseen"))
	harness.Must(t, harness.ErrOf(io.WriteString(device, "\x30\x0e\x00\x03a/b<b>21</b>")))
	p.wantText("1 message seen", "a.b", "<b>21</b>")

	p.follow("Connections", "Connections")
	p.wantText("meter", "MQTT 3-1-1")
}

func TestUIListsAClustersNodesAndSaysWhichIsDown(t *testing.T) {
	needBrowser(t)
	c := harness.PlannedCluster(t)
	var followers []*harness.Node
	p := openTabOn(t, func() *harness.Broker {
		c.Start(c.Nodes...)
		followers = c.Others(c.AwaitWhole())
		return followers[0].Broker
	})
	p.enter("", "Overview")
	p.within("Nodes").wantText("leader", "voter", "running")
	c.Kill(followers[1])
	p.wantText("The leader does not hear from " + followers[1].Name)
	p.within("Nodes").wantText("down")
}

func TestUIWarnsOfClientsThatFillTheirDescriptors(t *testing.T) {
	needBrowser(t)
	b := harness.Unstarted(t)
	b.DescriptorLimit = 256
	p := openTabOn(t, func() *harness.Broker { b.Start(t); return b })
	b.Fill(t, 80)
	p.enter("", "Overview")
	p.within("Needs attention").wantText("Clients have 80 of the 88 file descriptors")
}
