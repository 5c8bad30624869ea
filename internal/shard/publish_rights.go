package shard

import (
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Screen does what is slow for messages that are about to be published, so that Publish finds the
// answers ready. It ends the batch before it matches a pattern that backtracks, or reads what waits
// under a name. So call it where Pace could be called, with all messages that are to be atomic.
func (b *Batch) Screen(messages ...message.Message) {
	b.screenRights(messages)
	b.lookUpNames(messages...)
}

func (b *Batch) screenRights(messages []message.Message) {
	principal := b.actor.account.Principal()
	if !principal.Backtracks() {
		return
	}
	b.rights.Trim()
	for _, m := range messages {
		rights := b.rights.Known(principal, m.Exchange())
		if rights == nil {
			b.End()
			rights = b.rights.Judge(principal, m.Exchange(), b.actor.ClientID)
		}
		if rights.AllKeys() {
			continue
		}
		keys, _ := appendKeys(nil, m)
		for _, key := range keys {
			if rights.SlowFor(key) {
				b.End()
				b.rights.JudgeKey(rights, key)
			}
		}
	}
}

// rightsOn returns what the principal may publish to an exchange.
func (b *Batch) rightsOn(principal *access.Principal, exchange string) *access.ExchangeVerdict {
	if known := b.rights.Known(principal, exchange); known != nil {
		return known
	}
	// What Screen has found must stay until it has been used.
	if !principal.Backtracks() {
		b.rights.Trim()
	}
	return b.rights.Judge(principal, exchange, b.actor.ClientID)
}

func (b *Batch) allowKeys(rights *access.ExchangeVerdict, m message.Message) error {
	b.keys, _ = appendKeys(b.keys[:0], m)
	for _, key := range b.keys {
		if err := rights.AllowKey(key); err != nil {
			return err
		}
	}
	return nil
}

// Listening is a check, made ahead of the gate, of what a binding with some key needs of its source.
type Listening struct{ exchange, key access.Verdict }

// JudgeListening checks the rights to read from an exchange, and to read a key or a pattern there.
func (a *Actor) JudgeListening(exchange, key string) Listening {
	return Listening{
		a.account.JudgeRight(access.Read, "exchange", exchange),
		a.account.Judge(func(p *access.Principal) error { return p.Keys(access.Read, exchange, a.ClientID).Allow(key) }),
	}
}

// ExchangeErr returns the refusal of the exchange.
func (l Listening) ExchangeErr() error { return l.exchange.Err() }

// KeyErr returns the refusal of the key, which counts only at a topic exchange.
func (l Listening) KeyErr(x *Exchange) error {
	if !x.IsTopic() {
		return nil
	}
	return l.key.Err()
}

// Err returns the first of those two.
func (l Listening) Err(x *Exchange) error {
	if err := l.ExchangeErr(); err != nil {
		return err
	}
	return l.KeyErr(x)
}
