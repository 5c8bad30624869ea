package shard

import (
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/schedule"
)

// permits says whether the last publishers of some series may still publish them.
// Patterns can be slow, so they are matched by prepare, ahead of the gate, and again only if rights change.
type permits struct {
	vhost  *VHost
	rights uint64
	known  map[permitKey]*permit
	keys   []string
}

type permitKey struct {
	schedule.Publisher
	exchange string
}

type permit struct {
	mayWrite bool
	keys     access.Keys
	// allowedKeys has the verdicts on keys, unless all are allowed.
	allowedKeys map[string]bool
}

func (v *VHost) newPermits() *permits { return &permits{vhost: v} }

// prepare returns whether the publisher may write to the exchange, and whether its topic permissions allow the keys.
func (p *permits) prepare(w schedule.Waiting) (mayWrite, mayUseKey bool) {
	v, publisher := p.vhost, w.Series.Publisher
	if rights := v.resumption.rights.Load(); p.known == nil || rights != p.rights {
		p.rights, p.known = rights, map[permitKey]*permit{}
	}
	found := p.known[permitKey{publisher, w.Exchange}]
	if found == nil {
		principal := v.shard.principal(publisher.User, v.name)
		found = &permit{principal.Allows(access.Write, w.Exchange), principal.Keys(access.Write, w.Exchange, publisher.ClientID), map[string]bool{}}
		p.known[permitKey{publisher, w.Exchange}] = found
	}
	if found.keys.All() {
		return found.mayWrite, true
	}
	p.keys, _ = appendKeys(p.keys[:0], w.Message)
	for _, key := range p.keys {
		allowed, judged := found.allowedKeys[key]
		if !judged {
			allowed = found.keys.Allow(key) == nil
			found.allowedKeys[key] = allowed
		}
		if !allowed {
			return found.mayWrite, false
		}
	}
	return found.mayWrite, true
}

func (p *permits) allow(w schedule.Waiting, keysMatter func(exchange string) bool) bool {
	mayWrite, mayUseKey := p.prepare(w)
	return mayWrite && (mayUseKey || !keysMatter(w.Exchange))
}
