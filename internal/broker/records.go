package broker

import (
	"fmt"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
)

// record is a definition that an administrator puts in place whole: anything but
// an exchange, a queue or a binding. It is a value.
type record interface {
	key() Key
	// fields returns what is stored beside the key.
	fields() []message.Field
	// check refuses a record that is wrong in itself.
	check() error
	addTo(*Definitions)
}

// Kind is a kind of record. Its text is stored.
type Kind string

// The kinds, each with the parts of a Key that it uses.
const (
	KindVHost           Kind = "vhost"            // VHost
	KindUser            Kind = "user"             // User
	KindPermission      Kind = "permission"       // VHost, User
	KindTopicPermission Kind = "topic permission" // VHost, User, and the exchange as Name
	KindLimit           Kind = "limit"            // VHost or User, Name
	KindParameter       Kind = "parameter"        // Name
	KindPolicy          Kind = "policy"           // VHost, Name
	KindOperatorPolicy  Kind = "operator policy"  // VHost, Name
	KindAccessKey       Kind = "access key"       // VHost, User, and the id as Name
	KindShovel          Kind = "shovel"           // VHost, Name
	KindUpstream        Kind = "upstream"         // VHost, Name
	KindImport          Kind = "import"           // the digest as Name
	KindPlacement       Kind = "placement"        // VHost
	KindArrival         Kind = "arrival"          // VHost
	KindLayout          Kind = "layout"           // none
)

// Key names a record. Deleting a vhost or a user deletes every record whose key names it.
type Key struct {
	Kind              Kind
	VHost, User, Name string
}

func (k Key) String() string {
	switch k.Kind {
	case KindVHost:
		return fmt.Sprintf("vhost '%s'", k.VHost)
	case KindUser:
		return fmt.Sprintf("user '%s'", k.User)
	}
	description := string(k.Kind)
	for _, part := range [][2]string{{"", k.Name}, {" of user", k.User}, {" in vhost", k.VHost}} {
		if part[1] != "" {
			description += fmt.Sprintf("%s '%s'", part[0], part[1])
		}
	}
	return description
}

type records map[Key]identified

type identified struct {
	id uint64
	record
}

// lookup returns the record of one type under a key, or the zero value.
func lookup[R record](b *Broker, key Key) (R, bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	found, ok := b.records[key].record.(R)
	return found, ok
}

// user is access.User as a record.
type user access.User

func (d Definitions) records() []record {
	var all []record
	all = appendRecords(appendRecords(all, d.VHosts), d.Placements)
	for _, u := range d.Users {
		all = append(all, user(u))
	}
	all = appendRecords(appendRecords(all, d.Permissions), d.TopicPermissions)
	all = appendRecords(appendRecords(appendRecords(all, d.Limits), d.Parameters), d.Policies)
	return appendRecords(appendRecords(appendRecords(all, d.Shovels), d.Upstreams), d.Imports)
}

func appendRecords[R record](all []record, more []R) []record {
	for _, r := range more {
		all = append(all, r)
	}
	return all
}

func (v VHost) key() Key           { return Key{Kind: KindVHost, VHost: v.Name} }
func (u user) key() Key            { return Key{Kind: KindUser, User: u.Name} }
func (p Permission) key() Key      { return Key{KindPermission, p.VHost, p.User, ""} }
func (p TopicPermission) key() Key { return Key{KindTopicPermission, p.VHost, p.User, p.Exchange} }
func (l Limit) key() Key           { return Key{KindLimit, l.VHost, l.User, l.Name} }
func (p Parameter) key() Key       { return Key{Kind: KindParameter, Name: p.Name} }

func (p Policy) key() Key {
	if p.Operator {
		return Key{KindOperatorPolicy, p.VHost, "", p.Name}
	}
	return Key{KindPolicy, p.VHost, "", p.Name}
}

func (v VHost) addTo(d *Definitions)           { d.VHosts = append(d.VHosts, v) }
func (u user) addTo(d *Definitions)            { d.Users = append(d.Users, access.User(u)) }
func (p Permission) addTo(d *Definitions)      { d.Permissions = append(d.Permissions, p) }
func (p TopicPermission) addTo(d *Definitions) { d.TopicPermissions = append(d.TopicPermissions, p) }
func (l Limit) addTo(d *Definitions)           { d.Limits = append(d.Limits, l) }
func (p Parameter) addTo(d *Definitions)       { d.Parameters = append(d.Parameters, p) }
func (p Policy) addTo(d *Definitions)          { d.Policies = append(d.Policies, p) }

func (v VHost) fields() []message.Field {
	return []message.Field{
		stored.Text("description", v.Description), stored.Texts("tags", v.Tags), stored.Text("default_queue_type", v.DefaultQueueType), stored.Flag("protected", v.Protected),
	}
}

func (u user) fields() []message.Field {
	return []message.Field{stored.Text("algorithm", u.Password.Algorithm), stored.Text("password_hash", u.Password.Hash), stored.Texts("tags", u.Tags)}
}

func (p Permission) fields() []message.Field {
	return []message.Field{stored.Text("configure", p.Configure), stored.Text("write", p.Write), stored.Text("read", p.Read)}
}

func (p TopicPermission) fields() []message.Field {
	return []message.Field{stored.Text("write", p.Write), stored.Text("read", p.Read)}
}

func (l Limit) fields() []message.Field     { return []message.Field{stored.Integer("value", l.Value)} }
func (p Parameter) fields() []message.Field { return []message.Field{stored.Text("value", p.Value)} }

func (p Policy) fields() []message.Field {
	return []message.Field{stored.Text("pattern", p.Pattern), stored.Text("apply_to", p.ApplyTo), stored.Integer("priority", p.Priority), stored.Arguments(p.Definition)}
}

func encodeRecord(r record) message.Table {
	key := r.key()
	return stored.New(string(key.Kind), append(r.fields(), stored.Text("vhost", key.VHost), stored.Text("user", key.User), stored.Text("name", key.Name))...)
}

// decodeRecord returns nil for a definition that is no record.
func decodeRecord(d stored.Fields) record {
	vhost, userName, name := d.Text("vhost"), d.Text("user"), d.Text("name")
	switch kind := Kind(d.Text("kind")); kind {
	case KindVHost:
		return VHost{vhost, d.Text("description"), d.Texts("tags"), d.Text("default_queue_type"), d.Flag("protected")}
	case KindUser:
		return user{Name: userName, Password: access.Password{Algorithm: d.Text("algorithm"), Hash: d.Text("password_hash")}, Tags: d.Texts("tags")}
	case KindPermission:
		return Permission{vhost, userName, d.Text("configure"), d.Text("write"), d.Text("read")}
	case KindTopicPermission:
		return TopicPermission{vhost, userName, name, d.Text("write"), d.Text("read")}
	case KindAccessKey:
		return decodeAccessKey(d)
	case KindShovel:
		return Shovel{vhost, name, d.Text("value"), d.Text("creator"), d.Flag("stopped"), d.Text("route")}
	case KindUpstream:
		return Upstream{vhost, name, d.Text("value")}
	case KindImport:
		return ImportMark{name}
	case KindPlacement, KindArrival, KindLayout:
		return decodeShardRecord(kind, d)
	case KindLimit:
		return Limit{vhost, userName, name, d.Integer("value")}
	case KindParameter:
		return Parameter{name, d.Text("value")}
	case KindPolicy, KindOperatorPolicy:
		return Policy{vhost, name, kind == KindOperatorPolicy, d.Text("pattern"), d.Text("apply_to"), d.Integer("priority"), d.Arguments()}
	default:
		return nil
	}
}
