package broker

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
)

// Definitions is some or all of what a broker stores beside messages.
type Definitions struct {
	VHosts           []VHost
	Users            []access.User
	Permissions      []Permission
	TopicPermissions []TopicPermission
	Limits           []Limit
	Parameters       []Parameter
	Policies         []Policy
	Shovels          []Shovel
	Upstreams        []Upstream
	Imports          []ImportMark
	// Placements are for new vhosts alone, and no export has them.
	Placements []Placement
	Exchanges  []ExchangeDefinition
	Queues     []QueueDefinition
	Bindings   []BindingDefinition
}

// VHost describes a namespace of queues and exchanges.
type VHost struct {
	Name, Description string
	Tags              []string
	// DefaultQueueType is for declarations that name none. Empty means classic.
	DefaultQueueType string
	// Protected makes Delete refuse the vhost.
	Protected bool
}

// Permission lets a user into a vhost. Each right is a regular expression over
// the names of queues and exchanges; an empty one matches none.
type Permission struct{ VHost, User, Configure, Write, Read string }

// TopicPermission narrows a user's rights on a topic exchange to some routing keys.
type TopicPermission struct{ VHost, User, Exchange, Write, Read string }

// The names of limits. A vhost can have the first two, and a user the last two.
const (
	MaxQueues      = "max-queues"
	MaxConnections = "max-connections"
	MaxChannels    = "max-channels"
)

// Limit bounds what a vhost or a user has; one of the two is set. A negative Value is no bound.
type Limit struct {
	VHost, User, Name string
	Value             int64
}

// Parameter is a global parameter, which the broker only keeps. Its Value is JSON.
type Parameter struct{ Name, Value string }

// Policy gives settings to the queues or exchanges whose names match. Of those
// that match, the one with the highest priority holds, and beside it one operator policy.
type Policy struct {
	VHost, Name string
	Operator    bool
	Pattern     string
	// ApplyTo is all, queues, classic_queues, quorum_queues, streams or exchanges.
	ApplyTo    string
	Priority   int64
	Definition message.Table
}

// ExchangeDefinition is an exchange and its vhost.
type ExchangeDefinition struct {
	VHost string
	exchange.Spec
}

// QueueDefinition is a queue, its vhost, and its SQS attributes.
type QueueDefinition struct {
	VHost string
	queue.Spec
	Attributes attribute.Set
}

// BindingDefinition is a binding and its vhost.
type BindingDefinition struct {
	VHost string
	Binding
}

// Accounts returns the definitions other than exchanges, queues and bindings, in order of creation.
func (b *Broker) Accounts() (d Definitions) {
	b.mu.RLock()
	all := slices.Collect(maps.Values(b.records))
	b.mu.RUnlock()
	slices.SortFunc(all, func(a, b identified) int { return cmp.Compare(a.id, b.id) })
	for _, r := range all {
		r.addTo(&d)
	}
	return d
}

// ClusterNameParameter is the global parameter that names the installation.
const ClusterNameParameter = "cluster_name"

// ClusterName returns that parameter if it is set to a string, and else the given name.
func (b *Broker) ClusterName(name string) string {
	if p, set := lookup[Parameter](b, Key{Kind: KindParameter, Name: ClusterNameParameter}); set {
		_ = json.Unmarshal([]byte(p.Value), &name)
	}
	return name
}

// frozenTopology is the queues, exchanges and bindings of a vhost, as of one moment.
type frozenTopology struct {
	queues    []*shard.Queue
	exchanges []*shard.Exchange
	bindings  bindingListing
}

// frozenTopology needs a freeze.
func (v *vhost) frozenTopology() frozenTopology {
	graph := v.plane.Exchanges()
	return frozenTopology{v.plane.AllQueues(), slices.Collect(graph.All()), graph.Bindings()}
}

// Export returns all that is stored, as of one moment, but for the built-in exchanges.
func (b *Broker) Export() (d Definitions) {
	vhosts := map[string]frozenTopology{}
	// A freeze sees no import that is half made. Only pointers are copied in it: what is read through them never changes.
	_ = b.shard.Freeze(func(shard.Frozen) error {
		d = b.Accounts()
		for _, v := range b.allVHosts() {
			vhosts[v.plane.Name()] = v.frozenTopology()
		}
		return nil
	})
	for name, v := range vhosts {
		for _, q := range v.queues {
			if q.Stored() {
				d.Queues = append(d.Queues, QueueDefinition{name, q.Spec().WithType(queue.TypeClassic), q.Attributes()})
			}
		}
		for _, x := range v.exchanges {
			if x.ID != 0 {
				d.Exchanges = append(d.Exchanges, ExchangeDefinition{name, x.Spec})
			}
		}
		for bound := range v.bindings.All {
			if bound.ID != 0 {
				d.Bindings = append(d.Bindings, describeBinding(name, bound))
			}
		}
	}
	slices.SortFunc(d.Queues, func(a, b QueueDefinition) int { return byName(a.VHost, a.Name, b.VHost, b.Name) })
	slices.SortFunc(d.Exchanges, func(a, b ExchangeDefinition) int { return byName(a.VHost, a.Name, b.VHost, b.Name) })
	slices.SortFunc(d.Bindings, compareBindings)
	return d
}
