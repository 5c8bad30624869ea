package api

import (
	"cmp"
	"context"
	"encoding/json"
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

// importPart has what a document says of one shard's vhosts.
type importPart struct {
	Text                 json.RawMessage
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
	order.By.User = *withoutPassword(order.By.User)
	found := d.count()
	placed := a.broker.PlaceNew(broker.Definitions{VHosts: convert(d.VHosts, func(v vhostDefinition) broker.VHost { return broker.VHost{Name: v.Name} })})
	own, others := d.divide(a.broker.ShardOf(placed))
	texts, err := splitFiles(d.files, others)
	if err != nil {
		return dryRun{}, err
	}
	shards := slices.Sorted(maps.Keys(texts))
	askOthers := func(isDry bool) ([]dryRun, []error) {
		return sharding.Each(shards, func(shard int) (dryRun, error) {
			its := order
			its.Text, its.IsDry = texts[shard], isDry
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

// divide returns the part of shard 0, and the shard of each other vhost in which the document has objects.
func (d definitions) divide(shardOf func(vhost string) int) (own definitions, others map[string]int) {
	others = map[string]int{}
	d.eachInVHost(func(vhost *string) bool {
		shard := shardOf(*vhost)
		if shard != 0 {
			others[*vhost] = shard
		}
		return shard == 0
	})
	for i, v := range d.VHosts {
		if others[v.Name] != 0 {
			d.VHosts[i].Limits = nil // the shard that has the vhost's parameters warns of these
		}
	}
	return d, others
}

// splitFiles returns a document for each shard, with some vhosts and their objects. It copies them as they
// were written, so that the shard finds the same faults and gives the same warnings as a single node would.
func splitFiles(files []importfile.File, shards map[string]int) (map[int]json.RawMessage, error) {
	lists := map[int]map[string][]json.RawMessage{}
	for _, file := range files {
		var d struct{ VHosts, Parameters, Policies, Queues, Exchanges, Bindings []json.RawMessage }
		if err := decode(file.Text, &d); err != nil {
			return nil, err
		}
		for key, list := range map[string][]json.RawMessage{
			"vhosts": d.VHosts, "parameters": d.Parameters, "policies": d.Policies, "queues": d.Queues, "exchanges": d.Exchanges, "bindings": d.Bindings,
		} {
			for _, item := range list {
				var names struct{ VHost, Name string }
				_ = json.Unmarshal(item, &names) // decodeFiles has read it
				if key == "vhosts" {
					names.VHost = names.Name
				}
				shard := shards[names.VHost]
				if shard == 0 {
					continue
				} else if lists[shard] == nil {
					lists[shard] = map[string][]json.RawMessage{}
				}
				lists[shard][key] = append(lists[shard][key], item)
			}
		}
	}
	texts := map[int]json.RawMessage{}
	for shard, its := range lists {
		texts[shard], _ = json.Marshal(its) // its pieces are valid
	}
	return texts, nil
}

// importPart is the side of a shard other than 0.
func (a *API) importPart(ctx context.Context, order importPart) (dryRun, error) {
	c := &call{API: a, request: new(http.Request).WithContext(ctx), reserved: reservation{of: a.memory}}
	defer c.reserved.refund()
	files := []importfile.File{{Text: order.Text}}
	if err := c.reserveForImport(files); err != nil {
		return dryRun{}, err
	}
	part, err := decodeFiles(files)
	if err != nil {
		return dryRun{}, err
	}
	// The vhosts are there for their settings, which decide the types of queues, and in a dry run are not in force yet.
	for i := range part.VHosts {
		part.VHosts[i].Tracing = false
	}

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
