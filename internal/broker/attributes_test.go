package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

func attributeMap(pairs ...string) map[string]string {
	texts := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		texts[pair[0]] = pair[1]
	}
	return texts
}

func redrivePolicyTo(target string, receives int) string {
	return fmt.Sprintf(`{"deadLetterTargetArn":"arn:aws:sqs:us-east-1:000000000000:%s","maxReceiveCount":%d}`, target, receives)
}

// createWith makes a queue as SQS does, which is a FIFO queue if its name says so.
func (r *rig) createWith(name string, pairs ...string) {
	r.t.Helper()
	if strings.HasSuffix(name, ".fifo") {
		pairs = append(pairs, "FifoQueue", "true")
	}
	r.must(r.Attributes.Create(name, attributeMap(pairs...), nil))
}

func settingOf(pairs ...string) func(attribute.Set) (attribute.Set, error) {
	return func(s attribute.Set) (attribute.Set, error) { return s.With(attributeMap(pairs...)) }
}

func taggingWith(pairs ...string) func(attribute.Set) (attribute.Set, error) {
	return func(s attribute.Set) (attribute.Set, error) { return s.WithTags(attributeMap(pairs...)) }
}

func (r *rig) attributesOf(name string) attribute.Set {
	r.t.Helper()
	set, err := r.Attributes.Get(name)
	r.must(err)
	return set
}

func (r *rig) wantRefusalOf(kind error, mention string, err error) {
	r.t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), mention) {
		r.t.Errorf("got %v, want %q that mentions %q", err, kind, mention)
	}
}

func (r *rig) sessionWithRights(name, configure, write, read string) *Session {
	r.t.Helper()
	r.apply(Definitions{Users: []access.User{{Name: name, Password: access.Password{Algorithm: access.SHA256}}}, Permissions: []Permission{{"/", name, configure, write, read}}})
	session, err := r.broker.Connect(name, "/")
	r.must(err)
	return session
}

func TestAttributesAndAPauseOutlastEachOtherAndAPowerCut(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.createWith("dead")
	r.must(r.Attributes.Create("q", attributeMap("VisibilityTimeout", "7"), attributeMap("team", "shop")))
	r.createWith("paused-last", "DelaySeconds", "3")
	r.must(r.Topology.PauseQueue("paused-last", true))
	r.must(r.Topology.PauseQueue("q", true))
	r.advance(time.Minute)
	r.must(r.Attributes.Update("q", settingOf("RedrivePolicy", redrivePolicyTo("dead", 3))))
	r.advance(time.Minute)
	r.must(r.Attributes.Update("q", taggingWith("tier", "1")))
	r.must(r.Attributes.EnsureFair("q"))
	r.restart(true, 0)
	r.setPolicy("all", ".", "delivery-limit", 0, "dead-letter-exchange", "amq.fanout")

	set, info := r.attributesOf("q"), r.info("q")
	if set.VisibilityTimeout() != 7*time.Second || !maps.Equal(set.Tags(), attributeMap("team", "shop", "tier", "1")) {
		t.Errorf("it has %v and %v", set.All(), set.Tags())
	}
	if !set.CreatedAt().Equal(startOfTests) || !set.ModifiedAt().Equal(startOfTests.Add(time.Minute)) {
		t.Errorf("it was created at %v, and modified at %v", set.CreatedAt(), set.ModifiedAt())
	}
	if !info.Paused || !info.HasKeys || info.DeliveryLimit != 2 || info.DeadLetterTo.Exchange != "" || info.DeadLetterTo.Key != "dead" {
		t.Errorf("the queue is %+v", info)
	}
	if other := r.info("paused-last"); !other.Paused || other.Rules().Delay != 3*time.Second {
		t.Errorf("the other queue is %+v", other)
	}
	dependents, err := r.broker.TryDeleteQueue("/", "dead")
	if err != nil || !slices.Equal(dependents.DeadLetterSources, []string{"q"}) {
		t.Errorf("the target has %+v, %v", dependents, err)
	}

	r.must(r.Attributes.Update("q", settingOf("RedrivePolicy", "")))
	if info := r.info("q"); info.DeliveryLimit != 0 || info.DeadLetterTo.Exchange != "amq.fanout" {
		t.Errorf("without its RedrivePolicy the queue is %+v", info)
	}
}

