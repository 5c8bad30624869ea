package api

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
)

const (
	// cookieName is the start of every login cookie's name. A script may also send a token under this name alone.
	cookieName = "cairnmq_session"
	loginLife  = 8 * time.Hour
	maxLogins  = 4096
)

// logins is the cookies that have been given out. They do not outlast the process.
type logins struct {
	broker  *broker.Broker
	byToken *lru.Cache[string, login]
}

type login struct {
	// user is as at the login.
	user access.User
	ends time.Time
}

func newLogins(b *broker.Broker) *logins {
	byToken, _ := lru.New[string, login](maxLogins) // only a size below 1 is refused
	return &logins{b, byToken}
}

func (l *logins) open(user access.User) (token string) {
	token = rand.Text()
	if shard := l.broker.Shard(); shard != 0 {
		token = fmt.Sprint(shard, ".", token)
	}
	l.byToken.Add(token, login{user, l.broker.Now().Add(loginLife)})
	return token
}

// user returns the holder of a token as the user is now, so that a change of tags holds at once.
func (l *logins) user(token string) (access.User, bool) {
	held, found := l.byToken.Get(token)
	user, isValid := l.broker.User(held.user.Name)
	if issued := held.user.Token; issued != nil {
		user, isValid = held.user, l.broker.Now().Before(issued.Expiry)
	}
	if found && isValid && user.Password == held.user.Password && l.broker.Now().Before(held.ends) {
		return user, true
	}
	l.byToken.Remove(token)
	return access.User{}, false
}

// prune forgets the logins whose user or password is gone. They would work again if that were ever put back.
func (l *logins) prune() {
	for _, token := range l.byToken.Keys() {
		l.user(token)
	}
}

// token returns the one that this broker gave out. A browser sends those of every broker on the host.
func (c *call) token() string {
	for _, cookie := range c.request.Cookies() {
		if strings.HasPrefix(cookie.Name, cookieName) && c.logins.byToken.Contains(cookie.Value) {
			return cookie.Value
		}
	}
	return ""
}

// ownCookieName differs between the brokers on one host, whose cookies a browser does not keep apart by port.
func (c *call) ownCookieName() string {
	address := fmt.Sprint(c.request.Host, c.request.Context().Value(http.LocalAddrContextKey))
	return fmt.Sprintf("%s_%08x", cookieName, crc32.ChecksumIEEE([]byte(address)))
}

// replaceCookie ends the login that the request came with. A negative life removes the cookie.
func (c *call) replaceCookie(token string, life time.Duration) {
	c.logins.byToken.Remove(c.token())
	c.askOtherShards(endLogin)
	names := []string{c.ownCookieName()}
	if !c.isFromPage() {
		names = append(names, cookieName)
	}
	for _, name := range names {
		http.SetCookie(c.writer, &http.Cookie{
			Name: name, Value: token, Path: "/", MaxAge: int(life.Seconds()),
			HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: c.request.TLS != nil,
		})
	}
}

type credentials struct {
	Username string `json:"username" required:"true"`
	Password string `json:"password" required:"true"`
}

// Anybody may send these, so they get little room.
func (credentials) sizeLimit(Options) int64 { return 16 << 10 }

type identity struct {
	Name string `json:"name"`
	Tags tags   `json:"tags"`
}

func whoami(c *call) (identity, error) { return identity{c.user.Name, c.user.Tags}, nil }

type loginState struct {
	User     *identity `json:"user"`
	VHosts   []string  `json:"vhosts,omitempty" jsonschema:"those in which the user has a permission"`
	Provider bool      `json:"provider,omitempty" jsonschema:"whether a browser can log in at oauth/login"`
}

// getLogin is whoami without the 401, which a browser would log as an error.
func getLogin(c *call) (state loginState, _ error) {
	state.Provider = c.options.Provider != nil
	// A broker that is too busy for the request has not ended the login.
	if busy, ok := errors.AsType[refusal](c.admit(member)); ok && busy.status == http.StatusServiceUnavailable {
		return state, busy
	} else if !c.user.Is(access.Management) {
		return state, nil
	}
	return loginState{&identity{c.user.Name, c.user.Tags}, c.broker.VHostsInClusterOf(c.user), state.Provider}, nil
}

func logIn(c *call, given credentials) (_ identity, err error) {
	c.user, err = c.checkPassword(given.Username, given.Password)
	err = cmp.Or(err, requireTag(c.user, access.Management))
	if err != nil {
		return identity{}, err
	}
	c.replaceCookie(c.logins.open(c.user), loginLife)
	return whoami(c)
}

func logOut(c *call) (done, error) {
	c.replaceCookie("", -loginLife)
	return done{}, nil
}
