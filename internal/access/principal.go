package access

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/access/pattern"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// defaultExchangeName is how permissions name the exchange that has no name.
const defaultExchangeName = "amq.default"

// Right is one of the three things that a user may be allowed to do to a queue or an exchange.
type Right int

// The rights, as RabbitMQ has them.
const (
	Configure Right = iota
	Write
	Read
)

func (r Right) String() string { return [...]string{"configure", "write", "read"}[r] }

// Patterns has a regular expression for each right. An empty one matches nothing.
type Patterns [3]string

// Principal is who a client is, and what it may do in one vhost. It never changes,
// so asking it takes no lock. It is all that the data plane knows of users.
type Principal struct {
	name, vhost string
	tags        []string
	// grant is nil for a user who may not enter the vhost.
	grant *grant
	// topics narrows the rights on some topic exchanges to some routing keys.
	topics map[string]Patterns
	// backtracks is true if any pattern of grant or topics does.
	backtracks bool

	// A token's holder has scopes, those that are about the vhost, in place of grant and topics.
	token  *Token
	scopes []scope
}

// grant is the rights on the names of queues and exchanges.
type grant struct {
	sources  Patterns
	compiled [3]*pattern.Pattern
}

func newGrant(sources Patterns) *grant {
	g := &grant{sources: sources}
	for right, source := range sources {
		g.compiled[right] = compile(source)
	}
	return g
}

// compile fails closed: a pattern that is refused allows nothing. An earlier
// release may have stored it, or its variables may have made it too long.
func compile(source string) *pattern.Pattern {
	compiled, err := pattern.Compile(cmp.Or(source, "^$"))
	if err != nil {
		return pattern.Nothing
	}
	return compiled
}

// Name returns the user's name.
func (p *Principal) Name() string { return p.name }

// Is reports whether the user has a tag, or a higher one that includes it.
func (p *Principal) Is(tag string) bool { return User{Tags: p.tags}.Is(tag) }

// Admit refuses a principal that has no permission in its vhost.
func (p *Principal) Admit() error {
	if !p.Admitted() {
		return fault.AccessRefused.Errorf("access to vhost '%s' refused for user '%s'", p.vhost, p.name)
	}
	return nil
}

// Admitted reports whether the principal has a permission in its vhost.
func (p *Principal) Admitted() bool { return p.grant != nil || len(p.scopes) > 0 }

// Allows reports whether the principal has a right on the queue or exchange of that name.
func (p *Principal) Allows(r Right, name string) bool {
	name = cmp.Or(name, defaultExchangeName)
	if p.grant == nil {
		return p.scopesAllow(r, name)
	}
	return p.grant.compiled[r].Matches(name)
}

// Allow is Allows with a refusal, in which kind is "queue" or "exchange".
func (p *Principal) Allow(r Right, kind, name string) error {
	if p.Allows(r, name) {
		return nil
	}
	return p.refuse(r, fault.Object(kind, cmp.Or(name, defaultExchangeName), p.vhost))
}

func (p *Principal) refuse(r Right, object string) error {
	return fault.AccessRefused.Errorf("%v access to %s refused for user '%s'", r, object, p.name)
}

// AllowDiversion checks an argument that sends an object's messages on to an exchange.
func (p *Principal) AllowDiversion(kind, name string, to message.Value) error {
	target, diverts := to.Text()
	if !diverts {
		return nil
	}
	return cmp.Or(p.Allow(Read, kind, name), p.Allow(Write, "exchange", target))
}

// MayHave reports false if a right is set to one of the two usual patterns for nothing.
func (p *Principal) MayHave(r Right) bool {
	if p.grant == nil {
		return slices.ContainsFunc(p.scopes, func(s scope) bool { return s.right == r })
	}
	return p.grant.sources[r] != "" && p.grant.sources[r] != "^$"
}

// Keys are the routing keys that a principal may use on one exchange, if that is a topic exchange.
type Keys struct {
	principal *Principal // nil for all keys
	right     Right
	exchange  string
	// A stored user has a pattern, and a token's holder has wildcards.
	pattern   *pattern.Pattern
	wildcards []wildcard
}

// Keys returns those that the principal may write or read. The client id is MQTT's, or empty.
func (p *Principal) Keys(r Right, exchange, clientID string) Keys {
	if p.token != nil {
		return p.keysOfScopes(r, cmp.Or(exchange, defaultExchangeName))
	}
	sources, narrowed := p.topics[exchange]
	if !narrowed {
		return Keys{}
	}
	variables := map[string]string{"{username}": p.name, "{vhost}": p.vhost, "{client_id}": clientWord(clientID)}
	return Keys{principal: p, right: r, exchange: exchange, pattern: compile(pattern.Expand(sources[r], variables))}
}

// clientWord returns a client id as one word of a routing key. An id that would reach
// into other clients' topics, as # or a/b could, becomes a word that no topic can have.
func clientWord(clientID string) string {
	if clientID == "" || strings.ContainsAny(clientID, "/+#*") {
		return "\x00"
	}
	return strings.ReplaceAll(clientID, ".", "/")
}

// All reports whether every key is allowed.
func (k Keys) All() bool { return k.principal == nil }

// Allow refuses a key that is not among them.
func (k Keys) Allow(key string) error {
	if k.All() || k.pattern != nil && k.pattern.Matches(key) || slices.ContainsFunc(k.wildcards, func(w wildcard) bool { return w.matches(key) }) {
		return nil
	}
	return k.principal.refuse(k.right, "topic '"+key+"' in "+fault.Object("exchange", k.exchange, k.principal.vhost))
}

// Backtracks reports whether a check may be slow. Most patterns run in linear time,
// but one with a lookahead or the like can take a tenth of a second on a hostile name.
func (p *Principal) Backtracks() bool { return p.backtracks }

// findBacktracking is the last step in making a Principal.
func (p *Principal) findBacktracking() {
	p.backtracks = false
	if p.grant != nil {
		for _, compiled := range p.grant.compiled {
			p.backtracks = p.backtracks || compiled.Backtracks()
		}
	}
	for exchange := range p.topics {
		p.backtracks = p.backtracks || p.Keys(Write, exchange, "").pattern.Backtracks()
	}
}
