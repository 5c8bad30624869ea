package api

import (
	"net/http"
	"slices"

	"github.com/cairnmq/cairnmq/internal/broker"
)

func (c *call) store(d broker.Definitions) (stored, error) {
	created, err := c.administration().Apply(d)
	if len(d.Users) > 0 {
		c.logins.prune()
	}
	return created > 0, err
}

// checkExistence holds a PUT to HTTP's headers for "only create" and "only replace", as RabbitMQ does. The caller holds editing.
func (c *call) checkExistence(key broker.Key, exists bool) error {
	switch header := c.request.Header; {
	case exists && header.Get("If-None-Match") == "*":
		return refusal{http.StatusPreconditionFailed, "precondition_failed", "There is already a " + key.String()}
	case !exists && header.Get("If-Match") == "*":
		return refusal{http.StatusPreconditionFailed, "precondition_failed", "There is no " + key.String()}
	default:
		return nil
	}
}

// remove deletes the record of a kind that the path names.
func remove(kind broker.Kind) func(*call) (done, error) {
	return func(c *call) (done, error) {
		return done{}, c.delete(broker.Key{Kind: kind, VHost: c.vhost, User: c.path("user"), Name: c.path("name")})
	}
}

func (c *call) delete(key broker.Key) error {
	c.editing.Lock()
	defer c.editing.Unlock()
	if key.Kind == broker.KindUser {
		defer c.logins.prune()
	}
	return c.administration().Delete(key)
}

// sees returns a test of whether a vhost is among those that the call is about.
func (c *call) sees(by audience) func(vhost string) bool {
	vhosts := c.vhosts(by)
	return func(vhost string) bool {
		_, found := slices.BinarySearch(vhosts, vhost)
		return found
	}
}
