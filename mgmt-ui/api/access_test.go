package api

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/access"
)

// Each user but stranger has every permission in vhost v. The connection in the paths is owner's.
var kindsOfUser = map[string][]string{
	"untagged": nil, "management": {access.Management}, "policymaker": {access.Policymaker}, "monitoring": {access.Monitoring},
	"administrator": {access.Administrator}, "stranger": {access.Policymaker},
}

// whoMay is written apart from the routes, to catch a slip in them. The first rule that matches holds.
var whoMay = []struct{ operations, users string }{
	{`healthz|readyz|openapi|login|logout|/version|/auth$|/oauth/`, "nobody untagged management policymaker monitoring administrator stranger"},
	{`^(PUT|DELETE|POST) .*/shovels?/`, "policymaker administrator"},
	{`^GET /api/(shards|rebalance)`, "monitoring administrator"},
	{`/shards|vhosts/{vhost}/move`, "administrator"},
	{`/audit|^DELETE /api/connections|/users|access-keys|permissions|definitions|all-configuration|backup|vhosts/{vhost}$|protection|hash_password|/enable|/start/|rebalance`, "administrator"},
	{`^(PUT|DELETE) .*(operator-policies|-limits|cluster-name|nodes|/parameters)|/lead$`, "administrator"},
	{`/metrics|/nodes|{connection}|{channel}|{user}`, "monitoring administrator"},
	{`^(PUT|DELETE) /api/(dry-run/)?policies|parameters.*{vhost}`, "policymaker administrator"},
	{`parameters`, "policymaker administrator stranger"},
	{`{vhost}`, "management policymaker monitoring administrator"},
	{``, "management policymaker monitoring administrator stranger"},
}

const everyRight = `{"configure":".*","write":".*","read":".*"}`

// furnish makes one of everything, and returns what to put in paths.
func (r *rig) furnish(connection string) *strings.Replacer {
	r.do(204, "POST definitions", `{
		"vhosts": [{"name":"v"}], "users": [{"name":"u","limits":{"max-channels":9}}], "global_parameters": [{"name":"n","value":1}],
		"permissions": [{"vhost":"v","user":"u"}], "topic_permissions": [{"vhost":"v","user":"u","exchange":"n"}],
		"queues": [{"vhost":"v","name":"q"}, {"vhost":"v","name":"s","arguments":{"x-queue-type":"stream"}}], "exchanges": [{"vhost":"v","name":"x"}],
		"bindings": [{"vhost":"v","source":"amq.topic","destination":"q","destination_type":"queue","routing_key":"k"},
			{"vhost":"v","source":"amq.topic","destination":"x","destination_type":"exchange","routing_key":"k"}],
		"policies": [{"vhost":"v","name":"n","pattern":"q","definition":{"max-length":99}}],
		"parameters": [{"vhost":"v","name":"n","component":"operator_policy","value":{"pattern":"q","definition":{"max-length":9}}}]}`)
	for user := range kindsOfUser {
		if user != "stranger" {
			r.as(access.Guest, "PUT permissions/v/"+user, everyRight)
		}
	}
	r.as("management", "PUT streams/v/s/groups/g", `{"offset":0}`)
	id := r.as("management", "POST exchanges/v/amq.topic/publish", `{"routing_key":"k","payload":"","properties":{"message_id":"m",
		"headers":{"x-schedule-name":"n","x-schedule-every":9000}}}`).is(200).text("scheduled_id")
	return strings.NewReplacer("shards/{id}", "shards/0", "nodes/{name}", "nodes/cairnmq@test", "start/{name}", "start/cairnmq@test", "node/{name}", "node/cairnmq@test",
		"flags/{name}", "flags/quorum_queue", "{password}", "p", "{pattern}", "p", "limits/{vhost}/{name}", "limits/v/max-connections",
		"limits/{user}/{name}", "limits/u/max-connections", "DELETE /api/scheduled/{vhost}/", "DELETE /api/scheduled/v/",
		"DELETE /api/scheduled/{vhost}", "DELETE /api/scheduled/v?message_id=m", "{vhost}", "v", "{queue}", "q", "{exchange}", "x",
		"{source}", "amq.topic", "{properties_key}", "k", "{user}", "u", "{name}", "n", "{id}", id, "{component}", "operator_policy",
		"{connection}", url.PathEscape(connection), "{channel}", url.PathEscape(connection+" (1)"),
		"{stream}", "s", "{group}", "g", "{port}", "5672", "{protocols}", "amqp091", "{within}", "1", "{unit}", "days")
}

