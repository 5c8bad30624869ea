package attribute

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/queue"
)

type texts = map[string]string

const arnPrefix = "arn:aws:sqs:eu-west-1:000000000000:"

func redriveTo(target, count string) string {
	return fmt.Sprintf(`{ "deadLetterTargetArn": %q, "maxReceiveCount": %s }`, arnPrefix+target, count)
}

// succeeds returns a function that takes the results of a call which must not fail.
func succeeds(t *testing.T) func(Set, error) Set {
	return func(s Set, err error) Set {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
}

func wantRefusal(t *testing.T, err, kind error, mention string) {
	t.Helper()
	if !errors.Is(err, kind) || !errors.Is(err, fault.Precondition) || !strings.Contains(err.Error(), mention) {
		t.Errorf("got %v, want %q that mentions %q", err, kind, mention)
	}
}

func wantTexts(t *testing.T, got, want texts) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyAQueueThatSQSCreatesHasARetentionByDefault(t *testing.T) {
	ok := succeeds(t)
	defaults := texts{
		visibilityTimeout: "30", delaySeconds: "0", waitTime: "0", retentionPeriod: "0", maximumMessageSize: "1048576", managedEncryption: "false",
	}
	wantTexts(t, Set{}.All(), defaults)
	if s := (Set{}); s.Rules() != (queue.Rules{}) || s.VisibilityTimeout() != 30*time.Second || s.MaxMessageSize() != 1<<20 || s.Weight() != 0 {
		t.Errorf("the zero Set has %+v", s.get())
	}
	if rules := ok(Set{}.With(texts{delaySeconds: "1"})).Rules(); rules != (queue.Rules{Delay: time.Second}) {
		t.Errorf("setting a delay gives %+v", rules)
	}

	defaults[retentionPeriod] = "345600"
	wantTexts(t, ok(New("q", nil, nil)).All(), defaults)
	maps.Copy(defaults, texts{fifoQueue: "true", contentBasedDeduplication: "false", deduplicationScope: "queue", throughputLimit: "perQueue"})
	wantTexts(t, ok(New("q.fifo", texts{fifoQueue: "True"}, nil)).All(), defaults)
}

func TestValuesReadBackAsTheyWereSetAlsoFromTheDisk(t *testing.T) {
	given := texts{
		visibilityTimeout: "043200", delaySeconds: "315360000", waitTime: "20", retentionPeriod: "3153600000", maximumMessageSize: "1024",
		fifoQueue: "true", contentBasedDeduplication: "true", deduplicationScope: perGroupScope, throughputLimit: perGroupLimit,
		redrivePolicy: redriveTo("dead.fifo", `"5"`), redriveAllowPolicy: `{"redrivePermission" : "denyAll"}`,
		accessPolicy: "{\n \"Version\": \"2012-10-17\" }", managedEncryption: "false", kmsKey: "alias/k", kmsReusePeriod: "60",
	}
	tags := texts{strings.Repeat("語", longestTagKey): strings.Repeat("é", longestTagValue), "empty": ""}
	now := time.Unix(1_900_000_000, 0)
	made := succeeds(t)(New("q.fifo", given, tags)).Created(now)
	want := queue.Rules{
		Delay: 3650 * 24 * time.Hour, Retention: 36500 * 24 * time.Hour, FIFO: true, DeduplicateByGroup: true, DeduplicateByContent: true,
		DeadLetterQueue: "dead.fifo", MaxReceives: 5,
	}
	for _, s := range []Set{made, Decode(made.Encode())} {
		wantTexts(t, s.All(), given)
		wantTexts(t, s.Tags(), tags)
		if s.Rules() != want || s.VisibilityTimeout() != 12*time.Hour || s.Wait() != 20*time.Second || s.MaxMessageSize() != 1024 || !s.CreatedAt().Equal(now) {
			t.Errorf("got %+v", s.get())
		}
	}
	if !Decode(Set{}.WithFairness().Encode()).Rules().Fair || !Decode(Set{}.Encode()).IsZero() {
		t.Error("fairness, or the lack of attributes, was not kept")
	}
}

func TestBadAttributesAreRefused(t *testing.T) {
	standard, fifo := succeeds(t)(New("q", nil, nil)), succeeds(t)(New("q.fifo", texts{fifoQueue: "true"}, nil))
	for _, bad := range []struct {
		of          Set
		name, value string
		kind        error
		mention     string
	}{
		{standard, "visibilitytimeout", "1", ErrName, "Unknown Attribute visibilitytimeout."},
		{standard, "QueueArn", "x", ErrName, "QueueArn"},
		{standard, fifoQueue, "true", ErrName, fifoQueue},
		{standard, contentBasedDeduplication, "false", ErrName, contentBasedDeduplication},
		{fifo, fifoQueue, "false", ErrValue, "Modifying queue type"},
		{fifo, contentBasedDeduplication, "yes", ErrValue, "true or false"},
		{fifo, deduplicationScope, "Queue", ErrValue, perGroupScope},
		{fifo, throughputLimit, perGroupLimit, ErrValue, deduplicationScope},
		{standard, visibilityTimeout, "43201", ErrValue, "0 to 43200"},
		{standard, visibilityTimeout, "", ErrValue, visibilityTimeout},
		{standard, visibilityTimeout, strings.Repeat("0", 21), ErrValue, visibilityTimeout},
		{standard, delaySeconds, "-1", ErrValue, delaySeconds},
		{standard, delaySeconds, "315360001", ErrValue, delaySeconds},
		{standard, waitTime, "1.5", ErrValue, waitTime},
		{standard, retentionPeriod, "59", ErrValue, "or 0"},
		{standard, retentionPeriod, "3153600001", ErrValue, retentionPeriod},
		{standard, maximumMessageSize, "1023", ErrValue, maximumMessageSize},
		{standard, kmsKey, strings.Repeat("k", longestKMSKey+1), ErrValue, "at most"},
		{standard, accessPolicy, "null", ErrValue, "JSON object"},
		{standard, accessPolicy, "{} {}", ErrValue, "JSON object"},
		{standard, accessPolicy, "{}" + strings.Repeat(" ", longestAccessPolicy), ErrValue, "at most"},
		{standard, redrivePolicy, "[]", ErrParameter, "JSON object"},
		{standard, redrivePolicy, `{"maxReceiveCount":1}`, ErrParameter, "mandatory attribute: deadLetterTargetArn"},
		{standard, redrivePolicy, `{"maxReceiveCount":1,"deadLetterTargetArn":"dead"}`, ErrParameter, "not the ARN"},
		{standard, redrivePolicy, redriveTo("dead", "0"), ErrParameter, "from 1 to 1000"},
		{standard, redrivePolicy, redriveTo("dead", `"1001"`), ErrParameter, "from 1 to 1000"},
		{standard, redrivePolicy, redriveTo("dead", `1,"more":2`), ErrParameter, "not more"},
		{standard, redriveAllowPolicy, `{}`, ErrParameter, "redrivePermission must be"},
		{standard, redriveAllowPolicy, `{"redrivePermission":"byQueue"}`, ErrParameter, "1 to 10"},
		{standard, redriveAllowPolicy, `{"redrivePermission":"byQueue","sourceQueueArns":[1]}`, ErrParameter, "not the ARN"},
		{standard, redriveAllowPolicy, `{"redrivePermission":"allowAll","sourceQueueArns":["x"]}`, ErrParameter, "needs"},
	} {
		_, err := bad.of.With(texts{bad.name: bad.value})
		wantRefusal(t, err, bad.kind, bad.mention)
	}
	wantTexts(t, standard.Values(), texts{retentionPeriod: defaultRetention})
}

func TestNamesAreThoseOfSQS(t *testing.T) {
	ok, asFIFO := succeeds(t), texts{fifoQueue: "true"}
	ok(New(strings.Repeat("q", 80), nil, nil))
	ok(New(strings.Repeat("q", 75)+".fifo", asFIFO, nil))
	ok(Import("any.name/at all", nil, nil, false))
	for _, name := range []string{"", "a.b", "q.fifo", "q\n", "é", strings.Repeat("q", 81)} {
		_, err := New(name, nil, nil)
		wantRefusal(t, err, ErrParameter, "1 to 80")
	}
	for _, name := range []string{"q", ".fifo", "a.b.fifo", strings.Repeat("q", 76) + ".fifo"} {
		_, err := New(name, asFIFO, nil)
		wantRefusal(t, err, ErrParameter, "FIFO")
	}
}

func TestARepeatedCreationComparesTheMeaningOfWhatIsGiven(t *testing.T) {
	s := succeeds(t)(New("q", texts{delaySeconds: "5", redrivePolicy: redriveTo("dead", "3"), accessPolicy: `{"a":1,"b":2}`}, texts{"k": "v", "l": "w"}))
	same := texts{delaySeconds: "05", visibilityTimeout: "30", redrivePolicy: redriveTo("dead", `"3"`), accessPolicy: `{"b": 2, "a": 1}`, kmsKey: ""}
	if err := errors.Join(s.CheckSame(nil, nil), s.CheckSame(same, texts{"k": "v"})); err != nil {
		t.Error(err)
	}
	for name, value := range (texts{delaySeconds: "0", retentionPeriod: "0", redrivePolicy: redriveTo("dead", "4"), accessPolicy: "", fifoQueue: "true"}) {
		wantRefusal(t, s.CheckSame(texts{name: value}, nil), ErrExists, name)
	}
	wantRefusal(t, s.CheckSame(nil, texts{"absent": ""}), ErrExists, "tags")
}

func TestOneKindOfEncryptionReplacesTheOther(t *testing.T) {
	ok := succeeds(t)
	_, err := Set{}.With(texts{kmsKey: "k", managedEncryption: "true"})
	wantRefusal(t, err, ErrValue, "one type")
	withKey := ok(ok(Set{}.With(texts{managedEncryption: "true"})).With(texts{kmsKey: "k"}))
	if all := withKey.All(); all[managedEncryption] != "false" || all[kmsReusePeriod] != "300" {
		t.Errorf("with a key it has %v", all)
	}
	wantTexts(t, ok(withKey.With(texts{managedEncryption: "true"})).Values(), texts{managedEncryption: "true"})
}

func TestTagsAreBounded(t *testing.T) {
	ok, most := succeeds(t), texts{}
	for i := range mostTags {
		most[fmt.Sprint(i)] = "old"
	}
	full := ok(ok(Set{}.WithTags(most)).WithTags(texts{"0": "new"}))
	for mention, tags := range map[string]texts{
		"Too many": {"more": ""}, "keys must be between": {"": "v"}, "Tag keys": {strings.Repeat("k", 129): ""}, "Tag values": {"0": strings.Repeat("v", 257)},
	} {
		_, err := full.WithTags(tags)
		wantRefusal(t, err, ErrParameter, mention)
	}
	if left := full.WithoutTags([]string{"1", "absent"}).Tags(); len(left) != mostTags-1 || left["0"] != "new" || len(full.Tags()) != mostTags {
		t.Errorf("the tags are %v", left)
	}
}

func TestPermissionsAreStatementsOfThePolicy(t *testing.T) {
	const account = "111111111111"
	ok, one := succeeds(t), []string{account}
	s := ok(Set{}.WithPermission("a", one, []string{"SendMessage", "*"}, "ARN"))
	want := `{"Id":"ARN/SQSDefaultPolicy","Statement":[{"Action":["SQS:SendMessage","SQS:*"],"Effect":"Allow",` +
		`"Principal":{"AWS":"arn:aws:iam::111111111111:root"},"Resource":"ARN","Sid":"a"}],"Version":"2012-10-17"}`
	wantTexts(t, s.Values(), texts{accessPolicy: want})
	wantTexts(t, ok(s.WithoutPermission("a")).Values(), nil)

	written := ok(Set{}.With(texts{accessPolicy: `{"Statement":{"Sid":["odd"],"n":12345678901234567890}}`}))
	wantTexts(t, ok(ok(written.WithPermission("a", one, []string{"*"}, "ARN")).WithoutPermission("a")).Values(),
		texts{accessPolicy: `{"Statement":[{"Sid":["odd"],"n":12345678901234567890}]}`})

	refusal := func(_ Set, err error) error { return err }
	wantRefusal(t, refusal(s.WithPermission("a", one, []string{"*"}, "ARN")), ErrParameter, "Already exists")
	wantRefusal(t, refusal(s.WithPermission("b", one, []string{"AddPermission"}, "ARN")), ErrParameter, "SQS:AddPermission")
	wantRefusal(t, refusal(s.WithPermission("b", nil, []string{"*"}, "ARN")), ErrParameter, "PrincipalId")
	wantRefusal(t, refusal(s.WithPermission("b", one, sharedActions, "ARN")), ErrOverLimit, "maximum allowed is 7")
	wantRefusal(t, refusal(s.WithoutPermission("b")), ErrParameter, "can't find label")
}
