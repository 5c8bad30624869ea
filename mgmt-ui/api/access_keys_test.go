package api

import (
	"regexp"
	"strings"
	"testing"
)

func TestAnAccessKeysSecretIsShownOnce(t *testing.T) {
	r := newRig(t)
	r.addUser("ann")
	r.do(201, "PUT permissions/%2F/ann", everyRight)
	made := r.do(200, "POST users/ann/access-keys")
	made.has(`{"user":"ann","vhost":"/","created_at":"2030-01-01T00:00:00Z"}`).warns()
	id, secret := made.text("access_key_id"), made.text("secret_access_key")
	equal(t, regexp.MustCompile(`^CMQ[A-Z2-7]{17} [A-Z2-7]{40}$`).MatchString(id+" "+secret), true)
	equal(t, made.Header().Get("Cache-Control"), "no-store")
	r.do(200, "POST users/guest/access-keys").warns("the keys of user 'guest' work only from loopback")

	listed := `[{"access_key_id":"` + id + `","user":"ann","vhost":"/","created_at":"2030-01-01T00:00:00Z"}]`
	r.get("users/ann/access-keys").exactly(listed)
	r.get("access-keys?name=" + id).exactly(listed)
	r.get("access-keys").has(`[{"user":"ann"},{"user":"guest"}]`)
	for _, path := range []string{"definitions", "definitions/%2F", "users", "users/ann", "access-keys"} {
		equal(t, strings.Contains(r.get(path).Body.String(), secret), false)
	}
	equal(t, strings.Contains(r.log.String(), id), true)
	equal(t, strings.Contains(r.log.String(), secret), false)

	r.do(404, "DELETE users/guest/access-keys/"+id)
	r.do(204, "DELETE users/ann/access-keys/"+id)
	r.do(404, "DELETE users/ann/access-keys/"+id)
	r.get("users/ann/access-keys").exactly(`[]`)
}

func TestAnAccessKeyThatCannotWorkIsRefusedOrWarnedOf(t *testing.T) {
	r := newRig(t)
	r.addUser("ann")
	r.do(404, "GET users/bob/access-keys")
	r.do(404, "POST users/bob/access-keys").says("no user 'bob'")
	r.do(404, "POST users/ann/access-keys", `{"vhost":"shop"}`).says("no vhost 'shop'")
	r.do(400, "POST users/ann/access-keys", `{"vhost":7}`).says("'vhost'")
	r.do(201, "PUT vhosts/shop")
	made := r.do(200, "POST users/ann/access-keys", `{"vhost":"shop"}`).has(`{"vhost":"shop"}`)
	made.warns("the key can do nothing until user 'ann' has a permission in vhost 'shop'")

	r.addUser("ann", protectedTag)
	r.do(400, "POST users/ann/access-keys").says("Protected users")
	r.do(204, "DELETE users/ann/access-keys/"+made.text("access_key_id"))
}
