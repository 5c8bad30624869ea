package sqs

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/httplogin"
	"github.com/cairnmq/cairnmq/internal/front/sigv4"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// call is one request that is being served.
type call struct {
	*handler
	request *http.Request
	memory  *front.Call
	// region is the one that the caller has signed for. It only goes into ARNs.
	region string

	// These are set by logIn.
	caller  broker.Caller
	vhost   string
	session *broker.Session
}

// readBody charges the body as it arrives.
func (c *call) readBody() ([]byte, error) {
	// This is the most that is taken on the word of Content-Length. A call's own weight covers it.
	const firstBuffer = 16 << 10
	body := bytes.NewBuffer(make([]byte, 0, min(max(c.request.ContentLength, 0), firstBuffer)+bytes.MinRead))
	_, err := body.ReadFrom(c.memory.Reader(c.request.Body))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); err != nil && !tooLarge && !errors.Is(err, front.ErrBusy) {
		return nil, requestTimeout.errorf("The request's body did not arrive whole.")
	}
	return body.Bytes(), err
}

func (c *call) logIn(claim *sigv4.Claim, body []byte) error {
	who, err := claim.Verify(body)
	if err != nil {
		return err
	}
	// The session owns nothing, so it needs no closing.
	c.caller, c.vhost = httplogin.Caller(c.request, "sqs", access.User{Name: who.User}), who.VHost
	session, err := c.Broker.ConnectAs(c.caller, who.VHost)
	if errors.Is(err, fault.Unavailable) {
		return serviceUnavailable.errorf("%v", err)
	} else if err != nil {
		c.Broker.AuditRefusal(c.caller, c.vhost, err)
		return accessDenied.errorf("%v", err)
	}
	// The connection keeps its place between calls, so that a client which has received can also delete.
	if err := socket.SlotIn(c.request.Context()).Admit(); err != nil {
		return serviceUnavailable.errorf("%v", err)
	}
	c.session = session
	return nil
}
