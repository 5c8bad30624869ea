package harness

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Wire is a bare socket to the broker, for what a client library would refuse
// to send or would hide on arrival.
type Wire struct {
	T      *testing.T
	URI    amqp.URI
	Socket net.Conn
	In     *bufio.Reader
}

// Tuning has the arguments of connection.tune and tune-ok.
type Tuning struct{ ChannelMax, FrameMax, Heartbeat int }

var UsualTuning = Tuning{ChannelMax: 2047, FrameMax: 131072}

// Dial opens a socket and sends nothing. Whatever the test then does on it, c
// is a bystander that must still work when the test ends.
func (c *Client) Dial() *Wire {
	c.T.Helper()
	uri, err := amqp.ParseURI(c.Broker.URL)
	c.Must(err)
	socket, err := net.DialTimeout("tcp", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)), Patience)
	c.Must(err)
	c.Must(socket.SetDeadline(time.Now().Add(Patience)))
	queue := c.Queue()
	bystander := c.ConsumeNoAck(queue)
	c.T.Cleanup(func() {
		_ = socket.Close() // some tests have closed it already
		c.Send(queue, "unharmed")
		bystander.Want("unharmed")
	})
	return &Wire{c.T, uri, socket, bufio.NewReader(socket)}
}

// Wire returns a logged-in socket with channel 1 open.
func (c *Client) Wire() *Wire {
	c.T.Helper()
	return c.TunedWire(UsualTuning)
}

func (c *Client) TunedWire(tune Tuning) *Wire {
	c.T.Helper()
	w := c.Dial()
	w.Login()
	w.Open(tune, w.URI.Vhost)
	w.Want(0, ConnectionOpenOk)
	w.OpenChannel(1)
	return w
}

// Greet returns the arguments of connection.start.
func (w *Wire) Greet() *Cursor {
	w.T.Helper()
	w.Send([]byte(ProtocolHeader))
	return w.Want(0, connectionStart)
}

func (w *Wire) Authenticate(mechanism string, response []byte) {
	w.T.Helper()
	w.Greet()
	capabilities := Long(Field("authentication_failure_close", 't', true), Field("consumer_cancel_notify", 't', true))
	w.Send(connectionStartOk.On(0, Long(Field("capabilities", 'F', capabilities)), mechanism, Long(response), "en_US"))
}

func PlainResponse(user, password string) []byte {
	return []byte("\x00" + user + "\x00" + password)
}

func AmqplainResponse(user, password string) []byte {
	return slices.Concat(Field("LOGIN", 'S', Long([]byte(user))), Field("PASSWORD", 'S', Long([]byte(password))))
}

// Login returns what connection.tune offers.
func (w *Wire) Login() Tuning {
	w.T.Helper()
	w.Authenticate("PLAIN", PlainResponse(w.URI.Username, w.URI.Password))
	offer := w.Want(0, ConnectionTune)
	return Tuning{offer.Number(2), offer.Number(4), offer.Number(2)}
}

func (w *Wire) Open(tune Tuning, vhost string) {
	w.T.Helper()
	w.Send(
		connectionTuneOk.On(0, tune.ChannelMax, uint32(tune.FrameMax), tune.Heartbeat),
		ConnectionOpen.On(0, vhost, "", Bits()),
	)
}

func (w *Wire) OpenChannel(channel int) {
	w.T.Helper()
	w.Send(ChannelOpen.On(channel, ""))
	w.Want(channel, channelOpenOk)
}

// Sync is a round trip: the broker has read all that went before on the
// channel, and had nothing else to say.
func (w *Wire) Sync(channel int) {
	w.T.Helper()
	w.Send(BasicQos.On(channel, uint32(0), 0, Bits()))
	w.Want(channel, BasicQosOk)
}

func (w *Wire) Send(frames ...[]byte) {
	w.T.Helper()
	Must(w.T, ErrOf(w.Socket.Write(slices.Concat(frames...))))
}

type inbound struct {
	kind, channel int
	*Cursor
}

func (f inbound) String() string {
	return fmt.Sprintf("type %d on channel %d: %.200q", f.kind, f.channel, f.Rest)
}

func (w *Wire) read() (inbound, error) {
	head := &Cursor{w.T, make([]byte, 7)}
	if _, err := io.ReadFull(w.In, head.Rest); err != nil {
		return inbound{}, err
	}
	kind, channel, size := head.Number(1), head.Number(2), head.Number(4)
	if size > UsualTuning.FrameMax {
		return inbound{}, fmt.Errorf("a frame of %d bytes", size)
	}
	payload := make([]byte, size+1)
	if _, err := io.ReadFull(w.In, payload); err != nil {
		return inbound{}, err
	}
	if payload[size] != frameEnd {
		return inbound{}, fmt.Errorf("a frame that ends in %#x", payload[size])
	}
	return inbound{kind, channel, &Cursor{w.T, payload[:size]}}, nil
}

