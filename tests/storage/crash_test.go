package storage

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

var (
	crashSeed   = flag.Uint64("crash-seed", 1, "seed for the crash test's choices")
	crashRounds = flag.Int("crash-rounds", 6, "how often the crash test kills the broker")
)

func TestKillLosesNoConfirmedMessage(t *testing.T) {
	c := harness.Private(t).Connect(t)
	t.Logf("-crash-seed=%d", *crashSeed)
	random := rand.New(rand.NewPCG(*crashSeed, 0))
	flows := []*flow{
		{name: "backlog"},
		{name: "worked", worked: true},
		{name: "expiring", args: harness.TTL(10)},
	}
	for _, f := range flows {
		f.dead = c.Queue()
		f.source = c.DyingQueue(f.dead, f.args)
		f.delivered = map[int]bool{}
	}

	for range *crashRounds {
		var running sync.WaitGroup
		for _, f := range flows {
			f.start(c, &running)
		}
		// Progress comes first, so that a slow machine is tested as hard as a fast one.
		for _, f := range flows {
			f.waitForConfirms(t, 100+random.Int64N(1000))
		}
		time.Sleep(time.Duration(random.Int64N(int64(30 * time.Millisecond))))
		c.Broker.Stop(t, syscall.SIGKILL)
		running.Wait()
		c.Broker.Start(t)
		c = c.NewConnection()
	}

	for _, f := range flows {
		f.audit(c)
	}
}

// flow is a stream of numbered messages into one queue, and the test's record
// of it. Numbers rise across restarts, and nothing is sent twice.
type flow struct {
	name         string
	args         amqp.Table
	worked       bool // whether a consumer settles the messages
	source, dead string

	progress  atomic.Int64 // confirms since the last start
	confirmed []bool       // by number; the publisher's while it runs
	delivered map[int]bool // the worker's while it runs
}

type fate int

const (
	fateHeld fate = iota
	fateAcked
	fateRejected
)

// fateOf depends on the number alone, so a redelivery is treated as before.
func fateOf(number int) fate {
	switch roll := rand.New(rand.NewPCG(*crashSeed, uint64(number))).IntN(10); {
	case roll < 1:
		return fateHeld
	case roll < 6:
		return fateAcked
	default:
		return fateRejected
	}
}

func crashBody(number int) []byte {
	if number%499 == 0 {
		return harness.Noise(number, 200<<10)
	}
	return harness.Noise(number, number%300)
}

// start sets off goroutines that run until the broker dies.
func (f *flow) start(c *harness.Client, running *sync.WaitGroup) {
	f.progress.Store(0)
	if f.worked {
		subscription := c.NewConnection().MustConsume(f.source)
		running.Go(func() { f.work(subscription.Deliveries) })
	}
	publisher := c.NewConnection()
	running.Go(func() { f.publish(publisher.Channel) })
}

func (f *flow) waitForConfirms(t *testing.T, want int64) {
	harness.Eventually(t, func() error {
		if got := f.progress.Load(); got < want {
			return fmt.Errorf("%s has %d of %d confirms", f.name, got, want)
		}
		return nil
	})
}

func (f *flow) publish(ch *amqp.Channel) {
	const window = 64
	var pending []*amqp.DeferredConfirmation
	oldest := len(f.confirmed)
	recordOldest := func() {
		if pending[0].Wait() {
			f.confirmed[oldest] = true
			f.progress.Add(1)
		}
		pending, oldest = pending[1:], oldest+1
	}
	for {
		number := len(f.confirmed)
		f.confirmed = append(f.confirmed, false)
		msg := amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: strconv.Itoa(number), Body: crashBody(number)}
		confirm, err := ch.PublishWithDeferredConfirm("", f.source, false, false, msg)
		if err != nil {
			break
		}
		pending = append(pending, confirm)
		if len(pending) == window {
			recordOldest()
		}
	}
	for len(pending) > 0 {
		recordOldest()
	}
}

func (f *flow) work(deliveries <-chan amqp.Delivery) {
	for d := range deliveries {
		number, err := strconv.Atoi(d.MessageId)
		if err != nil {
			continue // left unacked for the audit to find
		}
		f.delivered[number] = true
		// Settling fails once the broker is dead, and may be lost even if it succeeds.
		switch fateOf(number) {
		case fateAcked:
			_ = d.Ack(false)
		case fateRejected:
			_ = d.Reject(false)
		case fateHeld:
		}
	}
}

func (f *flow) audit(c *harness.Client) {
	t, expires := c.T, f.args != nil
	var inSource, inDead map[int]amqp.Delivery
	c.Send(f.source, "end")
	if expires {
		inDead = f.collect(c, f.dead) // the marker expires last
		c.WantQueue(f.source)
	} else {
		inSource = f.collect(c, f.source)
		c.Send(f.dead, "end")
		inDead = f.collect(c, f.dead)
	}
	t.Logf("%s: %d published, %d delivered, %d left, %d dead", f.name, len(f.confirmed), len(f.delivered), len(inSource), len(inDead))

	for number, confirmed := range f.confirmed {
		left, isLeft := inSource[number]
		letter, isDead := inDead[number]
		acked := f.delivered[number] && fateOf(number) == fateAcked
		rejected := f.delivered[number] && fateOf(number) == fateRejected
		switch {
		case isLeft && isDead:
			t.Fatalf("%s: message %d is in both queues", f.name, number)
		case confirmed && !acked && !isLeft && !isDead:
			t.Fatalf("%s: confirmed message %d is lost", f.name, number)
		case isLeft && f.delivered[number] && !left.Redelivered:
			t.Fatalf("%s: message %d came again without the redelivered flag", f.name, number)
		case isDead && expires:
			harness.WantDeaths(t, letter, harness.Death(f.source, "expired", 1, "", f.source))
		case isDead && rejected:
			harness.WantDeaths(t, letter, harness.Death(f.source, "rejected", 1, "", f.source))
		case isDead:
			t.Fatalf("%s: message %d was dead-lettered for no reason", f.name, number)
		}
	}
}

// collect reads a queue up to the end marker. Numbers must rise, which also
// rules out a message that is there twice.
func (f *flow) collect(c *harness.Client, queue string) map[int]amqp.Delivery {
	found, previous := map[int]amqp.Delivery{}, -1
	for subscription := c.ConsumeNoAck(queue); ; {
		d := harness.Receive(c.T, subscription.Deliveries)
		if d.MessageId == "" && string(d.Body) == "end" {
			return found
		}
		number, err := strconv.Atoi(d.MessageId)
		if err != nil || number >= len(f.confirmed) || !bytes.Equal(d.Body, crashBody(number)) {
			c.T.Fatalf("%s: message %q is not as it was published", f.name, d.MessageId)
		}
		if number <= previous {
			c.T.Fatalf("%s: message %d follows %d", f.name, number, previous)
		}
		found[number], previous = d, number
	}
}
