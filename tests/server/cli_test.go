package server

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"os"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestVersionCommandPrintsTheHandshakesVersion(t *testing.T) {
	harness.OnlyCairnMQ(t, "this test runs the cairnmq binary")
	version, _ := harness.Connect(t).Conn.Properties["cairnmq_version"].(string)
	output, exitCode := harness.RunCommand(t, "version")
	if exitCode != 0 || !strings.HasPrefix(output, "cairnmq ") || !strings.Contains(output, version) {
		t.Fatalf("exit code %d with %q, want cairnmq and its version %q", exitCode, output, version)
	}
}

func TestBadFlagsAreRefusedByName(t *testing.T) {
	harness.Each(t, map[string][]string{
		"unknown flag":        {"--colour", "red"},
		"too little memory":   {"--memory-limit", "127MiB"},
		"size that is no use": {"--max-message-size", "plenty"},
		"unknown log level":   {"--log-level", "chatty"},
	}, func(t *testing.T, flags []string) {
		harness.WantFailure(t, harness.Unstarted(t, flags...).ServeArgs(), flags[0])
	})
}

func TestVariablesStandInForFlags(t *testing.T) {
	b := harness.Unstarted(t)
	harness.Must(t, b.Launch([]string{"serve"},
		"CAIRNMQ_DATA_DIR="+b.DataDir,
		"CAIRNMQ_AMQP=127.0.0.1:0",
		"CAIRNMQ_HTTP=",
		"CAIRNMQ_MQTT=",
		"CAIRNMQ_MAX_MESSAGE_SIZE=1MiB",
		"CAIRNMQ_MEMORY_LIMIT=256MiB",
		"CAIRNMQ_LOG_LEVEL=debug",
	))
	if strings.Contains(b.URL, ":5672/") {
		t.Fatalf("broker is at %s, the default port", b.URL)
	}
	b.Connect(t).WantSizeLimit(1 << 20)
	if files, err := os.ReadDir(b.DataDir); len(files) == 0 {
		t.Fatalf("data folder is empty (%v)", err)
	}
}

func TestFlagWinsOverItsVariable(t *testing.T) {
	b := harness.Unstarted(t, "--max-message-size", "2MiB")
	harness.Must(t, b.Launch(b.ServeArgs(), "CAIRNMQ_MAX_MESSAGE_SIZE=1MiB"))
	b.Connect(t).WantSizeLimit(2 << 20)
}

func TestSecondBrokerOnTheSameFolderIsRefused(t *testing.T) {
	b := harness.Private(t)
	c := b.Connect(t)
	queue := c.QueueOf("before")
	harness.WantFailure(t, b.ServeArgs(), b.DataDir, "in use by another")
	c.Send(queue, "after")
	c.WantQueue(queue, "before", "after")
}

func TestSIGTERMClosesClientsWith320AndExitsZero(t *testing.T) {
	b := harness.Private(t)
	c := b.Connect(t)
	c.MustConsume(c.QueueOf("unacked")).Want("unacked")
	b.Stop(t, syscall.SIGTERM)
	reply := harness.Receive(t, c.Closed)
	harness.WantReply(t, reply.Code, reply.Reason, 320, "...")
}

func TestLogsAreJSONAndHoldNoBodyOrPassword(t *testing.T) {
	const secret = "open-sesame-4711"
	b := harness.Private(t, "--log-level", "debug")
	// A subtest, so that its sockets and bystanders are done before the stop.
	t.Run("traffic", func(t *testing.T) {
		c := b.Connect(t)
		dead := c.Queue()
		queue := c.DyingQueue(dead, nil)
		c.Send(queue, secret)
		c.RejectNext(queue)
		c.WantQueue(dead, secret)
		c.WantRefused(c.Publish("", queue, false, false, amqp.Publishing{Expiration: "soon", Body: []byte(secret)}), 406, "...")

		w := c.Wire()
		w.Send(harness.BodyFrame(1, secret))
		w.WantConnectionClose(505, "...")
		for mechanism, response := range map[string][]byte{
			"PLAIN":    harness.PlainResponse("guest", secret),
			"AMQPLAIN": harness.AmqplainResponse("guest", secret),
		} {
			w := c.Dial()
			w.Authenticate(mechanism, response)
			w.WantConnectionClose(403, "...")
		}
	})

	for text := range strings.Lines(b.Stop(t, syscall.SIGTERM)) {
		var line harness.LogLine
		if err := json.Unmarshal([]byte(text), &line); err != nil || line.Level == "" || line.Message == "" {
			t.Errorf("log line %q is not JSON with a level and a message", text)
		}
		for _, form := range []string{secret, hex.EncodeToString([]byte(secret)), base64.StdEncoding.EncodeToString([]byte(secret))} {
			if strings.Contains(text, form) {
				t.Errorf("log line %q gives a secret away", text)
			}
		}
	}
}
