package broker

// The audit trail says who did what. Each entry is a line of the log, and the latest are also stored, as
// definitions. The entry for a change of definitions is made in the hold that makes the change, so a crash
// keeps both or neither. One for work on messages is made beside that work, and before its caller is answered.

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/shard"
)

const (
	kindAudit = "audit"

	maxAuditEntries = 10_000
	// Each text of an entry is cut to maxAuditText, so all entries together fit their share of the smallest memory limit.
	maxAuditText     = 255
	auditEntryWeight = 192

	// So many refusals are recorded in each refusalPeriod. The next entry counts the rest.
	maxRefusals, refusalPeriod = 60, time.Minute
	refusalAction              = "refusal"
)

// AuditEntry is one thing that somebody did, or was refused.
type AuditEntry struct {
	// ID rises from one entry to the next.
	ID   uint64
	Time time.Time
	// Token is true if the user is a token's holder, and no stored user.
	Token                   bool
	User, Protocol, Address string
	VHost                   string
	shard.Deed

	isStored bool
}

func (e *AuditEntry) weight() int64 {
	return int64(auditEntryWeight + len(e.User) + len(e.Address) + len(e.VHost) + len(e.Action) + len(e.Object) + len(e.Detail))
}

// The classes of entries. When the trail is full, the largest loses its oldest entry. So neither
// a stranger's refusals nor a busy application can push out the record of who was given which right.
const (
	ofRefusals = iota
	ofMessages
	ofTopology
	ofAdministration
	auditClasses
)

func (e *AuditEntry) class() int {
	switch subject, _, _ := strings.Cut(e.Action, "."); subject {
	case refusalAction:
		return ofRefusals
	case "messages", "scheduled", "group", "task", "connection":
		return ofMessages
	case kindQueue, kindExchange, kindBinding:
		return ofTopology
	default:
		return ofAdministration
	}
}

// The field for the vhost has a name of its own, or a repair would bring back a vhost for the sake of an entry.
func (e *AuditEntry) encode() message.Table {
	return stored.New(kindAudit, stored.Text("name", strconv.FormatUint(e.ID, 10)), stored.Integer("time", e.Time.UnixMilli()),
		stored.Text("user", e.User), stored.Flag("token", e.Token), stored.Text("protocol", e.Protocol), stored.Text("address", e.Address),
		stored.Text("in", e.VHost), stored.Text("action", e.Action), stored.Text("object", e.Object), stored.Text("detail", e.Detail))
}

func decodeAuditEntry(id uint64, d stored.Fields) AuditEntry {
	return AuditEntry{
		ID: id, Time: time.UnixMilli(d.Integer("time")), User: d.Text("user"), Token: d.Flag("token"), Protocol: d.Text("protocol"), Address: d.Text("address"),
		VHost: d.Text("in"), Deed: shard.Deed{Action: d.Text("action"), Object: d.Text("object"), Detail: d.Text("detail")}, isStored: true,
	}
}

// trail has the latest entries. Its lock is taken inside the gate.
type trail struct {
	mu sync.Mutex
	// classes each have their oldest entry first.
	classes [auditClasses][]*AuditEntry
	count   int

	periodStart       time.Time
	refusals, leftOut int
}

// keepLocked adds an entry in memory, and returns the one that makes room for it, or nil.
func (b *Broker) keepLocked(e AuditEntry) (dropped *AuditEntry) {
	t, share := &b.trail, &b.Shares().Audit
	// A text may be a part of something large, which it would keep in memory.
	for _, text := range []*string{&e.User, &e.Protocol, &e.Address, &e.VHost, &e.Action, &e.Object, &e.Detail} {
		*text = strings.Clone(strings.ToValidUTF8((*text)[:min(len(*text), maxAuditText)], ""))
	}
	share.Charge(e.weight())
	t.classes[e.class()] = append(t.classes[e.class()], &e)
	if t.count < maxAuditEntries {
		t.count++
		return nil
	}
	largest := &t.classes[0]
	for i := range t.classes {
		if len(t.classes[i]) > len(*largest) {
			largest = &t.classes[i]
		}
	}
	dropped, (*largest)[0] = (*largest)[0], nil
	*largest = (*largest)[1:]
	share.Refund(dropped.weight())
	return dropped
}

