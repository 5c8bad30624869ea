//go:build !race

package ui

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestUIKeepsAnAdministratorAndOverwritesNoUser(t *testing.T) {
	p := openTab(t)
	p.define(`{"users": [{"name": "robot", "password_hash": "", "tags": "administrator"}, {"name": "fixed", "password": "p", "tags": "protected"}]}`)
	p.enter("#/admin/users", "Admin")
	p.wantNames("td button", "Edit guest", "Delete guest", "Edit robot", "Delete robot")

	// robot has the tag, but cannot log in.
	const refusal = "“guest” is the only administrator who can log in"
	wantRefused := func(verb string) {
		t.Helper()
		p.wantText(refusal)
		p.click(verb)
		awaitValue(p, `document.querySelector("dialog form > .problem").innerText.startsWith("`+refusal+`")`, true)
		awaitValue(p, `document.querySelectorAll("dialog .problem").length`, 1)
		p.wantField("users/guest", "tags", `["administrator"]`)
	}
	p.click("Edit guest")
	p.click("administrator")
	wantRefused("Save")
	p.submit("Cancel")
	p.click("Delete guest")
	wantRefused("Delete")
	p.submit("Keep")

	p.click("New user")
	p.fill("Name", " robot ")
	p.fill("Password", "secret")
	p.allowStatus("/api/users/robot", http.StatusPreconditionFailed)
	p.click("Save")
	p.wantText("There is already a user 'robot'")
	p.wantField("users/robot", "tags", `["administrator"]`)
	p.fill("Name", " ann ")
	p.click("administrator")
	p.submit("Save")
	p.wantField("users/ann", "tags", `["administrator"]`)

	p.broker.Connect(t)
	p.click("Delete guest")
	p.wantText("1 permission will go too, and 1 connection be closed", "This is you")
}

func TestUIStartsAPermissionFromThePresentRights(t *testing.T) {
	p := openTab(t)
	p.define(`{"users": [{"name": "ann", "password": "secret", "tags": ""}],
		"permissions": [{"user": "ann", "vhost": "/", "configure": "", "write": "", "read": "^orders$"}]}`)
	p.enter("#/admin/permissions", "Admin")
	p.click("Set permission")
	p.wantText("Without ^ and $ a pattern matches anywhere", "It includes purge")
	p.choose("User", "ann")
	p.wantText("“ann” already has rights in “/”")
	p.wantValue("Read", "^orders$")
	p.fill("Read", "^(orders")
	p.allowStatus("/api/permissions/%2F/ann", http.StatusBadRequest)
	p.click("Save")
	p.wantText("“Read”: invalid regular expression")

	p.define(`{"permissions": [{"user": "ann", "vhost": "/", "configure": "", "write": "^mail$", "read": "^orders$"}]}`)
	p.fill("Read", "^orders")
	p.click("Save")
	p.wantText("These rights were changed while the form was open")
	p.fill("Read", "^orders")
	p.submit("Save")
	for right, want := range map[string]string{"configure": `""`, "write": `"^mail$"`, "read": `"^orders"`} {
		p.wantField("permissions/%2F/ann", right, want)
	}

	p.do(chromedp.EmulateViewport(375, 700))
	p.wantNames("td code", "^mail$", "^orders", ".*", ".*", ".*")
	p.broker.DialNamed(t, "ann", "secret", "/", "shop")
	p.click("Revoke ann in /")
	p.wantText("1 connection will be closed")
}

