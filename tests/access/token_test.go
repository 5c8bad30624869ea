package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

type claims = harness.Claims

const everything = "mq.configure:*/* mq.write:*/* mq.read:*/*"

func withProvider(t *testing.T, flags ...string) (*harness.Broker, *harness.Provider) {
	b := harness.Unstarted(t)
	p := harness.NewProvider(t)
	b.Flags = append(p.Flags(), flags...)
	b.Start(t)
	return b, p
}

func bearer(t *testing.T, b *harness.Broker, token string) harness.Caller {
	return harness.Caller{T: t, Broker: b, Authorization: "Bearer " + token}
}

// tryOnChannel returns how the broker answers a call on a new channel.
func tryOnChannel(t *testing.T, conn *amqp.Connection, call func(*amqp.Channel) error) error {
	ch, err := conn.Channel()
	harness.Must(t, err)
	return call(ch)
}

func declaring(name string) func(*amqp.Channel) error {
	return func(ch *amqp.Channel) error {
		return harness.ErrOf(ch.QueueDeclare(name, true, false, false, false, nil))
	}
}

func TestATokenHasItsScopesAndNothingOfAUserWithItsName(t *testing.T) {
	b, p := withProvider(t)
	token := p.Token(claims{"sub": "guest", "scope": "other.configure:*/* mq.configure:%2F/{sub}-* mq.write:%2F/guest-* mq.read:*/amq.topic/eu.* mq.tag:management"})
	conn := b.DialNamed(t, "anybody", token, "/", "by token")
	binding := func(key string) func(*amqp.Channel) error {
		return func(ch *amqp.Channel) error { return ch.QueueBind("guest-work", key, "amq.topic", false, nil) }
	}
	harness.Must(t, tryOnChannel(t, conn, declaring("guest-work")))
	harness.Must(t, tryOnChannel(t, conn, binding("eu.#")))
	for what, call := range map[string]func(*amqp.Channel) error{"another name": declaring("work"), "another key": binding("#")} {
		if err := tryOnChannel(t, conn, call); err == nil || !strings.Contains(err.Error(), "ACCESS_REFUSED") {
			t.Errorf("%s: %v", what, err)
		}
	}

	holder := bearer(t, b, token)
	holder.Want(http.StatusUnauthorized, "GET /api/users")
	holder.Want(http.StatusUnauthorized, "DELETE /api/queues/%2F/guest-work/contents")
	b.DialNamed(t, "guest", "guest", "/", "by password")
	if listed := holder.Await("/api/connections", "by token"); strings.Contains(listed, "by password") {
		t.Errorf("the holder sees the stored user's connection: %s", listed)
	}
	holder.Want(http.StatusNoContent, "DELETE /api/connections/username/guest")
	b.AsGuest(t).Await("/api/connections", "by password")

	// The stored user gets no right in a vhost that the holder makes, and the holder none in one that has gone.
	root := bearer(t, b, p.Token(claims{"sub": "guest", "scope": "mq.tag:administrator"}))
	root.Want(http.StatusCreated, "PUT /api/vhosts/shop")
	root.Want(http.StatusNotFound, "GET /api/permissions/shop/guest")
	closed := b.DialNamed(t, "", p.Token(claims{"scope": everything}), "shop", "").NotifyClose(make(chan *amqp.Error, 1))
	root.Want(http.StatusNoContent, "DELETE /api/vhosts/shop")
	harness.Equal(t, "code", harness.Receive(t, closed).Code, amqp.ConnectionForced)
}

func TestAHolderGivesItsNameAsUserIDUnlessAStoredUserHasIt(t *testing.T) {
	b, p := withProvider(t)
	for subject, want := range map[string]int{"ann": http.StatusOK, "guest": http.StatusBadRequest} {
		bearer(t, b, p.Token(claims{"sub": subject, "scope": everything + " mq.tag:management"})).Want(want, "POST /api/exchanges/%2F/amq.default/publish",
			`{"routing_key": "", "payload": "", "payload_encoding": "string", "properties": {"user_id": "`+subject+`"}}`)
	}
}

func TestALongTokenAndAPasswordWithDotsBothLogIn(t *testing.T) {
	b, p := withProvider(t, "--default-user", "root", "--default-password", "eye.of.tiger")
	harness.Must(t, b.Login("root", "eye.of.tiger", "/"))
	harness.Must(t, b.Login("", p.Token(claims{"scope": everything, "groups": strings.Repeat("g", 10_000)}), "/"))
}

