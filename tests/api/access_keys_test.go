package api

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func wantSQSRefusal(t *testing.T, client *harness.SQS, kind, mention string) {
	t.Helper()
	err := client.Call("ListQueues", nil, nil)
	if refusal, _ := errors.AsType[*harness.SQSError](err); refusal == nil || refusal.Status != http.StatusForbidden ||
		refusal.Type != kind || !strings.Contains(refusal.Message, mention) {
		t.Fatalf("got %v, want %s about %q", err, kind, mention)
	}
}

func TestAKeyFromTheCommandWorksUntilItIsDeleted(t *testing.T) {
	b := harness.Private(t)
	client := func(id, secret string) *harness.SQS {
		return harness.NewSQS(t, "http://"+b.Process.Addresses["http"], id, secret)
	}
	admin := b.Console(t)
	admin.Run("definitions import", harness.FileOf(t, `{"vhosts":[{"name":"shop"}]}`))
	admin.Run("users add ann --no-password")
	admin.Run("users set-permissions ann --vhost shop --configure ^orders$ --write ^orders$ --read ^orders$")
	admin.WantFailure("no user 'bob'", "users keys add bob")
	var id, secret string
	harness.Must(t, harness.ErrOf(fmt.Sscanf(admin.Run("users keys add ann --vhost shop"), "AWS_ACCESS_KEY_ID=%s\nAWS_SECRET_ACCESS_KEY=%s\n", &id, &secret)))
	admin.WantShown(id+" ann shop", "users keys")
	harness.Equal(t, "guest's keys", admin.Column("access_key_id", "users keys list guest"), nil)
	wantSQSRefusal(t, client(id, "wrong"), "SignatureDoesNotMatch", "check the secret")
	b.WantLogged(t, "SQS login refused")

	log := b.Stop(t, syscall.SIGKILL)
	harness.Equal(t, "the secret is in the log", strings.Contains(log, secret), false)
	b.Start(t)
	admin = b.Console(t)
	ann := client(id, secret)
	ann.Must("CreateQueue", `{"QueueName":"orders"}`)
	harness.Equal(t, "the vhost's queues", admin.Column("name", "queues --vhost shop"), []string{"orders"})
	harness.Equal(t, "what guest's key sees", b.SQS(t).Must("ListQueues", nil), map[string]any{})

	admin.Run("users keys delete ann", id)
	wantSQSRefusal(t, ann, "InvalidClientTokenId", "--sqs-anonymous-user")
}

func TestMadeUpKeysActAsTheAnonymousUserOnceThatExists(t *testing.T) {
	b := harness.Private(t, "--sqs-anonymous-user", "dev", "--public-url", "https://mq.example/")
	b.WantLogged(t, "SQS clients need no valid key")
	b.WantLogged(t, "lets nobody in until that user exists")
	client, admin := harness.NewSQS(t, "http://"+b.Process.Addresses["http"], "test", "test"), b.Console(t)
	wantSQSRefusal(t, client, "InvalidClientTokenId", "does not exist")
	admin.Run("users add dev --no-password")
	admin.Run("users set-permissions dev --configure .* --write .* --read .*")
	harness.Equal(t, "the queue's URL", client.Must("CreateQueue", `{"QueueName":"orders"}`)["QueueUrl"], any("https://mq.example/000000000000/orders"))
}

func TestFlagsForSQSThatMakeNoSenseAreRefused(t *testing.T) {
	harness.Each(t, map[string][]string{
		"no scheme":   {"--public-url: expected", "--public-url", "mq.example"},
		"a path":      {"no login, path or query", "--public-url", "https://mq.example/sqs"},
		"a login":     {"no login, path or query", "--public-url", "https://ann:secret@mq.example"},
		"no listener": {"do nothing without --http", "--sqs-anonymous-user", "dev", "--http", ""},
	}, func(t *testing.T, row []string) {
		harness.WantFailure(t, harness.Unstarted(t, row[1:]...).ServeArgs(), row[0])
	})
}
