package amqp

import (
	"errors"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// finishArguments checks that a method's arguments were all there, and no more.
func (c *connection) finishArguments() error {
	if err := c.arguments.Finish(); err != nil {
		return frameError.because("cannot decode %v: %v", c.method, err)
	}
	return nil
}

func (c *connection) handleControl(frame wire.Frame) error {
	c.method = 0
	if frame.Type == wire.FrameHeartbeat {
		return nil
	}
	if frame.Type != wire.FrameMethod {
		return unexpectedFrame.because("content on channel 0")
	}
	c.method = c.arguments.Reset(frame.Payload)
	switch {
	case c.method == wire.ConnectionClose:
		return errClientClosed
	case c.method == wire.ConnectionUpdateSecret:
		return c.updateSecret()
	case c.method.Known() && c.method.Class() != wire.ClassConnection:
		return channelError.because("unexpected method %v on channel 0", c.method)
	default:
		return c.refuseMethod()
	}
}

func (c *connection) refuseMethod() error {
	if !c.method.Known() {
		return frameError.because("unknown %v", c.method)
	}
	return commandInvalid.because("unexpected method %v", c.method)
}

func (c *connection) handleChannel(frame wire.Frame) error {
	ch := c.recent
	if ch == nil || ch.id != frame.Channel {
		ch = c.channels[frame.Channel]
		if ch == nil {
			return c.openChannel(frame)
		}
		c.recent = ch
	}
	err := ch.handle(frame)
	if err == nil {
		return nil
	}
	if errors.Is(err, fault.AccessRefused) {
		c.auditRefusal(err)
	}
	e := asException(err)
	if !e.code.soft {
		return e
	}
	ch.fail(e)
	return nil
}

func (c *connection) openChannel(frame wire.Frame) error {
	c.method = 0
	if frame.Type == wire.FrameMethod {
		c.method = c.arguments.Reset(frame.Payload)
	}
	switch {
	case frame.Type != wire.FrameMethod:
		return unexpectedFrame.because("a frame of type %d on channel %d, which is not open", frame.Type, frame.Channel)
	case c.method == wire.ChannelCloseOk:
		return nil // the end of two closes that crossed
	case !c.method.Known() || c.method.Class() == wire.ClassConnection:
		return c.refuseMethod()
	case c.method != wire.ChannelOpen:
		return channelError.because("expected 'channel.open'")
	case frame.Channel > c.channelMax:
		return notAllowed.because("channel %d is above the negotiated channel_max, %d", frame.Channel, c.channelMax)
	}
	c.arguments.ShortBytes()
	if err := c.finishArguments(); err != nil {
		return err
	}
	c.burst.End()
	if err := c.session.OpenChannel(); err != nil {
		return notAllowed.because("%v", err)
	}
	c.out.locked(func() { c.channels[frame.Channel] = &channel{connection: c, id: frame.Channel} })
	c.out.send(frame.Channel, wire.ChannelOpenOk, func(e wire.Encoder) wire.Encoder { return e.LongString("") })
	return nil
}
