package amqp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/message"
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
	if mechanism == certificateMechanism && c.certifiedUser != "" {
		c.user = c.certifiedUser
		if user, found := c.server.Broker.User(c.user); !found || !user.MayLogInFrom(origin) {
			return front.ErrLoginRefused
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
	_, err = front.Login(ctx, c.server.Broker, user, password, origin)
	c.in.endAt(time.Now().Add(timeLeft))
	return err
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