func TestUINamesAllThatGoesWithAVHost(t *testing.T) {
	p := openTab(t)
	p.enter("#/admin/vhosts", "Admin")
	p.click("New vhost")
	p.fill("Name", "shop ")
	p.define(`{"vhosts": [{"name": "shop", "description": "live"}],
		"permissions": [{"user": "guest", "vhost": "shop", "configure": ".*", "write": ".*", "read": ".*"}],
		"exchanges": [{"vhost": "shop", "name": "events", "type": "topic"}],
		"policies": [
			{"vhost": "shop", "name": "a", "pattern": "^a$", "definition": {"max-length": 1}},
			{"vhost": "shop", "name": "b", "pattern": "^b$", "definition": {"max-length": 1}}],
		"queues": [
			{"vhost": "shop", "name": "log", "arguments": {"x-queue-type": "stream"}},
			{"vhost": "shop", "name": "short", "arguments": {"x-max-length": 1, "x-overflow": "reject-publish"}},
			{"vhost": "shop", "name": "dying", "arguments": {"x-queue-type": "quorum", "x-message-ttl": 0,
				"x-dead-letter-exchange": "events", "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}}]}`)
	p.allowStatus("/api/vhosts/shop", http.StatusPreconditionFailed)
	p.click("Save")
	p.wantText("There is already a vhost 'shop'")
	p.wantField("vhosts/shop", "description", `"live"`)
	p.submit("Cancel")

	p.click("Delete shop")
	p.wantText("2 queues, with 0 messages", "1 exchange", "2 policies", "1 permission")
	ch, err := p.broker.DialNamed(t, "guest", "guest", "shop", "till").Channel()
	harness.Must(t, err)
	for _, queue := range []string{"log", "log", "dying"} {
		harness.Must(t, ch.Publish("", queue, false, false, harness.Persistent("m")))
	}
	for _, delay := range []int{1, 1, 1, harness.HourMillis} {
		harness.Must(t, ch.Publish("", "short", false, false, harness.Headed("m", amqp.Table{"x-deliver-in": delay})))
	}
	harness.Fleet{Broker: p.broker, T: t, Version: 5}.Join(harness.MQTTLogin{ID: "meter", As: "shop:guest guest"})
	p.wantText("2 queues, with 1 message", "2 held messages", "1 stranded dead letter", "1 scheduled message",
		"1 stream, with 2 messages", "1 MQTT session", "2 connections, which will be closed")
	p.allowGone("/shop")
	p.submit("Delete")
	p.wantNames(tableRows, "/")
}

func TestUIImportsOnlyDefinitionsAndCountsThem(t *testing.T) {
	p, c := openUI(t)
	p.define(`{"vhosts": [{"name": "shop"}]}`)
	p.enter("#/admin/definitions", "Admin")
	p.within("Export").wantText("An export leaves out Queues and exchanges that are not durable, exclusive queues")

	p.click("Import a file")
	const nothing, lockout = "This file has no definitions", "would leave no administrator"
	// Each refusal has another text than the one before, so that the old text cannot be mistaken for the new.
	for _, file := range [][2]string{
		{`{}`, nothing},
		{`{"users": [{"name": "guest", "tags": "management"}]}`, lockout},
		{`{"name": "shop", "version": "1.0.0", "files": ["index.js"]}`, nothing},
		{`{"users": [{"name": "guest", "tags": "administrator", "password_hash": ""}]}`, lockout},
		{`{"error": "not_authorized", "reason": "Login failed"}`, nothing},
	} {
		p.attach("Definitions file", harness.FileOf(t, file[0]))
		p.click("Import")
		p.wantText(file[1])
	}
	p.wantField("users/guest", "tags", `["administrator"]`)

	// One vhost's export, as Windows would save it again, goes into another.
	c.Bind(c.QueueWith(harness.Traits{}), "amq.topic", "k")
	c.Must(harness.ErrOf(c.QueueDeclare("brief", false, false, false, false, nil)))
	link := await[string](p, `document.querySelectorAll("a[download]")[1].pathname`, nil)
	_, exported := p.broker.Request(t, http.MethodGet, link, "guest", "guest")
	p.attach("Definitions file", harness.FileOf(t, "\uFEFF"+strings.ReplaceAll(exported, ",", ",\r\n")))
	p.allowStatus("/api/dry-run/definitions", http.StatusBadRequest)
	p.click("Import")
	p.wantText("This file does not say which vhost it is for")
	p.choose("Into", "shop")
	p.submit("Import")
	p.within("Import").wantText("Imported 1 queue and 1 binding into vhost “shop”.")
	harness.Equal(t, "queues of shop", len(p.broker.Console(t).Column("name", "queues --vhost shop")), 1)
}
