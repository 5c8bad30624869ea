package api

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/gorilla/mux"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

// In a cluster with shards, the node that takes a request has to choose the shard whose API answers it.

// Reach says which that is.
type Reach int

// The reaches of routes.
const (
	// AnyShard can answer from its copy of the catalog, or from what every node knows.
	AnyShard Reach = iota
	// HomeShard is the one that has the vhost of the path.
	HomeShard
	// FirstShard is shard 0, which alone changes the catalog and the map. It answers once all shards have the change.
	FirstShard
	// everyShard is AnyShard, which then gathers a part from each. See gather.go.
	everyShard
)

// catalogRoutes has the first segments of the paths that are about the catalog or the map.
var catalogRoutes = []string{
	"users", "permissions", "topic-permissions", "access-keys", "user-limits", "global-parameters", "cluster-name", "nodes", "shards", "rebalance",
}

// gatheredRoutes has those that are about what lives in vhosts, and so about all shards unless they name a vhost.
var gatheredRoutes = []string{
	"overview", "audit", "vhosts", "queues", "exchanges", "bindings", "connections", "channels", "consumers", "policies", "operator-policies",
	"shovels", "parameters", "vhost-limits", "definitions", "all-configuration", "deprecated-features",
}

func (r route) reach() Reach {
	path := strings.TrimPrefix(r.path, "/api/")
	first, _, _ := strings.Cut(path, "/")
	reads, namesVHost := r.method == http.MethodGet, strings.Contains(path, "{vhost}")
	isCatalog := slices.Contains(catalogRoutes, first) || first == "vhosts" && (!reads || strings.HasSuffix(path, "permissions"))
	switch {
	case path == "backup", strings.HasSuffix(path, "rebalance/replicas"), !reads && isCatalog, !reads && !namesVHost && r.body == reflect.TypeFor[definitions]():
		return FirstShard
	case isCatalog:
		return AnyShard
	case namesVHost:
		return HomeShard
	case slices.Contains(gatheredRoutes, first):
		return everyShard
	default:
		return AnyShard
	}
}

// signpost is the router without its handlers, for a node that may run no API.
var signpost = sync.OnceValue(func() *mux.Router {
	router := mux.NewRouter().UseEncodedPath().SkipClean(true)
	for _, r := range routes() {
		router.Handle(r.path, destination(r.reach())).Methods(r.methods()...)
	}
	return router
})

type destination Reach

func (destination) ServeHTTP(http.ResponseWriter, *http.Request) {}

// ReachOf returns which shard is to answer a request. The vhost is empty unless that is HomeShard.
func ReachOf(r *http.Request) (_ Reach, vhost string) {
	var match mux.RouteMatch
	if !isAPIPath(r.URL.Path) || !signpost().Match(withCanonicalPath(r), &match) {
		return AnyShard, ""
	}
	switch reach, _ := match.Handler.(destination); Reach(reach) {
	case HomeShard:
		return HomeShard, unescape(match.Vars["vhost"])
	case FirstShard:
		return FirstShard, ""
	default:
		return AnyShard, ""
	}
}

func (a *API) isSharded() bool { return a.options.Peers != nil && a.options.Peers.Node.Map() != nil }

// partFor returns the user for whom another shard has asked this one's part of an answer, or nil.
func (c *call) partFor() *access.User { return sharding.EnvelopeIn(c.request.Context()).PartFor }

// ServeCalls adds those that the APIs of other shards make of this one.
func (a *API) ServeCalls(s sharding.Service) {
	a.serveLogins(s)
	importPartCall.Serve(s, a.importPart)
}

// serveInCluster runs a route's handler, with what its reach asks for.
func (c *call) serveInCluster(r route) (any, error) {
	reach := AnyShard
	if c.options.Peers != nil && c.partFor() == nil {
		reach = r.reach()
	}
	if reach == everyShard && c.isSharded() {
		return c.gatherRoute(r)
	}
	if reach == FirstShard && c.options.Keeper == nil {
		return nil, fault.Unavailable.Errorf("The request has reached shard %d, and only shard 0 can answer it", c.broker.Shard())
	}
	reply, err := r.serve(c)
	// A deletion that finds nothing may repeat one that a shard still lacks, and must not pass for done.
	isRepeat := r.method == http.MethodDelete && (errors.Is(err, fault.NotFound) || errors.Is(err, errNotFound))
	// The handler may have made the first map.
	if reach != FirstShard || r.method == http.MethodGet || err != nil && !isRepeat || !c.isSharded() {
		return reply, err
	}
	lacking := c.options.Keeper.Spread(c.request.Context())
	first, _, _ := strings.Cut(strings.TrimPrefix(r.path, "/api/"), "/")
	// No shard needs to know of the nodes, and a change of them may be just what a shard that is down needs.
	if lacking == nil || slices.Contains([]string{"nodes", "shards", "rebalance", "dry-run"}, first) {
		return reply, err
	}
	switch reply.(type) {
	case begun:
		return reply, nil
	case newAccessKeyView:
		// Only this answer has the secret.
		c.remark(fmt.Sprintf("the key is not in force everywhere yet: %v", lacking))
		return reply, nil
	default:
		return nil, fault.Unavailable.Errorf("The change is stored, but is not in force everywhere: %v, and will get it as soon as it can", lacking)
	}
}
