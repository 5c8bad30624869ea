package poll

import (
	"cmp"
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
)

// maxBatch bounds the messages or receipts of one call.
const maxBatch = 1000

// service implements the calls, for a user whom the handler has admitted.
type service struct{ Options }

// act runs a call with the user's rights in a vhost, unless its arguments were found bad.
func (s service) act(ctx context.Context, vhost string, badArgument error, do func(*broker.Session) error) error {
	if err := cmp.Or(tablejson.CheckShort("vhost", vhost), badArgument); err != nil {
		return s.refusal(err)
	}
	// The session owns nothing, so it needs no closing.
	who, vhost := callerIn(ctx).Caller, cmp.Or(vhost, "/")
	session, err := s.Broker.ConnectAs(who, vhost)
	if err == nil {
		err = do(session)
	}
	if errors.Is(err, fault.AccessRefused) {
		s.Broker.AuditRefusal(who, vhost, err)
	}
	return s.refusal(err)
}

var codes = map[error]connect.Code{
	fault.AccessRefused:      connect.CodePermissionDenied,
	fault.NotFound:           connect.CodeNotFound,
	fault.Precondition:       connect.CodeInvalidArgument,
	fault.Unavailable:        connect.CodeUnavailable,
	fault.Locked:             connect.CodeFailedPrecondition,
	fault.Unsupported:        connect.CodeFailedPrecondition,
	context.Canceled:         connect.CodeCanceled,
	context.DeadlineExceeded: connect.CodeDeadlineExceeded,
}

func (s service) refusal(err error) error {
	if err == nil {
		return nil
	}
	// ErrNoRoom is also a fault.Precondition, so it comes first.
	if errors.Is(err, broker.ErrNoRoom) || errors.Is(err, front.ErrBusy) {
		return exhausted(err)
	}
	for kind, code := range codes {
		if errors.Is(err, kind) {
			return connect.NewError(code, err)
		}
	}
	s.Log.Error().Err(err).Msg("a long-poll call failed")
	return connect.NewError(connect.CodeInternal, errors.New("the call failed; the broker's log has the cause"))
}

// exhausted refuses a call for want of memory. Its header tells it
// from a request that is too large, which has the same code and is not worth repeating.
func exhausted(cause error) error {
	err := connect.NewError(connect.CodeResourceExhausted, cause)
	err.Meta().Set("Retry-After", "1")
	return err
}

func invalid(format string, args ...any) error { return fault.Precondition.Errorf(format, args...) }

func checkQueue(name string) error {
	if name == "" {
		return invalid("queue is required")
	}
	return tablejson.CheckShort("queue", name)
}

func checkBatch(field string, size int) error {
	if size < 1 || size > maxBatch {
		return invalid("%s has %d items, and must have from 1 to %d", field, size, maxBatch)
	}
	return nil
}

// duration returns a field that must be from zero to a limit, or else its default.
func duration(field string, given *durationpb.Duration, absent, longest time.Duration) (time.Duration, error) {
	if given == nil {
		return absent, nil
	}
	d := given.AsDuration()
	if !given.IsValid() || d < 0 || d > longest {
		return 0, invalid("%s must be a duration from 0s to %.0fs", field, longest.Seconds())
	}
	return d, nil
}
