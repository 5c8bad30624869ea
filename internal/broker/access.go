package broker

import (
	"cmp"
	"strings"

	"github.com/cairnmq/cairnmq/internal/access/pattern"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// defaultExchangeName is how permissions name the exchange that has no name.
const defaultExchangeName = "amq.default"

type right int

const (
	configure right = iota
	write
	read
)

func (r right) String() string { return [...]string{"configure", "write", "read"}[r] }

// grant is a Permission that is in force, by right. It never changes, and a nil grant allows nothing.
type grant [3]*pattern.Pattern

// compileRight fails closed: a pattern that is refused allows nothing. An earlier
// release may have stored it, or its variables may have made it too long.
func compileRight(source string) *pattern.Pattern {
	compiled, err := pattern.Compile(cmp.Or(source, "^$"))
	if err != nil {
		return pattern.Nothing
	}
	return compiled
}

func compileGrant(p Permission) *grant {
	return &grant{configure: compileRight(p.Configure), write: compileRight(p.Write), read: compileRight(p.Read)}
}

func (g *grant) allows(r right, name string) bool {
	return g != nil && g[r].Matches(cmp.Or(name, defaultExchangeName))
}

// allow checks one of the session's rights on a queue or an exchange. Like the
// rest of this file, it needs the gate.
func (s *Session) allow(r right, kind, name string) error {
	if s.isSystem || s.vhost.grants[s.user].allows(r, name) {
		return nil
	}
	return s.refuse(r, fault.Object(kind, cmp.Or(name, defaultExchangeName), s.vhost.name))
}

func (s *Session) refuse(r right, object string) error {
	return fault.AccessRefused.Errorf("%v access to %s refused for user '%s'", r, object, s.user)
}

// allowDiversion checks an argument that sends an object's messages on to an exchange.
func (s *Session) allowDiversion(kind, name string, to message.Value) error {
	target, diverts := to.Text()
	if !diverts {
		return nil
	}
	return firstError(s.allow(read, kind, name), s.allow(write, "exchange", target))
}

// topicRight returns the routing keys that the session may use on an exchange, or nil for all.
func (s *Session) topicRight(r right, x *exchangeNode) *pattern.Pattern {
	if !x.IsTopic() {
		return nil
	}
	return s.topicPattern(r, x.Name)
}

func (s *Session) topicPattern(r right, exchange string) *pattern.Pattern {
	p, narrowed := lookup[TopicPermission](s.vhost.records, Key{KindTopicPermission, s.vhost.name, s.user, exchange})
	if !narrowed {
		return nil
	}
	source := p.Read
	if r == write {
		source = p.Write
	}
	return compileRight(pattern.Expand(source, map[string]string{"{username}": s.user, "{vhost}": s.vhost.name, "{client_id}": s.clientWord()}))
}

// clientWord returns the client id as one word of a routing key. An id that would
// reach into other clients' topics, as # or a/b could, stands for no word that a topic can have.
func (s *Session) clientWord() string {
	if s.clientID == "" || strings.ContainsAny(s.clientID, "/+#*") {
		return "\x00"
	}
	return strings.ReplaceAll(s.clientID, ".", "/")
}

// allowListening checks what a binding with a pattern needs of its source.
func (s *Session) allowListening(x *exchangeNode, pattern string) error {
	return firstError(s.allow(read, "exchange", x.Name), s.allowTopic(read, s.topicRight(read, x), x.Name, pattern))
}

func (s *Session) allowTopic(r right, keys *pattern.Pattern, exchange, key string) error {
	if keys == nil || keys.Matches(key) {
		return nil
	}
	return s.refuse(r, "topic '"+key+"' in "+fault.Object("exchange", exchange, s.vhost.name))
}

// writeRights remembers the exchanges that a Batch may publish to, each with its
// topicRight, so that a run of publishes matches no pattern against their names.
type writeRights struct {
	version uint64
	last    *exchangeNode
	keys    *pattern.Pattern
	others  map[*exchangeNode]*pattern.Pattern
}

func (b *Batch) allowPublish(x *exchangeNode, m message.Message) error {
	rights, s := &b.rights, b.session
	if rights.version != b.vhost.rightsVersion {
		*rights = writeRights{version: b.vhost.rightsVersion}
	}
	if x != rights.last {
		if err := rights.switchTo(s, x); err != nil {
			return err
		}
	}
	if rights.keys == nil {
		return nil
	}
	b.gatherKeys(m)
	for _, key := range b.keys {
		if err := s.allowTopic(write, rights.keys, x.Name, key); err != nil {
			return err
		}
	}
	return nil
}

func (w *writeRights) switchTo(s *Session, x *exchangeNode) error {
	const maxRemembered = 64
	keys, known := w.others[x]
	if !known {
		if err := s.allow(write, "exchange", x.Name); err != nil {
			return err
		}
		keys = s.topicRight(write, x)
		if w.last != nil && (w.others == nil || len(w.others) >= maxRemembered) {
			w.others = map[*exchangeNode]*pattern.Pattern{}
		}
		if w.others != nil {
			w.others[x] = keys
		}
	}
	w.last, w.keys = x, keys
	return nil
}

// disconnectBarred closes the connections of users who have lost the vhost.
func (v *vhost) disconnectBarred() {
	for _, s := range v.clients.all() {
		if s.vhost == v && v.grants[s.user] == nil {
			s.client.Disconnect("user '" + s.user + "' no longer has access to vhost '" + v.name + "'")
		}
	}
}

// enforceConsumers cancels those of users who may no longer read their queues.
func (v *vhost) enforceConsumers() {
	for _, q := range v.queues {
		cost := 1 + len(q.subscriptions)
		for sub := range q.subscriptions {
			if sub.session.allow(read, "queue", q.spec.Name) == nil {
				continue
			}
			q.unsubscribe(sub, v.now())
			sub.consumer.Sink.Cancelled()
			if q.abandoned() {
				v.removeQueue(q)
			} else {
				q.task.Wake()
			}
		}
		v.pace(cost)
	}
}
