package tests

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	protocolHeader = "AMQP\x00\x00\x09\x01"

	frameMethod    = 1
	frameHeader    = 2
	frameBody      = 3
	frameHeartbeat = 8
	frameEnd       = 0xCE

	classBasic  = 60
	flagHeaders = 1 << 13
)

type method struct{ class, id int }

var (
	connectionStart          = method{10, 10}
	connectionStartOk        = method{10, 11}
	connectionTune           = method{10, 30}
	connectionTuneOk         = method{10, 31}
	connectionOpen           = method{10, 40}
	connectionOpenOk         = method{10, 41}
	connectionClose          = method{10, 50}
	connectionCloseOk        = method{10, 51}
	connectionUpdateSecret   = method{10, 70}
	connectionUpdateSecretOk = method{10, 71}
	channelOpen              = method{20, 10}
	channelOpenOk            = method{20, 11}
	channelFlow              = method{20, 20}
	channelFlowOk            = method{20, 21}
	channelClose             = method{20, 40}
	channelCloseOk           = method{20, 41}
	accessRequest            = method{30, 10}
	accessRequestOk          = method{30, 11}
	exchangeDeclare          = method{40, 10}
	exchangeDelete           = method{40, 20}
	exchangeBind             = method{40, 30}
	exchangeUnbind           = method{40, 40}
	queueDeclare             = method{50, 10}
	queueDeclareOk           = method{50, 11}
	queueBind                = method{50, 20}
	queuePurge               = method{50, 30}
	queueDelete              = method{50, 40}
	queueDeleteOk            = method{50, 41}
	basicQos                 = method{60, 10}
	basicQosOk               = method{60, 11}
	basicConsume             = method{60, 20}
	basicConsumeOk           = method{60, 21}
	basicCancel              = method{60, 30}
	basicPublish             = method{60, 40}
	basicReturn              = method{60, 50}
	basicDeliver             = method{60, 60}
	basicGet                 = method{60, 70}
	basicGetOk               = method{60, 71}
	basicAck                 = method{60, 80}
	basicRecoverAsync        = method{60, 100}
	basicRecover             = method{60, 110}
	confirmSelect            = method{85, 10}
	confirmSelectOk          = method{85, 11}
)

// pack encodes by Go type: an int is 16 bits, a string is a short string, a
// []byte goes as it is, and sized numbers keep their size.
func pack(values ...any) (out []byte) {
	for _, value := range values {
		switch v := value.(type) {
		case int:
			out = binary.BigEndian.AppendUint16(out, uint16(v))
		case string:
			out = append(append(out, byte(len(v))), v...)
		default:
			var err error
			if out, err = binary.Append(out, binary.BigEndian, v); err != nil {
				panic(err)
			}
		}
	}
	return out
}

// long puts a 32-bit length first, as long strings, tables and arrays have.
func long(parts ...[]byte) []byte {
	content := slices.Concat(parts...)
	return pack(uint32(len(content)), content)
}

func field(name string, tag byte, value ...any) []byte {
	return pack(name, tag, pack(value...))
}

// bits packs a method's flags, the first into the lowest bit.
func bits(flags ...byte) (octet byte) {
	for i, flag := range flags {
		octet |= flag << i
	}
	return octet
}

func frame(kind byte, channel int, payload []byte) []byte {
	return pack(kind, channel, long(payload), byte(frameEnd))
}

func (m method) on(channel int, args ...any) []byte {
	return frame(frameMethod, channel, pack(m.class, m.id, pack(args...)))
}

func publishFrame(channel int, queue string) []byte {
	return basicPublish.on(channel, 0, "", queue, bits())
}

// headerFrame takes the property flags and then the properties, or nothing.
func headerFrame(channel, bodySize int, properties ...any) []byte {
	if len(properties) == 0 {
		properties = []any{0}
	}
	return frame(frameHeader, channel, pack(classBasic, 0, uint64(bodySize), pack(properties...)))
}

func bodyFrame(channel int, body string) []byte {
	return frame(frameBody, channel, []byte(body))
}

func messageFrames(channel int, queue, body string) []byte {
	return slices.Concat(publishFrame(channel, queue), headerFrame(channel, len(body)), bodyFrame(channel, body))
}