// WantFrame passes over heartbeats, unless it is asked for one.
func (w *Wire) WantFrame(kind, channel int) *Cursor {
	w.T.Helper()
	for {
		f, err := w.read()
		Must(w.T, err)
		if f.kind == kind && f.channel == channel {
			return f.Cursor
		}
		if f.kind != FrameHeartbeat {
			w.T.Fatalf("got frame %v, want type %d on channel %d", f, kind, channel)
		}
	}
}

// Want returns the arguments of the next frame, which must be this method.
func (w *Wire) Want(channel int, m Method) *Cursor {
	w.T.Helper()
	args := w.WantFrame(FrameMethod, channel)
	if got := args.method(); got != m {
		w.T.Fatalf("got method %v %q, want %v", got, args.Rest, m)
	}
	return args
}

// Content is a message as its frames brought it.
type Content struct {
	Properties []byte // with their flags
	Parts      [][]byte
}

func (c Content) Body() string { return string(bytes.Join(c.Parts, nil)) }

func (w *Wire) WantContent(channel int) Content {
	w.T.Helper()
	header := w.WantFrame(FrameHeader, channel)
	Equal(w.T, "class and weight", header.Take(4), Pack(ClassBasic, 0))
	missing := header.Number(8)
	got := Content{Properties: header.Rest}
	for missing > 0 {
		part := w.WantFrame(FrameBody, channel).Rest
		got.Parts = append(got.Parts, part)
		missing -= len(part)
	}
	return got
}

// Get takes a message with no-ack on channel 1.
func (w *Wire) Get(queue string) Content {
	w.T.Helper()
	w.Send(BasicGet.On(1, 0, queue, Bits(1)))
	w.Want(1, BasicGetOk)
	return w.WantContent(1)
}

// WantChannelClose returns the method that the close blames, and leaves the
// close unanswered.
func (w *Wire) WantChannelClose(channel, code int, detail string) Method {
	w.T.Helper()
	args := w.Want(channel, ChannelClose)
	WantReply(w.T, args.Number(2), args.ShortString(), code, detail)
	return args.method()
}

// WantConnectionClose returns the method that the close blames, once the broker
// has hung up.
func (w *Wire) WantConnectionClose(code int, detail string) Method {
	w.T.Helper()
	args := w.Want(0, ConnectionClose)
	WantReply(w.T, args.Number(2), args.ShortString(), code, detail)
	w.answerClose()
	w.WantHangUp()
	return args.method()
}

func (w *Wire) answerClose() {
	_, _ = w.Socket.Write(ConnectionCloseOk.On(0)) // the broker need not wait for it
}

// WantHangUp allows nothing but heartbeats before the socket closes.
func (w *Wire) WantHangUp() {
	w.T.Helper()
	w.readToEnd(false)
}

// WantEnd also allows a connection.close, whatever its code.
func (w *Wire) WantEnd() {
	w.T.Helper()
	w.readToEnd(true)
}

func (w *Wire) readToEnd(allowClose bool) {
	w.T.Helper()
	closeIDs := Pack(ConnectionClose.Class, ConnectionClose.ID)
	for {
		f, err := w.read()
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
			return
		case err != nil:
			w.T.Fatalf("want a hang-up: %v", err)
		case allowClose && f.kind == FrameMethod && bytes.HasPrefix(f.Rest, closeIDs):
			w.answerClose()
		case f.kind != FrameHeartbeat:
			w.T.Fatalf("got frame %v, want a hang-up", f)
		}
	}
}

func (w *Wire) Handshake() {
	w.T.Helper()
	w.Login()
	w.Open(UsualTuning, w.URI.Vhost)
	w.Want(0, ConnectionOpenOk)
	w.OpenChannel(1)
}

// WriteOn sends more than the sockets' buffers take, so it succeeds only if the broker still reads.
func (w *Wire) WriteOn() {
	w.T.Helper()
	messages := bytes.Repeat(MessageFrames(1, "nowhere", strings.Repeat("x", 4000)), 256)
	for range 12 {
		w.Send(messages)
	}
}

// WantOrderlyEnd writes on, hangs up, and wants the end of the stream and no reset.
func (w *Wire) WantOrderlyEnd() {
	w.T.Helper()
	w.WriteOn()
	Must(w.T, w.Socket.(interface{ CloseWrite() error }).CloseWrite())
	Must(w.T, ErrOf(io.Copy(io.Discard, w.In)))
}

func (w *Wire) SelectConfirms() {
	w.T.Helper()
	w.Send(ConfirmSelect.On(1, Bits()))
	w.Want(1, confirmSelectOk)
}

func (w *Wire) WantConfirm(number int) {
	w.T.Helper()
	Equal(w.T, "confirm number", w.Want(1, basicAck).Number(8), number)
}
