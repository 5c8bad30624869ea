package access

import "sync/atomic"

// Account is a connection's handle on its rights: it has the Principal that is in force now.
type Account struct {
	principal atomic.Pointer[Principal]
	// These are a token's. Once revoked is set, it has the principal without rights.
	revoked   *atomic.Bool
	powerless *Principal
}

func newAccount(p *Principal) *Account {
	a := &Account{}
	a.principal.Store(p)
	return a
}

// Principal returns the one that is in force.
func (a *Account) Principal() *Principal {
	if a.revoked != nil && a.revoked.Load() {
		return a.powerless
	}
	return a.principal.Load()
}

// Verdict is the outcome of a check of rights that was made ahead of time.
//
// A check may be slow, so it must not run inside the gate, where everybody would wait
// for it. Yet the rights that count are those in force inside the gate. So a caller gets
// a Verdict first, enters the gate, and reads it there. Only if the rights have changed
// in between, which is rare, does the check run again.
type Verdict struct {
	account *Account
	check   func(*Principal) error
	judged  *Principal
	err     error
}

// Judge runs a check on the present Principal.
func (a *Account) Judge(check func(*Principal) error) Verdict {
	p := a.Principal()
	return Verdict{a, check, p, check(p)}
}

// JudgeRight is Judge for one right on a queue or an exchange.
func (a *Account) JudgeRight(r Right, kind, name string) Verdict {
	return a.Judge(func(p *Principal) error { return p.Allow(r, kind, name) })
}

// Err returns what the check says of the Principal that is in force now.
func (v Verdict) Err() error {
	if p := v.account.Principal(); p != v.judged {
		return v.check(p)
	}
	return v.err
}
