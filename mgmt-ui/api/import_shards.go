package api

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"reflect"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/importfile"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

// An import that names no vhost may be about all shards, which have no commit in common. So shard 0 first
// has every shard try its part. Only if all would take theirs does it apply its own, which has the catalog, and then
// have the others apply theirs. Each part is whole or missing. One can still fail, if its shard has just lost
// its leader or somebody has changed it meanwhile. The same import can then be made again.

const importPartCall sharding.Call[importPart, dryRun] = "import"

// importPart asks a shard for what some files say of some of its vhosts.
type importPart struct {
	Files                []importfile.File
	VHosts               []string
	By                   broker.Caller
	StartsShovels, IsDry bool
}

func (p importPart) scope() importScope {
	if p.StartsShovels {
		return importScope{starter: &p.By.User}
	}
	return importScope{}
}

// ImportAcross is Import for a cluster with shards, on shard 0.
func (a *API) ImportAcross(ctx context.Context, by broker.Caller, files ...importfile.File) (warnings []string, _ error) {
	d, err := decodeFiles(files)
	if err != nil {
		return nil, err
	}
	a.editing.Lock()
	defer a.editing.Unlock()
	defer a.logins.prune()
	outcome, err := a.importAcross(ctx, document{d, files}, importPart{By: by})
	return outcome.Warnings, err
}

// importAcross needs the caller to hold editing, unless the order is for a dry run.
func (a *API) importAcross(ctx context.Context, d document, order importPart) (dryRun, error) {
	defer a.options.Keeper.Steady()()
	order.Files, order.By.User = d.files, *withoutPassword(order.By.User)
	found := d.count()
	placed := a.broker.PlaceNew(broker.Definitions{VHosts: convert(d.VHosts, func(v vhostDefinition) broker.VHost { return broker.VHost{Name: v.Name} })})
	own, others := d.divide(a.broker.ShardOf(placed))
	shards := slices.Sorted(maps.Keys(others))
	askOthers := func(isDry bool) ([]dryRun, []error) {
		return sharding.Each(shards, func(shard int) (dryRun, error) {
			its := order
			its.VHosts, its.IsDry = slices.Sorted(maps.Keys(others[shard])), isDry
			return importPartCall.On(ctx, a.options.Peers, shard, its)
		})
	}
	applyOwn := func(isDry bool) (dryRun, error) {
		its := order
		its.IsDry = isDry
		return a.applyPart(own, its, func(t *broker.Definitions) { t.Placements = placed.Placements })
	}

	outcome, err := applyOwn(true)
	if err != nil {
		return dryRun{}, err
	}
	parts, failures := askOthers(true)
	if err := cmp.Or(failures...); err != nil {
		return dryRun{}, err
	}
	if !order.IsDry {
		outcome, err = applyOwn(false)
		if err != nil {
			return dryRun{}, err
		}
		// A shard that lacks the catalog refuses its part, and one that has no part gets the catalog later.
		lacking := a.options.Keeper.Spread(ctx)
		parts, failures = askOthers(false)
		if failed := sharding.JoinFailures(failures); failed != nil {
			return outcome, fault.Unavailable.Errorf("The import is applied only in part, so make it again: %v", cmp.Or(lacking, failed))
		}
	}
	for _, p := range parts {
		outcome.Warnings = append(outcome.Warnings, p.Warnings...)
		addUp(reflect.ValueOf(&outcome.Accepted).Elem(), reflect.ValueOf(p.Accepted))
	}
	outcome.Found = found
	return outcome, nil
}

// divide returns the part of shard 0, and for each other shard the vhosts in which the document has objects.
func (d definitions) divide(shardOf func(vhost string) int) (own definitions, others map[int]map[string]bool) {
	others = map[int]map[string]bool{}
	d.eachInVHost(func(vhost *string) bool {
		shard := shardOf(*vhost)
		if shard != 0 && others[shard] == nil {
			others[shard] = map[string]bool{}
		}
		if shard != 0 {
			others[shard][*vhost] = true
		}
		return shard == 0
	})
	for i, v := range d.VHosts {
		if others[shardOf(v.Name)][v.Name] {
			d.VHosts[i].Limits = nil // the shard that has the vhost's parameters warns of these
		}
	}
	return d, others
}

// importPart is the side of a shard other than 0.
func (a *API) importPart(ctx context.Context, order importPart) (dryRun, error) {
	c := &call{API: a, request: new(http.Request).WithContext(ctx), reserved: reservation{of: a.memory}}
	defer c.reserved.refund()
	if err := c.reserveForImport(order.Files); err != nil {
		return dryRun{}, err
	}
	d, err := decodeFiles(order.Files)
	if err != nil {
		return dryRun{}, err
	}
	isOwn := func(vhost string) bool {
		_, found := slices.BinarySearch(order.VHosts, vhost)
		return found
	}
	d.eachInVHost(func(vhost *string) bool { return isOwn(*vhost) })
	// The vhosts' settings decide the types of queues, and in a dry run they are not in force yet.
	vhosts := edit(d.VHosts, func(v *vhostDefinition) bool {
		v.Tracing = false
		return isOwn(v.Name)
	})
	part := definitions{VHosts: vhosts, Parameters: d.Parameters, Policies: d.Policies, Queues: d.Queues, Exchanges: d.Exchanges, Bindings: d.Bindings}

	a.editing.Lock()
	defer a.editing.Unlock()
	outcome, err := a.applyPart(part, order, func(t *broker.Definitions) {
		if !order.IsDry {
			t.VHosts = nil
		}
		for _, v := range t.VHosts {
			if _, exists := a.broker.Placement(v.Name); !exists {
				t.Placements = append(t.Placements, broker.Placement{VHost: v.Name, Shard: a.broker.Shard()})
			}
		}
	})
	outcome.Accepted.VHosts = 0 // shard 0 counts them
	return outcome, err
}

// applyPart imports a document on this shard, or only tries to. A function may change it once it is in the broker's terms.
func (a *API) applyPart(d definitions, order importPart, adjust func(*broker.Definitions)) (dryRun, error) {
	var accepted broker.Definitions
	warnings, err := d.importWith(func(translated broker.Definitions) (omissions []broker.Omission, err error) {
		adjust(&translated)
		if !order.IsDry {
			return a.broker.As(order.By).Import(translated)
		}
		accepted, omissions, err = a.broker.TryImport(translated)
		return omissions, err
	}, a.broker, order.scope())
	users := append(a.broker.Accounts().Users, accepted.Users...)
	return dryRun{Warnings: orEmpty(warnings), Accepted: countObjects(accepted), Administrators: administratorsAmong(users)}, err
}
