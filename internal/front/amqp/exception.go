package amqp

import (
	"errors"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// replyCode is one of the protocol's error constants.
type replyCode struct {
	number uint16
	name   string
	// soft errors close only the channel that caused them.
	soft bool
}

var (
	connectionForced   = replyCode{320, "CONNECTION_FORCED", false}
	accessRefused      = replyCode{403, "ACCESS_REFUSED", true}
	notFound           = replyCode{404, "NOT_FOUND", true}
	resourceLocked     = replyCode{405, "RESOURCE_LOCKED", true}
	preconditionFailed = replyCode{406, "PRECONDITION_FAILED", true}
	frameError         = replyCode{501, "FRAME_ERROR", false}
	commandInvalid     = replyCode{503, "COMMAND_INVALID", false}
	channelError       = replyCode{504, "CHANNEL_ERROR", false}
	unexpectedFrame    = replyCode{505, "UNEXPECTED_FRAME", false}
	resourceError      = replyCode{506, "RESOURCE_ERROR", false}
	notAllowed         = replyCode{530, "NOT_ALLOWED", false}
	notImplemented     = replyCode{540, "NOT_IMPLEMENTED", false}
	internalError      = replyCode{541, "INTERNAL_ERROR", false}
)

var codeOfFault = map[fault.Kind]replyCode{
	fault.AccessRefused: accessRefused,
	fault.NotFound:      notFound,
	fault.Locked:        resourceLocked,
	fault.Precondition:  preconditionFailed,
	fault.Unsupported:   notImplemented,
}

// exception is an error that the client is told of, in a close method.
type exception struct {
	code   replyCode
	detail string
}

func (c replyCode) because(format string, args ...any) *exception {
	return &exception{c, fmt.Sprintf(format, args...)}
}

func (e *exception) Error() string { return e.code.name + " - " + e.detail }

func (e *exception) appendClose(dst []byte, channel uint16, cause wire.Method) []byte {
	method := wire.ChannelClose
	if channel == 0 {
		method = wire.ConnectionClose
	}
	return wire.Begin(dst, channel, method).Short(e.code.number).ShortString(e.Error()).Long(uint32(cause)).End()
}

// asException returns how the client is told of an error from a method's handler.
func asException(err error) *exception {
	if e, ok := errors.AsType[*exception](err); ok {
		return e
	}
	if kind, ok := errors.AsType[fault.Kind](err); ok {
		return &exception{codeOfFault[kind], err.Error()}
	}
	// What is left is the store's, and may name files: that is for the log.
	return internalError.because("the broker is stopping: its disk has failed, or it no longer leads its cluster")
}
