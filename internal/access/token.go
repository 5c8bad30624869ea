package access

import (
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// MaxTokenSize is in bytes.
const MaxTokenSize = 16 << 10

// holderPrefix begins the id of a token's holder. It is not UTF-8, so no stored user's name can begin with it.
const holderPrefix = "\xff"

// Token is what a verified bearer token says of its holder, who is no stored user, whatever the name.
type Token struct {
	Subject, Name string
	// Scopes are in RabbitMQ's form, without the audience's prefix: "read:VHOST/NAME/KEY", where the key may be
	// left out. In each part * matches anything, {vhost} is the vhost's name, and other text is percent-encoded.
	Scopes []string
	Expiry time.Time
	// NameIsTaken says that a stored user had the same name at the login.
	NameIsTaken bool
}

// SameScopes reports whether two tokens give the same rights.
func (t *Token) SameScopes(other *Token) bool { return slices.Equal(t.Scopes, other.Scopes) }

// IsTokenHolder reports whether an id, as from User.ID, is that of a token's holder.
func IsTokenHolder(id string) bool { return strings.HasPrefix(id, holderPrefix) }

// ID tells users apart where their names do not. That of a stored user is the name.
func (u User) ID() string {
	if u.Token != nil {
		return holderPrefix + u.Token.Subject
	}
	return u.Name
}

// ID is that of the principal's user.
func (p *Principal) ID() string { return User{Name: p.name, Token: p.token}.ID() }

// Token returns the one that the principal has its rights from, or nil for a stored user.
func (p *Principal) Token() *Token { return p.token }

// MaySignAs reports whether the principal may give a name as a message's user_id, which consumers take for proof of who sent it.
func (p *Principal) MaySignAs(name string) bool {
	return name == p.name && (p.token == nil || !p.token.NameIsTaken) || p.Is(Impersonator)
}

// TokenPrincipal returns what a token's holder may do in a vhost.
func TokenPrincipal(holder User, vhost string) *Principal {
	p := &Principal{name: holder.Name, vhost: vhost, tags: holder.Tags, token: holder.Token}
	for _, text := range holder.Token.Scopes {
		if s, applies := parseScope(text, vhost); applies {
			p.scopes = append(p.scopes, s)
		}
	}
	return p
}

// FormerHolder returns what a recurring message may do that a token's holder has published. There are
// no present rights to ask for, so the check that it passed when it was published stands.
func FormerHolder(vhost string) *Principal {
	return TokenPrincipal(User{Token: &Token{Scopes: []string{"write:*/*"}}}, vhost)
}

// NewTokenAccount returns an account that is in no Directory. It loses its rights when revoked, unless that is nil, is set.
func NewTokenAccount(holder User, vhost string, revoked *atomic.Bool) *Account {
	a := newAccount(TokenPrincipal(holder, vhost))
	a.revoked, a.powerless = revoked, &Principal{name: holder.Name, vhost: vhost, token: &Token{Subject: holder.Token.Subject}}
	return a
}

// SameHolder reports whether two accounts are one, or are from tokens with one subject.
func (a *Account) SameHolder(other *Account) bool {
	return a == other || a.Principal().token != nil && a.Principal().ID() == other.Principal().ID()
}

// Renew gives a token's account the rights of another token. It reports false, and does nothing, unless they have one subject.
func (a *Account) Renew(to *Principal) bool {
	if to.token == nil || to.ID() != a.Principal().ID() {
		return false
	}
	a.principal.Store(to)
	return true
}

// scope is one right on some names, and at topic exchanges on some keys.
type scope struct {
	right     Right
	name, key wildcard
}

// parseScope reports false for a scope that is about another vhost, or that gives no right.
func parseScope(text, vhost string) (_ scope, applies bool) {
	rightName, rest, _ := strings.Cut(text, ":")
	right := Right(slices.IndexFunc([]Right{Configure, Write, Read}, func(r Right) bool { return r.String() == rightName }))
	parts := strings.Split(strings.ReplaceAll(rest, "{vhost}", EscapeInScope(vhost)), "/")
	if right < 0 || len(parts) < 2 || len(parts) > 3 {
		return scope{}, false
	}
	var wildcards []wildcard
	for _, part := range append(parts, "*") {
		w, err := parseWildcard(part)
		if err != nil {
			return scope{}, false
		}
		wildcards = append(wildcards, w)
	}
	return scope{right, wildcards[1], wildcards[2]}, wildcards[0].matches(vhost)
}

// EscapeInScope returns the part of a scope that matches only the given text.
func EscapeInScope(text string) string { return url.PathEscape(text) }

// wildcard is the literal texts between the stars of a pattern.
type wildcard []string

func parseWildcard(text string) (w wildcard, _ error) {
	for part := range strings.SplitSeq(text, "*") {
		literal, err := url.PathUnescape(part)
		if err != nil {
			return nil, err
		}
		w = append(w, literal)
	}
	return w, nil
}

func (w wildcard) matchesAll() bool { return len(w) > 1 && strings.Join(w, "") == "" }

func (w wildcard) matches(text string) bool {
	text, found := strings.CutPrefix(text, w[0])
	if len(w) == 1 {
		return found && text == ""
	}
	// Taking each literal where it first occurs leaves the most for the others, so there is no backtracking.
	for i := 1; found && i < len(w)-1; i++ {
		_, text, found = strings.Cut(text, w[i])
	}
	return found && strings.HasSuffix(text, w[len(w)-1])
}

func (p *Principal) scopesAllow(r Right, name string) bool {
	return slices.ContainsFunc(p.scopes, func(s scope) bool { return s.right == r && s.name.matches(name) })
}

func (p *Principal) keysOfScopes(r Right, exchange string) Keys {
	keys := Keys{principal: p, right: r, exchange: exchange}
	for _, s := range p.scopes {
		if s.right != r || !s.name.matches(exchange) {
			continue
		}
		if s.key.matchesAll() {
			return Keys{}
		}
		keys.wildcards = append(keys.wildcards, s.key)
	}
	return keys
}
