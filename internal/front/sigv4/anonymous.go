package sigv4

import (
	"cmp"
	"net/http"

	"github.com/cairnmq/cairnmq/internal/broker"
)

// defaultRegion is for an anonymous request that names none.
const defaultRegion = "us-east-1"

// admitAnonymously lets a request act as the anonymous user, whatever its signature, and also without one.
func (c *Claim) admitAnonymously() error {
	name := c.checker.AnonymousUser
	user, exists := c.checker.Broker.User(name)
	var err error
	switch {
	case mayBeFromPage(c.request):
		err = refuse(ErrUnknownKey, "--sqs-anonymous-user takes only POST, and nothing from a web page: sign the request with a key from \"cairnmq users keys add USER\"")
	case !exists:
		err = refuse(ErrUnknownKey, "the user that --sqs-anonymous-user names does not exist: create it, or sign the request with a key from \"cairnmq users keys add USER\"")
	case !user.MayLogInFrom(c.origin):
		err = refuse(ErrUnknownKey, "--sqs-anonymous-user is guest, who may come only from loopback, and with localhost or a loopback address as the host: name another user")
	}
	if err != nil {
		c.logRefusal(err)
		return err
	}
	c.Region = cmp.Or(c.Region, defaultRegion)
	c.identity = Identity{User: name, VHost: broker.DefaultVHost}
	return nil
}

// mayBeFromPage is stricter than http.CrossOriginProtection, which trusts a page of the same origin. By DNS
// rebinding any page can be that, and here it would need no credential. A browser puts Origin on every POST.
func mayBeFromPage(r *http.Request) bool {
	return r.Method != http.MethodPost || r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") != ""
}
