package front

import (
	"context"
	"errors"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// ErrLoginRefused means that the user or the password is wrong, or that the user may not come from that origin.
var ErrLoginRefused = errors.New("login refused")

// Login checks a password, or a token in its place, which makes the name count for nothing. That may wait long for other
// logins' hashes, which the caller must not count against the client's time. Any error but ErrLoginRefused says that
// the context ended, and nothing about the password. A user who exists is returned with a refusal too, for the log.
//
// The caller that it is given has no user yet.
func Login(ctx context.Context, b *broker.Broker, from broker.Caller, name, password string, origin access.Origin) (user access.User, why error) {
	if b.IsToken(password) {
		user, why = b.LoginByToken(ctx, password)
	} else if found, admitted := b.Login(ctx, name, password, origin); admitted {
		user = found
	} else {
		user, why = found, errors.New("the user or the password is wrong, or the user may not come from there")
	}
	switch {
	case why == nil:
		return user, nil
	case ctx.Err() != nil:
		return user, fmt.Errorf("the login was cut short: %w", context.Cause(ctx))
	}
	from.User = user
	return user, RefuseLogin(b, from, why)
}

// RefuseLogin records a refusal in the audit trail, and returns it as an ErrLoginRefused.
func RefuseLogin(b *broker.Broker, caller broker.Caller, why error) error {
	err := fmt.Errorf("%w: %w", ErrLoginRefused, why)
	b.AuditRefusal(caller, "", err)
	return err
}

// ErrNotCertified is why a login by a certificate, or without any credential, is refused.
var ErrNotCertified = errors.New("there is no such user, or the user may not come from there")

// Holder returns what broker.ConnectionInfo has under that name.
func Holder(user access.User) string {
	if user.Token == nil {
		return ""
	}
	return user.ID()
}

// Attach makes a connection that has logged in a client of a vhost. The caller must close the session.
// An error is a fault.NotFound or a fault.AccessRefused if the user may not have the vhost, and else names a limit.
func Attach(b *broker.Broker, caller broker.Caller, vhost string, slot *socket.Slot, client broker.Client) (*broker.Session, error) {
	session, err := b.ConnectAs(caller, vhost)
	if err != nil {
		if !errors.Is(err, fault.Unavailable) {
			b.AuditRefusal(caller, vhost, err)
		}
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
