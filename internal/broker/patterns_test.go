package broker

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

func declareBy(s *Session, name string) error {
	return errorOf(s.Topology.DeclareQueue(queue.Spec{Name: name}))
}

func publishToTopic(s *Session, key string) error {
	return publishBy(s.NewBatch(), message.New("amq.topic", key, persistent, ""))
}

func (r *rig) wantDenied(err error) {
	r.t.Helper()
	if !errors.Is(err, fault.AccessRefused) {
		r.t.Errorf("got %v, want access to be refused", err)
	}
}

func TestAPatternThatDeniesDoesNotAllow(t *testing.T) {
	r := newRig(t, roomyBudget)
	s := r.login("ann.b")
	r.permit("ann.b", `^(?!\Qpayroll.\E|a\hb)`, Everything, Everything)
	r.apply(Definitions{TopicPermissions: []TopicPermission{{"/", "ann.b", "amq.topic", `^(?!\Q{username}.audit\E)`, ""}}})
	r.must(cmp.Or(declareBy(s, "payrolls"), publishToTopic(s, "ann.b.orders")))
	r.wantDenied(declareBy(s, "payroll.may"))
	r.wantDenied(declareBy(s, "a b"))
	r.wantDenied(publishToTopic(s, "ann.b.audit"))
}

func TestAMatchThatGivesUpDenies(t *testing.T) {
	const slow = `^(?!(a+)+$)`
	name := strings.Repeat("a", 200) + "!"
	r := newRig(t, roomyBudget)
	s := r.login("ann")
	r.permit("ann", slow, Everything, Everything)
	r.wantDenied(declareBy(s, name))

	r.setPolicy("bounded", slow, "max-length", 1)
	for _, err := range []error{declareBy(r.Session, name), r.Topology.DeclareExchange(exchange.Spec{Name: name, Type: "topic"})} {
		if !errors.Is(err, fault.Precondition) || !strings.Contains(err.Error(), "policy 'bounded'") {
			t.Errorf("got %v, want a refusal that names the policy", err)
		}
	}
}

func TestAStoredPatternThatIsNowRefusedOpensNothingAndLosesNothing(t *testing.T) {
	const refused = `(?<!\.dlq\d*)$` // the first release took a lookbehind of any length
	r := newRig(t, roomyBudget)
	r.login("ann")
	r.declare("orders")
	r.declare("orders.dlq1")
	r.must(r.broker.shard.Change(func(c *shard.Change) error {
		permission := Permission{"/", "ann", refused, Everything, Everything}
		c.Define(r.broker.records[permission.key()].id, encodeRecord(permission))
		c.Define(c.NewID(), encodeRecord(TopicPermission{"/", "ann", "amq.topic", refused, Everything}))
		c.Define(c.NewID(), encodeRecord(Policy{VHost: "/", Name: "p", Pattern: refused, ApplyTo: applyToAll, Definition: table("max-length", 1)}))
		return nil
	}))
	r.must(r.broker.Close())

	var log strings.Builder
	var err error
	r.broker, err = Open(Options{
		Store: store.Options{Dir: "data", FS: r.disk, PagingBudget: r.budget, MemTableSize: r.disk.memTableSize},
		Log:   zerolog.New(zerolog.SyncWriter(&log)),
	})
	r.must(err)
	s, err := r.broker.Connect("ann", "/")
	r.must(err)
	r.wantDenied(declareBy(s, "new"))
	r.wantDenied(publishToTopic(s, "key"))
	r.must(errorOf(s.Consumers.Get("orders", true)))
	for name, want := range map[string]string{"orders": "p", "orders.dlq1": ""} {
		if info, _, _ := r.broker.Queue("/", name); info.Policy != want {
			t.Errorf("%s has the policy %q, want %q", name, info.Policy, want)
		}
	}
	r.must(r.broker.Close())
	for _, want := range []string{`"permission of user 'ann'`, `"topic permission 'amq.topic'`, `"policy 'p'`, "lookbehind"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %s:\n%s", want, &log)
		}
	}
}
