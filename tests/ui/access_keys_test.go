//go:build !race

package ui

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestUIShowsANewKeysSecretOnceAndDeletesTheKey(t *testing.T) {
	p := openTab(t)
	p.define(`{"vhosts": [{"name": "shop"}], "users": [{"name": "ann", "password_hash": "", "tags": ""}],
		"permissions": [{"user": "ann", "vhost": "shop", "configure": ".*", "write": ".*", "read": ".*"}]}`)
	p.enter("#/admin/keys", "Admin")
	p.click("New key")
	p.choose("User", "ann")
	p.wantValue("In vhost", "shop")
	p.submit("Create")
	p.wantText("Copy the secret now")
	shown := await[[]string](p, `[...document.querySelectorAll("dd code")].map((code) => code.innerText)`, nil)
	client := harness.NewSQS(t, "http://"+p.broker.Process.Addresses["http"], shown[0], shown[1])
	client.Must("ListQueues", nil)

	p.click("Users")
	p.click("Delete ann")
	p.wantText("1 permission and 1 access key will go too")
	p.submit("Keep")
	p.click("Keys")
	p.wantNames("td code", shown[0])
	awaitValue(p, `document.querySelectorAll("dd code").length`, 0)

	p.click("Delete " + shown[0])
	p.submit("Delete")
	p.wantText("Make one with “New key”")
	harness.Equal(t, "the key is refused", client.Call("ListQueues", nil, nil) != nil, true)
}
