package cairnmqtest_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/cairnmq/cairnmq/cairnmqtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type channel struct {
	*amqp.Channel
	t *testing.T
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, b *cairnmqtest.Broker) channel {
	conn, err := amqp.Dial(b.URL())
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	if port := conn.Properties["cairnmq_http_port"]; b.HTTPURL() != fmt.Sprint("http://127.0.0.1:", port) {
		t.Errorf("the handshake names port %v for %s", port, b.HTTPURL())
	}
	ch, err := conn.Channel()
	check(t, err)
	check(t, ch.Confirm(false))
	return channel{ch, t}
}

func (c channel) declare(name string, arguments amqp.Table) {
	_, err := c.QueueDeclare(name, true, false, false, false, arguments)
	check(c.t, err)
}

func (c channel) publish(queue string, mode uint8, delay time.Duration) {
	confirm, err := c.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{DeliveryMode: mode, Headers: amqp.Table{"x-deliver-in": delay.Milliseconds()}})
	check(c.t, err)
	if !confirm.Wait() {
		c.t.Fatal("nacked")
	}
}

func (c channel) expect(queue string, want int) {
	c.t.Helper()
	q, err := c.QueueDeclarePassive(queue, true, false, false, false, nil)
	check(c.t, err)
	if q.Messages != want {
		c.t.Fatalf("%s has %d messages, want %d", queue, q.Messages, want)
	}
}

func expiring(after time.Duration, into string) amqp.Table {
	return amqp.Table{"x-message-ttl": after.Milliseconds(), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": into}
}

func TestAdvanceByExactlyTheDelayReleasesIt(t *testing.T) {
	b := cairnmqtest.Start(t)
	ch := open(t, b)
	ch.declare("timeouts", nil)
	for i := range 100 {
		ch.publish("timeouts", amqp.Persistent, 30*time.Minute)
		b.Advance(29 * time.Minute)
		ch.expect("timeouts", i)
		b.Advance(time.Minute)
		ch.expect("timeouts", i+1)
	}
}

func TestOneDeadlineLeadsToTheNextWithinAnAdvance(t *testing.T) {
	b := cairnmqtest.Start(t)
	ch := open(t, b)
	ch.declare("first", expiring(10*time.Minute, "second"))
	ch.declare("second", expiring(15*time.Minute, "last"))
	ch.declare("last", nil)
	for i := range 100 {
		ch.publish("first", amqp.Persistent, 5*time.Minute)
		b.Advance(30 * time.Minute)
		ch.expect("last", i+1)
	}
}

func TestAdvanceCrossesYearsOfRepeatedWork(t *testing.T) {
	b := cairnmqtest.Start(t)
	ch := open(t, b)
	stranding := expiring(time.Second, "nowhere")
	stranding["x-dead-letter-strategy"] = "at-least-once"
	ch.declare("stranding", stranding)
	ch.publish("stranding", amqp.Persistent, 0)
	const years = 5 * 365 * 24 * time.Hour
	want := b.Now().Add(years)
	b.Advance(years)
	if b.Now().Before(want) || b.Now().After(want.Add(time.Hour)) {
		t.Errorf("it is %v, want %v", b.Now(), want)
	}
}

func (c channel) schedule(queue string, headers amqp.Table) {
	c.declare(queue, nil)
	headers["x-schedule-name"] = "job"
	confirm, err := c.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Headers: headers})
	check(c.t, err)
	if !confirm.Wait() {
		c.t.Fatal("nacked")
	}
}

func TestAdvanceMissesNoRunOfASeries(t *testing.T) {
	const day = 24 * time.Hour
	b := cairnmqtest.Start(t)
	ch := open(t, b)
	// From noon, no run is so near an end of the week that the real time of the test could move it across.
	b.Advance(b.Now().Truncate(day).Add(day + day/2).Sub(b.Now()))
	// A stranded letter has a deadline every few seconds, so Advance takes strides.
	stranding := expiring(time.Second, "nowhere")
	stranding["x-dead-letter-strategy"] = "at-least-once"
	ch.declare("stranding", stranding)
	ch.publish("stranding", amqp.Persistent, 0)
	policies := []string{"latest", "all", "skip"}
	for _, missed := range policies {
		ch.schedule(missed, amqp.Table{"x-schedule-cron": "30 2 * * *", "x-schedule-missed": missed})
	}
	ch.schedule("often", amqp.Table{"x-schedule-cron": "2/5 * * * *"})
	b.Advance(7 * day)
	for _, missed := range policies {
		ch.expect(missed, 7)
	}
	ch.expect("often", 7*24*12)
}

func TestRestartKeepsWhatIsDurable(t *testing.T) {
	b := cairnmqtest.Start(t)
	ch := open(t, b)
	ch.declare("orders", nil)
	ch.publish("orders", amqp.Persistent, 0)
	ch.publish("orders", amqp.Transient, 0)
	ch.publish("orders", amqp.Persistent, 2*time.Hour)
	b.Advance(time.Hour)
	b.Restart()

	ch = open(t, b)
	ch.expect("orders", 1)
	b.Advance(time.Hour)
	ch.expect("orders", 2)
	response, err := http.Get(b.HTTPURL() + "/readyz")
	check(t, err)
	check(t, response.Body.Close())
	if response.StatusCode != http.StatusOK {
		t.Errorf("/readyz answers %s", response.Status)
	}
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		cairnmqtest.Start(b)
	}
}
