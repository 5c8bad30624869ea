package shards

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func column(t *testing.T, list, field string) (values []string) {
	t.Helper()
	var items []map[string]any
	harness.Must(t, json.Unmarshal([]byte(list), &items))
	for _, item := range items {
		values = append(values, item[field].(string))
	}
	return values
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %s in %s", part, text)
		}
	}
}

func TestListsTotalsAndMetricsCoverAllShards(t *testing.T) {
	c := harness.StartShards(t, 3)
	fillThreeVHosts(t, c)
	c.Nodes[0].ConnectTo(t, "v1").Send("q", "one more")
	all := []string{"v0", "v1", "v2"}
	for _, n := range c.Nodes {
		api := n.AsGuest(t)
		harness.Equal(t, "queues", column(t, api.Want(200, "GET /api/queues"), "vhost"), all)
		harness.Equal(t, "vhosts", column(t, api.Want(200, "GET /api/vhosts"), "name"), append([]string{"/"}, all...))
		harness.Equal(t, "fullest first", column(t, api.Want(200, "GET /api/queues?sort=messages&sort_reverse=true&columns=vhost"), "vhost")[0], "v1")
		wantAll(t, api.Want(200, "GET /api/queues?page=2&page_size=2&columns=vhost"), `"items":[{"vhost":"v2"}]`, `"total_count":3`, `"page_count":2`)
		wantAll(t, api.Want(200, "GET /api/overview"), `"messages":4`, `"queues":3`, `"connections":4`)
		n.WantSeries(t, `rabbitmq_queue_messages{queue="q",vhost="v1"} 2`, `rabbitmq_queue_messages{queue="q",vhost="v2"} 1`)
	}

	api := c.Nodes[0].AsGuest(t)
	viewer := api.AddUser("viewer", "management")
	api.Want(201, "PUT /api/permissions/v2/viewer", `{"configure": "", "write": "", "read": ".*"}`)
	harness.Equal(t, "what a user may see", column(t, viewer.Want(200, "GET /api/queues"), "vhost"), []string{"v2"})
	viewer.Want(401, "GET /api/queues/v1/q")
	viewer.Want(401, "GET /api/shards")

	connections := column(t, api.Want(200, "GET /api/vhosts/v2/connections"), "name")
	api.Want(204, "DELETE /api/connections/"+url.PathEscape(connections[0]))
	api.Await("/api/vhosts/v2/connections", "[]")
}

func TestDefinitionsGoToTheirShardsAndComeBackWhole(t *testing.T) {
	c := harness.StartShards(t, 3)
	api := c.Nodes[2].AsGuest(t)
	const document = `{"vhosts": [{"name": "x"}, {"name": "y", "metadata": {"default_queue_type": "quorum"}}, {"name": "z"}],
		"permissions": [{"vhost": "y", "user": "guest", "configure": ".*", "write": ".*", "read": ".*"}],
		"queues": [{"vhost": "x", "name": "q"}, {"vhost": "y", "name": "q"}, {"vhost": "z", "name": "q"}],
		"policies": [{"vhost": "y", "name": "p", "pattern": "q", "definition": {"max-length": 9}}],
		"bindings": [{"vhost": "y", "source": "amq.topic", "destination": "%s", "destination_type": "queue", "routing_key": "k"}]}`
	wantAll(t, api.Want(400, "POST /api/definitions", fmt.Sprintf(document, "missing")), "missing")
	harness.Equal(t, "vhosts after a refusal", column(t, api.Want(200, "GET /api/vhosts"), "name"), []string{"/"})

	api.Want(204, "POST /api/definitions", "\uFEFF", fmt.Sprintf(document, "q"))
	harness.Equal(t, "vhosts", vhostsOf(c.AwaitWholeShards()), [][]string{{"/", "z"}, {"x"}, {"y"}})
	wantAll(t, api.Want(200, "GET /api/queues/y/q"), `"type":"quorum"`, `"policy":"p"`)

	single := c.Nodes[0].Another(t).AsGuest(t)
	exported := api.Want(200, "GET /api/definitions")
	single.Want(204, "POST /api/definitions", exported)
	var sharded, alone map[string]json.RawMessage
	harness.Must(t, errors.Join(json.Unmarshal([]byte(exported), &sharded), json.Unmarshal([]byte(single.Want(200, "GET /api/definitions")), &alone)))
	for _, key := range []string{"vhosts", "permissions", "policies", "bindings"} {
		harness.Equal(t, key, string(sharded[key]), string(alone[key]))
	}
	harness.Equal(t, "queues", slices.Sorted(slices.Values(column(t, string(sharded["queues"]), "vhost"))), []string{"x", "y", "z"})
}

// loseMajority kills two of a shard's three nodes, and leaves another shard two of its own.
func loseMajority(c *harness.Cluster, lost, kept harness.ShardStatus) (dead []*harness.Node, survivor *harness.Node) {
	names := slices.Clone(lost.Nodes)
	slices.SortStableFunc(names, func(a, b string) int {
		return strings.Count(strings.Join(kept.Nodes, ""), a) - strings.Count(strings.Join(kept.Nodes, ""), b)
	})
	dead, survivor = []*harness.Node{c.Node(names[0]), c.Node(names[1])}, c.Node(names[2])
	c.Kill(dead...)
	c.AwaitShards(survivor, func(all []harness.ShardStatus) bool {
		return all[lost.ID].State == "down" && all[kept.ID].State == "running" && c.Node(all[kept.ID].Leader).Process != nil
	})
	return dead, survivor
}