func TestOneQueueAnswersOverSQSAndAMQP(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.apply(Definitions{VHosts: []VHost{{Name: "/", DefaultQueueType: queue.TypeQuorum}}})
	r.createWith("by-sqs.fifo", "DelaySeconds", "5")
	r.declare("by-sqs.fifo")
	r.createWith("by-sqs.fifo")
	r.wantRefusalOf(attribute.ErrExists, "DelaySeconds", r.Attributes.Create("by-sqs.fifo", attributeMap("FifoQueue", "true", "DelaySeconds", "6"), nil))
	r.wantRefusalOf(fault.AccessRefused, "reserved", r.Attributes.Create("amq.fifo", attributeMap("FifoQueue", "true"), nil))

	r.declare("by-amqp")
	r.createWith("by-amqp", "VisibilityTimeout", "30")
	if set := r.attributesOf("by-amqp"); !set.IsZero() {
		t.Errorf("a repeated creation has set %v", set.Values())
	}
	r.send(message.New("", "by-amqp", persistent, "a"), message.New("", "by-amqp", persistent, "b"), message.New("", "by-amqp", persistent, "c"))
	r.get("by-amqp")
	if d, err := r.Attributes.Describe("by-amqp"); err != nil || d != (QueueDescription{Visible: 2, NotVisible: 1}) {
		t.Errorf("it is described as %+v, %v", d, err)
	}

	for _, spec := range []queue.Spec{{Name: "brief"}, {Name: "mine", Durable: true, Exclusive: true}, {Name: "log", Durable: true, Arguments: table("x-queue-type", "stream")}} {
		_, err := r.Topology.DeclareQueue(spec)
		r.must(err)
		r.wantRefusalOf(attribute.ErrExists, "does not answer", r.Attributes.Create(spec.Name, nil, nil))
		r.wantRefusalOf(fault.NotFound, "does not answer", r.Attributes.Update(spec.Name, taggingWith("k", "v")))
	}
	first, more, err := r.Attributes.List("", "", 1)
	r.must(err)
	rest, yetMore, err := r.Attributes.List("", "by-amqp", 1)
	if err != nil || !more || yetMore || !slices.Equal(append(first, rest...), []string{"by-amqp", "by-sqs.fifo"}) {
		t.Errorf("the pages are %v (%v) and %v (%v), %v", first, more, rest, yetMore, err)
	}
}

func TestADelayAndARetentionTakeEffectInPlace(t *testing.T) {
	r := newRig(t, roomyBudget)
	wantCounts := func(visible, delayed int64) {
		t.Helper()
		r.quiesce()
		if d, err := r.Attributes.Describe("q"); err != nil || d.Visible != visible || d.Delayed != delayed || d.NotVisible != 0 {
			t.Fatalf("it is described as %+v, %v", d, err)
		}
	}
	r.declare("q")
	r.must(r.Attributes.Update("q", settingOf("DelaySeconds", "10")))
	r.send(message.New("", "q", persistent, "old"))
	wantCounts(0, 1)
	r.advance(10 * time.Second)
	wantCounts(1, 0)
	r.advance(30 * 24 * time.Hour)
	r.send(message.New("", "q", persistent, "new"))
	wantCounts(1, 1)
	r.must(r.Attributes.Update("q", settingOf("MessageRetentionPeriod", "60")))
	wantCounts(0, 1)
}

func TestARedrivePolicyNeedsAWillingTargetOfItsKind(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.createWith("q")
	r.createWith("dead.fifo")
	r.createWith("closed", "RedriveAllowPolicy", `{"redrivePermission":"denyAll"}`)
	r.createWith("choosy", "RedriveAllowPolicy", `{"redrivePermission":"byQueue","sourceQueueArns":["arn:aws:sqs:us-east-1:000000000000:friend"]}`)
	r.declare("log", "x-queue-type", "stream")
	for target, why := range map[string]string{
		"absent": "does not exist", "log": "does not exist", strings.Repeat("n", 300): "does not exist", "dead.fifo": "same type", "closed": "not allow", "choosy": "not allow",
	} {
		policy := redrivePolicyTo(target, 1)
		r.wantRefusalOf(attribute.ErrParameter, why, r.Attributes.Update("q", settingOf("RedrivePolicy", policy)))
		r.wantRefusalOf(attribute.ErrParameter, why, r.Attributes.Create("new", attributeMap("RedrivePolicy", policy), nil))
	}
	r.wantRefusalOf(attribute.ErrParameter, "its own", r.Attributes.Update("q", settingOf("RedrivePolicy", redrivePolicyTo("q", 1))))
	r.createWith("friend", "RedrivePolicy", redrivePolicyTo("choosy", 1))
	if sources, _, err := r.Attributes.DeadLetterSources("choosy", "", 10); err != nil || !slices.Equal(sources, []string{"friend"}) {
		t.Errorf("the sources are %v, %v", sources, err)
	}

	// The loss of its target must not keep a queue from other changes, or from being created again.
	_, err := r.Topology.DeleteQueue("choosy", false, false)
	r.must(err)
	r.must(r.Attributes.Update("friend", settingOf("DelaySeconds", "1")))
	r.createWith("friend", "RedrivePolicy", redrivePolicyTo("choosy", 1))
}

