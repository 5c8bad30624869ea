package pattern

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

type names = []string

// erlangsAnswers has, for each pattern, names that Erlang's re matches and names that it does not.
var erlangsAnswers = []struct {
	source  string
	yes, no names
}{
	{`.*`, names{"", "\n"}, nil},
	{``, names{"anything"}, nil},
	{`^$`, names{"", "\n"}, names{"q", "\n\n"}},
	{`der`, names{"orders"}, names{"DER"}},
	{`^(amq\.gen.*|amq\.default)$`, names{"amq.default"}, names{"amq.topic"}},
	{`(?i)^ORDERS\.\d+$`, names{"orders.12"}, names{"orders."}},
	{`^(?!amq\.).*`, names{"orders"}, names{"amq.topic"}},
	{`(?<!\.dlq|\.dead)$`, names{"orders"}, names{"orders.dlq", "orders.dead"}},

	// Quoting and escapes.
	{`^(?!\Qpayroll.\E)`, names{"payrolls", "orders"}, names{"payroll.may"}},
	{`^\Qa.\E+$`, names{"a.."}, names{"a.a."}},
	{`^\Q(a\`, names{`(a\`}, names{"a"}},
	{`^a\E\Q\E+$`, names{"aa"}, names{"aE"}},
	{`^(?!a\hb)`, names{"ahb"}, names{"a b", "a\tb"}},
	{`^\v\N\e\cj$`, names{"\rx\x1b\n"}, names{"\r\n\x1b\n"}},
	{`^\101\o{102}\x43\x{44}\0\xg\18\8$`, names{"ABCD\x00\x00g\x0188"}, nil},
	{`^\y\<\'$`, names{"y<'"}, nil},
	{`^a\Kb`, names{"ab"}, names{"aKb"}},

	// Anchors.
	{`^a$`, names{"a", "a\n"}, names{"a\n\n", "a\nb", "b\na"}},
	{`^(?!a$)`, names{"a\nb"}, names{"a", "a\n"}},
	{`\Ga\Z\n\z`, names{"a\n"}, names{"a", "ba\n"}},
	{`(?m)^b$`, names{"a\nb\nc"}, names{"ab\n"}},
	{`(?m)\n^`, names{"\na"}, names{"a\n"}},
	{`^a.b`, names{"a\rb"}, names{"a\nb"}},
	{`(?s)^a.b[^a]\s$`, names{"a\nb\n\n"}, nil},
	{`caf\b`, names{"caf.", "caf"}, names{"café"}},
	{`[[:<:]]a[[:>:]]`, names{"b a."}, names{"ba", "ab"}},

	// Bytes, as Latin-1.
	{`^.$`, names{"\xff"}, names{"é"}},
	{`^(..)\1$`, names{"éé"}, names{"éè"}},
	{`^[é]$`, names{"\xc3"}, names{"é"}},
	{`^é+$`, names{"é\xa9"}, names{"éé"}},
	{`^\w+$`, names{"ú"}, names{"é"}},
	{`(?i)^é$`, names{"é", "\xe3\xa9"}, names{"É"}},
	{`(?i)^k$`, names{"K"}, names{"\u212a"}},
	{`^\p{Lu}\P{L}$`, names{"é"}, names{"ab"}},

	// Classes.
	{`^[]a-]+$`, names{"]a-"}, names{"b"}},
	{`^[^]]$`, names{"a"}, names{"]"}},
	{`^[\w-.]+$`, names{"a-."}, names{"/"}},
	{`^(?=.)[a-z-[aeiou]]$`, names{"a]", "-]"}, names{"b"}},
	{`^[a\Q-]\Ez\b]+$`, names{"a-]z\b"}, names{"b"}},
	{`(?i)^[^[:lower:]][^a]$`, names{"1b"}, names{"Ab", "1A"}},

	// Quantifiers, groups and options.
	{`^a{,2}b{1, 2}$`, names{"a{,2}b{1, 2}"}, names{"aab"}},
	{`^a{1001}$`, names{strings.Repeat("a", 1001)}, names{"a"}},
	{`^a++a|^(?>b+)b`, nil, names{"aa", "bb"}},
	{`(?U)^(?>a+)a$`, names{"aa"}, names{"aaa"}},
	{`^(?:a(?i)b|c)d$`, names{"aBd", "Cd"}, names{"Abd", "cD"}},
	{"(?x) ^ a + \\  [ ] # comment\n b(?#another)$", names{"aa  b"}, names{"aab"}},
	{`^(?<n>a)(b)\1\2\k<n>\g{-1}(?P=n)$`, names{"abababa"}, names{"abbaaba"}},
	{`^(a)?\1b`, names{"aab"}, names{"b"}},
	{`(?i)^(a)\1$`, names{"aA"}, names{"ab"}},
	{`^(<)?a(?(1)>)$`, names{"<a>", "a"}, names{"<a", "a>"}},
	{`^(?(?=a)a|b)(c)\1$`, names{"acc", "bcc"}, names{"ac"}},
	{`^a(*FAIL)|b`, names{"b"}, names{"a"}},
}

func TestPatternsMatchAsErlangsDo(t *testing.T) {
	var questions []question
	var answers []string
	for _, c := range erlangsAnswers {
		questions = append(questions, question{c.source, slices.Concat(c.yes, c.no)})
		answers = append(answers, strings.Repeat("1", len(c.yes))+strings.Repeat("0", len(c.no)))
	}
	checkAnswers(t, questions, answers)
}

func TestSetsHaveErlangsBytes(t *testing.T) {
	const letters = "41-5a 61-7a aa b5 ba c0-d6 d8-f6 f8-ff"
	var questions []question
	var answers []string
	for source, members := range map[string]string{
		`\d`: "30-39", `\w`: "30-39 5f " + letters, `\b`: "30-39 5f " + letters, `\s`: "09-0d 20",
		`\h`: "09 20 a0", `\v`: "0a-0d 85", `\N`: "00-09 0b-ff", `\C`: "00-ff", `[^\D\S]`: "",
		`[[:alpha:]]`: letters, `[[:alnum:]]`: "30-39 " + letters, `[[:word:]]`: "30-39 5f " + letters,
		`[[:lower:]]`: "61-7a aa b5 ba df-f6 f8-ff", `[[:upper:]]`: "41-5a c0-d6 d8-de", `(?i)[[:upper:]]`: letters,
		`[[:ascii:]]`: "00-ff", `[[:blank:]]`: "09 20", `[[:space:]]`: "09-0d 20", `[[:cntrl:]]`: "00-1f 7f-9f",
		`[[:digit:]]`: "30-39", `[[:xdigit:]]`: "30-39 41-46 61-66", `[[:graph:]]`: "21-7e a0-ff", `[[:print:]]`: "20-7e a0-ff",
		`[[:punct:]]`: "21-2f 3a-40 5b-60 7b-7e a0-a9 ab-b4 b6-b9 bb-bf d7 f7", `(?i)[\xb5\xd0-\xdf]`: "b5 d0-df f0-f6 f8-fe",
		`\pL`: letters, `\p{L&}`: "41-5a 61-7a b5 c0-d6 d8-f6 f8-ff", `(?i)\p{Lu}`: "41-5a c0-d6 d8-de", `\p{Lo}`: "aa ba",
		`\p{Latin}`: "41-5a 61-7a aa ba c0-d6 d8-f6 f8-ff", `\P{Common}`: "41-5a 61-7a aa ba c0-d6 d8-f6 f8-ff",
		`\pN`: "30-39 b2-b3 b9 bc-be", `\pC`: "00-1f 7f-9f ad", `\pZ`: "20 a0", `\pM`: "", `\p{Any}`: "00-ff",
		`\pP`:     "21-23 25-2a 2c-2f 3a-3b 3f-40 5b-5d 5f 7b 7d a1 a7 ab b6-b7 bb bf",
		`\pS`:     "24 2b 3c-3e 5e 60 7c 7e a2-a6 a8-a9 ac ae-b1 b4 b8 d7 f7",
		`\p{Xan}`: "30-39 b2-b3 b9 bc-be " + letters, `\p{Xwd}`: "30-39 5f b2-b3 b9 bc-be " + letters,
		`\p{Xsp}`: "09-0d 20 85 a0", `\p{Xps}`: "09-0d 20 85 a0", `\p{Xuc}`: "24 40 60 a0-ff",
	} {
		q, answer := question{source: source}, []byte(strings.Repeat("0", 256))
		for b := range 256 {
			q.names = append(q.names, string([]byte{byte(b)}))
		}
		for span := range strings.FieldsSeq(members) {
			ends, _ := hex.DecodeString(span[:2] + span[len(span)-2:])
			copy(answer[ends[0]:], strings.Repeat("1", int(ends[1]-ends[0])+1))
		}
		questions, answers = append(questions, q), append(answers, string(answer))
	}
	checkAnswers(t, questions, answers)
}

// checkAnswers also checks the answers themselves, if there is an Erlang to ask.
func checkAnswers(t *testing.T, questions []question, answers []string) {
	for i, q := range questions {
		if got, err := q.ours(); err != nil {
			t.Errorf("%q: %v", q.source, err)
		} else {
			q.compare(t, got, answers[i])
		}
	}
	if *escript != "" {
		for i, got := range askErlang(t, questions) {
			if got != answers[i] {
				t.Errorf("%q: Erlang answers %s, and the table %s", questions[i].source, got, answers[i])
			}
		}
	}
}

func TestARefusalNamesTheConstruct(t *testing.T) {
	for source, construct := range map[string]string{
		// PCRE refuses these too.
		`(`: "a ( has", `a)`: "a ) has", `[a`: "a [ has", `(?#a`: "(?#", `a\`: `a \ ends`,
		`*`: "quantifier *", `^*`: "quantifier *", `a{2,1}`: "{2,1}", `a{65536}`: "{65536}",
		`[z-a]`: "z-a", `[a-\d]`: `\d`, `[:alpha:]`: "[:alpha:]", `[[:foo:]]`: "[:foo:]", `[[.a.]]`: "[.a.]", `[\N]`: `\N`,
		`\x{100}`: `\x{100}`, `\400`: `\400`, `\u00e9`: `\u`, `\N{DASH}`: `\N{`, `\p{Letter}`: `\p{Letter}`, `\p`: `\p`,
		`(?<!a+)b`: "lookbehind (?<!", `(?<=a(b|cd))`: "lookbehind (?<=", `(?n)`: "(?n)", `(?<a-b>x)`: "(?<a-b>",
		`(?<n>a)(?<n>b)`: "named n", `\1`: `\1`, `(a)(?(1)a|b|c)`: "two alternatives",
		strings.Repeat("(", maxDepth+1): "deeper",
		// PCRE takes these.
		`(a(?R)?)`: "(?R)", `(a)(?1)`: "(?1)", `(?<n>a)(?&n)`: "(?&n)", `(a)\g<1>`: `\g<`, `(?(DEFINE)a)`: "(?(DEFINE)",
		`(*UTF8)é`: "(*UTF8)", `a(*SKIP)b`: "(*SKIP)", `(?|(a)|(b))`: "(?|", `(?C1)`: "(?C", `(?J)`: "(?J)", `(?X)`: "(?X)",
		`\R`: `\R`, `\X`: `\X`, `\p{Han}`: `\p{Han}`, `(a\1?)`: `\1`, `\1?(a)`: `\1`, `(ab)?+`: "?+", `(?>a|)`: "(?>",
		"a\x00b": "zero byte", strings.Repeat("a", maxLength+1): "4096 bytes",
	} {
		if _, err := Compile(source); !errors.Is(err, fault.Precondition) || !strings.Contains(err.Error(), construct) {
			t.Errorf("%.20q: got %v, want a refusal that names %s", source, err, construct)
		}
	}
}

func TestAVariableStandsForItsValueAlone(t *testing.T) {
	for _, c := range []struct{ source, value, yes, no string }{
		{`^{user}\.`, "a.b", "a.b.c", "axb.c"},
		{`^(?!\Q{user}.\E)`, "a.b", "axb.c", "a.b.c"},
		{`^\Q{user}\E$`, `\E.*`, `\E.*`, "any"},
		{`^\\Q{user}.$`, "a", `\Qax`, "a."},
		{`^[{user}]$`, "a-z", "-", "m"},
		{`(?x)^{user}$`, "a #b", "a #b", "a"},
		{`^{user}{2}{other}$`, "é\x00", "é\x00\x00{other}", "é"},
	} {
		p, err := Compile(Expand(c.source, map[string]string{"{user}": c.value}))
		if err != nil || !p.Matches(c.yes) || p.Matches(c.no) {
			t.Errorf("%q with %q should match %q and not %q: %v", c.source, c.value, c.yes, c.no, err)
		}
	}
}

func TestOnlyAPatternThatIsSureToBeQuickRunsWithoutALimit(t *testing.T) {
	for source, linear := range map[string]bool{`^(a+)+$`: true, `(?i)^[\w.]{1,255}\Z`: true, strings.Repeat(`(.?){1000}`, 300): false} {
		if p, err := Compile(source); err != nil || (p.linear != nil) != linear {
			t.Errorf("%.20q: want linear to be %t: %v", source, linear, err)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, c := range erlangsAnswers {
		f.Add(c.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if _, err := Compile(source); err != nil && strings.Contains(err.Error(), "error parsing regexp") {
			t.Errorf("%q: its translation is wrong: %v", source, err)
		}
	})
}

func TestAMatchThatBacktracksForEverIsStopped(t *testing.T) {
	p, err := Compile(`^(?=a)(a+)+$`)
	if err != nil {
		t.Fatal(err)
	}
	if matched, err := p.Match(strings.Repeat("a", 200) + "!"); matched || !errors.Is(err, fault.Precondition) {
		t.Fatalf("%t, %v", matched, err)
	}
	if !p.Matches("aaa") {
		t.Fatal("the pattern no longer works")
	}
}

func TestManyMatchesThatAreEachInTimeAreTooSlowTogether(t *testing.T) {
	p, err := Compile(`^(?=a)(a+)+$`)
	if err != nil {
		t.Fatal(err)
	}
	names := slices.Repeat([]string{strings.Repeat("a", 14) + "!"}, 100_000)
	if few, all := p.Try(names[:2]), p.Try(names); few != nil || !errors.Is(all, fault.Precondition) {
		t.Fatalf("%v, then %v", few, all)
	}
}
