package tests

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestStatusCommand(t *testing.T) {
	admin, c := operated(t)
	c.queueOf("a", "b")
	admin.wantShown("Messages 2 ready", "status")
	admin.wantShown("Listener amqp "+c.broker.process.addresses["amqp"], "status")
	var status struct {
		Nodes []struct {
			Used int64 `json:"mem_used"`
		}
	}
	must(t, json.Unmarshal([]byte(admin.run("status --json")), &status))
	equal(t, "one node that uses memory", len(status.Nodes) == 1 && status.Nodes[0].Used > 0, true)

	admin.reading("pw").run("users add viewer management")
	admin.as("viewer", "pw").wantShown("CairnMQ", "status")
}

func TestQueuesCommand(t *testing.T) {
	admin, c := operated(t)
	const name = "a/b c%2F?#é"
	admin.run("queues declare --type quorum --arg x-max-length=2 --arg x-overflow=drop-head", name)
	admin.wantFailure("inequivalent", "queues declare", name)
	c.send(name, "1", "2", "3")
	admin.wantShown(name+" quorum running 2 0", "queues")
	equal(t, "filtered", admin.column("name", "queues --name other"), nil)

	admin.run("queues pause", name)
	admin.wantShown("paused", "queues list")
	admin.run("queues resume", name)
	admin.wantFailure("400", "queues delete --if-empty", name)
	admin.run("queues purge", name)
	c.wantQueue(name)
	admin.run("queues delete --if-empty", name)
	admin.wantFailure(name, "queues delete", name)
	admin.wantFailure("empty", "queues delete", "")
	admin.wantFailure("absent", "queues --vhost absent")
}

func TestListsHaveEveryPage(t *testing.T) {
	const count = 501
	admin, c := operated(t)
	for i := range count {
		c.must(c.declareQueue(fmt.Sprint("q", i), traits{transient: true}))
		c.must(c.post("", "q0", transient(fmt.Sprint(i))))
	}
	c.wantReady("q0", count)
	equal(t, "queues", len(admin.column("name", "queues --all-vhosts")), count)
	bodies := admin.column("payload", "peek q0 --limit 0")
	equal(t, "last messages", bodies[count-2:], []string{"499", "500"})
	equal(t, "first messages", admin.column("payload", "peek q0 --limit 2"), []string{"0", "1"})
}

func TestExchangesBindingsAndExplainCommands(t *testing.T) {
	admin, c := operated(t)
	admin.run("exchanges declare front --type fanout")
	admin.run("exchanges declare events --type topic --internal")
	admin.run("queues declare audit")
	admin.run("bindings declare front events --to-exchange")
	admin.run("bindings declare events audit order.#")
	admin.run("bindings declare events audit order.# --arg n=1")
	admin.wantShown("events topic true true", "exchanges")
	admin.wantShown("events order.# queue audit n=1", "bindings")
	admin.wantShown("It reaches: audit", "explain order.paid --exchange front")
	admin.wantShown("no queue", "explain user.new --exchange front")
	admin.wantShown(`"steps"`, "explain audit --json")
	c.wantQueue("audit")

	admin.wantFailure("no binding", "bindings delete events audit order.# --arg n=2")
	admin.run("bindings delete events audit order.# --arg n=1")
	admin.run("bindings delete events audit order.#")
	admin.wantFailure("400", "exchanges delete front --if-unused")
	admin.run("bindings delete front events --to-exchange")
	equal(t, "sources", admin.column("source", "bindings"), []string{""})
	admin.run("exchanges delete front --if-unused")
	c.wantGone((*client).findExchange, "front")
}

func TestUsersCommand(t *testing.T) {
	b := private(t)
	admin := b.console(t)
	admin.reading("first\n").run("users add ann monitoring")
	admin.reading("other").wantFailure("exists", "users add ann")
	admin.wantFailure("expected a password", "users add bob")
	admin.reading("p\xe2t\xe9").wantFailure("UTF-8", "users add bob")
	admin.run("users add bob --no-password")
	admin.wantShown("bob - none", "users")
	admin.run("users set-permissions ann --configure ^ann- --write .* --read", "")
	admin.wantShown("ann / ^ann- .* -", "users permissions")
	must(t, b.login("ann", "first", "/"))

	admin.reading("second").run("users set-password ann")
	admin.wantShown("ann monitoring argon2id", "users")
	admin.as("ann", "first").wantFailure("as user 'ann'", "status")
	admin.as("ann", "second").wantFailure("401", "users")
	admin.run("users set-tags ann administrator")
	admin.run("users --user ann --password-file", fileOf(t, "\ufeffsecond\r\n"))

	admin.run("users clear-permissions ann")
	equal(t, "login without permissions fails", b.login("ann", "second", "/") != nil, true)
	admin.run("users delete ann")
	admin.reading("third").wantFailure("404", "users set-password ann")
}

func TestPublishAndPeekCommands(t *testing.T) {
	admin, c := operated(t)
	queue := c.queue()
	// Only the flags that choose the broker have variables.
	admin.with("CAIRNMQ_DELAY=1h").run(`publish --header n=7 --header s="7" --header t=a,b;c --message-id m --priority 3 --ttl 1h`, queue, "hello")
	admin.reading("\xff\x00").run("publish", queue)
	admin.reading("unread").run("publish", queue, "")
	admin.wantShown("5 hello", "peek", queue)
	admin.wantShown(`2 \xff\x00`, "peek", queue)

	d := c.get(queue)
	equal(t, "first", []any{summary(d), d.Headers, d.MessageId, d.Priority, d.Expiration, d.DeliveryMode},
		[]any{"hello", amqp.Table{"n": int64(7), "s": "7", "t": "a,b;c"}, "m", uint8(3), "3600000", amqp.Persistent})
	c.wantQueue(queue, "\xff\x00", "")
	admin.wantFailure("no queue matches", "publish nowhere lost")
	admin.wantFailure("negative", "publish --delay=-1s", queue, "early")
}

