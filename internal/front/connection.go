package front

import (
	"context"
	"errors"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// ErrLoginRefused means that the user or the password is wrong, or that the user may not come from that origin.
var ErrLoginRefused = errors.New("login refused")

// Login checks a password. That may wait long for other logins' hashes, which the caller must not count
// against the client's time. Any error but ErrLoginRefused says that the context ended, and nothing about the password.
// A user who exists is returned with a refusal too, for the log.
func Login(ctx context.Context, b *broker.Broker, name, password string, origin access.Origin) (access.User, error) {
	user, admitted := b.Login(ctx, name, password, origin)
	switch {
	case admitted:
		return user, nil
	case ctx.Err() != nil:
		return user, fmt.Errorf("the login was cut short: %w", context.Cause(ctx))
	default:
		return user, ErrLoginRefused
	}
}

// Attach makes a connection that has logged in a client of a vhost. The caller must close the session.
// An error is a fault.NotFound or a fault.AccessRefused if the user may not have the vhost, and else names a limit.
func Attach(b *broker.Broker, user, vhost string, slot *socket.Slot, client broker.Client) (*broker.Session, error) {
	session, err := b.Connect(user, vhost)
	if err != nil {
		return nil, err
	}
	if err := slot.Admit(); err != nil {
		return nil, err
	}
	if err := session.Attach(client); err != nil {
		return nil, err
	}
	return session, nil
}

// Burst is the requests that a connection handles in one go: one batch of the broker, and the
// confirms that it gives rise to. It is reused, and belongs to the connection's reader.
type Burst struct {
	// Batch is nil until the connection has a session.
	*broker.Batch
	// confirming are the Confirms that have gathered something in this burst.
	confirming []interface{ submit() }
}

// End frees the gate, and asks for the commits that the burst's confirms wait for.
// It must precede anything that logs, writes, waits or takes the gate.
func (b *Burst) End() {
	if b.Batch != nil {
		b.Batch.End()
	}
	for _, confirms := range b.confirming {
		confirms.submit()
	}
	clear(b.confirming)
	b.confirming = b.confirming[:0]
}
