package access

import (
	"context"
	"maps"
	"sync"
)

// Directory has the users that the broker stores, their access keys, and their accounts in each vhost.
// It is the copy that logins and checks go by, and takes no lock but its own.
type Directory struct {
	verifier *Verifier

	mu    sync.RWMutex
	users map[string]User
	keys  map[string]Key // by id
	// accounts are by user, then by vhost. One stays until its user or its vhost is
	// deleted, so that a connection which holds it sees every change of its rights.
	accounts map[string]map[string]*Account
}

// NewDirectory returns a Directory without users.
func NewDirectory() *Directory {
	return &Directory{verifier: NewVerifier(), users: map[string]User{}, keys: map[string]Key{}, accounts: map[string]map[string]*Account{}}
}

// User returns a user by name.
func (d *Directory) User(name string) (User, bool) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	u, found := d.users[name]
	return u, found
}

// Login checks a user's password. A refusal takes its time.
//
// The check may wait long for a hash. So the user is read again after it, in case
// it has been deleted meanwhile, or has been given another password or other tags.
func (d *Directory) Login(ctx context.Context, name, password string, origin Origin) (User, bool) {
	checked, _ := d.User(name)
	good := d.verifier.Verify(ctx, User{Name: name, Password: checked.Password}, password, origin)
	current, _ := d.User(name)
	return current, good && current.Password == checked.Password
}

// Account returns a user's account in a vhost. If there is none, it returns one that never gets any right.
func (d *Directory) Account(user, vhost string) *Account {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if a := d.accounts[user][vhost]; a != nil {
		return a
	}
	return newAccount(&Principal{name: user, vhost: vhost, tags: d.users[user].Tags})
}

// Edit is a set of changes to a Directory. It compiles its patterns as it is made, so that
// applying it is quick, and it changes each account in one step: nobody ever has a new permission
// without the topic permission that was meant to narrow it. There may be one Edit at a time.
type Edit struct {
	directory *Directory
	users     map[string]*User // nil for one that is deleted
	keys      map[string]*Key  // likewise
	drafts    map[accountKey]*draft
}

type accountKey struct{ user, vhost string }

type draft struct {
	Principal
	deleted bool
}

// Edit begins a set of changes.
func (d *Directory) Edit() *Edit {
	return &Edit{d, map[string]*User{}, map[string]*Key{}, map[accountKey]*draft{}}
}

func (e *Edit) draft(user, vhost string) *draft {
	key := accountKey{user, vhost}
	if e.drafts[key] == nil {
		d := &draft{Principal: *e.directory.Account(user, vhost).Principal()}
		d.topics = maps.Clone(d.topics)
		e.drafts[key] = d
	}
	return e.drafts[key]
}

// accountsOf returns a user's accounts by vhost. Only an Edit writes to those maps, so it can read them without the lock.
func (e *Edit) accountsOf(user string) map[string]*Account { return e.directory.accounts[user] }

// PutUser adds or replaces a user.
func (e *Edit) PutUser(u User) {
	e.users[u.Name] = &u
	for vhost := range e.accountsOf(u.Name) {
		e.draft(u.Name, vhost)
	}
}

// DeleteUser removes a user, with all of its rights.
func (e *Edit) DeleteUser(name string) {
	e.users[name] = nil
	for vhost := range e.accountsOf(name) {
		e.draft(name, vhost).deleted = true
	}
}

// DeleteVHost removes all rights in a vhost.
func (e *Edit) DeleteVHost(vhost string) {
	for user, accounts := range e.directory.accounts {
		if accounts[vhost] != nil {
			e.draft(user, vhost).deleted = true
		}
	}
}

// Grant lets a user into a vhost, with rights on the names that match.
func (e *Edit) Grant(user, vhost string, names Patterns) {
	e.draft(user, vhost).grant = newGrant(names)
}

// Revoke undoes Grant.
func (e *Edit) Revoke(user, vhost string) { e.draft(user, vhost).grant = nil }

// Narrow limits a user's rights on a topic exchange to the routing keys that match.
func (e *Edit) Narrow(user, vhost, exchange string, keys Patterns) {
	d := e.draft(user, vhost)
	if d.topics == nil {
		d.topics = map[string]Patterns{}
	}
	d.topics[exchange] = keys
}

// Widen undoes Narrow.
func (e *Edit) Widen(user, vhost, exchange string) { delete(e.draft(user, vhost).topics, exchange) }

// Finish ends the edit, and returns the function that applies it. That calls pause after each
// user, key and account, so that the caller can spread a large edit over time.
func (e *Edit) Finish() (apply func(pause func())) {
	for key, d := range e.drafts {
		if u := e.users[key.user]; u != nil {
			d.tags = u.Tags
		}
		if d.deleted {
			d.Principal = Principal{name: key.user, vhost: key.vhost}
		}
		d.findBacktracking()
	}
	return func(pause func()) {
		for id, k := range e.keys {
			e.directory.setKey(id, k)
			pause()
		}
		for name, u := range e.users {
			e.directory.setUser(name, u)
			pause()
		}
		for key, d := range e.drafts {
			e.directory.setAccount(key, d)
			pause()
		}
	}
}

func (d *Directory) setUser(name string, u *User) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if u == nil {
		delete(d.users, name)
	} else {
		d.users[name] = *u
	}
}

func (d *Directory) setAccount(key accountKey, to *draft) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.accounts[key.user] == nil {
		d.accounts[key.user] = map[string]*Account{}
	}
	accounts := d.accounts[key.user]
	if accounts[key.vhost] == nil {
		accounts[key.vhost] = &Account{}
	}
	accounts[key.vhost].principal.Store(&to.Principal)
	if to.deleted {
		delete(accounts, key.vhost)
	}
	if len(accounts) == 0 {
		delete(d.accounts, key.user)
	}
}
