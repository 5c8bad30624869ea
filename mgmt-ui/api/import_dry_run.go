package api

import (
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
)

type dryRun struct {
	Warnings       []string     `json:"warnings"`
	Found          int          `json:"found" jsonschema:"how many definitions the document has"`
	Accepted       objectCounts `json:"accepted" jsonschema:"those that an import would put in place, or find there already"`
	Administrators []string     `json:"administrators" jsonschema:"who would have that tag and a password afterwards"`
}

type objectCounts struct {
	Users            int `json:"users"`
	VHosts           int `json:"vhosts"`
	Permissions      int `json:"permissions"`
	TopicPermissions int `json:"topic_permissions"`
	Limits           int `json:"limits"`
	GlobalParameters int `json:"global_parameters"`
	Policies         int `json:"policies" jsonschema:"operator policies too"`
	Queues           int `json:"queues"`
	Exchanges        int `json:"exchanges"`
	Bindings         int `json:"bindings"`
}

func countObjects(d broker.Definitions) objectCounts {
	return objectCounts{
		len(d.Users), len(d.VHosts), len(d.Permissions), len(d.TopicPermissions), len(d.Limits), len(d.Parameters),
		len(d.Policies), len(d.Queues), len(d.Exchanges), len(d.Bindings),
	}
}

func (d *definitions) count() int {
	return len(d.Users) + len(d.VHosts) + len(d.Permissions) + len(d.TopicPermissions) + len(d.GlobalParameters) +
		len(d.Parameters) + len(d.Policies) + len(d.Queues) + len(d.Exchanges) + len(d.Bindings)
}

// administratorsAmong returns those who can log in to the API as one. Of two users with one name, the later counts.
func administratorsAmong(users []access.User) []string {
	can := map[string]bool{}
	for _, u := range users {
		can[u.Name] = u.Is(access.Administrator) && u.Password.Hash != ""
	}
	return keep(slices.Sorted(maps.Keys(can)), func(name string) bool { return can[name] })
}

// tryImport answers what an import would do. It has a path of its own, and is not a parameter of the import,
// because an older broker would ignore the parameter and really import.
func tryImport(c *call, d document) (dryRun, error) {
	if c.isSharded() && c.vhost == "" {
		return c.importAcross(c.request.Context(), d, importPart{By: c.caller(), StartsShovels: c.isSet(startShovels), IsDry: true})
	}
	var accepted broker.Definitions
	warnings, err := d.importWith(func(translated broker.Definitions) (omissions []broker.Omission, err error) {
		accepted, omissions, err = c.broker.TryImport(translated)
		return omissions, err
	}, c.broker, c.importScope())
	users := append(c.broker.Accounts().Users, accepted.Users...)
	return dryRun{orEmpty(warnings), d.count(), countObjects(accepted), administratorsAmong(users)}, err
}
