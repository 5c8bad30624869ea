package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// Repair makes a data folder from what can be read of another. Its notes say what it had to make up or leave out.
func Repair(ctx context.Context, from, to store.Options) (_ store.Report, notes []string, _ error) {
	r := &repair{definitions: map[uint64]stored.Fields{}}
	report, err := store.Repair(ctx, from, to, r.plan)
	return report, r.notes, err
}

// repair makes the definitions that could be read into a set that a broker starts on, and in which
// all messages have an owner. A start would take whatever refers to a lost definition for the rest
// of a deletion, and remove it.
type repair struct {
	store.Remains
	definitions map[uint64]stored.Fields
	// ids are those of the records, by key.
	ids map[Key]uint64
	// moved has the vhost that gets the retained messages of an owner which is lost.
	moved   map[uint64]uint64
	changes []store.Definition
	notes   []string
}

func (r *repair) plan(remains store.Remains) store.Plan {
	r.Remains, r.ids, r.moved = remains, map[Key]uint64{}, map[uint64]uint64{}
	for _, d := range remains.Definitions {
		r.definitions[d.ID] = stored.Fields{Table: d.Fields}
	}
	if remains.Damaged {
		r.dropReplaced()
		r.restoreVHosts()
		r.ensureAdministrator()
		r.adoptMessages()
	}
	if remains.ForgotIDs {
		r.note("The ids of de-duplication are forgotten, so that a lost message can be published again. So can one that was saved.")
	}
	owners := map[uint64]store.Owner{}
	for id := range remains.Holdings {
		if d, defined := r.definitions[id]; defined || r.moved[id] != 0 {
			owner := ownerOf(d)
			owner.RetainedTo = r.moved[id]
			owners[id] = owner
		}
	}
	return store.Plan{Changes: r.changes, Owners: owners}
}

func (r *repair) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *repair) inOrder() []uint64 { return slices.Sorted(maps.Keys(r.definitions)) }

func (r *repair) put(id uint64, fields message.Table) {
	r.definitions[id], r.changes = stored.Fields{Table: fields}, append(r.changes, store.Definition{ID: id, Fields: fields})
}

func (r *repair) putRecord(id uint64, record record) {
	r.ids[record.key()] = id
	r.put(id, encodeRecord(record))
}

func (r *repair) drop(id uint64) {
	delete(r.definitions, id)
	r.changes = append(r.changes, store.Definition{ID: id})
}

// dropReplaced removes what is back because its deletion was lost, as far as that shows: a newer
// definition has its name, or it is a right of an earlier user or vhost with that name.
func (r *repair) dropReplaced() {
	newest, sessions := map[string]uint64{}, map[[2]string]uint64{}
	for _, id := range r.inOrder() {
		d := r.definitions[id]
		identity, session := identityOf(d), [2]string{d.Text("vhost"), cmp.Or(d.Text("name"), d.Text("ended"))}
		switch d.Kind() {
		case mqttsession.KindSession:
			sessions[session] = id
		case mqttsession.KindSubscription: // it belongs to the latest session of its name so far
			identity += fmt.Sprint(sessions[session])
		}
		if older, taken := newest[identity]; taken && !isRemnant(d) {
			r.drop(older)
		}
		newest[identity] = id
		if record := decodeRecord(d); record != nil {
			r.ids[record.key()] = id
		}
	}
	for key, id := range r.ids {
		user := r.ids[Key{Kind: KindUser, User: key.User}]
		if key.User != "" && (user == 0 || user > id) || r.ids[Key{Kind: KindVHost, VHost: key.VHost}] > id {
			r.drop(id)
			delete(r.ids, key)
		}
	}
}

// isRemnant is true of an MQTT session that has ended, and of a former subscription. They have no names, and so replace nothing.
func isRemnant(d stored.Fields) bool { return d.Text("ended") != "" || d.Text("former_of") != "" }

// identityOf is the same for two definitions only if a broker cannot have both.
func identityOf(d stored.Fields) string {
	parts := []any{d.Flag("to_exchange")}
	for _, name := range []string{"kind", "vhost", "name", "source", "destination", "key", "filter", "share"} {
		parts = append(parts, d.Text(name))
	}
	if decodeRecord(d) != nil {
		parts = append(parts, d.Text("user"))
	} else if d.Kind() == kindBinding {
		parts = append(parts, d.Arguments().Encoded())
	}
	return fmt.Sprintf("%#v", parts)
}

// restoreVHosts defines again each vhost that something refers to.
func (r *repair) restoreVHosts() {
	var lost []string
	for _, id := range r.inOrder() {
		if name := r.definitions[id].Text("vhost"); name != "" && r.ids[Key{Kind: KindVHost, VHost: name}] == 0 && !slices.Contains(lost, name) {
			lost = append(lost, name)
		}
	}
	// Only a vhost has retained messages, and they do not say what it was called.
	nameless := slices.DeleteFunc(r.orphans(), func(id uint64) bool { return !r.Holdings[id].Retained })
	if len(lost) == 1 && len(nameless) == 1 {
		r.defineVHost(nameless[0], lost[0])
		return
	}
	for _, name := range lost {
		r.defineVHost(r.NewID(), name)
	}
}

