package mqttsession

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/store"
)

// The kinds of definition that this package stores.
const (
	KindSession      = "mqtt_session"
	KindSubscription = "mqtt_subscription"
)

// define stores the session, if it is durable.
func (s *session) define(c *shard.Change) {
	if !s.durable {
		return
	}
	fields := []message.Field{
		stored.Text("vhost", s.registry.vhost.Name()), stored.Text("name", s.clientID()),
		stored.Text("user", s.actor.UserID()), stored.Integer("expiry", int64(s.expiry)),
	}
	// No stored user has a token's rights. A release that knows no tokens finds no such user, and ends the session.
	if token := s.actor.Account().Principal().Token(); token != nil {
		fields = append(fields, stored.Text("subject", token.Subject), stored.Text("holder", token.Name), stored.Texts("scopes", token.Scopes))
	}
	if s.handle == nil {
		fields = append(fields, stored.Integer("left_at", s.leftAt))
	}
	if s.will != nil {
		fields = append(fields, stored.Text("will", s.will.Message.Record()), stored.Integer("will_delay", int64(s.will.Delay)))
	}
	c.Define(s.id, stored.New(KindSession, fields...))
}

// defineAsEnded gives the stored session a name that no client can have, and no
// time to last, so that a release which knows of no ended sessions lets it expire.
func (s *session) defineAsEnded(c *shard.Change) {
	s.storedAsEnded = true
	c.Define(s.id, stored.New(KindSession, stored.Text("vhost", s.registry.vhost.Name()),
		stored.Text("name", fmt.Sprint("\x00", s.id)), stored.Text("user", s.actor.UserID()), stored.Text("ended", s.clientID())))
}

// defineSubscription stores one. A former one names its session in a field of
// its own, so that a release which knows of none takes it for an orphan and deletes it.
func (s *session) defineSubscription(c *shard.Change, one *mailbox.Subscription, former bool) {
	if !s.durable {
		return
	}
	fields := []message.Field{
		stored.Text("vhost", s.registry.vhost.Name()), stored.Text("filter", one.Filter), stored.Text("share", one.Share),
		stored.Integer("qos", int64(one.QoS)), stored.Flag("no_local", one.NoLocal), stored.Flag("keeps_retain", one.KeepsRetain),
		stored.Integer("identifier", int64(one.Identifier)), stored.Integer("since", int64(one.Since)),
	}
	if former {
		fields = append(fields, stored.Text("former_of", s.clientID()), stored.Integer("until", int64(one.Until)))
	} else {
		fields = append(fields, stored.Text("name", s.clientID()))
	}
	c.Define(one.ID, stored.New(KindSubscription, fields...))
}

// Restorer rebuilds sessions at the start. It must be given their definitions in order of id.
type Restorer struct {
	change    *shard.Change
	recovered *store.Recovered
	directory *access.Directory
	// latest has the last session so far of each name, which may be one that has ended.
	latest map[sessionName]*session
}

// sessionName is how a stored subscription refers to its session.
type sessionName struct {
	registry *Registry
	clientID string
}

// NewRestorer returns a Restorer that works within a change.
func NewRestorer(c *shard.Change, recovered *store.Recovered, directory *access.Directory) *Restorer {
	return &Restorer{c, recovered, directory, map[sessionName]*session{}}
}

// Session restores a definition of KindSession.
func (r *Restorer) Session(in *Registry, id uint64, d stored.Fields) error {
	account := r.directory.Account(d.Text("user"), in.vhost.Name())
	if subject := d.Text("subject"); subject != "" {
		token := &access.Token{Subject: subject, Name: d.Text("holder"), Scopes: d.Texts("scopes")}
		account = access.NewTokenAccount(access.User{Name: token.Name, Token: token}, in.vhost.Name(), nil)
	}
	s := in.newSession(id, cmp.Or(d.Text("ended"), d.Text("name")), account, true, r.recovered)
	r.latest[sessionName{in, s.clientID()}] = s
	s.driver.Wake()
	if d.Text("ended") != "" {
		s.storedAsEnded, s.unrouted = true, true
		s.beginEnding()
		return nil
	}
	in.sessions[s.clientID()] = s
	s.expiry, s.leftAt = time.Duration(d.Integer("expiry")), d.Integer("left_at")
	if d.Get("will").Present() {
		will, err := message.FromRecord(d.Text("will"))
		if err != nil {
			return err
		}
		// To the first release, the headers for names were like any other.
		s.setWill(&Will{schedule.WithoutNaming(will), time.Duration(d.Integer("will_delay"))})
	}
	if s.leftAt == 0 { // it was connected when the broker crashed
		s.leftAt = r.change.Now()
		s.define(r.change)
	}
	return nil
}

// Subscription restores a definition of KindSubscription. It returns a fault.NotFound for one that is no longer needed.
func (r *Restorer) Subscription(in *Registry, id uint64, d stored.Fields) error {
	s, former := r.latest[sessionName{in, cmp.Or(d.Text("name"), d.Text("former_of"))}], d.Text("name") == ""
	if s == nil || s.ended && d.Text("share") == "" {
		return fault.NotFound.Errorf("its session has ended")
	}
	one := &mailbox.Subscription{
		Filter: d.Text("filter"), Share: d.Text("share"), QoS: byte(d.Integer("qos")), NoLocal: d.Flag("no_local"), KeepsRetain: d.Flag("keeps_retain"),
		Identifier: uint32(d.Integer("identifier")), ID: id, Since: uint64(d.Integer("since")), Until: uint64(d.Integer("until")),
	}
	if s.mailbox.Restore(one, former) {
		s.defineSubscription(r.change, one, former)
	}
	in.charge(subscriptionWeight(one))
	if !former && !s.ended {
		s.route(one)
	}
	return nil
}
