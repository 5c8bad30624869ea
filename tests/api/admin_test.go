package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestStatusCommand(t *testing.T) {
	admin, c := harness.Operated(t)
	c.QueueOf("a", "b")
	admin.WantShown("Messages 2 ready", "status")
	admin.WantShown("Listener amqp "+c.Broker.Process.Addresses["amqp"], "status")
	var status struct {
		Nodes []struct {
			Used int64 `json:"mem_used"`
		}
	}
	harness.Must(t, json.Unmarshal([]byte(admin.Run("status --json")), &status))
	harness.Equal(t, "one node that uses memory", len(status.Nodes) == 1 && status.Nodes[0].Used > 0, true)

	admin.Reading("pw").Run("users add viewer management")
	admin.As("viewer", "pw").WantShown("CairnMQ", "status")
}

func TestQueuesCommand(t *testing.T) {
	admin, c := harness.Operated(t)
	const name = "a/b c%2F?#é"
	admin.Run("queues declare --type quorum --arg x-max-length=2 --arg x-overflow=drop-head", name)
	admin.WantFailure("inequivalent", "queues declare", name)
	c.Send(name, "1", "2", "3")
	admin.WantShown(name+" quorum running 2 0", "queues")
	harness.Equal(t, "filtered", admin.Column("name", "queues --name other"), nil)

	admin.Run("queues pause", name)
	admin.WantShown("paused", "queues list")
	admin.Run("queues resume", name)
	admin.WantFailure("400", "queues delete --if-empty", name)
	admin.Run("queues purge", name)
	c.WantQueue(name)
	admin.Run("queues delete --if-empty", name)
	admin.WantFailure(name, "queues delete", name)
	admin.WantFailure("empty", "queues delete", "")
	admin.WantFailure("absent", "queues --vhost absent")
}

func TestListsHaveEveryPage(t *testing.T) {
	const count = 501
	admin, c := harness.Operated(t)
	for i := range count {
		c.Must(c.DeclareQueue(fmt.Sprint("q", i), harness.Traits{Transient: true}))
		c.Must(c.Post("", "q0", harness.Transient(fmt.Sprint(i))))
	}
	c.WantReady("q0", count)
	harness.Equal(t, "queues", len(admin.Column("name", "queues --all-vhosts")), count)
	bodies := admin.Column("payload", "peek q0 --limit 0")
	harness.Equal(t, "last messages", bodies[count-2:], []string{"499", "500"})
	harness.Equal(t, "first messages", admin.Column("payload", "peek q0 --limit 2"), []string{"0", "1"})
}

func TestExchangesBindingsAndExplainCommands(t *testing.T) {
	admin, c := harness.Operated(t)
	admin.Run("exchanges declare front --type fanout")
	admin.Run("exchanges declare events --type topic --internal")
	admin.Run("queues declare audit")
	admin.Run("bindings declare front events --to-exchange")
	admin.Run("bindings declare events audit order.#")
	admin.Run("bindings declare events audit order.# --arg n=1")
	admin.WantShown("events topic true true", "exchanges")
	admin.WantShown("events order.# queue audit n=1", "bindings")
	admin.WantShown("It reaches: audit", "explain order.paid --exchange front")
	admin.WantShown("no queue", "explain user.new --exchange front")
	admin.WantShown(`"steps"`, "explain audit --json")
	c.WantQueue("audit")

	admin.WantFailure("no binding", "bindings delete events audit order.# --arg n=2")
	admin.Run("bindings delete events audit order.# --arg n=1")
	admin.Run("bindings delete events audit order.#")
	admin.WantFailure("400", "exchanges delete front --if-unused")
	admin.Run("bindings delete front events --to-exchange")
	harness.Equal(t, "sources", admin.Column("source", "bindings"), []string{""})
	admin.Run("exchanges delete front --if-unused")
	c.WantGone((*harness.Client).FindExchange, "front")
}

