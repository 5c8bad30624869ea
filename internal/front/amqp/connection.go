package amqp

import (
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// connection is one client. Apart from out, and interrupt, it belongs to the goroutine in run.
type connection struct {
	server *Server
	in     input
	out    outbox

	// The handshake settles these.
	user                       string
	caller                     broker.Caller
	channelMax                 uint16
	maxPayload                 int
	wantsCancels, wantsBlocked bool
	session                    *broker.Session
	certifiedUser              string
	// info does not change once the session is attached.
	info    broker.ConnectionInfo
	blocked atomic.Bool

	burst     front.Burst
	channels  map[uint16]*channel // changed under the outbox's lock, for Channels
	recent    *channel            // the last one looked up
	method    wire.Method
	arguments wire.Decoder

	// lastGetWasSmall lets a client that gets small messages go on while others wait for memory.
	lastGetWasSmall bool
	// partialMessages counts the channels that hold memory for a half-received message.
	partialMessages int
	// readerTasks are what other goroutines need the reader to do. The outbox's lock guards them.
	readerTasks []func()
	// While the reader deletes a queue, the cancels of this connection's consumers wait in heldCancels.
	// The outbox's lock guards both.
	deletingQueue bool
	heldCancels   []*consumer
}

func newConnection(server *Server, conn net.Conn) *connection {
	c := &connection{server: server, maxPayload: maxHandshakeFrame, channels: map[uint16]*channel{}}
	if server.Broker.TakesTokens() {
		c.maxPayload += access.MaxTokenSize
	}
	c.in.socket, c.in.buf, c.in.interrupted = conn, make([]byte, minInputSize), make(chan struct{})
	c.info = newConnectionInfo(conn)
	c.in.budget, c.in.holder = &server.readBuffers, c
	c.in.nudged = make(chan struct{}, 1)
	c.out.broken = make(chan struct{})
	c.out.Attach(conn, c, server.Outboxes)
	return c
}

// log starts a line about the client, for the reader. It ends the burst first, since nothing may be logged inside the gate.
func (c *connection) log(level zerolog.Level) *zerolog.Event {
	c.burst.End()
	return c.server.Log.WithLevel(level).Stringer("peer", c.in.socket.RemoteAddr()).Str("user", c.user)
}

// interrupt closes the connection with an exception. Any goroutine may call it.
func (c *connection) interrupt(reason *exception) {
	c.in.interrupt(reason)
	// The reader may be waiting for a client that does not read.
	_ = c.in.socket.SetWriteDeadline(time.Now().Add(closeTimeout))
}

// askReaderLocked has the reader run a function between two frames. Any goroutine
// may call it, and that is how one which holds the gate logs.
func (c *connection) askReaderLocked(task func()) {
	c.readerTasks = append(c.readerTasks, task)
	c.in.nudge()
}

func (c *connection) runReaderTasks() {
	c.out.Lock()
	tasks := c.readerTasks
	c.readerTasks = nil
	c.out.Unlock()
	for _, task := range tasks {
		task()
	}
}

func (c *connection) run() {
	err := c.server.Lobby.Handshake(c.server.connections.Stopping, c.in.socket, c.handshake)
	if err == nil {
		stopHeartbeats := c.startHeartbeats()
		err = c.serve()
		c.cleanUp()
		stopHeartbeats()
	}
	c.close(err)
}

func (c *connection) startHeartbeats() (stop func()) {
	interval := c.in.heartbeat / 2
	if interval == 0 {
		return func() {}
	}
	// Guarded by the outbox's lock, and nil once stopped.
	var timer *time.Timer
	c.out.Lock()
	defer c.out.Unlock()
	timer = time.AfterFunc(interval, func() {
		c.out.beat()
		c.out.Lock()
		defer c.out.Unlock()
		if timer != nil {
			timer.Reset(interval)
		}
	})
	return func() {
		c.out.Lock()
		defer c.out.Unlock()
		timer.Stop()
		timer = nil
	}
}

// serve handles frames until the connection has to end, and returns why.
func (c *connection) serve() error {
	for {
		frame, err := c.nextFrame()
		if err != nil {
			c.method = 0
			return err
		}
		if frame.Channel == 0 {
			err = c.handleControl(frame)
		} else {
			err = c.handleChannel(frame)
		}
		if err != nil {
			return err
		}
	}
}

// nextFrame returns a frame whose payload is valid until the next call.
func (c *connection) nextFrame() (wire.Frame, error) {
	for {
		frame, size, err := wire.ParseFrame(c.in.unread(), c.maxPayload)
		if err != nil {
			return frame, frameError.because("%v", err)
		}
		if size > 0 {
			c.in.discard(size)
			return frame, nil
		}
		c.burst.End()
		c.out.FlushReplies(replyBudget)
		c.arguments = wire.Decoder{} // it would keep a read buffer that has been given up
		if err := c.in.fill(); errors.Is(err, errNudged) {
			c.runReaderTasks()
		} else if err != nil {
			return frame, err
		}
	}
}

// await holds the reader up until a channel is closed, or the connection has to end. It still does the reader's tasks.
func (c *connection) await(done <-chan struct{}) error {
	for {
		c.burst.End()
		c.out.Flush()
		select {
		case <-done:
			return nil
		case <-c.in.nudged:
			c.runReaderTasks()
		case <-c.in.interrupted:
			return c.in.interruption.Load()
		case <-c.out.broken:
			return connectionForced.because("the client went away while it was blocked")
		}
	}
}

// cleanUp gives back all that the connection holds in the broker. Errors here
// and in channel.cleanUp are the store's, which has halted and is reported once.
func (c *connection) cleanUp() {
	c.burst.End()
	// Every consumer stops first, so that none is given what another returns.
	for _, ch := range c.channels {
		ch.stopDeliveries()
	}
	for _, ch := range c.channels {
		ch.cleanUp()
	}
	_ = c.session.Close()
}