func TestBadTokensAreRefused(t *testing.T) {
	b, p := withProvider(t)
	good := claims{"scope": everything + " mq.tag:management"}
	with := func(name string, value any) string { return p.Token(claims{"scope": good["scope"], name: value}) }
	byHMAC, mac := p.Unsigned(claims{"alg": "HS256"}, good), hmac.New(sha256.New, []byte(p.PublicPEM()))
	mac.Write([]byte(byHMAC))
	harness.Must(t, b.Login("", p.Token(good), "/"))
	bearer(t, b, p.Token(good)).Want(http.StatusOK, "GET /api/whoami")
	for what, token := range map[string]string{
		"none":                     p.Unsigned(claims{"alg": "none"}, good) + ".",
		"the public key as secret": byHMAC + "." + harness.URLBase64(mac.Sum(nil)),
		"another audience":         with("aud", "billing"),
		"another issuer":           with("iss", "https://other.example"),
		"no expiry":                with("exp", nil),
		"expired":                  with("exp", time.Now().Unix()-1),
		"not valid yet":            with("nbf", time.Now().Add(time.Hour).Unix()),
		"no subject":               with("sub", nil),
		"another's key":            harness.NewProvider(t).Token(claims{"scope": good["scope"], "iss": p.URL}),
	} {
		if status, _ := bearer(t, b, token).Try("GET /api/whoami", ""); b.Login("guest", token, "/") == nil || status != http.StatusUnauthorized {
			t.Errorf("%s: it is let in", what)
		}
	}
	if b.Login("", with("scope", "mq.read:shop/*"), "/") == nil {
		t.Error("a token enters a vhost that no scope names")
	}
	b.AsGuest(t).Await("/api/audit", "the token has no exp")
}

func TestKeysRotateAndOutlastTheirProvider(t *testing.T) {
	b, p := withProvider(t)
	old := p.Token(claims{"scope": everything})
	harness.Must(t, b.Login("", old, "/"))
	p.Rotate()
	renewed := p.Token(claims{"scope": everything})
	harness.Must(t, b.Login("", renewed, "/"))
	p.Close()
	if b.Login("", old, "/") == nil {
		t.Error("a key that was withdrawn still works")
	}
	b.WantLogged(t, "cannot load the keys")
	harness.Must(t, b.Login("", renewed, "/"))
}

func TestAKeyFileNeedsNoIssuerAndOtherClaimsMayHaveScopesAndTheName(t *testing.T) {
	b := harness.Unstarted(t)
	p := harness.NewProvider(t)
	p.Close()
	b.Flags = []string{
		"--oauth-audience", "mq", "--oauth-key-file", harness.FileOf(t, "\ufeff"+strings.ReplaceAll(p.PublicPEM(), "\n", "\r\n")),
		"--oauth-scope-claims", "realm.roles,https://shop.example/rights", "--oauth-name-claims", "nickname,email",
	}
	b.Start(t)
	token := p.Token(claims{
		"iss": nil, "email": "ann@shop.example", "realm": claims{"roles": []string{"mq.tag:monitoring"}},
		"https://shop.example/rights": claims{"mq": "read:*/*", "other": "tag:administrator"},
	})
	bearer(t, b, token).Await("/api/whoami", `{"name":"ann@shop.example","tags":["monitoring"]}`)
	harness.Must(t, b.Login("", token, "/"))
}

func TestAConnectionEndsWithItsTokenUnlessItGetsAnother(t *testing.T) {
	b, p := withProvider(t)
	harness.Must(t, b.Login("", p.Token(claims{"scope": everything}), "/")) // which loads the keys
	brief := p.Token(claims{"scope": everything, "exp": time.Now().Unix() + 4})
	renewed, lapsing, stolen := b.DialNamed(t, "", brief, "/", ""), b.DialNamed(t, "", brief, "/", ""), b.DialNamed(t, "", brief, "/", "")
	lapsed := lapsing.NotifyClose(make(chan *amqp.Error, 1))
	ch, err := renewed.Channel()
	harness.Must(t, err)
	harness.Must(t, declaring("work")(ch))
	harness.Must(t, harness.ErrOf(ch.Consume("work", "reader", false, false, false, false, nil)))
	cancelled := ch.NotifyCancel(make(chan string, 1))

	harness.Must(t, renewed.UpdateSecret(p.Token(claims{"scope": "mq.configure:*/*"}), "renewal"))
	harness.Equal(t, "the consumer that lost its right", harness.Receive(t, cancelled), "reader")
	if err := stolen.UpdateSecret(p.Token(claims{"sub": "bob", "scope": everything}), ""); err == nil || !strings.Contains(err.Error(), "another subject") {
		t.Errorf("a token of another subject: %v", err)
	}
	if reason := harness.Receive(t, lapsed).Reason; !strings.Contains(reason, "the token has expired") {
		t.Error(reason)
	}
	harness.Must(t, declaring("later")(ch))
}

