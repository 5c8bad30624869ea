package amqp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

func (c *connection) login(ctx context.Context) error {
	if err := c.expect(wire.ConnectionStartOk); err != nil {
		return err
	}
	d := &c.arguments
	properties, mechanism, response := d.Table(), d.ShortString(), d.LongBytes()
	d.ShortBytes() // locale
	if err := d.Finish(); err != nil {
		return err
	}
	capabilities, _ := properties.Get("capabilities").Table()
	c.wantsCancels, _ = capabilities.Get("consumer_cancel_notify").Bool()
	c.wantsBlocked, _ = capabilities.Get("connection.blocked").Bool()
	wantsRefusal, _ := capabilities.Get("authentication_failure_close").Bool()

	c.info.Properties, c.info.Mechanism = properties, mechanism
	switch err := c.authenticate(ctx, mechanism, response); {
	case errors.Is(err, context.Canceled):
		return errShutdown
	case !errors.Is(err, front.ErrLoginRefused):
		return err
	}
	refusal := accessRefused.because("Login was refused using authentication mechanism %s. "+
		"The user or password is wrong, or this is '%s', who may connect from loopback only.", mechanism, access.Guest)
	if !wantsRefusal {
		return hangUp(refusal)
	}
	return refusal
}

func (c *connection) authenticate(ctx context.Context, mechanism string, response []byte) error {
	origin := access.Origin{Address: c.info.Peer.Addr(), Local: c.info.Peer.Addr().IsLoopback()}
	c.caller = broker.Caller{Protocol: "amqp", Address: c.info.Peer.String()}
	if mechanism == certificateMechanism && c.certifiedUser != "" {
		c.user, c.caller.User.Name = c.certifiedUser, c.certifiedUser
		if user, found := c.server.Broker.User(c.user); !found || !user.MayLogInFrom(origin) {
			return front.RefuseLogin(c.server.Broker, c.caller, front.ErrNotCertified)
		}
		return nil
	}
	user, password, err := credentials(mechanism, response)
	if err != nil {
		return err
	}
	c.user = user
	// The handshake's clock stops meanwhile, since it is the broker that takes the time.
	timeLeft := time.Until(c.in.deadline)
	c.caller.User, err = front.Login(ctx, c.server.Broker, c.caller, user, password, origin)
	if err == nil {
		c.user = c.caller.User.Name
	}
	c.in.endAt(time.Now().Add(timeLeft))
	return err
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
