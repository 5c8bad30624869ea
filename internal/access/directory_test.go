package access

import (
	"fmt"
	"testing"
)

func change(d *Directory, alter func(*Edit)) {
	edit := d.Edit()
	alter(edit)
	edit.Finish()(func() {})
}

var everything = Patterns{".*", ".*", ".*"}

func TestAnAccountFollowsItsUsersRightsUntilTheUserIsDeleted(t *testing.T) {
	d := NewDirectory()
	admitAnn := func(e *Edit) {
		e.PutUser(User{Name: "ann"})
		e.Grant("ann", "/", everything)
	}
	change(d, admitAnn)
	account := d.Account("ann", "/")
	before := account.Principal()
	change(d, func(e *Edit) { e.Revoke("ann", "/") })
	if account.Principal().Admitted() || !before.Allows(Read, "q") {
		t.Error("a revocation must replace the principal, and leave the old one as it was")
	}
	change(d, admitAnn)
	change(d, func(e *Edit) { e.PutUser(User{Name: "ann", Tags: []string{Impersonator}}) })
	if p := account.Principal(); !p.Allows(Read, "q") || !p.Is(Impersonator) {
		t.Error("the account has missed a change")
	}
	change(d, func(e *Edit) { e.DeleteUser("ann") })
	change(d, admitAnn)
	if account.Principal().Admitted() || !d.Account("ann", "/").Principal().Admitted() {
		t.Error("the rights of a new user must not go to an earlier one of the same name")
	}
}

func TestAPermissionNeverComesWithoutItsTopicPermission(t *testing.T) {
	d := NewDirectory()
	edit := d.Edit()
	edit.PutUser(User{Name: "ann"})
	edit.Grant("ann", "/", everything)
	edit.Narrow("ann", "/", "amq.topic", Patterns{Write: "^{username}$"})
	admitted := false
	edit.Finish()(func() {
		p := d.Account("ann", "/").Principal()
		admitted = p.Admitted()
		if keys := p.Keys(Write, "amq.topic", ""); admitted && (keys.Allow("bob") == nil || keys.Allow("ann") != nil) {
			t.Error("the user is admitted with the wrong keys")
		}
	})
	if !admitted {
		t.Error("the user was never admitted")
	}
}

func TestAVerdictIsReachedAgainOnlyIfRightsHaveChanged(t *testing.T) {
	d := NewDirectory()
	change(d, func(e *Edit) { e.Grant("ann", "/", everything) })
	checks := 0
	verdict := d.Account("ann", "/").Judge(func(p *Principal) error {
		checks++
		return p.Allow(Read, "queue", "q")
	})
	if err := verdict.Err(); err != nil || checks != 1 {
		t.Fatalf("%v, after %d checks", err, checks)
	}
	change(d, func(e *Edit) { e.DeleteVHost("/") })
	if verdict.Err() == nil {
		t.Error("the verdict has outlived the rights")
	}
}

func TestAWriteCacheIsBoundedAndForOnePrincipal(t *testing.T) {
	d := NewDirectory()
	change(d, func(e *Edit) { e.Grant("ann", "/", everything) })
	p := d.Account("ann", "/").Principal()
	var cache WriteCache
	for i := range 1000 {
		if name := fmt.Sprint(i); cache.Known(p, name) == nil {
			cache.Trim()
			cache.Judge(p, name, "")
		}
	}
	if len(cache.all) > maxCached+1 || cache.Known(p, "998") == nil {
		t.Errorf("it has %d exchanges, or lacks a recent one", len(cache.all))
	}
	if cache.Known(d.Account("bob", "/").Principal(), "998") != nil {
		t.Error("it answers for another principal")
	}
}
