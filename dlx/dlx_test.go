package dlx

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

var toDLX = Target{Exchange: "dlx"}

func at(seconds int64) int64 { return seconds*int64(time.Second) + 999_999_999 }

func published(headers ...message.Field) message.Message {
	properties := message.Properties{}.WithPersistence().WithText(message.MessageID, "id").WithText(message.Expiration, "500")
	if len(headers) > 0 {
		properties = properties.WithHeaders(message.NewTable(headers...))
	}
	return message.New("orders", "key", properties, "body")
}

// show writes a value out with its tags, since clients depend on those.
func show(value message.Value) string {
	var parts []string
	if table, ok := value.Table(); ok {
		for name, field := range table.Sorted().All() {
			parts = append(parts, name+"="+show(field))
		}
		return "{" + strings.Join(parts, " ") + "}"
	}
	if value.Tag() == message.TagArray {
		for item := range value.Items() {
			parts = append(parts, show(item))
		}
		return "[" + strings.Join(parts, " ") + "]"
	}
	if seconds, ok := value.Timestamp(); ok {
		return fmt.Sprint("T", seconds)
	}
	return string(value.Tag()) + value.String()
}

func expectHeader(t *testing.T, m message.Message, name, want string) {
	t.Helper()
	if got := show(m.Headers().Get(name)); got != want {
		t.Errorf("%s:\n got %s\nwant %s", name, got, want)
	}
}

func expectSummary(t *testing.T, m message.Message, which, queue string, reason Reason, exchange string) {
	t.Helper()
	expectHeader(t, m, "x-"+which+"-death-queue", "S'"+queue+"'")
	expectHeader(t, m, "x-"+which+"-death-reason", "S'"+string(reason)+"'")
	expectHeader(t, m, "x-"+which+"-death-exchange", "S'"+exchange+"'")
}

const firstDeath = "{count=l'1' exchange=S'orders' original-expiration=S'500' queue=S'work' reason=S'expired' routing-keys=[S'key'] time=T10}"

func TestFirstDeath(t *testing.T) {
	letter := Letter(published(), "work", Expired, toDLX, at(10))
	expectHeader(t, letter, "x-death", "["+firstDeath+"]")
	expectSummary(t, letter, "first", "work", Expired, "orders")
	expectSummary(t, letter, "last", "work", Expired, "orders")
}

func TestALetterKeepsAllButItsAddressAndExpiration(t *testing.T) {
	original := published(message.Field{Name: "own", Value: message.Int(7)})
	letter := Letter(original, "work", Expired, toDLX, at(10))
	expectHeader(t, letter, "own", "l'7'")
	if letter.Exchange() != "dlx" || letter.Body() != "body" || !letter.Persistent() || !letter.DeadLettered() {
		t.Errorf("the letter is %q", letter.Record())
	}
	got, want := letter.Properties().Without(message.Headers), original.Properties().Without(message.Headers).Without(message.Expiration)
	if got != want {
		t.Errorf("properties: got %q, want %q", got.Encoded(), want.Encoded())
	}
}

func TestRoutingKeys(t *testing.T) {
	cc := message.Field{Name: "CC", Value: message.Array(message.String("copy"), message.Int(1))}
	for _, c := range []struct {
		to  Target
		key string
	}{
		{Target{Exchange: "dlx"}, "key"},
		{Target{Exchange: "dlx", Key: "new", HasKey: true}, "new"},
		{Target{HasKey: true}, ""},
	} {
		letter := Letter(published(cc), "work", Expired, c.to, at(10))
		if letter.Exchange() != c.to.Exchange || letter.Key() != c.key {
			t.Errorf("%+v: addressed to %q with %q", c.to, letter.Exchange(), letter.Key())
		}
		expectHeader(t, letter, "CC", "[S'copy' l'1']")
		expectHeader(t, letter, "x-death", "["+strings.Replace(firstDeath, "[S'key']", "[S'key' S'copy']", 1)+"]")
	}
}

func TestATargetsKeyEndsRoutingByCCForGood(t *testing.T) {
	copied := published(message.Field{Name: "CC", Value: message.Array(message.String("copy"))})
	withKey := Target{Exchange: "dlx", Key: "new", HasKey: true}
	if Letter(copied, "work", Expired, toDLX, at(10)).KeyAlone() {
		t.Error("a target without a key ended routing by CC")
	}
	first := Letter(copied, "work", Expired, withKey, at(10))
	second := Letter(first, "wait", Expired, toDLX, at(20))
	for name, letter := range map[string]message.Message{
		"the letter":       first,
		"its next death":   second,
		"another try":      Readdress(first, toDLX),
		"a changed copy":   first.WithHeaders(message.Field{Name: "x-delay", Value: message.Int(-1)}),
		"a try with a key": Readdress(Letter(copied, "work", Expired, toDLX, at(10)), withKey),
	} {
		if !letter.KeyAlone() || !letter.DeadLettered() || !letter.Persistent() {
			t.Errorf("%s has the flags %b", name, letter.Record()[0])
		}
		expectHeader(t, letter, "CC", "[S'copy']")
	}
	if history := show(second.Headers().Get("x-death")); !strings.Contains(history, "routing-keys=[S'new']") {
		t.Errorf("the second death lists a key that did not route: %s", history)
	}
}

