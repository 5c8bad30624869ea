package amqp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// Login is what a client offers in connection.start-ok, and what its connection says of it.
type Login struct {
	Mechanism     string
	Response      []byte
	CertifiedName string
	Peer          netip.AddrPort
}

// readStartOk returns the client's properties, and a Login without what the connection says.
func readStartOk(d *wire.Decoder) (properties message.Table, l Login, _ error) {
	properties, l.Mechanism, l.Response = d.Table(), d.ShortString(), d.LongBytes()
	d.ShortBytes() // locale
	return properties, l, d.Finish()
}

func hasCapability(properties message.Table, name string) bool {
	capabilities, _ := properties.Get("capabilities").Table()
	has, _ := capabilities.Get(name).Bool()
	return has
}

func (c *connection) login(ctx context.Context) error {
	if err := c.expect(wire.ConnectionStartOk); err != nil {
		return err
	}
	properties, offered, err := readStartOk(&c.arguments)
	if err != nil {
		return err
	}
	c.wantsCancels, c.wantsBlocked = hasCapability(properties, "consumer_cancel_notify"), hasCapability(properties, "connection.blocked")
	c.info.Properties, c.info.Mechanism = properties, offered.Mechanism
	offered.CertifiedName, offered.Peer = c.certifiedUser, c.info.Peer

	switch err := c.authenticate(ctx, offered); {
	case errors.Is(err, context.Canceled):
		return errShutdown
	case errors.Is(err, front.ErrLoginRefused):
		return offered.refusal(properties)
	default:
		return err
	}
}

// authenticate stops the handshake's clock meanwhile, since it is the broker that takes the time.
func (c *connection) authenticate(ctx context.Context, offered Login) (err error) {
	timeLeft := time.Until(c.in.deadline)
	c.caller, c.user, err = offered.Check(ctx, c.server.Broker)
	c.in.endAt(time.Now().Add(timeLeft))
	return err
}

// refusal is an exception only for a client that has said that it can read one.
func (l Login) refusal(properties message.Table) error {
	refusal := accessRefused.because("Login was refused using authentication mechanism %s. "+
		"The user or password is wrong, or this is '%s', who may connect from loopback only.", l.Mechanism, access.Guest)
	if !hasCapability(properties, "authentication_failure_close") {
		return hangUp(refusal)
	}
	return refusal
}

// Check returns who has logged in, or a front.ErrLoginRefused. The name is for the log, also of a refusal.
func (l Login) Check(ctx context.Context, b *broker.Broker) (caller broker.Caller, name string, _ error) {
	origin := access.Origin{Address: l.Peer.Addr(), Local: l.Peer.Addr().IsLoopback()}
	caller = broker.Caller{Protocol: "amqp", Address: l.Peer.String()}
	if l.Mechanism == certificateMechanism && l.CertifiedName != "" {
		caller.User.Name = l.CertifiedName
		if user, found := b.User(l.CertifiedName); !found || !user.MayLogInFrom(origin) {
			return caller, l.CertifiedName, front.RefuseLogin(b, caller, front.ErrNotCertified)
		}
		return caller, l.CertifiedName, nil
	}
	name, password, err := credentials(l.Mechanism, l.Response)
	if err != nil {
		return caller, "", err
	}
	caller.User, err = front.Login(ctx, b, caller, name, password, origin)
	if err == nil {
		name = caller.User.Name
	}
	return caller, name, err
}

// updateSecret takes a new token. A refusal closes the connection, as in RabbitMQ.
func (c *connection) updateSecret() error {
	secret := string(c.arguments.LongBytes())
	c.arguments.ShortBytes() // the reason
	if err := c.finishArguments(); err != nil {
		return err
	}
	c.burst.End()
	if err := c.session.Renew(c.server.connections.Stopping, secret); errors.Is(err, fault.AccessRefused) {
		c.auditRefusal(err)
		return notAllowed.because("New secret was refused: %v", err)
	} else if err != nil {
		return asException(err)
	}
	c.out.send(0, wire.ConnectionUpdateSecretOk, nil)
	return nil
}

func (c *connection) auditRefusal(why error) {
	c.burst.End()
	c.server.Broker.AuditRefusal(c.caller, c.info.VHost, why)
}

func credentials(mechanism string, response []byte) (user, password string, err error) {
	switch mechanism {
	case "PLAIN":
		if parts := bytes.SplitN(response, []byte{0}, 3); len(parts) == 3 {
			return string(parts[1]), string(parts[2]), nil
		}
		return "", "", errors.New("the PLAIN response is malformed")
	case "AMQPLAIN":
		fields, err := message.ParseTable(response)
		if err != nil {
			return "", "", errors.New("the AMQPLAIN response is malformed")
		}
		user, _ = fields.Get("LOGIN").Text()
		password, _ = fields.Get("PASSWORD").Text()
		return user, password, nil
	case "ANONYMOUS":
		return access.Guest, access.Guest, nil
	default:
		return "", "", fmt.Errorf("unknown authentication mechanism %q", mechanism)
	}
}
