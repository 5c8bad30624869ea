package amqp

import (
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	client "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %T", value)
	}
	return value
}

// testServer is a server whose insides a test can reach: its limits, its alarm and its clock.
type testServer struct {
	*Server
	t       *testing.T
	address string
	clock   atomic.Int64
}

func serve(t *testing.T, adjust func(*Server)) *testServer {
	s := &testServer{t: t}
	b, err := broker.Open(broker.Options{
		Store: store.Options{Dir: "data", FS: vfs.NewMem(), PagingBudget: 8 << 20, MemTableSize: 4 << 20},
		Now:   func() time.Time { return time.Unix(1e9, s.clock.Load()) },
		Log:   zerolog.Nop(),
	})
	must(t, err)
	s.Server = NewServer(Options{
		Broker: b, MaxMessageSize: 1 << 20, Alarm: &alarm.Alarm{}, Log: zerolog.Nop(),
		Partials: &socket.Partials{Budget: 1 << 20, Share: &b.Shares().Partials}, Outboxes: socket.NewOutboxes(&b.Shares().Outboxes),
	})
	if adjust != nil {
		adjust(s.Server)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s.address = listener.Addr().String()
	go s.Serve(listener)
	t.Cleanup(func() {
		err := listener.Close()
		s.Stop()
		// Whatever a test did, the connections have left nothing charged. The queue has, for what they gave back.
		if session, err := b.Connect("guest", "/"); err == nil {
			_, _ = session.Topology.DeleteQueue("q", false, false) // not every test has one
		}
		for name, share := range map[string]*budget.Share{"outboxes": &b.Shares().Outboxes, "partials": &b.Shares().Partials, "deliveries": s.deliveries} {
			if share.Used() != 0 {
				t.Errorf("the share of %s still holds %d bytes", name, share.Used())
			}
		}
		must(t, errors.Join(err, b.Close()))
	})
	return s
}

// testClient has channel 1 open, and a queue q.
type testClient struct {
	*client.Channel
	conn   *client.Connection
	socket *pausable
	closed chan *client.Error
}

// pausable is a socket that a test can make stop reading.
type pausable struct {
	net.Conn
	resumed atomic.Pointer[chan struct{}]
}

func (p *pausable) Read(buf []byte) (int, error) {
	if resumed := p.resumed.Load(); resumed != nil {
		<-*resumed
	}
	return p.Conn.Read(buf)
}

func (s *testServer) connect() *testClient {
	socket, err := net.Dial("tcp", s.address)
	must(s.t, err)
	c := &testClient{socket: &pausable{Conn: socket}}
	c.conn, err = client.Open(c.socket, client.Config{SASL: []client.Authentication{&client.PlainAuth{Username: "guest", Password: "guest"}}, Vhost: "/"})
	must(s.t, err)
	s.t.Cleanup(func() { _ = socket.Close() })
	c.closed = c.conn.NotifyClose(make(chan *client.Error, 1))
	c.Channel, err = c.conn.Channel()
	must(s.t, err)
	_, err = c.QueueDeclare("q", false, false, false, false, nil)
	must(s.t, err)
	return c
}

// startMessage sends so many bytes of a message of 1 MiB.
func (c *testClient) startMessage(t *testing.T, bytes int) {
	frames := wire.Begin(nil, 1, wire.BasicPublish).Short(0).ShortString("").ShortString("q").Bits().End()
	frames = wire.AppendBody(wire.AppendContentHeader(frames, 1, "\x00\x00", 1<<20), 1, make([]byte, bytes), offeredFrameMax)
	_, err := c.socket.Write(frames)
	must(t, err)
}

func wantClose(t *testing.T, closed <-chan *client.Error, code int, text string) {
	t.Helper()
	if got := receive(t, closed); got == nil || got.Code != code || !strings.Contains(got.Reason, text) {
		t.Fatalf("closed with %v, want %d and %q", got, code, text)
	}
}

func TestAClientThatNeverLogsInIsDropped(t *testing.T) {
	s := serve(t, func(s *Server) { s.handshakeTimeout = 20 * time.Millisecond })
	socket, err := net.Dial("tcp", s.address)
	must(t, err)
	must(t, socket.SetDeadline(time.Now().Add(patience)))
	_, err = io.ReadAll(socket)
	must(t, errors.Join(err, socket.Close()))
}

func TestPastTheBudgetTheLargestHolderOfHalfReceivedMessagesIsClosed(t *testing.T) {
	s := serve(t, nil)
	largest, smaller := s.connect(), s.connect()
	largest.startMessage(t, 900<<10)
	smaller.startMessage(t, 200<<10)
	wantClose(t, largest.closed, client.ResourceError, "half-received")

	_, err := smaller.socket.Write(wire.AppendBody(nil, 1, make([]byte, 1<<20-200<<10), offeredFrameMax))
	must(t, err)
	if got, _, err := smaller.Get("q", true); err != nil || len(got.Body) != 1<<20 {
		t.Fatalf("the other message came back with %d bytes: %v", len(got.Body), err)
	}
}

func TestAMessageThatIsNeverFinishedEndsItsConnection(t *testing.T) {
	c := serve(t, func(s *Server) { s.partialTimeout = 20 * time.Millisecond }).connect()
	c.startMessage(t, 100)
	wantClose(t, c.closed, client.ResourceError, "still incomplete")
}

func TestAlarmBlocksPublishersWhileConsumersGoOn(t *testing.T) {
	s := serve(t, nil)
	publisher, consumer := s.connect(), s.connect()
	blocked := publisher.conn.NotifyBlocked(make(chan client.Blocking, 2))
	must(t, publisher.Publish("", "q", false, false, client.Publishing{Body: []byte("before")}))
	must(t, publisher.Qos(0, 0, false)) // a round trip

	s.Alarm.Set(alarm.Memory, true)
	must(t, publisher.Publish("", "q", false, false, client.Publishing{Body: []byte("held")}))
	if !receive(t, blocked).Active {
		t.Fatal("the publisher was not told that it is blocked")
	}
	if got, _, err := consumer.Get("q", true); err != nil || string(got.Body) != "before" || got.MessageCount != 0 {
		t.Fatalf("got %q with %d left: %v", got.Body, got.MessageCount, err)
	}

	s.Alarm.Set(alarm.Memory, false)
	deliveries, err := consumer.Consume("q", "", true, false, false, false, nil)
	must(t, err)
	if receive(t, blocked).Active || string(receive(t, deliveries).Body) != "held" {
		t.Fatal("the publisher did not go on")
	}
}

func TestAConsumerThatDoesNotReadIsSkipped(t *testing.T) {
	const count, size = 400, 100 << 10
	s := serve(t, nil)
	deaf, publisher := s.connect(), s.connect()
	deliveries, err := deaf.Consume("q", "", true, false, false, false, nil)
	must(t, err)
	resumed := make(chan struct{})
	deaf.socket.resumed.Store(&resumed)
	for range count {
		must(t, publisher.Publish("", "q", false, false, client.Publishing{Body: make([]byte, size)}))
	}
	state, err := publisher.QueueDeclarePassive("q", false, false, false, false, nil)
	close(resumed)
	if err != nil || state.Messages < count/2 {
		t.Fatalf("only %d messages stayed in the queue: %v", state.Messages, err)
	}
	for range count {
		receive(t, deliveries)
	}
}

func TestAClientThatNeverAcksGetsNoMoreThanItsAllowance(t *testing.T) {
	const allowance, published = 2*unackedAllowance + unackedStep - 1, 3 * unackedAllowance
	s := serve(t, func(s *Server) { s.deliveries.Limit = hoardingPart * 2 * unackedAllowance * unackedWeight })
	c := s.connect()
	closed := c.NotifyClose(make(chan *client.Error, 1))
	for range published {
		must(t, c.Publish("", "q", false, false, client.Publishing{}))
	}
	deliveries, err := c.Consume("q", "", false, false, false, false, nil)
	must(t, err)
	expect := func(count, left int) {
		t.Helper()
		for range count {
			receive(t, deliveries)
		}
		if q, err := c.QueueDeclarePassive("q", false, false, false, false, nil); err != nil || q.Messages != left {
			t.Fatalf("%d messages are left, want %d: %v", q.Messages, left, err)
		}
	}
	expect(allowance, published-allowance)
	must(t, c.Ack(10, true))
	expect(10, published-allowance-10)

	_, _, _ = c.Get("q", false)
	wantClose(t, closed, client.PreconditionFailed, "unacknowledged")
}

func TestHalfSentFramesCountAgainstABudget(t *testing.T) {
	s := serve(t, func(s *Server) { s.readBuffers.Budget = maxInputSize })
	closed := make(chan *client.Error, 2)
	for range 2 {
		c := s.connect()
		go func() { closed <- <-c.closed }()
		_, err := c.socket.Write(append(wire.AppendFrameStart(nil, wire.FrameBody, 1, 120<<10), make([]byte, 100<<10)...))
		must(t, err)
	}
	wantClose(t, closed, client.ResourceError, "half-received")
}
