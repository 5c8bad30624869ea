package amqp

import (
	"errors"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"weak"

	client "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/front"
)

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

var bulkyArguments = client.Table{"padding": strings.Repeat("x", 100<<10)}

func (c *testClient) publish(t *testing.T, queue string, count, size int) {
	t.Helper()
	for range count {
		must(t, c.Publish("", queue, false, false, client.Publishing{Body: make([]byte, size)}))
	}
	must(t, c.Qos(0, 0, false)) // a round trip
}

// stopReading lasts until the test ends.
func (c *testClient) stopReading(t *testing.T) {
	resumed := make(chan struct{})
	c.socket.resumed.Store(&resumed)
	t.Cleanup(func() {
		_ = c.socket.Close()
		close(resumed)
	})
}

func TestCancelledConsumersAreForgottenWhateverTheyWaitedFor(t *testing.T) {
	for reason, holdBack := range map[string]func(*testing.T, *testClient){
		"the channel's prefetch limit": func(t *testing.T, c *testClient) {
			c.publish(t, "q", 2, 0)
			must(t, c.Qos(1, 0, true))
		},
		"a full outbox": func(t *testing.T, c *testClient) {
			c.publish(t, "q", 20, 512<<10)
			c.stopReading(t)
		},
	} {
		t.Run(reason, func(t *testing.T) {
			s := serve(t, func(s *Server) { s.Partials.Budget = 8 << 20 })
			c := s.connect()
			served := s.Broker.Clients()[0].(*connection)
			holdBack(t, c)
			_, err := c.Consume("q", "first", false, false, false, true, nil)
			must(t, err)
			// While the socket fills, a consumer may get a delivery after all, which would rightly keep it until the ack.
			autoAck := reason == "a full outbox"
			// waiting starts a consumer, and returns it once it has been refused a delivery.
			waiting := func(tag string) (found weak.Pointer[consumer]) {
				_, err := c.Consume("q", tag, autoAck, false, false, true, nil)
				must(t, err)
				eventually(t, "the consumer waits", func() (waits bool) {
					served.out.locked(func() {
						started := served.channels[1].consumers[tag]
						found, waits = weak.Make(started), started != nil && started.waitingIn != nil
					})
					return waits
				})
				return found
			}
			wantFreed := func(what string, gone weak.Pointer[consumer]) {
				eventually(t, what+" is freed", func() bool {
					runtime.GC()
					return gone.Value() == nil
				})
			}
			cancelled := waiting("cancelled")
			must(t, c.Cancel("cancelled", true))
			wantFreed("a cancelled consumer", cancelled)

			closed := waiting("closed")
			go func() { _ = c.Close() }() // a client that does not read never gets the answer
			wantFreed("the consumer of a closed channel", closed)
		})
	}
}

func TestCancelledConsumersThatStillHaveDeliveriesAreChargedAndLimited(t *testing.T) {
	const limit = 1 << 20
	s := serve(t, func(s *Server) { s.deliveries.Limit = limit })
	c := s.connect()
	closed := c.NotifyClose(make(chan *client.Error, 1))
	c.publish(t, "q", 20, 0)
	must(t, c.Qos(1, 0, false))
	consumeOne := func() error {
		deliveries, err := c.Consume("q", "tag", false, false, false, false, bulkyArguments)
		if err != nil {
			return err
		}
		receive(t, deliveries)
		return c.Cancel("tag", false)
	}
	must(t, consumeOne())
	if used := s.deliveries.Used(); used < 100<<10 {
		t.Fatalf("the consumer is charged as %d bytes", used)
	}
	must(t, errors.Join(c.Ack(1, false), c.Qos(1, 0, false)))
	if used := s.deliveries.Used(); used != 0 {
		t.Fatalf("%d bytes are charged after its last ack", used)
	}
	for consumeOne() == nil {
		if used := s.deliveries.Used(); used > limit+101<<10 {
			t.Fatalf("%d bytes are charged", used)
		}
	}
	wantClose(t, closed, client.PreconditionFailed, "cancelled consumers")
}

