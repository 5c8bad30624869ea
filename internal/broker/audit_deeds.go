package broker

// This file words the audit trail's entries for changes of definitions. None has a password, a hash or a secret.

import (
	"fmt"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/shard"
)

// maxEntriesOfUpdate bounds what one import stores in the trail, and so the work of its first hold. The log has all.
const maxEntriesOfUpdate = 100

// deedIn is a deed and its vhost, which is empty for a user's or a global one.
type deedIn struct {
	vhost string
	Deed
}

func (k Key) deed(verb, detail string) deedIn {
	object := strings.TrimSpace(k.User + " " + k.Name)
	if k.Kind == KindVHost {
		object = k.VHost
	}
	return deedIn{k.VHost, Deed{Action: strings.ReplaceAll(string(k.Kind), " ", "_") + "." + verb, Object: object, Detail: detail}}
}

// describeRecord is for a record that replaces another, which may be nil.
func describeRecord(r, replaced record) string {
	switch r := r.(type) {
	case user:
		if before, existed := replaced.(user); existed && before.Password != r.Password {
			return fmt.Sprintf("tags %v, and a new password", r.Tags)
		}
		return fmt.Sprintf("tags %v", r.Tags)
	case VHost:
		return fmt.Sprintf("protected from deletion: %t", r.Protected)
	case Permission:
		return fmt.Sprintf("configure '%s', write '%s', read '%s'", r.Configure, r.Write, r.Read)
	case TopicPermission:
		return fmt.Sprintf("write '%s', read '%s'", r.Write, r.Read)
	case Limit:
		return fmt.Sprint(r.Value)
	case Policy:
		return fmt.Sprintf("pattern '%s': %s", r.Pattern, describeTable(r.Definition))
	case Shovel:
		if r.Stopped {
			return "stopped: " + r.Route
		}
		return "started: " + r.Route
	default:
		return ""
	}
}

func describeTable(t message.Table) string {
	var fields []string
	for name, value := range t.All() {
		fields = append(fields, fmt.Sprintf("%s=%v", name, value))
	}
	return strings.Join(fields, ", ")
}

func (q QueueDefinition) creation() deedIn {
	return deedIn{q.VHost, Deed{Action: "queue.create", Object: q.Name, Detail: describeTable(q.Arguments)}}
}

func (x ExchangeDefinition) creation() deedIn {
	return deedIn{x.VHost, Deed{Action: "exchange.create", Object: x.Name, Detail: x.Type}}
}

func (b Binding) deed(verb string) Deed {
	kind := kindQueue
	if b.ToExchange {
		kind = kindExchange
	}
	return Deed{Action: "binding." + verb, Object: b.Source, Detail: fmt.Sprintf("to %s '%s' with the key '%s'", kind, b.Destination, b.Key)}
}

// noteRecord comes before the record is installed. One that only repeats what is stored is no change.
func (u *update) noteRecord(r record) {
	switch replaced := u.broker.records[r.key()].record; {
	case u.by.Protocol == "":
	case replaced == nil:
		u.note(r.key().deed("create", describeRecord(r, nil)))
	case encodeRecord(replaced) != encodeRecord(r):
		u.note(r.key().deed("update", describeRecord(r, replaced)))
	}
}

func (u *update) note(d deedIn) {
	if u.by.Protocol != "" {
		u.deeds = append(u.deeds, d)
	}
}

func (u *update) audit(c *shard.Change) {
	b, kept := u.broker, min(len(u.deeds), maxEntriesOfUpdate)
	for _, d := range u.deeds[:kept] {
		b.auditChange(c, u.by, d.vhost, d.Deed)
	}
	if rest := u.deeds[kept:]; len(rest) > 0 {
		b.auditChange(c, u.by, "", Deed{Action: "definitions.import", Detail: fmt.Sprintf("%d more changes, which are in the log", len(rest))})
		c.Outside(func() {
			for _, d := range rest {
				b.logAuditEntry(b.newAuditEntry(u.by, d.vhost, d.Deed))
			}
		})
	}
}

// audit records a change of the topology that the session makes.
func (t Topology) audit(c *shard.Change, deed Deed) {
	t.broker.auditChange(c, t.caller, t.vhost.plane.Name(), deed)
}