func TestAnMQTTSessionBelongsToItsSubjectOverARestart(t *testing.T) {
	b, p := withProvider(t)
	fleet := harness.Fleet{Broker: b, T: t, Version: 5}
	device := func(c claims) harness.MQTTLogin {
		return harness.MQTTLogin{ID: "lamp", Persistent: true, As: "any " + p.Token(c)}
	}
	fleet.Join(device(claims{"sub": "guest", "scope": everything})).Subscribe(1, "a/#", "b/#").Leave()
	b.Restart(t, syscall.SIGKILL)
	fleet.Guest().Publish(1, "a/1", "kept")
	const notAuthorized = 0x87
	harness.Equal(t, "the stored user", fleet.Try(harness.MQTTLogin{ID: "lamp", Persistent: true}).Code, notAuthorized)
	harness.Equal(t, "another subject", fleet.Try(device(claims{"scope": everything})).Code, notAuthorized)

	lamp := fleet.Join(device(claims{"sub": "guest", "scope": "mq.read:*/*/a.*"}))
	fleet.Guest().Publish(1, "b/1", "barred")
	fleet.Guest().Publish(1, "a/2", "allowed")
	lamp.Want("a/1 kept 1", "a/2 allowed 1")
}

func TestTheLongPollTakesATokenAndItsSeriesRuns(t *testing.T) {
	b, p := withProvider(t)
	c := b.Connect(t)
	queue, holder := c.Queue(), bearer(t, b, p.Token(claims{"scope": "mq.write:*/* mq.tag:management"}))
	holder.Want(http.StatusForbidden, "POST /cairnmq.v1.QueueService/Receive", `{"queue": "`+queue+`", "wait": "0s"}`)
	holder.Want(http.StatusOK, "POST /api/exchanges/%2F/amq.default/publish",
		`{"routing_key": "`+queue+`", "payload": "tick", "payload_encoding": "string", "properties": {"headers": {"x-schedule-name": "tick", "x-schedule-every": 1000}}}`)
	c.MustConsume(queue).Want("tick")
}

func TestABrowserLogsInByCodeOnlyIfItBeganTheLogin(t *testing.T) {
	b, p := withProvider(t)
	p.LogInAs(claims{"scope": "mq.tag:monitoring"})
	site := "http://" + b.Process.Addresses["http"]
	browse := func(browser *http.Client, address string) *http.Response {
		response, err := browser.Get(address)
		harness.Must(t, err)
		harness.Must(t, response.Body.Close())
		return response
	}
	newBrowser := func() *http.Client {
		jar, _ := cookiejar.New(nil)
		return &http.Client{Jar: jar, Transport: harness.Impatient.Transport}
	}
	own := newBrowser()
	harness.Equal(t, "where it ends", browse(own, site+"/api/oauth/login").Request.URL.String(), site+"/")
	harness.Equal(t, "status", browse(own, site+"/api/nodes").StatusCode, http.StatusOK)

	lure, victim := newBrowser(), newBrowser()
	lure.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		if strings.HasSuffix(next.URL.Path, "callback") {
			return http.ErrUseLastResponse
		}
		return nil
	}
	browse(victim, browse(lure, site+"/api/oauth/login").Header.Get("Location"))
	harness.Equal(t, "status after another's answer", browse(victim, site+"/api/nodes").StatusCode, http.StatusUnauthorized)
}

func TestFlagsForTokensThatCouldNotWorkAreRefused(t *testing.T) {
	t.Parallel()
	for flags, mention := range map[string]string{
		"--oauth-issuer https://login.example":                               "--oauth-audience",
		"--oauth-audience mq --oauth-jwks-url http://login.example/keys":     "needs https",
		"--oauth-audience mq --oauth-key-file missing --oauth-client-id ui":  "--oauth-issuer",
		"--oauth-audience mq --oauth-key-file " + harness.FileOf(t, "hello"): "no public key",
	} {
		harness.Console{T: t}.WantFailure(mention, "serve "+flags, "--data-dir", t.TempDir())
	}
}
