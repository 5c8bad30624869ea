package api

import (
	"errors"
	"net/http"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/httplogin"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// audience says who may call a route.
type audience struct {
	// tag is what the user needs. Empty means no login.
	tag string
	// everyVHost is the tag that opens a vhost without a permission in it.
	// If it is empty, the vhost in the path is not checked at all: that is left to the handler, which may create it.
	everyVHost string
}

var (
	anyone        = audience{}
	member        = audience{access.Management, access.Administrator}
	observer      = audience{access.Management, access.Monitoring}
	policymaker   = audience{access.Policymaker, access.Administrator}
	monitor       = audience{access.Monitoring, access.Monitoring}
	administrator = audience{access.Administrator, access.Administrator}
	provisioner   = audience{tag: access.Administrator}
)

// protocolName is for the audit trail.
const protocolName = "http"

var errLoginFailed = refusal{http.StatusUnauthorized, "not_authorized", "Login failed"}

func (c *call) admit(needed audience) (err error) {
	if needed == anyone {
		return nil
	}
	c.user, err = c.identify()
	if err != nil {
		return err
	}
	if err := socket.SlotIn(c.request.Context()).AdmitRequest(c.request.Context()); err != nil {
		return refusal{http.StatusServiceUnavailable, "unavailable", err.Error()}
	}
	if err := requireTag(c.user, needed.tag); err != nil || c.vhost == "" || needed.everyVHost == "" {
		return err
	}
	_, err = c.session()
	// A vhost in another shard has been found to admit the user.
	if errors.Is(err, fault.Unavailable) || errors.Is(err, fault.AccessRefused) && c.user.Is(needed.everyVHost) {
		return nil
	}
	return err
}

func requireTag(user access.User, tag string) error {
	if !user.Is(tag) {
		return fault.AccessRefused.Errorf("Not %s user", tag)
	}
	return nil
}

func (c *call) identify() (access.User, error) {
	if user := c.partFor(); user != nil {
		return *user, nil
	}
	if name, password, given := httplogin.Credentials(c.request, c.broker.IsToken); given {
		return c.checkPassword(name, password)
	}
	user, found := c.logins.user(c.token())
	if !found {
		user, found = c.askOtherShards(findLogin)
	}
	if found && (user.Token != nil || user.MayLogInFrom(httplogin.Origin(c.request))) {
		return user, nil
	}
	return access.User{}, errLoginFailed
}

func (c *call) checkPassword(name, password string) (access.User, error) {
	user, ok := httplogin.Check(c.broker, c.options.Log, c.request, protocolName, name, password)
	if !ok {
		return access.User{}, errLoginFailed
	}
	return user, nil
}

// session acts with the user's rights in the path's vhost. It owns nothing, so it needs no closing.
func (c *call) session() (*broker.Session, error) { return c.broker.ConnectAs(c.caller(), c.vhost) }

func (c *call) act(do func(*broker.Session) error) (done, error) {
	session, err := c.session()
	if err != nil {
		return done{}, err
	}
	return done{}, do(session)
}

// vhosts returns the one in the path, or else all that the user sees.
func (c *call) vhosts(by audience) []string {
	switch {
	case c.vhost != "":
		return []string{c.vhost}
	case c.user.Is(by.everyVHost):
		return c.broker.VHostNames()
	default:
		return c.broker.VHostsOf(c.user)
	}
}

// gather joins what some vhosts have, and passes over one that has just been deleted.
func gather[T any](vhosts []string, of func(vhost string) ([]T, error)) (all []T) {
	for _, vhost := range vhosts {
		if some, _ := of(vhost); all == nil {
			all = some
		} else {
			all = append(all, some...)
		}
	}
	return all
}

// mayWatch reports whether the user may see the connections and limits of another, who goes by an id.
func (c *call) mayWatch(user string) bool { return user == c.user.ID() || c.user.Is(access.Monitoring) }