func recoveredName(id uint64) string { return fmt.Sprint("recovered-", id) }

func (r *repair) defineVHost(id uint64, name string) {
	r.note("The definition of vhost '%s' was lost. It is defined again, with default settings.", name)
	r.putRecord(id, VHost{Name: name})
	// A record must have a higher id than its vhost.
	for _, older := range r.inOrder() {
		if record := decodeRecord(r.definitions[older]); older < id && record != nil && record.key().VHost == name {
			r.drop(older)
			r.putRecord(r.NewID(), record)
		}
	}
}

// orphans returns the owners that have no definition.
func (r *repair) orphans() []uint64 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.Holdings)), func(id uint64) bool {
		_, defined := r.definitions[id]
		return defined
	})
}

// Messages whose owner is lost may be of any vhost, so they go to one that only administrators may use.
const recoveredVHost, recoveredExpired = "recovered", "expired"

// adoptMessages gives a queue or a stream to each lost owner's messages. Those that were scheduled
// arrive there when due, since the exchanges that would have routed them are most likely lost too.
func (r *repair) adoptMessages() {
	adopted := 0
	for _, id := range r.orphans() {
		holding := r.Holdings[id]
		if holding.Retained {
			r.moved[id] = r.openRecoveredVHost()
			r.note("The retained messages of a lost vhost are in vhost '%s'.", recoveredVHost)
		}
		// A quorum queue keeps transient messages too, as the lost owner may have.
		settings := []message.Field{
			stored.Text("x-queue-type", queue.TypeQuorum), stored.Integer("x-delivery-limit", -1),
			stored.Text("x-dead-letter-exchange", ""), stored.Text("x-dead-letter-routing-key", recoveredExpired), stored.Text("x-dead-letter-strategy", "at-least-once"),
		}
		if holding.Partitions > 0 {
			settings = []message.Field{stored.Text("x-queue-type", queue.TypeStream), stored.Integer("x-stream-partitions", int64(holding.Partitions))}
		} else if !holding.Lanes && !holding.Timeline {
			continue
		}
		r.openRecoveredVHost()
		r.putQueue(id, recoveredName(id), settings...)
		adopted++
	}
	if adopted > 0 {
		r.note("The definitions of %d queues, sessions or schedules were lost. Their messages are in queues of vhost '%s', "+
			"and move to its queue '%s' when their time to live ends. A message's exchange and routing key may tell where it belongs.", adopted, recoveredVHost, recoveredExpired)
	}
}

func (r *repair) putQueue(id uint64, name string, settings ...message.Field) {
	r.put(id, stored.New(kindQueue, stored.Text("vhost", recoveredVHost), stored.Text("name", name), stored.Arguments(message.NewTable(settings...))))
}

// openRecoveredVHost returns its id, and defines it unless an earlier call or an earlier repair has.
func (r *repair) openRecoveredVHost() uint64 {
	key := Key{Kind: KindVHost, VHost: recoveredVHost}
	if r.ids[key] == 0 {
		r.putRecord(r.NewID(), VHost{Name: recoveredVHost, Description: "Messages that a repair found no owner for"})
		r.putQueue(r.NewID(), recoveredExpired, stored.Text("x-queue-type", queue.TypeQuorum), stored.Integer("x-delivery-limit", -1))
		for _, name := range r.administrators() {
			r.putRecord(r.NewID(), Permission{recoveredVHost, name, Everything, Everything, Everything})
		}
	}
	return r.ids[key]
}

func (r *repair) administrators() (names []string) {
	for _, id := range r.inOrder() {
		if u, isUser := decodeRecord(r.definitions[id]).(user); isUser && slices.Contains(u.Tags, access.Administrator) {
			names = append(names, u.Name)
		}
	}
	return names
}

// ensureAdministrator leaves a way in. The default user would open the broker to whoever knows its password.
func (r *repair) ensureAdministrator() {
	if len(r.administrators()) > 0 {
		return
	}
	id, password := r.NewID(), rand.Text()
	name := recoveredName(id)
	r.putRecord(id, user{Name: name, Password: access.NewPassword(password), Tags: []string{access.Administrator}})
	for _, id := range r.inOrder() {
		if v, isVHost := decodeRecord(r.definitions[id]).(VHost); isVHost {
			r.putRecord(r.NewID(), Permission{v.Name, name, Everything, Everything, Everything})
		}
	}
	r.note("No administrator was left, so there is a new one: user %s, password %s", name, password)
}

func ownerOf(d stored.Fields) store.Owner {
	vhost, name := d.Text("vhost"), d.Text("name")
	switch d.Kind() {
	case string(KindVHost):
		return store.Owner{Name: fmt.Sprintf("the schedule of vhost '%s'", vhost), Indexed: true}
	case kindQueue:
		spec, _ := decodeQueue(d)
		if spec.Type() == queue.TypeStream {
			return store.Owner{Name: fault.Object("stream", name, vhost), Partitions: stream.Partitions(spec)}
		}
		return store.Owner{Name: fault.Object("queue", name, vhost), KeepsAll: spec.Settings(message.Table{}).KeepsAll}
	default:
		return store.Owner{Name: fault.Object("MQTT session", cmp.Or(name, d.Text("ended")), vhost)}
	}
}