func TestUsersCommand(t *testing.T) {
	b := harness.Private(t)
	admin := b.Console(t)
	admin.Reading("first\n").Run("users add ann monitoring")
	admin.Reading("other").WantFailure("exists", "users add ann")
	admin.WantFailure("expected a password", "users add bob")
	admin.Reading("p\xe2t\xe9").WantFailure("UTF-8", "users add bob")
	admin.Run("users add bob --no-password")
	admin.WantShown("bob - none", "users")
	admin.Run("users set-permissions ann --configure ^ann- --write .* --read", "")
	admin.WantShown("ann / ^ann- .* -", "users permissions")
	harness.Must(t, b.Login("ann", "first", "/"))

	admin.Reading("second").Run("users set-password ann")
	admin.WantShown("ann monitoring argon2id", "users")
	admin.As("ann", "first").WantFailure("as user 'ann'", "status")
	admin.As("ann", "second").WantFailure("401", "users")
	admin.Run("users set-tags ann administrator")
	admin.Run("users --user ann --password-file", harness.FileOf(t, "\ufeffsecond\r\n"))

	admin.Run("users clear-permissions ann")
	harness.Equal(t, "login without permissions fails", b.Login("ann", "second", "/") != nil, true)
	admin.Run("users delete ann")
	admin.Reading("third").WantFailure("404", "users set-password ann")
}

func TestPublishAndPeekCommands(t *testing.T) {
	admin, c := harness.Operated(t)
	queue := c.Queue()
	// Only the flags that choose the broker have variables.
	admin.With("CAIRNMQ_DELAY=1h").Run(`publish --header n=7 --header s="7" --header t=a,b;c --message-id m --priority 3 --ttl 1h`, queue, "hello")
	admin.Reading("\xff\x00").Run("publish", queue)
	admin.Reading("unread").Run("publish", queue, "")
	admin.WantShown("5 hello", "peek", queue)
	admin.WantShown(`2 \xff\x00`, "peek", queue)

	d := c.MustGet(queue)
	harness.Equal(t, "first", []any{harness.Summary(d), d.Headers, d.MessageId, d.Priority, d.Expiration, d.DeliveryMode},
		[]any{"hello", amqp.Table{"n": int64(7), "s": "7", "t": "a,b;c"}, "m", uint8(3), "3600000", amqp.Persistent})
	c.WantQueue(queue, "\xff\x00", "")
	admin.WantFailure("no queue matches", "publish nowhere lost")
	admin.WantFailure("negative", "publish --delay=-1s", queue, "early")
}

func TestScheduledCommand(t *testing.T) {
	admin, c := harness.Operated(t)
	queue := c.Queue()
	for i, body := range []string{"cancelled", "withdrawn", "released"} {
		admin.WantShown("Scheduled as", fmt.Sprintf("publish --delay %dh --message-id %s", i+1, body), queue, body)
	}
	admin.WantShown("withdrawn - - 9 withdrawn", "scheduled --exchange amq.default")
	ids := admin.Column("id", "scheduled")
	admin.WantFailure("--message-id", "scheduled cancel")
	admin.Run("scheduled cancel", ids[0])
	admin.WantFailure("404", "scheduled cancel", ids[0])
	admin.Run("scheduled cancel --message-id withdrawn")
	admin.Run("queues delete", queue)
	admin.WantFailure("keeps waiting", "scheduled release", ids[2])
	c.Must(c.DeclareQueue(queue, harness.Traits{}))
	admin.Run("scheduled release", ids[2])
	c.WantQueue(queue, "released")
	harness.Equal(t, "left", admin.Column("id", "scheduled"), nil)
}

func TestReplayCommand(t *testing.T) {
	admin, c := harness.Operated(t)
	dead := c.Queue()
	work := c.DyingQueue(dead, nil)
	for _, body := range []string{"a", "b", "c"} {
		c.Send(work, body)
		c.RejectNext(work)
	}
	c.WantReady(dead, 3)
	admin.WantShown(dead+" classic running 3 0 0 0 0 0 - 3", "queues")
	c.Broker.WantSeries(t, `cairnmq_queue_messages_dead_lettered{queue="`+dead+`",vhost="/"} 3`)
	admin.WantShown("rejected in "+work, "peek", dead)
	admin.WantShown("Replayed 0.", "replay --reason expired", dead)
	admin.WantShown("Would replay 1.", "replay --contains b --rate 100 --dry-run", dead)
	admin.WantFailure("--limit", "replay --limit 0", dead)
	admin.WantShown("Replayed 1.", "replay", dead, admin.Column("id", "peek", dead)[2])
	admin.WantShown(`"replayed": 1`, "replay --limit 1 --json", dead)
	c.Send(dead, "never died")
	admin.WantFailure("skipped 1: not dead-lettered by the broker", "replay", dead)
	c.WantQueue(work, "c", "a", "b")
}