// cursor reads a payload from the front.
type cursor struct {
	t    *testing.T
	rest []byte
}

func (c *cursor) take(n int) []byte {
	c.t.Helper()
	if n > len(c.rest) {
		c.t.Fatalf("payload has %d bytes left, want %d", len(c.rest), n)
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) number(size int) (n int) {
	for _, b := range c.take(size) {
		n = n<<8 | int(b)
	}
	return n
}

func (c *cursor) shortString() string { return string(c.take(c.number(1))) }
func (c *cursor) longString() string  { return string(c.take(c.number(4))) }
func (c *cursor) method() method      { return method{c.number(2), c.number(2)} }

// wire is a bare socket to the broker, for what a client library would refuse
// to send or would hide on arrival.
type wire struct {
	t      *testing.T
	uri    amqp.URI
	socket net.Conn
	in     *bufio.Reader
}

type tuning struct{ channelMax, frameMax, heartbeat int }

var usualTuning = tuning{channelMax: 2047, frameMax: 131072}

// dial opens a socket and sends nothing. Whatever the test then does on it, c
// is a bystander that must still work when the test ends.
func (c *client) dial() *wire {
	c.t.Helper()
	uri, err := amqp.ParseURI(c.broker.url)
	c.must(err)
	socket, err := net.DialTimeout("tcp", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)), patience)
	c.must(err)
	c.must(socket.SetDeadline(time.Now().Add(patience)))
	queue := c.queue()
	bystander := c.consumeNoAck(queue)
	c.t.Cleanup(func() {
		_ = socket.Close() // some tests have closed it already
		c.send(queue, "unharmed")
		bystander.want("unharmed")
	})
	return &wire{c.t, uri, socket, bufio.NewReader(socket)}
}

// wire returns a logged-in socket with channel 1 open.
func (c *client) wire() *wire {
	c.t.Helper()
	return c.tunedWire(usualTuning)
}

func (c *client) tunedWire(tune tuning) *wire {
	c.t.Helper()
	w := c.dial()
	w.login()
	w.open(tune, w.uri.Vhost)
	w.want(0, connectionOpenOk)
	w.openChannel(1)
	return w
}

// greet returns the arguments of connection.start.
func (w *wire) greet() *cursor {
	w.t.Helper()
	w.send([]byte(protocolHeader))
	return w.want(0, connectionStart)
}

func (w *wire) authenticate(mechanism string, response []byte) {
	w.t.Helper()
	w.greet()
	capabilities := long(field("authentication_failure_close", 't', true), field("consumer_cancel_notify", 't', true))
	w.send(connectionStartOk.on(0, long(field("capabilities", 'F', capabilities)), mechanism, long(response), "en_US"))
}

func plainResponse(user, password string) []byte {
	return []byte("\x00" + user + "\x00" + password)
}

func amqplainResponse(user, password string) []byte {
	return slices.Concat(field("LOGIN", 'S', long([]byte(user))), field("PASSWORD", 'S', long([]byte(password))))
}

// login returns what connection.tune offers.
func (w *wire) login() tuning {
	w.t.Helper()
	w.authenticate("PLAIN", plainResponse(w.uri.Username, w.uri.Password))
	offer := w.want(0, connectionTune)
	return tuning{offer.number(2), offer.number(4), offer.number(2)}
}

func (w *wire) open(tune tuning, vhost string) {
	w.t.Helper()
	w.send(
		connectionTuneOk.on(0, tune.channelMax, uint32(tune.frameMax), tune.heartbeat),
		connectionOpen.on(0, vhost, "", bits()),
	)
}

func (w *wire) openChannel(channel int) {
	w.t.Helper()
	w.send(channelOpen.on(channel, ""))
	w.want(channel, channelOpenOk)
}

// sync is a round trip: the broker has read all that went before on the
// channel, and had nothing else to say.
func (w *wire) sync(channel int) {
	w.t.Helper()
	w.send(basicQos.on(channel, uint32(0), 0, bits()))
	w.want(channel, basicQosOk)
}

func (w *wire) send(frames ...[]byte) {
	w.t.Helper()
	must(w.t, errOf(w.socket.Write(slices.Concat(frames...))))
}

