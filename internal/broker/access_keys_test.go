package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/store"
)

// addAccessKey creates the user and the vhost too, or replaces them.
func (r *rig) addAccessKey(user, vhost string) access.Key {
	r.t.Helper()
	_, err := r.broker.Apply(Definitions{VHosts: []VHost{{Name: vhost}}, Users: []access.User{{Name: user, Password: access.NewGuest().Password}}})
	r.must(err)
	key, err := r.broker.AddAccessKey(user, vhost)
	r.must(err)
	return key
}

// wantAccessKeys checks that exactly some of the keys that were made are listed and can be used.
func (r *rig) wantAccessKeys(made []access.Key, want ...access.Key) {
	r.t.Helper()
	for _, key := range made {
		if got, found := r.broker.AccessKey(key.ID); found != slices.Contains(want, key) || found && got != key {
			r.t.Errorf("for %+v there is %+v", key, got)
		}
	}
	listed := slices.Clone(want)
	for i := range listed {
		listed[i].Secret = ""
	}
	if got := r.broker.AccessKeys(); !slices.Equal(got, listed) {
		r.t.Errorf("the list is %+v, want %+v", got, listed)
	}
}

func TestAnAccessKeyLastsUntilItOrItsUserOrItsVHostIsDeleted(t *testing.T) {
	r := newRig(t, roomyBudget)
	made := []access.Key{r.addAccessKey("ann", "shop"), r.addAccessKey("bob", "shop"), r.addAccessKey("ann", "lab"), r.addAccessKey("ann", "shop")}
	r.restart(true, 0)
	r.wantAccessKeys(made, made...)
	if export := fmt.Sprint(r.broker.Export()); strings.Contains(export, made[0].Secret) || !strings.Contains(export, "ann") {
		t.Errorf("the export is %s", export)
	}
	if err := r.broker.DeleteAccessKey("bob", made[0].ID); !errors.Is(err, fault.NotFound) {
		t.Errorf("deleting a key under another user's name gives %v", err)
	}
	r.must(r.broker.DeleteAccessKey("ann", made[0].ID))
	r.must(r.broker.Delete(Key{Kind: KindUser, User: "bob"}))
	r.must(r.broker.Delete(Key{Kind: KindVHost, VHost: "lab"}))
	r.wantAccessKeys(made, made[3])

	later := r.addAccessKey("bob", "lab") // the names are back, and their old keys are not
	r.restart(true, 0)
	r.wantAccessKeys(made, made[3], later)
}

func TestAnAccessKeyNeedsAUserAVHostAndRoom(t *testing.T) {
	r := newRig(t, roomyBudget)
	refused := func(user, vhost string, kind error, text string) {
		t.Helper()
		if _, err := r.broker.AddAccessKey(user, vhost); !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
	refused("ann", "/", fault.NotFound, "no user 'ann'")
	refused("guest", "shop", fault.NotFound, "no vhost 'shop'")
	var last access.Key
	for range maxAccessKeys {
		last = r.addAccessKey("ann", "shop")
	}
	refused("ann", "/", fault.Precondition, "has 100 access keys")
	r.addAccessKey("bob", "shop")
	r.must(r.broker.DeleteAccessKey("ann", last.ID))
	r.addAccessKey("ann", "shop")
}

func TestAccessKeysWaitForTheClustersUpgradeAndReachTheNextLeader(t *testing.T) {
	r := newLeaderRig(t)
	if _, err := r.broker.AddAccessKey("guest", "/"); !errors.Is(err, fault.Precondition) || !strings.Contains(err.Error(), "node c needs the upgrade") {
		t.Fatalf("got %v", err)
	}
	r.wantAccessKeys(nil)
	r.must(r.broker.RaiseFormat(store.JobsFormat))
	key := r.addAccessKey("ann", "shop")
	r.must(r.broker.Close())
	r.lead()
	r.wantAccessKeys([]access.Key{key}, key)
}
