package api

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

// A login stays with the shard that gave out its cookie, and the cookie begins with that shard's number.
// Another shard asks there at each request, so a logout or a change of password holds everywhere at once.

const (
	findLogin sharding.Call[string, *access.User] = "find-login"
	endLogin  sharding.Call[string, *access.User] = "end-login"
)

func (a *API) serveLogins(s sharding.Service) {
	findLogin.Serve(s, func(_ context.Context, token string) (*access.User, error) {
		if user, found := a.logins.user(token); found {
			return withoutPassword(user), nil
		}
		return nil, nil
	})
	endLogin.Serve(s, func(_ context.Context, token string) (*access.User, error) {
		a.logins.byToken.Remove(token)
		return nil, nil
	})
}

func withoutPassword(user access.User) *access.User {
	user.Password = access.Password{}
	return &user
}

// askOtherShards makes a call for each cookie that another shard may have given out, until one returns a user.
// A login whose shard cannot be reached counts as ended, so that its user can log in again at one that can.
func (c *call) askOtherShards(ask sharding.Call[string, *access.User]) (_ access.User, found bool) {
	// A browser sends the cookies of every broker on the host, and a stranger could send thousands.
	const maxCookies, maxToken = 8, 64
	if !c.isSharded() {
		return access.User{}, false
	}
	cookies := keep(c.request.Cookies(), func(cookie *http.Cookie) bool {
		return strings.HasPrefix(cookie.Name, cookieName) && len(cookie.Value) <= maxToken
	})
	for _, cookie := range cookies[:min(len(cookies), maxCookies)] {
		number, _, _ := strings.Cut(cookie.Value, ".")
		shard, _ := strconv.Atoi(number) // shard 0 puts no number
		if shard == c.broker.Shard() || !slices.Contains(c.options.Peers.Shards(), shard) {
			continue
		}
		if user, err := ask.On(c.request.Context(), c.options.Peers, shard, cookie.Value); err == nil && user != nil {
			return *user, true
		}
	}
	return access.User{}, false
}
