package api

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// limits is those of one vhost or user, by name.
type limits map[string]integer

func (l limits) MarshalJSON() ([]byte, error) {
	if l == nil {
		return []byte("{}"), nil
	}
	return json.Marshal(map[string]integer(l))
}

func (l *limits) UnmarshalJSON(text []byte) error {
	if isEmptyArray(text) {
		return nil
	}
	var given map[string]*integer
	if err := json.Unmarshal(text, &given); err != nil {
		return err
	}
	*l = limits{}
	for name, value := range given {
		if value == nil { // read as 0, it would shut everybody out
			return invalid("the limit '%.40s' is null: give a number, or -1 for no limit", name)
		}
		(*l)[name] = *value
	}
	return nil
}

func (l limits) records(vhost, user string) []broker.Limit {
	return convert(slices.Sorted(maps.Keys(l)), func(name string) broker.Limit {
		return broker.Limit{VHost: vhost, User: user, Name: name, Value: int64(l[name])}
	})
}

func groupLimits(all []broker.Limit, ownerOf func(broker.Limit) string) map[string]limits {
	byOwner := map[string]limits{}
	for _, l := range all {
		if owner := ownerOf(l); owner != "" {
			if byOwner[owner] == nil {
				byOwner[owner] = limits{}
			}
			byOwner[owner][l.Name] = integer(l.Value)
		}
	}
	return byOwner
}

type vhostLimits struct {
	VHost string `json:"vhost"`
	Value limits `json:"value"`
}

func defineVHostLimits(all []broker.Limit) []vhostLimits {
	of := groupLimits(all, func(l broker.Limit) string { return l.VHost })
	return convert(slices.Sorted(maps.Keys(of)), func(vhost string) vhostLimits { return vhostLimits{vhost, of[vhost]} })
}

func listVHostLimits(c *call) ([]vhostLimits, error) {
	sees := c.sees(observer)
	return keep(defineVHostLimits(c.broker.Accounts().Limits), func(l vhostLimits) bool { return sees(l.VHost) }), nil
}

type userLimits struct {
	User  string `json:"user"`
	Value limits `json:"value"`
}

func listUserLimits(c *call) ([]userLimits, error) {
	if user := c.path("user"); user != "" && !c.mayWatch(user) {
		return nil, c.checkWatchable(user)
	}
	limited := keep(users(c), func(u userDefinition) bool { return len(u.Limits) > 0 && c.mayWatch(u.Name) })
	return convert(limited, func(u userDefinition) userLimits { return userLimits{u.Name, u.Limits} }), c.findUser()
}

type limitValue struct {
	Value integer `json:"value" required:"true"`
}

func putLimit(c *call, given limitValue) (done, error) {
	_, err := c.store(broker.Definitions{Limits: limits{c.path("name"): given.Value}.records(c.vhost, c.path("user"))})
	return done{}, err
}

// deleteLimit succeeds on one that is not set: provisioning tools clear every limit that they know of.
func deleteLimit(c *call) (done, error) {
	_, err := remove(broker.KindLimit)(c)
	if errors.Is(err, fault.NotFound) {
		err = c.findUser()
	}
	return done{}, err
}

// replaceVHostLimits sets the wanted limits, and then lifts the vhost's others.
func (c *call) replaceVHostLimits(wanted limits) (stored, error) {
	old := groupLimits(c.broker.Accounts().Limits, func(l broker.Limit) string { return l.VHost })[c.vhost]
	if _, err := c.store(broker.Definitions{Limits: wanted.records(c.vhost, "")}); err != nil {
		return false, err
	}
	for name := range old {
		if _, stays := wanted[name]; stays {
			continue
		}
		if err := c.delete(broker.Key{Kind: broker.KindLimit, VHost: c.vhost, Name: name}); err != nil && !errors.Is(err, fault.NotFound) {
			return false, err
		}
	}
	return len(old) == 0, nil
}
