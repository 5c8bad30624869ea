package access

import "strings"

// WriteCache remembers where one publisher may write, so that a run of publishes
// matches no pattern twice. It starts afresh when the Principal changes. The zero value is ready.
type WriteCache struct {
	principal *Principal
	last      *ExchangeVerdict
	all       map[string]*ExchangeVerdict
	// size counts the exchanges and keys that it holds.
	size int
}

// maxCached is how large a WriteCache may be when its owner calls Trim.
const maxCached = 64

// ExchangeVerdict is what a principal may publish to one exchange.
type ExchangeVerdict struct {
	// Err is nil if it may write to the exchange.
	Err error

	name string
	keys Keys
	// judged has the verdicts that JudgeKey was asked to keep.
	judged map[string]error
}

// Known returns the verdict on an exchange if it has been reached, or else nil.
func (c *WriteCache) Known(p *Principal, exchange string) *ExchangeVerdict {
	if c.principal != p {
		*c = WriteCache{principal: p}
	}
	if c.last == nil || c.last.name != exchange {
		found := c.all[exchange]
		if found == nil {
			return nil
		}
		c.last = found
	}
	return c.last
}

// Judge reaches the verdict on an exchange that is not Known, and keeps it.
func (c *WriteCache) Judge(p *Principal, exchange, clientID string) *ExchangeVerdict {
	name := strings.Clone(exchange) // or it would keep a whole message in memory
	verdict := &ExchangeVerdict{Err: p.Allow(Write, "exchange", name), name: name, keys: p.Keys(Write, name, clientID)}
	// Most publishers use one exchange, and need no map.
	if c.last != nil {
		if c.all == nil {
			c.all = map[string]*ExchangeVerdict{c.last.name: c.last}
		}
		c.all[name] = verdict
	}
	c.last = verdict
	c.size++
	return verdict
}

// JudgeKey reaches the verdict on a key that is SlowFor, and keeps it.
func (c *WriteCache) JudgeKey(on *ExchangeVerdict, key string) {
	if on.judged == nil {
		on.judged = map[string]error{}
	}
	on.judged[strings.Clone(key)] = on.keys.Allow(key)
	c.size++
}

// Trim empties the cache if it has grown large.
func (c *WriteCache) Trim() {
	if c.size > maxCached {
		*c = WriteCache{principal: c.principal}
	}
}

// AllKeys reports whether no topic permission narrows the right.
func (v *ExchangeVerdict) AllKeys() bool { return v.keys.All() }

// SlowFor reports whether AllowKey would have to backtrack.
func (v *ExchangeVerdict) SlowFor(key string) bool {
	_, judged := v.judged[key]
	return !judged && v.keys.pattern != nil && v.keys.pattern.Backtracks()
}

// AllowKey refuses a routing key that may not be used if the exchange is a topic exchange.
func (v *ExchangeVerdict) AllowKey(key string) error {
	if err, judged := v.judged[key]; judged {
		return err
	}
	return v.keys.Allow(key)
}
