//go:build !race

package ui

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestUIRunsAShovelAndShowsThatInTheAuditTrail(t *testing.T) {
	p := openTab(t)
	c := p.broker.Connect(t)
	c.Must(c.DeclareQueue("<i>from", harness.Traits{}))
	c.Send("<i>from", "a")
	p.enter("#/admin/shovels", "Admin")
	p.click("New shovel")
	p.fill("Name", "nightly")
	p.fill("Source queue", "<i>from")
	p.fill("Target queue", "to")
	p.submit("Start")
	p.wantText("running", "<i>from")
	c.WantQueue("to", "a")
	p.click("Stop nightly")
	p.click("Start nightly")
	p.submit("Start")
	p.click("Delete nightly")
	p.submit("Delete")
	p.wantText("A shovel moves messages")

	p.click("Audit")
	p.wantText("shovel.delete", "queue.create", "<i>from")
	p.fill("Search by action, user, object or address", "nobody")
	p.wantText("No entry contains that text.")
}

func TestUILogsInAtAProvider(t *testing.T) {
	provider := harness.NewProvider(t)
	p := openTabOn(t, func() *harness.Broker { return harness.Private(t, provider.Flags()...) })
	provider.LogInAs(harness.Claims{"scope": "mq.read:*/*"})
	p.load("#/")
	p.click("Log in with single sign-on")
	p.wantText("Your token has no tag")
	provider.LogInAs(harness.Claims{"sub": "ann@shop", "scope": "mq.read:*/* mq.tag:management"})
	p.click("Log in with single sign-on")
	p.wantHeading("Overview")
	p.wantText("ann@shop")
}