func TestReaddressAddsNoDeath(t *testing.T) {
	letter := Readdress(Letter(published(), "work", Expired, toDLX, at(10)), Target{Exchange: "other", Key: "new", HasKey: true})
	expectHeader(t, letter, "x-death", "["+firstDeath+"]")
	if letter.Exchange() != "other" || letter.Key() != "new" {
		t.Errorf("addressed to %q with %q", letter.Exchange(), letter.Key())
	}
}

func TestLaterDeaths(t *testing.T) {
	letter := Letter(published(), "work", Expired, Target{Exchange: "dlx", Key: "new", HasKey: true}, at(10))
	letter = Letter(letter, "work", Rejected, toDLX, at(20))
	letter = Letter(letter, "wait", Expired, toDLX, at(30))
	const (
		second = "{count=l'1' exchange=S'dlx' queue=S'work' reason=S'rejected' routing-keys=[S'new'] time=T20}"
		third  = "{count=l'1' exchange=S'dlx' queue=S'wait' reason=S'expired' routing-keys=[S'new'] time=T30}"
	)
	expectHeader(t, letter, "x-death", "["+third+" "+second+" "+firstDeath+"]")
	expectSummary(t, letter, "first", "work", Expired, "orders")
	expectSummary(t, letter, "last", "wait", Expired, "dlx")

	letter = Letter(letter, "work", Expired, toDLX, at(40))
	repeated := strings.Replace(firstDeath, "l'1'", "l'2'", 1)
	expectHeader(t, letter, "x-death", "["+repeated+" "+third+" "+second+"]")
	expectSummary(t, letter, "last", "work", Expired, "dlx")
}

func TestAPublishersHistoryIsNotBelieved(t *testing.T) {
	received := Letter(Letter(published(), "earlier", MaxLen, toDLX, at(1)), "work", Expired, toDLX, at(2))
	for _, m := range []message.Message{
		message.New("orders", "key", published().Properties().WithHeaders(received.Headers()), "body"),
		published(message.Field{Name: "x-death", Value: message.String("nonsense")}),
	} {
		letter := Letter(m, "work", Expired, toDLX, at(10))
		expectHeader(t, letter, "x-death", "["+firstDeath+"]")
		expectSummary(t, letter, "first", "work", Expired, "orders")
		if Cycles(m, "work") || Cycles(letter, "earlier") {
			t.Error("a publisher's x-death made a cycle")
		}
	}
}

// afterDeaths takes the deaths as queue:reason, oldest first.
func afterDeaths(deaths string) message.Message {
	m := published()
	for death := range strings.FieldsSeq(deaths) {
		queue, reason, _ := strings.Cut(death, ":")
		m = Letter(m, queue, Reason(reason), toDLX, at(10))
	}
	return m
}

func TestCycles(t *testing.T) {
	for _, c := range []struct {
		deaths    string
		droppedAt []string
	}{
		{"", nil},
		{"a:expired", []string{"a"}},
		{"a:maxlen", []string{"a"}},
		{"a:delivery_limit", []string{"a"}},
		{"a:rejected", nil},
		{"a:expired b:maxlen", []string{"a", "b"}},
		{"a:rejected b:expired", []string{"b"}},
		{"a:rejected b:expired a:rejected", nil},
		{"a:expired b:rejected c:expired", []string{"c"}},
		{"a:expired b:rejected a:expired", []string{"a"}},
		{"a:rejected a:expired", []string{"a"}},
	} {
		letter := afterDeaths(c.deaths)
		for _, queue := range []string{"a", "b", "c"} {
			if got, want := Cycles(letter, queue), slices.Contains(c.droppedAt, queue); got != want {
				t.Errorf("after %q: Cycles for %s is %v, want %v", c.deaths, queue, got, want)
			}
		}
	}
}

func TestARetryLoopDoesNotGrowTheMessage(t *testing.T) {
	const round = "work:rejected wait:expired "
	if first, later := afterDeaths(round), afterDeaths(strings.Repeat(round, 100)); later.Size() != first.Size() {
		t.Errorf("the message grew from %d to %d bytes", first.Size(), later.Size())
	}
}

func TestCyclesDoesNotAllocate(t *testing.T) {
	letter := afterDeaths("a:expired b:maxlen")
	if allocations := testing.AllocsPerRun(100, func() { Cycles(letter, "a") }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkLetter(b *testing.B) {
	for _, c := range [][2]string{{"first", ""}, {"repeat", "work:rejected wait:expired"}} {
		b.Run(c[0], func(b *testing.B) {
			m := afterDeaths(c[1])
			b.ReportAllocs()
			for b.Loop() {
				Letter(m, "work", Rejected, toDLX, at(10))
			}
		})
	}
}

func TestOnlyOverflowThatMultipliesIsCutShort(t *testing.T) {
	for _, c := range []struct {
		Cascade
		fullQueues int
		want       bool
	}{
		{Cascade{0, true}, 1_000_000, false}, {Cascade{1000, true}, 1, false},
		{Cascade{1, true}, 100, false}, {Cascade{1, true}, 101, true},
		{Cascade{3, true}, 10, false}, {Cascade{4, true}, 9, true},
		{Cascade{3, false}, 1_000_000, false}, {Cascade{4, false}, 9, true},
		{Cascade{12, false}, 2, false}, {Cascade{13, false}, 2, true},
	} {
		if got := c.Multiplies(c.fullQueues); got != c.want {
			t.Errorf("%+v, at %d full queues: %t", c.Cascade, c.fullQueues, got)
		}
	}
}