func TestDeliveriesUnderAPrefetchLimitAreChargedButNotHeldBack(t *testing.T) {
	const count = unackedAllowance + 2*unackedStep
	s := serve(t, func(s *Server) { s.deliveries.Limit = 1 })
	c := s.connect()
	c.publish(t, "q", count, 0)
	must(t, c.Qos(count, 0, false))
	deliveries, err := c.Consume("q", "", false, false, false, false, nil)
	must(t, err)
	for range count {
		receive(t, deliveries)
	}
	if used := s.deliveries.Used(); used != count*unackedWeight {
		t.Errorf("%d deliveries are charged as %d bytes", count, used)
	}
}

func TestAQuickConsumerOfLargeMessagesGetsPastOneThatDoesNotRead(t *testing.T) {
	const size = 1 << 20
	var share *budget.Share
	logged := make(chan struct{})
	s := serve(t, func(s *Server) {
		s.Log = zerolog.New(watchedLog{"has not read its messages", sync.OnceFunc(func() { close(logged) })})
		share, s.Partials.Budget, s.Outboxes.StuckAfter = &s.Broker.Shares().Outboxes, 8<<20, time.Second
		share.Limit = size / 2
	})
	deaf, quick := s.connect(), s.connect()
	_, err := quick.QueueDeclare("other", false, false, false, false, nil)
	must(t, err)
	_, err = deaf.Consume("q", "", false, false, false, false, nil)
	must(t, err)
	deaf.stopReading(t)
	quick.publish(t, "q", 16, size)

	small, err := quick.Consume("other", "", true, false, false, false, nil)
	must(t, err)
	quick.publish(t, "other", 1, 10)
	receive(t, small)

	// It gets what the deaf one held too, which shows that that one was closed for it.
	large, err := quick.Consume("q", "", true, false, false, false, nil)
	must(t, err)
	for range 16 {
		receive(t, large)
		if used := share.Used(); used > 4*size {
			t.Fatalf("the outboxes hold %d bytes", used)
		}
	}
	receive(t, logged)
}

// watchedLog calls a function for each line that has a text.
type watchedLog struct {
	text string
	seen func()
}

func (l watchedLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), l.text) {
		l.seen()
	}
	return len(line), nil
}

func TestALogThatBlocksStopsNoConfirm(t *testing.T) {
	entered, freed := make(chan struct{}), make(chan struct{})
	s := serve(t, func(s *Server) {
		s.Log = zerolog.New(watchedLog{"channel closed", func() {
			close(entered)
			<-freed
		}})
	})
	defer close(freed)
	offender, bystander := s.connect(), s.connect()
	_, err := bystander.QueueDeclare("kept", true, false, false, false, nil)
	must(t, errors.Join(err, bystander.Confirm(false)))
	confirms := bystander.NotifyPublish(make(chan client.Confirmation, 1))
	must(t, offender.Publish("missing", "", false, false, client.Publishing{}))
	receive(t, entered)
	must(t, bystander.Publish("", "kept", false, false, client.Publishing{DeliveryMode: client.Persistent}))
	if !receive(t, confirms).Ack {
		t.Fatal("the message was refused")
	}
}

func TestTheTimeThatALoginTakesIsNotTheClients(t *testing.T) {
	conn, peer := net.Pipe()
	defer func() { _ = peer.Close() }()
	c := newConnection(serve(t, nil).Server, conn)
	deadline := time.Now().Add(time.Hour)
	c.in.endAt(deadline)
	// A refusal stands in for a long wait: it takes a quarter of a second on any machine.
	began := time.Now()
	if err := c.authenticate(t.Context(), Login{Mechanism: "PLAIN", Response: []byte("\x00guest\x00wrong")}); !errors.Is(err, front.ErrLoginRefused) {
		t.Fatal(err)
	}
	if moved := c.in.deadline.Sub(deadline); moved < 250*time.Millisecond || moved > time.Since(began) {
		t.Fatalf("the handshake's deadline has moved by %v", moved)
	}
}