type inbound struct {
	kind, channel int
	*cursor
}

func (f inbound) String() string {
	return fmt.Sprintf("type %d on channel %d: %.200q", f.kind, f.channel, f.rest)
}

func (w *wire) read() (inbound, error) {
	head := &cursor{w.t, make([]byte, 7)}
	if _, err := io.ReadFull(w.in, head.rest); err != nil {
		return inbound{}, err
	}
	kind, channel, size := head.number(1), head.number(2), head.number(4)
	if size > usualTuning.frameMax {
		return inbound{}, fmt.Errorf("a frame of %d bytes", size)
	}
	payload := make([]byte, size+1)
	if _, err := io.ReadFull(w.in, payload); err != nil {
		return inbound{}, err
	}
	if payload[size] != frameEnd {
		return inbound{}, fmt.Errorf("a frame that ends in %#x", payload[size])
	}
	return inbound{kind, channel, &cursor{w.t, payload[:size]}}, nil
}

// wantFrame passes over heartbeats, unless it is asked for one.
func (w *wire) wantFrame(kind, channel int) *cursor {
	w.t.Helper()
	for {
		f, err := w.read()
		must(w.t, err)
		if f.kind == kind && f.channel == channel {
			return f.cursor
		}
		if f.kind != frameHeartbeat {
			w.t.Fatalf("got frame %v, want type %d on channel %d", f, kind, channel)
		}
	}
}

// want returns the arguments of the next frame, which must be this method.
func (w *wire) want(channel int, m method) *cursor {
	w.t.Helper()
	args := w.wantFrame(frameMethod, channel)
	if got := args.method(); got != m {
		w.t.Fatalf("got method %v %q, want %v", got, args.rest, m)
	}
	return args
}

type content struct {
	properties []byte // with their flags
	parts      [][]byte
}

func (c content) body() string { return string(bytes.Join(c.parts, nil)) }

func (w *wire) wantContent(channel int) content {
	w.t.Helper()
	header := w.wantFrame(frameHeader, channel)
	equal(w.t, "class and weight", header.take(4), pack(classBasic, 0))
	missing := header.number(8)
	got := content{properties: header.rest}
	for missing > 0 {
		part := w.wantFrame(frameBody, channel).rest
		got.parts = append(got.parts, part)
		missing -= len(part)
	}
	return got
}

// get takes a message with no-ack on channel 1.
func (w *wire) get(queue string) content {
	w.t.Helper()
	w.send(basicGet.on(1, 0, queue, bits(1)))
	w.want(1, basicGetOk)
	return w.wantContent(1)
}

// wantChannelClose returns the method that the close blames, and leaves the
// close unanswered.
func (w *wire) wantChannelClose(channel, code int, detail string) method {
	w.t.Helper()
	args := w.want(channel, channelClose)
	wantReply(w.t, args.number(2), args.shortString(), code, detail)
	return args.method()
}

// wantConnectionClose returns the method that the close blames, once the broker
// has hung up.
func (w *wire) wantConnectionClose(code int, detail string) method {
	w.t.Helper()
	args := w.want(0, connectionClose)
	wantReply(w.t, args.number(2), args.shortString(), code, detail)
	w.answerClose()
	w.wantHangUp()
	return args.method()
}

func (w *wire) answerClose() {
	_, _ = w.socket.Write(connectionCloseOk.on(0)) // the broker need not wait for it
}

// wantHangUp allows nothing but heartbeats before the socket closes.
func (w *wire) wantHangUp() {
	w.t.Helper()
	w.readToEnd(false)
}

// wantEnd also allows a connection.close, whatever its code.
func (w *wire) wantEnd() {
	w.t.Helper()
	w.readToEnd(true)
}

func (w *wire) readToEnd(allowClose bool) {
	w.t.Helper()
	closeIDs := pack(connectionClose.class, connectionClose.id)
	for {
		f, err := w.read()
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
			return
		case err != nil:
			w.t.Fatalf("want a hang-up: %v", err)
		case allowClose && f.kind == frameMethod && bytes.HasPrefix(f.rest, closeIDs):
			w.answerClose()
		case f.kind != frameHeartbeat:
			w.t.Fatalf("got frame %v, want a hang-up", f)
		}
	}
}
