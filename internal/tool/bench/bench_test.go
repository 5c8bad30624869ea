package bench

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/server"
)

// startBroker returns the two ways to a broker in this process.
func startBroker(t *testing.T) (amqp, mqtt Broker) {
	t.Helper()
	s, err := server.Start(server.Config{
		DataDir: t.TempDir(), AMQP: "127.0.0.1:0", MQTT: "127.0.0.1:0",
		MemoryLimit: 1 << 30, MaxMessageSize: 1 << 20, Log: zerolog.Nop(),
	})
	must(t, err)
	t.Cleanup(func() { must(t, s.Stop()) })
	amqp, err = ParseURL("amqp://" + s.Address("amqp"))
	must(t, err)
	mqtt, err = ParseURL("mqtt://" + s.Address("mqtt"))
	must(t, err)
	return amqp, mqtt
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnMQTTURLChoosesTheMQTTScenarios(t *testing.T) {
	_, mqtt := startBroker(t)
	suite := Suite{Options: Options{Duration: 10 * time.Millisecond, Scale: 5}, Target: Target{mqtt, "classic"}, Runs: 1, JSON: true}
	var out strings.Builder
	must(t, suite.Run(t.Context(), &out, NoProgress()))
	lines := json.NewDecoder(strings.NewReader(out.String()))
	for _, want := range []string{"session", "broadcast"} {
		var got report
		must(t, lines.Decode(&got))
		if got.Name != want || got.Rate <= 0 || got.Latency.Max <= 0 || got.Lost != 0 || got.QueueType != "" {
			t.Errorf("want a result of %s in %s", want, &out)
		}
	}
	if lines.More() {
		t.Errorf("more ran: %s", &out)
	}
}

func TestAnMQTTPeerHasOneColumn(t *testing.T) {
	_, mqtt := startBroker(t)
	suite := Suite{Options: Options{Duration: time.Millisecond, Window: 1}, Scenarios: []string{"session"}, Target: Target{Broker: mqtt}, Peer: &mqtt, Runs: 1}
	var out strings.Builder
	must(t, suite.Run(t.Context(), &out, NoProgress()))
	if !regexp.MustCompile(`(?s)Peer \| +This broker.*session( +\| +[\d,]+/s){2} \| +\d`).MatchString(out.String()) {
		t.Errorf("got %s", &out)
	}
}

func TestAScenarioOfTheOtherProtocolIsRefused(t *testing.T) {
	for name, want := range map[string]string{"session": "needs an mqtt:// URL", "durable": "needs an amqp:// URL"} {
		_, err := findScenario(name, Broker{mqtt: name == "durable"})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func TestABystanderSendsUntilItIsStopped(t *testing.T) {
	amqp, _ := startBroker(t)
	for _, delay := range []time.Duration{0, 10 * time.Millisecond} {
		stop := make(chan struct{})
		result, err := Bystander{Delay: delay, Started: func() { close(stop) }, Stop: stop}.Measure(t.Context(), amqp, NoProgress())
		must(t, err)
		if result.Messages == 0 || result.ConfirmLatency.Max <= 0 {
			t.Errorf("with a delay of %v: got %+v", delay, result)
		}
	}
}

func TestAClientWaitsForEveryAnswer(t *testing.T) {
	amqp, _ := startBroker(t)
	c, err := amqp.Dial(t.Context())
	must(t, err)
	defer c.Close()
	c.Confirm()
	c.DeclareQueue("short", field("x-max-length", message.Int(2)), field("x-overflow", message.String("reject-publish")))
	for range 5 {
		c.Publish(Message{Key: "short", Body: make([]byte, 200<<10)})
	}
	ready, err := c.Ready("short")
	must(t, err)
	if ready != 2 || c.Nacked() != 3 {
		t.Errorf("%d are ready and %d were nacked, want 2 and 3", ready, c.Nacked())
	}

	c.Consume("short", "reader", AutoAck)
	for want := range uint64(2) {
		if tag, err := c.Receive(); err != nil || tag != want+1 {
			t.Errorf("got delivery %d, %v, want %d", tag, err, want+1)
		}
	}

	c.Purge("missing")
	err = c.Wait()
	if refusal, ok := errors.AsType[*Refusal](err); !ok || refusal.Code != 404 {
		t.Errorf("got %v, want a refusal with 404", err)
	}
}
