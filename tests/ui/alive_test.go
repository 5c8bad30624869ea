//go:build !race

package ui

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// doubleClick makes its second click once the first has taken effect, and dates it 150 ms after that one.
func (p tab) doubleClick(name string, firstDone func()) {
	p.t.Helper()
	point, start := await[[2]float64](p, p.call("aim", name), nil), time.Now()
	clickAt := func(at time.Time) {
		for _, kind := range []input.DispatchMouseEventType{input.DispatchMouseEventTypeMousePressed, input.DispatchMouseEventTypeMouseReleased} {
			devTools(p, input.DispatchMouseEvent, input.DispatchMouseEventParams{
				Type: kind, X: point[0], Y: point[1], Button: input.MouseButtonLeft, ClickCount: 1, Timestamp: input.TimeSinceEpoch(float64(at.UnixMilli()) / 1000),
			})
		}
	}
	clickAt(start)
	firstDone()
	clickAt(start.Add(150 * time.Millisecond))
}

// countWrites has the page count its requests to paths that end in a certain way.
func (p tab) countWrites(ending string) (count func() int) {
	p.t.Helper()
	await[bool](p, fmt.Sprintf(`{ window.writes = 0; const plain = fetch; window.fetch = (url, o) => { writes += url.match(/%s$/) ? 1 : 0; return plain(url, o) }; true }`, ending), nil)
	return func() int { return await[int](p, "writes", nil) }
}

func TestUIActsOnceOnADoubleClick(t *testing.T) {
	p, c := openUI(t)
	c.Bury("orders", "parked", "a", "b", "c")
	p.enter("#/dead-letters/parked", "parked")
	writes := p.countWrites("(replay|pause|resume)")
	p.doubleClick("Replay a", func() { p.wantNames(messageRows, "b", "c") })
	p.follow("Queues", "Queues")
	p.follow("orders", "orders")
	p.doubleClick("Pause", func() { p.wantText("Resume") })
	p.follow("Queues", "Queues")
	p.wantText("paused")
	harness.Equal(t, "changes", writes(), 2)
	c.WantReady("parked", 2)
}

func TestUIGoesOnWhileTheBrokerHangs(t *testing.T) {
	p := openTab(t)
	p.broker.Console(t).Reading("secret").Run("users add ann")
	p.enter("#/admin/users", "Admin")
	p.click("Delete ann")
	await[[2]float64](p, p.call("aim", "Delete"), nil)
	harness.Must(t, p.broker.Process.Cmd.Process.Signal(syscall.SIGSTOP))
	defer func() { _ = p.broker.Process.Cmd.Process.Signal(syscall.SIGCONT) }()
	p.click("Delete")
	p.wantText("Waiting for the broker")
	p.wantNames("button:disabled", "Keep", "Delete")
	p.do(chromedp.KeyEvent("\x1b"))
	awaitValue(p, `document.querySelector(".banner")?.innerText.split(".")[0] ?? ""`, "The broker does not answer")
	p.wantDialogs(1)

	await[string](p, `location.hash = "#/exchanges"`, nil)
	p.wantText("This page will show when the broker answers")
	p.wantNames("h1")
	harness.Must(t, p.broker.Process.Cmd.Process.Signal(syscall.SIGCONT))
	p.wantHeading("Exchanges")
	p.wantText("Deleted “ann”")
	p.wantNames("[role=alert]")
}

// behindProxy puts a proxy before the broker. It swallows each request that a function picks, until the browser gives up.
func (p tab) behindProxy(swallows func(*http.Request) bool) tab {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: p.broker.Process.Addresses["http"]})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if swallows(r) {
			select {
			case <-r.Context().Done():
			case <-p.t.Context().Done():
			}
			return
		}
		forward.ServeHTTP(w, r)
	}))
	p.t.Cleanup(func() {
		p.do(chromedp.Navigate("about:blank"))
		front.Close()
	})
	p.origin = front.URL
	return p
}

