package shovel

// A link is a client of another broker. It is built on the broker's own codec, and not on a client library,
// because a shovel must pass on properties byte for byte, and bound its memory by bytes and not by messages.
//
// It has one channel. Its owner sets that up by calls, and then starts a goroutine that does all further reading.

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

const (
	// setupTimeout is for all up to the first message, and closeTimeout for a peer's answer to a close.
	setupTimeout, closeTimeout = 15 * time.Second, 2 * time.Second

	theChannel = 1
	frameMax   = 128 << 10
	// RabbitMQ sends a message's properties in one frame, even if that is larger than agreed.
	maxPayload   = 1 << 20
	socketBuffer = 32 << 10

	replySuccess, replyNotFound = 200, 404
)

var errClosed = errors.New("the connection is closed")

// peerClose is a peer's reason for closing the channel or the connection.
type peerClose struct {
	code uint16
	text string
}

func (c peerClose) Error() string { return c.text }

type link struct {
	conn net.Conn
	// alive ends with the first failure, which closes the socket.
	alive   context.Context
	fail    context.CancelCauseFunc
	running sync.WaitGroup

	frameMax  int
	heartbeat time.Duration
	// onBlocked, unless nil, is told when the peer stops and resumes taking messages.
	onBlocked func(blocked bool)

	// These belong to whoever reads.
	in        *bufio.Reader
	arguments wire.Decoder
	isSetUp   bool

	writing sync.Mutex
}

// dial returns a link whose channel has been set up by a function.
func (r *runner) dial(ctx context.Context, at address, setUp func(*link) error) (_ *link, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, setupTimeout, fmt.Errorf("%s does not answer", cmp.Or(at.host, "the shard of vhost '"+at.vhost+"'")))
	defer cancel()
	conn, err := r.dialSocket(ctx, at)
	if err == nil && r.Admit != nil {
		conn, err = r.Admit(conn)
	}
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn, heartbeat: at.heartbeat()}
	l.alive, l.fail = context.WithCancelCause(context.Background())
	context.AfterFunc(l.alive, func() { _ = conn.Close() })
	defer context.AfterFunc(ctx, func() { l.fail(context.Cause(ctx)) })()
	err = l.open(at, r.consumerTag())
	if err == nil {
		err = setUp(l)
	}
	if err != nil {
		l.fail(err)
		return nil, context.Cause(l.alive)
	}
	return l, nil
}

func (r *runner) dialSocket(ctx context.Context, at address) (net.Conn, error) {
	if !at.isLocal() {
		return (&net.Dialer{}).DialContext(ctx, "tcp", at.host)
	}
	if r.config.verbatim {
		return nil, errors.New("dest-verbatim needs the shovel to be in the shard of its target")
	}
	return r.Dial(at.vhost, r.stored.Creator)
}

func (l *link) open(at address, name string) error {
	if at.scheme == "amqps" && !at.isLocal() {
		config, err := at.tlsConfig()
		if err != nil {
			return err
		}
		l.conn = tls.Client(l.conn, config)
	}
	l.in = bufio.NewReaderSize(l, socketBuffer)
	if err := l.call([]byte(wire.ProtocolHeader), wire.ConnectionStart); err != nil {
		return fmt.Errorf("%s does not greet in AMQP 0-9-1: %w", at.host, err)
	}
	if err := l.call(startOk(at, name), wire.ConnectionTune); err != nil {
		return err
	}
	l.arguments.Short()
	l.frameMax = frameMax
	if offered := int(l.arguments.Long()); offered > wire.FrameOverhead {
		l.frameMax = min(offered, frameMax)
	}
	request := wire.Begin(nil, 0, wire.ConnectionTuneOk).Short(theChannel).Long(uint32(l.frameMax)).Short(uint16(l.heartbeat.Seconds())).End()
	request = wire.Begin(request, 0, wire.ConnectionOpen).ShortString(at.vhost).ShortString("").Bits().End()
	if err := l.call(request, wire.ConnectionOpenOk); err != nil {
		return err
	}
	return l.openChannel()
}

func startOk(at address, name string) []byte {
	var capabilities []message.Field
	for _, capability := range []string{"authentication_failure_close", "basic.nack", "connection.blocked", "consumer_cancel_notify", "publisher_confirms"} {
		capabilities = append(capabilities, message.Field{Name: capability, Value: message.Bool(true)})
	}
	properties := message.NewTable(text("product", "CairnMQ"), text("connection_name", name),
		message.Field{Name: "capabilities", Value: message.Nested(message.NewTable(capabilities...))})
	mechanism, response := "PLAIN", "\x00"+at.user+"\x00"+at.password
	// Another shard has been told who the creator is, by the link between the nodes.
	if at.isLocal() || at.scheme == "amqps" && strings.EqualFold(at.options.Get("auth_mechanism"), "external") {
		mechanism, response = "EXTERNAL", ""
	}
	return wire.Begin(nil, 0, wire.ConnectionStartOk).Table(properties).ShortString(mechanism).LongString(response).ShortString("en_US").End()
}