func TestAShardThatIsDownIsNamedAndCatchesUp(t *testing.T) {
	c := harness.StartShards(t, 5)
	fillThreeVHosts(t, c)
	c.Nodes[0].AsGuest(t).AddUser("ann", "")
	c.Insist(c.Nodes[0], "PUT /api/permissions/v1/ann", `{"configure": ".*", "write": ".*", "read": ".*"}`)
	shards := c.AwaitWholeShards()
	dead, via := loseMajority(c, shards[1], shards[2])
	api := via.AsGuest(t)
	api.Await("/api/queues?partial=true&columns=vhost", `[{"vhost":"v0"},{"vhost":"v2"}]`)
	for _, line := range []string{"GET /api/queues", "GET /api/overview", "GET /api/definitions", "GET /api/backup", "GET /api/queues/v1/q", "DELETE /api/users/ann", "DELETE /api/users/ann"} {
		wantAll(t, api.Want(http.StatusServiceUnavailable, line), "shard 1")
	}
	wantAll(t, api.Want(http.StatusServiceUnavailable, "POST /api/vhosts/v2/move", `{"shard": 1}`), "shard 1")
	wantAll(t, api.Want(200, "POST /api/users/guest/access-keys"), "secret_access_key")
	response, err := harness.Impatient.Get(strings.Replace(via.HTTPURL(), "//", "//guest:guest@", 1) + "/api/overview?partial=true")
	harness.Must(t, errors.Join(err, response.Body.Close()))
	harness.Equal(t, "missing shards", response.Header.Get("Cairnmq-Missing-Shards"), "1")
	api.Want(200, "GET /readyz")
	wantAll(t, api.Want(http.StatusServiceUnavailable, "GET /metrics"), "shard 1")
	wantAll(t, api.Want(200, "GET /metrics/node"), `cairnmq_shard_has_leader{shard="1"} 0`, `cairnmq_shard_has_leader{shard="2"} 1`)
	wantAll(t, fmt.Sprint(via.Login("guest", "guest", "v1")), "shard 1")
	via.ConnectTo(t, "v2").WantQueue("q", "v2")

	c.Start(dead...)
	c.Insist(via, "PUT /api/users/bob", `{"tags": ""}`)
	if via.Login("ann", "secret", "v1") == nil {
		t.Error("shard 1 still has the user")
	}
	c.AwaitWholeShards()
	via.ConnectTo(t, "v1").WantQueue("q", "v1")
}

func TestOtherShardsServeWhileShardZeroIsDown(t *testing.T) {
	c := harness.StartShards(t, 5)
	fillThreeVHosts(t, c)
	c.Nodes[0].Console(t).Run("cluster rebalance")
	shards := c.AwaitWholeShards()
	// One of the others has at most two nodes in common with it, and only one that is among the two to die.
	kept := slices.MinFunc(shards[1:], func(a, b harness.ShardStatus) int { return len(common(a, shards[0])) - len(common(b, shards[0])) })
	_, via := loseMajority(c, shards[0], kept)
	// The node then knows only what it has stored.
	c.Kill(via)
	c.Start(via)
	vhost := fmt.Sprint("v", kept.ID)
	api := via.AsGuest(t)
	api.Await("/api/queues/"+vhost+"/q", `"messages":1`)
	via.ConnectTo(t, vhost).WantQueue("q", vhost)
	api.Want(200, "GET /readyz")
	api.Want(200, "GET /api/users")
	wantAll(t, api.Want(http.StatusServiceUnavailable, "PUT /api/users/bob", `{"tags": ""}`), "shard 0")
}

func common(a, b harness.ShardStatus) []string {
	return slices.DeleteFunc(slices.Clone(a.Nodes), func(name string) bool { return !slices.Contains(b.Nodes, name) })
}

func TestALoginByCookieHoldsInEveryShardUntilItEnds(t *testing.T) {
	c := harness.StartShards(t, 3)
	fillThreeVHosts(t, c)
	jar, err := cookiejar.New(nil)
	harness.Must(t, err)
	call := func(method, path, body string) int {
		request, err := http.NewRequest(method, c.Nodes[1].HTTPURL()+"/api/"+path, strings.NewReader(body))
		harness.Must(t, err)
		response, err := (&http.Client{Jar: jar}).Do(request)
		harness.Must(t, err)
		harness.Must(t, response.Body.Close())
		return response.StatusCode
	}
	c.Nodes[0].AsGuest(t).Want(201, "PUT /api/users/ann", `{"password": "secret", "tags": "administrator"}`)
	call("POST", "login", `{"username": "ann", "password": "secret"}`)
	for _, want := range []int{200, 401} {
		for _, path := range []string{"queues", "queues/v0", "queues/v1", "queues/v2"} {
			harness.Equal(t, path, call("GET", path, ""), want)
		}
		call("POST", "logout", "")
	}
}