// everyBody suits each route that reads one, but for a user's.
const everyBody = `{"username":"guest","password":"guest","name":"n","value":5,"durable":true,"tags":"","count":1,"ackmode":"ack_requeue_true",
	"routing_key":"k","payload":"","properties":{},"users":[],"configure":"","write":"","read":"","exchange":"n","pattern":"q","definition":{"max-length":9}}`

const idleShovel = `{"value":{"src-uri":"amqp:///v","src-queue":"idle","dest-uri":"amqp:///v","dest-queue":"q"}}`

func bodyFor(operation string) string {
	if strings.Contains(operation, "/shovel/") {
		return idleShovel
	}
	if strings.HasSuffix(operation, "/replay") {
		return "{}"
	}
	if strings.HasSuffix(operation, "/messages/move") {
		return `{"all":true,"to":{"queue":"s"}}`
	}
	if strings.HasSuffix(operation, "/move") {
		return `{"shard":0}`
	}
	if strings.HasSuffix(operation, "/shards") {
		return "{}"
	}
	if strings.Contains(operation, "/messages/") {
		return `{"all":true}`
	}
	if strings.HasSuffix(operation, "/sqs") {
		return `{"tags":{"k":"v"}}`
	}
	if strings.HasSuffix(operation, "/reschedule") {
		return `{"delay":9000}`
	}
	if strings.HasSuffix(operation, "{group}") {
		return `{"offset":0}`
	}
	if strings.HasPrefix(operation, "PUT /api/parameters") {
		return `{"value":` + everyBody + "}"
	}
	if strings.HasPrefix(operation, "PUT /api/nodes") {
		return `{"address":"127.0.0.1:25672"}`
	}
	return everyBody
}

// withTaskOf has an operation on a task name one of the user's, if that user may start one.
func (r *rig) withTaskOf(user, operation string) string {
	if !strings.HasSuffix(operation, "/tasks/{vhost}/{id}") {
		return operation
	}
	id := r.as(user, "POST queues/v/q/messages/delete", `{"all":true,"background":true}`).text("id")
	return strings.Replace(operation, "{id}", cmp.Or(id, "none"), 1)
}

// withAccessKey has an operation on an access key name one that exists.
func (r *rig) withAccessKey(operation string) string {
	if !strings.HasSuffix(operation, "/access-keys/{id}") {
		return operation
	}
	return strings.Replace(operation, "{id}", r.do(200, "POST users/u/access-keys").text("access_key_id"), 1)
}

type willingProvider struct{ Provider }

func (willingProvider) LoginURL(string, string, string) (string, error) { return "/provider", nil }

