package broker

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/store"
)

func TestTheAuditTrailIsBoundedAndNoFloodPushesOutAChangeOfRights(t *testing.T) {
	now := startOfTests
	options := Options{Store: store.Options{Dir: "data", FS: vfs.NewMem(), PagingBudget: 1 << 20, MemTableSize: 4 << 20}, Now: func() time.Time { return now }}
	open := func() *Broker {
		options.Store.Shares = budget.Divide(128 << 20)
		b, err := Open(options)
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	b, long := open(), strings.Repeat("é", 1000)
	by := Caller{User: access.User{Name: long}, Protocol: "amqp", Address: "[2001:db8:1:2:3:4:5:6]:65535"}
	if _, err := b.As(by).Apply(Definitions{Users: []access.User{{Name: "ann", Password: access.NewGuest().Password}}}); err != nil {
		t.Fatal(err)
	}
	for range 3 * maxRefusals {
		b.AuditRefusal(by, "/", errors.New("no"))
	}
	b.trail.periodStart = now.Add(-refusalPeriod)
	b.AuditRefusal(by, "/", errors.New("no"))
	if all := b.AuditTrail(); len(all) != 2+maxRefusals || all[0].Detail != fmt.Sprintf("(%d earlier refusals are left out) no", 2*maxRefusals) {
		t.Fatalf("%d entries, of which the newest is %+v", len(all), all[0])
	}
	for range maxAuditEntries + 50 {
		b.auditApart(b.newAuditEntry(by, long, Deed{Action: "messages.purge", Object: long, Detail: long}))
	}
	before := b.AuditTrail()
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}

	b = open()
	defer func() { _ = b.Close() }()
	after := b.AuditTrail()
	if len(before) != maxAuditEntries || len(after) != maxAuditEntries || b.Shares().Audit.Full() {
		t.Fatalf("%d entries, and %d after a restart, in %d bytes", len(before), len(after), b.Shares().Audit.Used())
	}
	if oldest := after[len(after)-1]; oldest.Action != "user.create" || after[0].ID != before[0].ID || after[0].Deed != before[0].Deed {
		t.Errorf("the oldest is %+v, and the newest %+v", oldest, after[0])
	}
}