func TestUIOutlastsAWriteThatGetsNoAnswer(t *testing.T) {
	p, c := openUI(t)
	var swallowed atomic.Int32
	p = p.behindProxy(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/pause") && swallowed.Add(1) > 0 })
	queue := c.Queue()
	p.enter("#/queues/"+queue, queue)
	// The time limits of writes are the long ones. The test ends them by hand.
	await[bool](p, `{ const plain = AbortSignal.timeout;
		AbortSignal.timeout = (ms) => { const mine = new AbortController(); window.expire = ms < 30000 ? window.expire : [...window.expire ?? [], mine]; return ms < 30000 ? plain.call(AbortSignal, ms) : mine.signal }; true }`, nil)
	p.click("Pause")
	p.wantText("Waiting for the broker")
	c.MustPublish("", queue, harness.Identified("fresh", nil))
	p.wantNames(messageRows, "fresh")
	p.follow("Exchanges", "Exchanges")
	await[bool](p, `expire.forEach((limit) => limit.abort()); true`, nil)
	p.wantText("This may have been done")
	p.follow("Queues", "Queues")
	p.wantNames(".notice")
	harness.Equal(t, "writes", swallowed.Load(), 1)
}

func TestUIKeepsADialogThroughTheEndOfALogin(t *testing.T) {
	p := openTab(t)
	p.load("#/exchanges")
	awaitValue(p, p.call("focused"), "Username")
	p.logIn("guest", "guest")
	p.click("New exchange")
	p.fill("Name", "events")
	// The login may end between a refresh's first request and any of the others.
	for _, path := range []string{"vhosts?columns=name", "exchanges/%2F?page_size=50&page=1", "rights/%2F"} {
		p.allowStatus("/api/"+path, http.StatusUnauthorized)
	}
	await[int](p, `fetch("api/logout", {method: "POST"}).then((answer) => answer.status)`, nil)
	p.wantText("Your login has ended", "What you were typing is kept")
	awaitValue(p, p.call("focused"), "Username")
	p.logIn("guest", "guest")
	p.wantValue("Name", "events")
	p.submit("Declare")
	p.wantHeading("events")

	p.click("Log out")
	p.wantNames("form [role=status]")
	p.wantNames("form button", "Log in")
}

func TestUIKeepsTheLoginsOfTwoBrokersOnOneHost(t *testing.T) {
	p := openTab(t)
	second := p
	second.broker = &harness.Broker{DataDir: t.TempDir()}
	second.broker.Start(t)
	defer second.broker.Stop(t, syscall.SIGTERM)
	second.origin = "http://" + second.broker.Process.Addresses["http"]
	p.enter("#/exchanges", "Exchanges")
	second.enter("#/exchanges", "Exchanges")
	p.load("#/queues")
	p.wantHeading("Queues")
}

func TestUILiveViewCatchesUpAndGivesWayToOtherTabs(t *testing.T) {
	p, c := openUI(t)
	pass := func(ids ...string) {
		for _, id := range ids {
			c.MustPublish("amq.fanout", "", harness.Identified(id, nil))
		}
	}
	p.enter("#/exchanges/amq.fanout", "amq.fanout")
	p.click("Watch")
	p.wantText("No message has passed yet")
	pass("A")
	p.click("A")
	p.wantText("Properties")
	pass("B", "C")
	p.wantText("3 messages seen")
	p.click("A")
	p.wantNames(messageRows, "C", "B", "A")

	p.click("A")
	p.wantText("Properties")
	p.click("Watch")
	p.wantText("No message has passed yet")
	pass("D", "E")
	p.wantNames(messageRows, "E", "D")

	// A second copy of the module shares no state with the first, so it acts as another tab would.
	await[bool](p, `import("./components/tail.js?in-another-tab").then(({Tail}) => {
		const form = document.createElement("form");
		window.others = [1, 2, 3].map(() => new Tail("/", "amq.fanout"));
		const find = (node) => node?.tag === "form" ? node : (Array.isArray(node) ? node : node?.children ?? []).map(find).find(Boolean);
		others.forEach((tail) => find(tail.view()).props.onsubmit({preventDefault() {}, target: form}));
		return true;
	})`, nil)
	p.wantText("This view has stopped, since 3 newer ones are open in other tabs")
}

func TestUIPagesBothWays(t *testing.T) {
	p, c := openUI(t)
	for i := range 60 {
		c.Must(c.DeclareQueue(fmt.Sprintf("q%02d", i), harness.Traits{Transient: true}))
		c.MustPublish("", "q00", amqp.Publishing{MessageId: fmt.Sprint("m", i)})
	}
	const topOfList = `Math.round(document.querySelector(".pager").closest(".card").getBoundingClientRect().top) >= 0`
	p.enter("#/queues?page=-3x", "Queues")
	p.wantText("1 to 50 of 60")
	p.click("New queue")
	awaitValue(p, p.call("focused"), "Name")
	p.submit("Cancel")
	p.click("Next")
	p.wantText("51 to 60 of 60")
	p.fill("Search queues", " q00 ")
	p.follow("q00", "q00")

	messages := p.within("Messages")
	messages.click("Next")
	messages.wantText("26 to 50 of 60", "m25")
	awaitValue(p, topOfList, true)
	messages.click("Next")
	messages.wantText("51 to 60 of 60")
	p.do(chromedp.Reload())
	messages.click("Previous")
	messages.wantText("26 to 50 of 60", "m25")
	messages.click("Previous")
	messages.wantText("1 to 25 of 60", "m0")
}

func TestUILandsAUserWhereTheyMayLook(t *testing.T) {
	p := openTab(t)
	for _, user := range []string{"ann", "bob"} {
		p.broker.Console(t).Reading("secret").Run("users add " + user + " monitoring")
	}
	p.broker.Console(t).Reading(`{"vhosts": [{"name": "shop"}], "permissions": [{"user": "ann", "vhost": "shop", "configure": "", "write": "", "read": ".*"}]}`).Run("definitions import -")
	p.load("#/queues/absent?vhost=%2F")
	p.logIn("ann", "secret")
	p.wantHeading("Queues")
	p.wantText("In vhost shop")
	p.click("Log out")
	p.wantText("Username")

	p.load("#/admin/users")
	p.logIn("ann", "secret")
	p.wantText("Policies in vhost shop")
	p.click("Log out")
	p.logIn("bob", "secret")
	p.wantHeading("Overview")
	harness.Equal(t, "notices of the last login", await[int](p, `document.querySelectorAll(".notice").length`, nil), 0)
	p.wantText("You have no permission in any vhost")
	p.within("Sections").wantNames("a", "Overview", "Connections")
}