func TestEveryRouteAsEveryKindOfUser(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out this test, which makes one request at a time")
	}
	r := newRig(t)
	r.options.Provider = willingProvider{}
	for user, tags := range kindsOfUser {
		r.addUser(user, tags...)
	}
	r.addUser("owner")
	r.do(201, "PUT permissions/%2F/owner", everyRight)
	for _, operation := range r.operations() {
		rule := whoMay[slices.IndexFunc(whoMay, func(rule struct{ operations, users string }) bool {
			return regexp.MustCompile(rule.operations).MatchString(operation)
		})]
		connection := ""
		if strings.Contains(operation, "{connection}") || strings.Contains(operation, "{channel}") {
			opened := r.dial("owner", "/")
			_, err := opened.Channel()
			must(t, err)
			connection = fmt.Sprintf("%v -> %v", opened.LocalAddr(), opened.RemoteAddr())
		}
		paths := r.furnish(connection)
		// The administrator is last, since a closed connection is not furnished again.
		for _, user := range []string{"nobody", "untagged", "stranger", "management", "policymaker", "monitoring", "administrator"} {
			if strings.Contains(operation, "/shovel") {
				r.as("administrator", "PUT parameters/shovel/v/n", idleShovel)
			}
			asked := requestAs(user, paths.Replace(r.withAccessKey(r.withTaskOf(user, operation))), bodyFor(operation))
			if strings.HasSuffix(operation, "/tail") || strings.HasSuffix(operation, "/backup") {
				asked.Method = http.MethodHead // these answer no JSON
			}
			if user == "nobody" {
				asked.Header.Del("Authorization")
			}
			allowed := slices.Contains(strings.Fields(rule.users), user)
			got := r.send(asked)
			// Only the handler of a route that changes a cluster finds that there is none.
			isServed := got.Code < 300 || got.Code == http.StatusSeeOther || strings.Contains(got.Body.String(), "this broker is a single node")
			if allowed && !isServed || !allowed && got.Code != http.StatusUnauthorized {
				t.Errorf("%s as %s, who is allowed: %t: %d %s", operation, user, allowed, got.Code, got.Body)
			}
			if allowed && asked.Method != http.MethodGet {
				paths = r.furnish(connection)
			}
		}
	}
}

func TestListsShowOnlyWhatTheUserMaySee(t *testing.T) {
	r := newRig(t)
	for user, tags := range kindsOfUser {
		r.addUser(user, tags...)
	}
	r.furnish("")
	r.do(201, "PUT queues/%2F/secret")
	r.publish("secret", "", "{}")
	r.dial(access.Guest, "/")
	r.dial("management", "v")

	r.as("management", "GET queues").has(`[{"name":"q"},{"name":"s"}]`)
	r.as("management", "GET vhosts").has(`[{"name":"v"}]`)
	r.as("management", "GET connections").has(`[{"user":"management"}]`)
	r.as("management", "GET overview").has(`{"object_totals":{"queues":2,"connections":1},"queue_totals":{"messages":0}}`)
	r.as("monitoring", "GET overview").has(`{"object_totals":{"queues":3,"connections":2},"queue_totals":{"messages":1}}`)
	r.as("monitoring", "GET vhosts").has(`[{"name":"/"},{"name":"v"}]`)
	r.as("monitoring", "GET queues/%2F").is(401).has(`{"error":"not_authorised"}`)
	r.as("administrator", "GET queues").has(`[{"name":"secret"},{"name":"q"},{"name":"s"}]`)
	r.as("administrator", "GET queues/%2F/secret/messages").is(401)
	for _, list := range []string{"queues", "exchanges", "bindings", "consumers", "channels", "policies", "operator-policies", "parameters", "user-limits", "vhost-limits"} {
		r.as("stranger", "GET "+list).exactly(`[]`)
	}
	r.as("management", "DELETE connections/username/management").is(204)
}

func TestResourcePermissionsHold(t *testing.T) {
	r := newRig(t)
	r.addUser("reader", access.Management)
	r.do(201, "PUT permissions/%2F/reader", `{"configure":"","write":"","read":"^q$"}`)
	r.do(201, "PUT queues/%2F/q")
	id := r.publish("q", "", `{"headers":{"x-deliver-in":9000}}`).text("scheduled_id")
	r.as("reader", "GET queues/%2F/q/messages").is(200)
	r.as("reader", "GET scheduled/%2F").has(`{"items":[],"total_count":0,"hidden_count":1}`)
	r.as("reader", "GET scheduled/%2F?search="+id).has(`{"items":[]}`)
	for _, line := range []string{
		"PUT queues/%2F/new", "DELETE queues/%2F/q", "POST queues/%2F/q/pause", "POST queues/%2F/q/replay", "PUT exchanges/%2F/new",
		"POST exchanges/%2F/amq.topic/publish", "POST exchanges/%2F/amq.topic/explain", "POST bindings/%2F/e/amq.topic/q/q",
		"DELETE scheduled/%2F/" + id, "POST scheduled/%2F/" + id + "/release",
	} {
		r.as("reader", line, bodyFor(line)).is(401)
	}
}

