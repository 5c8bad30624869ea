package shovel

// CairnMQ stands in for RabbitMQ here, since it has the same API.

import (
	"net/http"
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func urlOf(b *harness.Broker) string { return "http://guest:guest@" + b.Process.Addresses["http"] }

func TestAMigrationKeepsMessagesAsTheyWere(t *testing.T) {
	old := harness.Private(t)
	b := old.Another(t, "--default-user", "root", "--default-password", "new")
	console, c := b.Console(t).As("root", "new"), old.Connect(t)
	old.AsGuest(t).AddUser("ann", "")
	old.AsGuest(t).AddUser("root", "") // who must not replace the one that migrates
	old.Console(t).Run("vhosts add a@b/c")
	old.Console(t).Run("queues declare elsewhere --vhost a@b/c")
	old.Console(t).Run("publish elsewhere hello --vhost a@b/c")
	old.Console(t).Run("shovels set theirs --src-queue in --dest-queue out")
	c.Must(c.DeclareQueue("work", harness.Traits{Args: amqp.Table{"x-max-priority": 5, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}}))
	c.Must(c.DeclareQueue("dead", harness.Traits{}))
	c.Must(c.DeclareQueue("brief", harness.Traits{AutoDelete: true}))
	c.Send("brief", "stays")
	c.Bind("work", "amq.topic", "order.*")
	ann, err := old.DialNamed(t, "ann", "secret", "/", "").Channel()
	harness.Must(t, err)
	for priority, body := range []string{"low", "high", "dies"} {
		harness.Must(t, ann.Publish("amq.topic", "order.paid", false, false,
			amqp.Publishing{Body: []byte(body), UserId: "ann", Priority: uint8(priority), DeliveryMode: amqp.Persistent, Headers: amqp.Table{"CC": []any{"dead"}}}))
	}
	c.WantReady("work", 3)
	c.RejectNext("work")
	c.WantReady("dead", 1)

	_, warnings, err := console.Try("migrate --dry-run --from", urlOf(old))
	for _, want := range []string{"'brief' in vhost '/' is temporary", "'theirs' in vhost '/': it is stored stopped", "user 'root' runs the migration"} {
		if err != nil || !strings.Contains(warnings, want) {
			t.Fatalf("no %q in %s (%v)", want, warnings, err)
		}
	}
	harness.Equal(t, "queues after a dry run", console.Column("name", "queues"), nil)

	console.Run("migrate --from", urlOf(old))
	c.WantReady("work", 0)
	c.WantQueue("brief", "stays")
	harness.Equal(t, "shovels", console.Column("state", "shovels --all-vhosts"), []string{"stopped"})
	console.WantShown("hello", "peek elsewhere --vhost a@b/c")
	console.Run("replay dead")
	moved := b.Connect(t)
	for _, body := range []string{"dies", "high", "low"} {
		d := moved.MustGet("work")
		harness.Equal(t, "message", []string{string(d.Body), d.UserId, d.Exchange, d.RoutingKey}, []string{body, "ann", "amq.topic", "order.paid"})
	}
	moved.WantQueue("dead")
}

func TestAMigrationThatFollowsIsInterruptedAndRunAgain(t *testing.T) {
	const each = 5000
	old := harness.Private(t)
	b, c := old.Another(t), old.Connect(t)
	c.Must(c.DeclareQueue("work", harness.Traits{Args: amqp.Table{"x-queue-type": "quorum"}}))
	for round, signal := range []os.Signal{os.Interrupt, os.Kill} {
		cmd, err := harness.Command(t.Context(), []string{"migrate", "--follow", "--from", urlOf(old)}, b.Console(t).Env...)
		harness.Must(t, err)
		harness.Must(t, cmd.Start())
		b.AsGuest(t).Await("/api/shovels", `"state":"running"`)
		fill(c, "work", round*each, each)
		harness.Must(t, cmd.Process.Signal(signal))
		if err := cmd.Wait(); signal == os.Interrupt {
			harness.Must(t, err)
			harness.Equal(t, "shovels", b.AsGuest(t).Want(http.StatusOK, "GET /api/shovels"), "[]\n")
		}
	}
	b.Console(t).Run("migrate --from", urlOf(old))
	harness.Equal(t, "repeats", wantNumbers(b.Connect(t), "work", 2*each), 0)
	c.WantReady("work", 0)
}

func TestAMigrationFailsIfAConsumerStillHoldsAMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out this test, which waits until the command gives up")
	}
	old := harness.Private(t)
	b, c := old.Another(t), old.Connect(t)
	c.Must(c.DeclareQueue("work", harness.Traits{}))
	c.Send("work", "held", "moved")
	c.MustGet("work")
	b.Console(t).WantFailure("still have messages", "migrate --from", urlOf(old))
	b.Connect(t).WantQueue("work", "moved")
}
