package pattern

import (
	"encoding/hex"
	"flag"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
)

var (
	escript = flag.String("escript", "", "Erlang/OTP 27's escript, to compare with its re module")
	seed    = flag.Uint64("seed", 1, "the seed of the generated patterns")
	count   = flag.Int("patterns", 20_000, "how many patterns to generate")
)

// question is a pattern and some names. An answer has a 1 or a 0 for each name,
// or a ? where the match gave up. For a pattern that does not compile it is refused.
type question struct {
	source string
	names  []string
}

const refused = "refused"

func (q question) ours() (answer string, err error) {
	p, err := Compile(q.source)
	if err != nil {
		return refused, err
	}
	for _, name := range q.names {
		switch matched, err := p.Match(name); {
		case err != nil:
			answer += "?"
		case matched:
			answer += "1"
		default:
			answer += "0"
		}
	}
	return answer, nil
}

func askErlang(t *testing.T, questions []question) []string {
	var input strings.Builder
	for _, q := range questions {
		input.WriteString(hex.EncodeToString([]byte(q.source)))
		for _, name := range q.names {
			input.WriteString("," + hex.EncodeToString([]byte(name)))
		}
		input.WriteString("\n")
	}
	command := exec.Command(*escript, "testdata/match.escript")
	command.Stdin = strings.NewReader(input.String())
	output, err := command.Output()
	answers := strings.Fields(string(output))
	if err != nil || len(answers) != len(questions) {
		t.Fatalf("%d answers to %d questions: %v", len(answers), len(questions), err)
	}
	return answers
}

// The pieces of generated patterns. They are few and short, so that names often match.
var (
	atoms = strings.Fields(`a a a a b b b A B . . \. - _ 1 é \xe9 \xC9 \x{e9} \n \r \t \d \D \w \W \s \S \h \H \v \V \N \C
		\pL \p{Lu} \P{Ll} \p{^L} \141 \012 \0 \o{142} \cJ \e \y \8 \Qa.\E \Qb\E \Q\E { } ] # \# {,2} \1 \1 \2 \g1 \g{-1} \k<n> (?P=n)`)
	anchors = strings.Fields(`^ ^ ^ $ $ $ \b \B \A \Z \z \G \K \E (?i) (?-i) (?m) (?s) (?x) (?U) (?i-s) (?#c) (*F) [[:<:]] [[:>:]]`)
	members = strings.Fields(`a b A a-b A-b - - ] ^ [ . é \n \d \W \s \h \V \b \B \R \g \k \1 \8 \] \\ \- \xe0-\xff \Q]\E \Q-\E \Qa\E \E
		\p{Lu} \PL [:alpha:] [:^upper:] [:lower:] [:punct:] [:^word:] : =`)
	openings    = strings.Fields(`( ( ( (?: (?: (?> (?= (?! (?<= (?<! (?i: (?-i: (?sm: (?x: (?<n> (?P<m> (?'o' (?(1) (?(n) (?(?=a) (?(?<!b)`)
	quantifiers = strings.Fields(`* * + + ? ? *? +? ?? *+ ++ ?+ {0} {1} {2} {0,1} {1,2} {2,} {0,2}? {1,3}+`)
	noise       = strings.Fields(`( ) [ ] { } \ | * + ? ^ $ - : , < > ' = ! # Q E P g k x c o p N 0 1 9 (? [: :] [. .] \Q`)
	nameParts   = []string{"a", "a", "a", "a", "b", "b", "b", "A", "B", ".", "-", "_", "1", " ", "\n", "\n", "\r", "\t", "é", "\xe9", "\xc9", "\xa0", "]"}
)

type generator struct{ *rand.Rand }

func (g generator) pick(from []string) string { return from[g.IntN(len(from))] }

func (g generator) several(most int, one func() string) (text string) {
	for range g.IntN(most + 1) {
		text += one()
	}
	return text
}

func (g generator) item(depth int) (text string) {
	switch n := g.IntN(20); {
	case n < 3:
		return g.pick(anchors)
	case n < 4:
		return g.pick([]string{"|", "|", "|", " ", "\n"})
	case n < 6:
		text = g.pick([]string{"[", "[", "[^"}) + g.pick(members) + g.several(3, func() string { return g.pick(members) }) + "]"
	case n < 11 && depth > 0:
		text = g.pick(openings) + g.sequence(depth-1) + g.several(1, func() string { return "|" + g.sequence(depth-1) }) + ")"
	case n < 16:
		text = g.pick([]string{"a", "b", "."})
	default:
		text = g.pick(atoms)
	}
	if g.IntN(3) == 0 {
		text += g.pick(quantifiers)
	}
	return text
}

func (g generator) sequence(depth int) string {
	return g.several(3, func() string { return g.item(depth) })
}

func (g generator) question() (q question) {
	q.source = g.item(2) + g.sequence(3)
	if g.IntN(2) == 0 {
		q.source = "^(?:" + q.source + ")$"
	}
	for g.IntN(5) == 0 {
		at := g.IntN(len(q.source) + 1)
		q.source = q.source[:at] + g.pick(noise) + q.source[at:]
	}
	for range 12 {
		q.names = append(q.names, g.several(4, func() string { return g.pick(nameParts) }), g.several(5, func() string { return g.pick(nameParts[3:5]) }))
	}
	return q
}

func TestGeneratedPatternsMatchAsInErlang(t *testing.T) {
	if *escript == "" {
		t.Skip("it needs -escript")
	}
	g, questions := generator{rand.New(rand.NewPCG(*seed, 0))}, make([]question, *count)
	for i := range questions {
		questions[i] = g.question()
	}
	compared, refusedByBoth := 0, 0
	for i, want := range askErlang(t, questions) {
		q := questions[i]
		switch got, err := q.ours(); {
		case got == refused && want == refused:
			refusedByBoth++
		case got == refused && strings.Contains(err.Error(), "error parsing regexp"):
			t.Errorf("%q: its translation is wrong: %v", q.source, err)
		case got == refused:
		case want == refused:
			t.Errorf("%q: Erlang refuses it", q.source)
		default:
			compared++
			q.compare(t, got, want)
		}
	}
	t.Logf("of %d patterns, %d were compared and %d refused by both", len(questions), compared, refusedByBoth)
}

func (q question) compare(t *testing.T, got, want string) {
	t.Helper()
	for i, name := range q.names {
		if got[i] != want[i] && want[i] != '?' {
			t.Errorf("%q on %q: got %c, want %c", q.source, name, got[i], want[i])
			return
		}
	}
}