func TestTopicPermissionsHoldForScheduledMessages(t *testing.T) {
	r := newRig(t)
	r.addUser("ann", access.Management)
	r.do(201, "PUT permissions/%2F/ann", everyRight)
	r.do(201, "PUT topic-permissions/%2F/ann", `{"exchange":"amq.topic","write":"^{username}$","read":""}`)
	r.do(201, "PUT queues/%2F/q")
	r.do(201, "POST bindings/%2F/e/amq.topic/q/q", `{"routing_key":"#"}`)
	ids := convert([]string{"ann", "bob"}, func(key string) string {
		return r.do(200, "POST exchanges/%2F/amq.topic/publish",
			`{"routing_key":"`+key+`","payload":"","properties":{"message_id":"m","headers":{"x-deliver-in":9000}}}`).text("scheduled_id")
	})
	r.as("ann", "GET scheduled/%2F").has(`{"items":[{"routing_key":"ann"}]}`)
	r.as("ann", "GET scheduled/%2F?search="+ids[1]).has(`{"items":[]}`)
	r.as("ann", "DELETE scheduled/%2F/"+ids[1]).is(401)
	r.as("ann", "POST scheduled/%2F/"+ids[1]+"/release").is(401)
	r.as("ann", "DELETE scheduled/%2F?message_id=m").is(204)
	r.get("scheduled/%2F").has(`{"items":[{"routing_key":"bob"}]}`)
}

func TestGuestNeedsALoopbackPeerAndHost(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		peer, host string
		status     int
	}{
		{"127.0.0.1:1", "127.0.0.1:15672", 200}, {"[::1]:1", "[::1]:15672", 200}, {"127.0.0.1:1", "LOCALHOST", 200},
		{"127.0.0.1:1", "localhost.example.com", 401}, {"192.0.2.1:1", "localhost", 401},
	} {
		asked := requestAs(access.Guest, "GET whoami", "")
		asked.RemoteAddr, asked.Host = c.peer, c.host
		r.send(asked).is(c.status)
	}
}

func TestHeadersAndCrossSiteWrites(t *testing.T) {
	r := newRig(t)
	asked := requestAs(access.Guest, "PUT queues/%2F/q", "")
	asked.Header.Set("Sec-Fetch-Site", "cross-site")
	r.send(asked).is(403)
	header := r.do(404, "GET queues/%2F/q").Header()
	equal(t, header.Get("X-Content-Type-Options")+" "+header.Get("Cache-Control"), "nosniff no-store")

	asked = request("GET whoami", "")
	equal(t, r.send(asked).has(`{"error":"not_authorized"}`).Header().Get("WWW-Authenticate") != "", true)
	asked.Header.Set("X-Requested-With", "fetch")
	equal(t, r.send(asked).Header().Get("WWW-Authenticate"), "")
}

func TestOtherPaths(t *testing.T) {
	r := newRig(t)
	r.send(request("GET /", "")).is(404)
	r.options.PublicMetrics = true
	r.options.UI = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	r.send(request("GET /metrics", "")).is(200)
	r.send(request("GET /queues", "")).is(418)
	r.send(request("GET nothing", "")).is(404).has(`{"error":"Object Not Found"}`)

	running := New(r.options)
	running.Close()
	r.Close()
	r.send(request("GET /readyz", "")).is(503)
	r.send(request("GET /healthz", "")).is(200)
}