func TestNamesAndBodiesCannotDriveTheTerminal(t *testing.T) {
	const nasty, spelt = "x\x1b[2J\t\u202e\u009b\U000e0041", `x\x1b[2J\t\u202e\u009b\U000e0041`
	admin, c := harness.Operated(t)
	c.Must(c.DeclareQueue(nasty, harness.Traits{}))
	c.Send(nasty, nasty)
	admin.WantShown(spelt+" classic", "queues")
	admin.WantShown(spelt+"\n", "peek", nasty)
	admin.WantShown("It reaches: "+spelt, "explain", nasty)
	admin.WantFailure(spelt, "queues delete --if-empty", nasty)
	harness.Equal(t, "names in JSON", admin.Column("name", "queues"), []string{nasty})
	harness.Equal(t, "raw characters in JSON", strings.ContainsAny(admin.Run("queues --json"), "\x1b\u202e\u009b\U000e0041"), false)
}

func TestCommandsOverHTTPS(t *testing.T) {
	b := harness.Secured(t, "--tls-require-client-cert")
	admin, me := harness.ConsoleAt(t, "https://"+b.Process.Addresses["https"]), harness.NewIdentity(t, "me", b.Authority)
	admin.WantFailure("--ca-cert", "status")
	admin.WantFailure("no answer", "status --ca-cert", b.Authority.CertFile)
	authority, err := os.ReadFile(b.Authority.CertFile)
	harness.Must(t, err)
	savedOnWindows := harness.FileOf(t, "\ufeff"+strings.ReplaceAll(string(authority), "\n", "\r\n"))
	admin.WantShown("amqp/ssl", "status --ca-cert", savedOnWindows, "--client-cert", me.CertFile, "--client-key", me.KeyFile)
}

func TestCommandsSayWhatIsWrongWithTheAddress(t *testing.T) {
	harness.OnlyCairnMQ(t, "this test runs the cairnmq binary")
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			http.Redirect(w, r, "/", http.StatusFound)
		}
		_, _ = w.Write([]byte("<html>"))
	}))
	defer other.Close()
	harness.ConsoleAt(t, other.URL).WantFailure("check --api-url", "queues")
	harness.ConsoleAt(t, other.URL).WantFailure("302", "queues delete q")
	harness.ConsoleAt(t, strings.Replace(other.URL, "http", "amqp", 1)).WantFailure("expected http://", "status")
	harness.ConsoleAt(t, strings.Replace(other.URL, "//", "//me:pw@", 1)).WantFailure("--user", "status")
}

func TestLongReplayShowsProgress(t *testing.T) {
	harness.OnlyCairnMQ(t, "this test runs the cairnmq binary")
	t.Parallel()
	// The task runs until the test has seen its progress, and interrupts the command.
	var cancelled atomic.Bool
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		state := "running"
		if r.Method == http.MethodDelete || cancelled.Load() {
			cancelled.Store(true)
			state = "cancelled"
		}
		_, _ = fmt.Fprintf(w, `{"id": "1", "state": %q, "total": 20, "scanned": 10, "done": 9}`, state)
	}))
	t.Cleanup(slow.Close)
	replay, err := harness.Command(t.Context(), []string{"replay", "dead"}, "CAIRNMQ_API_URL="+slow.URL)
	harness.Must(t, err)
	var stdout, stderr harness.LogBuffer
	replay.Stdout, replay.Stderr = &stdout, &stderr
	harness.Must(t, replay.Start())
	harness.Eventually(t, func() error {
		if !strings.Contains(stderr.String(), "Replaying [##########----------]  50%  9 replayed") {
			return fmt.Errorf("no progress is shown in %q", stderr.String())
		}
		return nil
	})
	harness.Must(t, replay.Process.Signal(os.Interrupt))
	harness.Equal(t, "it fails", replay.Wait() != nil, true)
	harness.Equal(t, "output", stdout.String(), "Replayed 9.\n")
}