func (b *Broker) newAuditEntry(by Caller, vhost string, deed shard.Deed) AuditEntry {
	return AuditEntry{Time: b.Now(), User: by.User.Name, Token: by.User.Token != nil, Protocol: by.Protocol, Address: by.Address, VHost: vhost, Deed: deed}
}

// storeAuditEntry needs the caller to hold the gate.
func (b *Broker) storeAuditEntry(e AuditEntry) {
	b.trail.mu.Lock()
	defer b.trail.mu.Unlock()
	s := b.shard.Store()
	// A node with the first release could not start on a definition of this kind.
	e.ID, e.isStored = s.NewID(), b.OffersJobs()
	if dropped := b.keepLocked(e); dropped != nil && dropped.isStored {
		s.Undefine(dropped.ID)
	}
	if kept := b.trail.classes[e.class()]; e.isStored {
		s.Define(e.ID, kept[len(kept)-1].encode())
	}
}

func (b *Broker) logAuditEntry(e AuditEntry) {
	b.log.Info().Str("action", e.Action).Str("user", e.User).Bool("token", e.Token).Str("address", e.Address).Str("protocol", e.Protocol).
		Str("vhost", e.VHost).Str("object", e.Object).Str("detail", e.Detail).Msg("audit")
}

// auditChange records a deed as a part of the change that does it.
func (b *Broker) auditChange(c *shard.Change, by Caller, vhost string, deed shard.Deed) {
	if by.Protocol != "" {
		e := b.newAuditEntry(by, vhost, deed)
		b.storeAuditEntry(e)
		c.Outside(func() { b.logAuditEntry(e) })
	}
}

func (b *Broker) auditApart(e AuditEntry) {
	b.shard.View(func() { b.storeAuditEntry(e) })
	b.logAuditEntry(e)
}

// Audit records a deed, and returns once that is on disk. The caller must not hold the gate.
func (b *Broker) Audit(by Caller, vhost string, deed Deed) {
	if by.Protocol != "" {
		b.auditApart(b.newAuditEntry(by, vhost, deed))
		_ = b.shard.Store().Sync() // if the store has failed, the broker stops
	}
}

// AuditRefusal records a failed login or a lack of rights, unless there have been too many lately. The caller must not hold the gate.
func (b *Broker) AuditRefusal(by Caller, vhost string, why error) {
	leftOut, admitted := b.trail.admitRefusal(b.Now())
	if !admitted {
		return
	}
	detail := why.Error()
	if leftOut > 0 {
		detail = "(" + strconv.Itoa(leftOut) + " earlier refusals are left out) " + detail
	}
	b.auditApart(b.newAuditEntry(by, vhost, shard.Deed{Action: refusalAction, Detail: detail}))
}

func (t *trail) admitRefusal(now time.Time) (leftOut int, admitted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Sub(t.periodStart).Abs() >= refusalPeriod {
		t.periodStart, t.refusals = now, 0
	}
	if t.refusals == maxRefusals {
		t.leftOut++
		return 0, false
	}
	leftOut, t.leftOut, t.refusals = t.leftOut, 0, t.refusals+1
	return leftOut, true
}

// AuditTrail returns the entries that are kept, the newest first. They never change.
func (b *Broker) AuditTrail() []*AuditEntry {
	b.trail.mu.Lock()
	all := slices.Concat(b.trail.classes[:]...)
	b.trail.mu.Unlock()
	slices.SortFunc(all, func(a, b *AuditEntry) int { return cmp.Compare(b.ID, a.ID) })
	return all
}

// restoreAuditEntry must be given the entries in order of id. The caller holds the gate.
func (b *Broker) restoreAuditEntry(id uint64, d stored.Fields) {
	b.trail.mu.Lock()
	defer b.trail.mu.Unlock()
	if dropped := b.keepLocked(decodeAuditEntry(id, d)); dropped != nil {
		b.shard.Store().Undefine(dropped.ID)
	}
}