func TestWhatEndsACookieLogin(t *testing.T) {
	r := newRig(t)
	with := func(cookie *http.Cookie, line string) reply {
		asked := request(line, "")
		asked.AddCookie(cookie)
		return r.send(asked)
	}
	for name, end := range map[string]func(*http.Cookie){
		"logout":   func(cookie *http.Cookie) { with(cookie, "POST logout").is(204) },
		"expiry":   func(*http.Cookie) { r.advance(loginLife) },
		"password": func(*http.Cookie) { r.do(204, "PUT users/ann", `{"tags":"management","password":"other"}`) },
		"no tag":   func(*http.Cookie) { r.do(204, "PUT users/ann", `{"tags":""}`) },
		"deletion, even if undone": func(*http.Cookie) {
			before := r.get("users/ann").Body.String()
			r.do(204, "DELETE users/ann")
			r.do(201, "PUT users/ann", before)
		},
		"too many others": func(*http.Cookie) {
			for range maxLogins {
				r.logins.open(access.User{})
			}
		},
	} {
		r.addUser("ann", access.Management)
		asked := request("POST login", `{"username":"ann","password":"guest"}`)
		asked.TLS = &tls.ConnectionState{}
		cookie := r.send(asked).has(`{"name":"ann"}`).Result().Cookies()[0]
		equal(t, cookie.HttpOnly && cookie.Secure && cookie.SameSite == http.SameSiteStrictMode, true)
		with(cookie, "GET whoami").is(200)
		with(cookie, "GET login").exactly(`{"user":{"name":"ann","tags":["management"]}}`)
		end(cookie)
		if with(cookie, "GET whoami").Code != http.StatusUnauthorized {
			t.Errorf("the login outlasts: %s", name)
		}
		with(cookie, "GET login").is(200).exactly(`{"user":null}`)
	}
}

func TestNoSecretReachesTheLog(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT users/ann", `{"tags":"","password":"hunter2"}`)
	r.send(request("POST login", `{"username":"hunter2","password":"hunter2"}`)).is(401)
	r.send(request("POST login", `{"username":"ann","password":"hunter2"}`)).is(401).says("Not management user")
	if log := r.log.String(); strings.Contains(log, "hunter2") || !strings.Contains(log, "/api/users/ann") {
		t.Errorf("the log is %s", log)
	}
}

func TestALoginCookieHasANameForEachAddressAndTheOldNameStillWorks(t *testing.T) {
	r := newRig(t)
	logIn := func(host, requestedWith string) []*http.Cookie {
		asked := request("POST login", `{"username":"guest","password":"guest"}`)
		asked.Host = host
		asked.Header.Set("X-Requested-With", requestedWith)
		return r.send(asked).is(200).Result().Cookies()
	}
	first, second, script := logIn("localhost:15672", "page"), logIn("localhost:15673", "page"), logIn("localhost:15672", "")
	equal(t, len(first) == 1 && len(second) == 1 && first[0].Name != second[0].Name, true)
	equal(t, script[len(script)-1].Name, "cairnmq_session")

	asked := request("GET whoami", "")
	asked.AddCookie(&http.Cookie{Name: second[0].Name, Value: "another broker's"})
	asked.AddCookie(&http.Cookie{Name: "cairnmq_session", Value: first[0].Value})
	r.send(asked).is(200)
}

func TestAUserCanAskForTheirRights(t *testing.T) {
	r := newRig(t)
	r.addUser("ann", access.Management)
	r.as("ann", "POST rights/%2F", `{}`).is(401)
	r.do(201, "PUT permissions/%2F/ann", `{"configure":"^$","write":"^amq\\.default$","read":"^(?!\\Qpay.\\E)"}`)
	r.as("ann", "GET login").has(`{"vhosts":["/"]}`)
	r.as("ann", "POST rights/%2F", `{"names":["orders","pay.may",""]}`).exactly(`{"any":["write","read"],"items":[
		{"name":"orders","rights":["read"]}, {"name":"pay.may","rights":[]}, {"name":"","rights":["write","read"]}]}`)
	r.as("ann", "POST rights/%2F", `{"names":[`+strings.Repeat(`"q",`, maxRightsNames)+`"q"]}`).is(400).says("at most 1000")
}
