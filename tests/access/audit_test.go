package access

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// trail returns the entries in short, the oldest first.
func trail(t *testing.T, as harness.Caller) (lines []string) {
	var entries []struct{ Action, User, Protocol, Address, Object string }
	harness.Must(t, json.Unmarshal([]byte(as.Want(http.StatusOK, "GET /api/audit")), &entries))
	for _, e := range slices.Backward(entries) {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprint(e.User, " ", e.Protocol, " ", e.Action, " ", e.Object)), " "))
		if e.Protocol != "folder" && !strings.HasPrefix(e.Address, "127.0.0.1:") {
			t.Errorf("%+v has no address", e)
		}
	}
	return lines
}

func TestTheTrailHasEachChangeOnceAndOutlastsACrash(t *testing.T) {
	b := harness.Private(t)
	guest, c := b.AsGuest(t), b.Connect(t)
	ann := guest.AddUser("ann", "management")
	for range 2 { // the second time changes nothing
		b.Console(t).Run("policies set short max-length=5 --pattern ^short")
		c.Must(c.DeclareQueue("work", harness.Traits{}))
		c.Bind("work", "amq.direct", "key")
	}
	c.Must(c.DeclareQueue("own", harness.Traits{Exclusive: true}))
	c.Send("work", "a", "b")
	ann.Want(http.StatusOK, "POST /api/queues/%2F/work/messages/move", `{"all": true, "limit": 1, "to": {"queue": "work"}}`)
	ann.Want(http.StatusUnauthorized, "GET /api/audit")
	c.Must(harness.ErrOf(c.QueuePurge("work", false)))
	c.MustPublish("", "work", amqp.Publishing{MessageId: "later", Headers: amqp.Table{"x-deliver-in": harness.HourMillis}})
	ann.Want(http.StatusOK, "POST /cairnmq.v1.QueueService/Cancel", `{"messageId": "later"}`)
	harness.Equal(t, "a wrong password is refused", b.Login("ann", "hunter2", "/") != nil, true)
	c.Must(harness.ErrOf(c.QueueDelete("work", false, false, false)))

	log := b.Stop(t, syscall.SIGKILL)
	b.Start(t)
	harness.Equal(t, "trail", trail(t, guest), []string{
		"guest http user.create ann", "guest http permission.create ann", "guest http policy.create short", "guest amqp queue.create work",
		"guest amqp binding.create amq.direct", "ann http messages.move work", "ann http refusal", "guest amqp messages.purge work",
		"ann poll scheduled.cancel later", "ann amqp refusal", "guest amqp queue.delete work",
	})
	if all := log + guest.Want(http.StatusOK, "GET /api/audit"); strings.Contains(all, "secret") || strings.Contains(all, "hunter2") {
		t.Errorf("a password is in %s", all)
	}
	harness.Equal(t, "the log has it too", strings.Contains(log, `"action":"messages.purge","user":"guest"`), true)
	b.Console(t).WantShown("queue.delete / work 0 ready", "audit queue.delete")
}

func TestAPasswordIsResetByTheDataFolder(t *testing.T) {
	b := harness.Private(t, "--default-user", "root", "--default-password", "forgotten")
	console := harness.Console{T: t}.Reading("found\r\n")
	console.WantFailure("in use", "reset-password root --data-dir", b.DataDir)
	b.Stop(t, syscall.SIGKILL)
	console.WantFailure("who are: root", "reset-password admin --data-dir", b.DataDir)
	console.WantFailure("is empty", "reset-password root --data-dir", t.TempDir())
	console.Run("reset-password root --data-dir", b.DataDir)
	b.Start(t)
	harness.Equal(t, "trail", trail(t, b.As(t, "root", "found")), []string{"folder user.update root"})
	harness.Equal(t, "the old password is refused", b.Login("root", "forgotten", "/") != nil, true)
}