func TestScheduledCommand(t *testing.T) {
	admin, c := operated(t)
	queue := c.queue()
	for i, body := range []string{"cancelled", "withdrawn", "released"} {
		admin.wantShown("Scheduled as", fmt.Sprintf("publish --delay %dh --message-id %s", i+1, body), queue, body)
	}
	admin.wantShown("withdrawn 9 withdrawn", "scheduled --exchange amq.default")
	ids := admin.column("id", "scheduled")
	admin.wantFailure("--message-id", "scheduled cancel")
	admin.run("scheduled cancel", ids[0])
	admin.wantFailure("404", "scheduled cancel", ids[0])
	admin.run("scheduled cancel --message-id withdrawn")
	admin.run("queues delete", queue)
	admin.wantFailure("keeps waiting", "scheduled release", ids[2])
	c.must(c.declareQueue(queue, traits{}))
	admin.run("scheduled release", ids[2])
	c.wantQueue(queue, "released")
	equal(t, "left", admin.column("id", "scheduled"), nil)
}

func TestReplayCommand(t *testing.T) {
	admin, c := operated(t)
	dead := c.queue()
	work := c.dyingQueue(dead, nil)
	for _, body := range []string{"a", "b", "c"} {
		c.send(work, body)
		c.rejectNext(work)
	}
	c.wantReady(dead, 3)
	admin.wantShown(dead+" classic running 3 0 0 0 0 0 - 3", "queues")
	c.broker.wantSeries(t, `cairnmq_queue_messages_dead_lettered{queue="`+dead+`",vhost="/"} 3`)
	admin.wantShown("rejected in "+work, "peek", dead)
	admin.wantShown("Replayed 0.", "replay --reason expired", dead)
	admin.wantFailure("--limit", "replay --limit 0", dead)
	admin.wantShown("Replayed 1.", "replay", dead, admin.column("id", "peek", dead)[2])
	admin.wantShown(`"replayed": 1`, "replay --limit 1 --json", dead)
	c.send(dead, "never died")
	admin.wantFailure("skipped 1: not dead-lettered by the broker", "replay", dead)
	c.wantQueue(work, "c", "a", "b")
}

func TestNamesAndBodiesCannotDriveTheTerminal(t *testing.T) {
	const nasty, spelt = "x\x1b[2J\t\u202e\u009b\U000e0041", `x\x1b[2J\t\u202e\u009b\U000e0041`
	admin, c := operated(t)
	c.must(c.declareQueue(nasty, traits{}))
	c.send(nasty, nasty)
	admin.wantShown(spelt+" classic", "queues")
	admin.wantShown(spelt+"\n", "peek", nasty)
	admin.wantShown("It reaches: "+spelt, "explain", nasty)
	admin.wantFailure(spelt, "queues delete --if-empty", nasty)
	equal(t, "names in JSON", admin.column("name", "queues"), []string{nasty})
	equal(t, "raw characters in JSON", strings.ContainsAny(admin.run("queues --json"), "\x1b\u202e\u009b\U000e0041"), false)
}

func TestCommandsOverHTTPS(t *testing.T) {
	b := secured(t, "--tls-require-client-cert")
	admin, me := consoleAt(t, "https://"+b.process.addresses["https"]), newIdentity(t, "me", b.authority)
	admin.wantFailure("--ca-cert", "status")
	admin.wantFailure("no answer", "status --ca-cert", b.authority.certFile)
	authority, err := os.ReadFile(b.authority.certFile)
	must(t, err)
	savedOnWindows := fileOf(t, "\ufeff"+strings.ReplaceAll(string(authority), "\n", "\r\n"))
	admin.wantShown("amqp/ssl", "status --ca-cert", savedOnWindows, "--client-cert", me.certFile, "--client-key", me.keyFile)
}

func TestCommandsSayWhatIsWrongWithTheAddress(t *testing.T) {
	onlyCairnMQ(t, "this test runs the cairnmq binary")
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			http.Redirect(w, r, "/", http.StatusFound)
		}
		_, _ = w.Write([]byte("<html>"))
	}))
	defer other.Close()
	consoleAt(t, other.URL).wantFailure("check --api-url", "queues")
	consoleAt(t, other.URL).wantFailure("302", "queues delete q")
	consoleAt(t, strings.Replace(other.URL, "http", "amqp", 1)).wantFailure("expected http://", "status")
	consoleAt(t, strings.Replace(other.URL, "//", "//me:pw@", 1)).wantFailure("--user", "status")
}

func TestLongReplayShowsProgress(t *testing.T) {
	onlyCairnMQ(t, "this test runs the cairnmq binary")
	t.Parallel()
	// The replay ends at the second look at the queue, so the first has been reported.
	looks := make(chan struct{}, 100)
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			looks <- struct{}{}
		}
		for i := 0; r.Method == http.MethodPost && i < 2; i++ {
			select {
			case <-looks:
			case <-t.Context().Done():
			}
		}
		_, _ = w.Write([]byte(`{"messages_ready": 7, "replayed": 9}`))
	}))
	t.Cleanup(slow.Close)
	stdout, stderr, err := consoleAt(t, slow.URL).try("replay dead")
	must(t, err)
	equal(t, "output", stdout, "Replayed 9.\n")
	equal(t, "progress is shown", strings.Contains(stderr, "7 left"), true)
}