func TestAttributesNeedTheRightsOfWhatTheyDo(t *testing.T) {
	r := newRig(t, roomyBudget)
	for _, name := range []string{"q", "dead", "secret"} {
		r.createWith(name)
	}
	sender := r.sessionWithRights("sender", "", "^q$", "").Attributes
	r.must(sender.EnsureFair("q"))
	r.wantRefusalOf(fault.AccessRefused, "configure", sender.Update("q", taggingWith("k", "v")))
	r.wantRefusalOf(fault.AccessRefused, "configure", sender.Create("q", nil, nil))
	r.wantRefusalOf(fault.AccessRefused, "write", sender.EnsureFair("secret"))
	for _, name := range []string{"secret", "absent"} {
		_, err := sender.Describe(name)
		r.wantRefusalOf(fault.AccessRefused, name, err)
	}
	if names, more, err := sender.List("", "", 1); err != nil || more || !slices.Equal(names, []string{"q"}) {
		t.Errorf("the sender sees %v (%v), %v", names, more, err)
	}

	divertTo := func(target string) func(attribute.Set) (attribute.Set, error) {
		return settingOf("RedrivePolicy", redrivePolicyTo(target, 1))
	}
	r.wantRefusalOf(fault.AccessRefused, "read", r.sessionWithRights("blind", "^q$", ".*", "").Attributes.Update("q", divertTo("dead")))
	owner := r.sessionWithRights("owner", "^q$", "^dead$", "^q$").Attributes
	r.wantRefusalOf(fault.AccessRefused, "write", owner.Update("q", divertTo("secret")))
	r.wantRefusalOf(fault.AccessRefused, "write", owner.Update("q", divertTo("absent")))
	r.must(owner.Update("q", divertTo("dead")))
	r.must(r.sessionWithRights("publisher", "^q$", `^amq\.default$`, "^q$").Attributes.Update("q", divertTo("secret")))
}

func TestChangesOfAttributesAtOneTimeAreAllKeptAndCharged(t *testing.T) {
	r := newRig(t, roomyBudget)
	share := &r.broker.Shares().Topology
	before := share.Used()
	r.createWith("q")
	created := share.Used()
	var changes sync.WaitGroup
	for i := range 20 {
		changes.Go(func() {
			if err := r.Attributes.Update("q", taggingWith(fmt.Sprint(i), strings.Repeat("v", 200))); err != nil {
				t.Error(err)
			}
		})
	}
	changes.Wait()
	if tags := r.attributesOf("q").Tags(); len(tags) != 20 || share.Used() < created+20*200 {
		t.Errorf("%d tags are charged %d bytes", len(tags), share.Used()-created)
	}

	share.Limit = created
	r.wantRefusalOf(ErrNoRoom, "memory", r.Attributes.Update("q", taggingWith("more", "")))
	r.wantRefusalOf(ErrNoRoom, "memory", r.Attributes.Create("more", nil, nil))
	r.must(r.Attributes.Update("q", taggingWith("0", "shorter")))
	_, err := r.Topology.DeleteQueue("q", false, false)
	if err != nil || share.Used() != before {
		t.Errorf("%d bytes are still charged, %v", share.Used()-before, err)
	}
}

func TestAttributesAreRefusedUntilTheClusterIsUpgraded(t *testing.T) {
	r := newLeaderRig(t)
	r.declare("old")
	imported := QueueDefinition{"/", queue.Spec{Name: "imported", Durable: true}, attribute.Set{}.WithFairness()}
	uses := []func() error{
		func() error { return r.Attributes.Create("new", nil, nil) },
		func() error { return r.Attributes.Update("old", taggingWith("k", "v")) },
		func() error { return r.Attributes.EnsureFair("old") },
		func() error { _, err := r.broker.Import(Definitions{Queues: []QueueDefinition{imported}}); return err },
	}
	for _, use := range uses {
		r.wantRefusalOf(fault.Precondition, "node c needs the upgrade", use())
	}
	r.must(r.broker.RaiseFormat(store.JobsFormat))
	for _, use := range uses {
		r.must(use())
	}
}