func onChannel(method wire.Method) wire.Encoder { return wire.Begin(nil, theChannel, method) }

func (l *link) openChannel() error {
	return l.call(onChannel(wire.ChannelOpen).ShortString("").End(), wire.ChannelOpenOk)
}

// write ends the link if it fails. It has no deadline: a peer that blocks publishers may not read for hours.
func (l *link) write(frames []byte) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if _, err := l.conn.Write(frames); err != nil {
		// The reader may be about to find the peer's reason, which says more.
		_ = sleep(l.alive, 100*time.Millisecond)
		l.fail(withoutPorts(err))
	}
}

// withoutPorts drops what differs from one connection to the next, so that a failure which repeats reads the same.
func withoutPorts(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the other broker has hung up")
	}
	return err
}

// call is for the set-up. It leaves the answer's arguments in the link's decoder.
func (l *link) call(request []byte, answer wire.Method) error {
	l.write(request)
	method, err := l.nextMethod()
	if err == nil && method != answer {
		return fmt.Errorf("expected %v, and got %v", answer, method)
	}
	return err
}

// Read is for the link's buffer. It fails when the peer has missed its heartbeats.
func (l *link) Read(p []byte) (int, error) {
	if l.isSetUp && l.heartbeat > 0 {
		_ = l.conn.SetReadDeadline(time.Now().Add(3 * l.heartbeat)) // on a closed socket the read fails too
	}
	return l.conn.Read(p)
}

// nextFrame passes over heartbeats. The payload is valid until the next call.
func (l *link) nextFrame() (frame wire.Frame, _ error) {
	const startSize = wire.FrameOverhead - 1
	for {
		bytes, err := l.in.Peek(startSize)
		if err == nil {
			_, _, err = wire.ParseFrame(bytes, maxPayload)
		}
		if err != nil {
			return frame, withoutPorts(err)
		}
		if size := wire.FrameOverhead + int(binary.BigEndian.Uint32(bytes[3:])); size <= socketBuffer {
			bytes, err = l.in.Peek(size)
			_, _ = l.in.Discard(len(bytes))
		} else {
			bytes = make([]byte, size)
			_, err = io.ReadFull(l.in, bytes)
		}
		if err != nil {
			return frame, withoutPorts(err)
		}
		frame, _, err = wire.ParseFrame(bytes, maxPayload)
		if err != nil || frame.Type != wire.FrameHeartbeat {
			return frame, err
		}
	}
}

// nextMethod deals with those that may come at any time, and returns a close as an error.
func (l *link) nextMethod() (wire.Method, error) {
	for {
		frame, err := l.nextFrame()
		if err != nil {
			return 0, err
		} else if frame.Type != wire.FrameMethod {
			return 0, errors.New("content has come without a method")
		}
		switch method := l.arguments.Reset(frame.Payload); method {
		case wire.ConnectionClose, wire.ChannelClose:
			return 0, peerClose{l.arguments.Short(), l.arguments.ShortString()}
		case wire.ConnectionCloseOk:
			return 0, errClosed
		case wire.ConnectionBlocked, wire.ConnectionUnblocked:
			if l.onBlocked != nil {
				l.onBlocked(method == wire.ConnectionBlocked)
			}
		default:
			return method, nil
		}
	}
}

// start ends the set-up. The function gets each further method, on a goroutine of its own.
func (l *link) start(handle func(wire.Method) error) {
	l.isSetUp = true
	l.running.Go(func() {
		for l.alive.Err() == nil {
			method, err := l.nextMethod()
			if err == nil {
				err = handle(method)
			}
			if err != nil {
				l.fail(err)
			}
		}
	})
	l.running.Go(func() {
		for l.heartbeat > 0 && sleep(l.alive, l.heartbeat/2) == nil {
			l.write(wire.AppendHeartbeat(nil))
		}
	})
}

// close waits a little for the peer's answer, which shows that it has read the last ack. The channel is closed
// first, since RabbitMQ may drop what a channel has yet to handle when its connection closes.
func (l *link) close() {
	giveUp := time.AfterFunc(closeTimeout, func() { l.fail(errClosed) })
	defer giveUp.Stop()
	l.write(onChannel(wire.ChannelClose).Short(replySuccess).ShortString("").Long(0).End())
	l.running.Wait()
	<-l.alive.Done()
}

// finishClose follows the peer's channel.close-ok.
func (l *link) finishClose() {
	l.write(wire.Begin(nil, 0, wire.ConnectionClose).Short(replySuccess).ShortString("").Long(0).End())
}
