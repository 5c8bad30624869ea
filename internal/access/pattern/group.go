package pattern

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// captureGroups are those that have been opened so far. Group n is at index n-1.
type captureGroups []captureGroup

type captureGroup struct {
	name   string
	closed bool
}

const namePattern = `([A-Za-z_]\w{0,31})`

// These are matched against what follows an opening parenthesis.
var (
	namedGroupSyntax     = regexp.MustCompile(`^\?(?:P?<` + namePattern + `>|'` + namePattern + `')`)
	namedReferenceSyntax = regexp.MustCompile(`^\?P=` + namePattern + `\)`)
	optionsSyntax        = regexp.MustCompile(`^\?([imsxUJX-]*)([:)])`)
	lookaroundSyntax     = regexp.MustCompile(`^\?<?[=!]`)
	conditionSyntax      = regexp.MustCompile(`^(?:(-?\d+)|<` + namePattern + `>|'` + namePattern + `'|` + namePattern + `)\)`)
	recursionSyntax      = regexp.MustCompile(`^\?(?:R|[-+]?\d+|&\w*|P>\w*)\)?`)
	verbSyntax           = regexp.MustCompile(`^\*[A-Za-z:][\w=:]*\)?`)
)

// group reads what follows an opening parenthesis.
func (p *parser) group() fragment {
	if p.take("*FAIL)") || p.take("*F)") || p.take("?!)") {
		return anchor(noByte)
	}
	if match := p.takeMatch(optionsSyntax); match != nil {
		return p.withOptions(match[1], match[2] == ":")
	}
	if match := p.takeMatch(lookaroundSyntax); match != nil {
		return p.lookaround("(" + match[0])
	}
	if match := p.takeMatch(namedGroupSyntax); match != nil {
		return p.capture(match[1] + match[2])
	}
	if match := p.takeMatch(namedReferenceSyntax); match != nil {
		return p.backReference(match[1], "("+match[0])
	}
	if match := p.takeMatch(recursionSyntax); match != nil {
		return p.unsupported("the recursion (" + match[0])
	}
	if match := p.takeMatch(verbSyntax); match != nil {
		return p.unsupported("the verb (" + match[0])
	}
	switch {
	case p.take("?>"):
		return p.atomic()
	case p.take("?("):
		return p.conditional()
	case p.take("?|"):
		return p.unsupported("the branch reset (?|")
	case p.take("?C"):
		return p.unsupported("the callout (?C")
	case strings.HasPrefix(p.rest, "?"):
		return p.fail("%.8q starts no known kind of group, or one with a bad name", "("+p.rest)
	default:
		return p.capture("")
	}
}

// body reads a group's alternatives, and its closing parenthesis.
func (p *parser) body() []fragment {
	p.depth++
	if p.depth > maxDepth {
		p.fail("parentheses nest deeper than %d levels", maxDepth)
	}
	outer := p.options
	branches := p.branches()
	if !p.take(")") {
		p.fail("a ( has no ) after it")
	}
	p.options = outer
	p.depth--
	return branches
}

func enclose(opening string, branches []fragment) fragment {
	whole := either(branches)
	whole.text = opening + whole.text + ")"
	return whole
}

func (p *parser) atomic() fragment {
	group := enclose("(?>", p.body())
	if !group.consumes {
		// PCRE's optimizer changes the result: it takes a?(?>|b). not to match "a".
		return p.unsupported("an atomic group (?>...) that can be empty")
	}
	return group
}

// withOptions reads (?i) and the like, or with a body (?i:...).
func (p *parser) withOptions(letters string, hasBody bool) fragment {
	outer, on := p.options, true
	flags := map[rune]*bool{'i': &p.caseless, 'm': &p.multiline, 's': &p.dotAll, 'x': &p.extended, 'U': &p.ungreedy}
	for _, letter := range letters {
		switch {
		case letter == '-':
			on = false
		case flags[letter] == nil:
			return p.unsupported(fmt.Sprintf("the option (?%c)", letter))
		default:
			*flags[letter] = on
		}
	}
	if !hasBody {
		return anchor("")
	}
	group := enclose("(?:", p.body())
	p.options = outer
	return group
}

// capture drops a group's name, since regexp2 would number the named groups after all others.
func (p *parser) capture(name string) fragment {
	if name != "" && p.groups.numberOf(name) != 0 {
		return p.fail("two groups are named %s", name)
	}
	index := len(p.groups)
	p.groups = append(p.groups, captureGroup{name: name})
	group := enclose("(", p.body())
	p.groups[index].closed = true
	return group
}

func (p *parser) lookaround(opening string) fragment {
	branches := p.body()
	if strings.HasPrefix(opening, "(?<") && slices.ContainsFunc(branches, func(b fragment) bool { return b.width == unbounded }) {
		return p.fail("the lookbehind %s...) needs a fixed length in each alternative", opening)
	}
	group := enclose(opening, branches)
	group.width, group.kind = 0, lookaround
	return group
}

// conditional reads what follows "(?(".
func (p *parser) conditional() fragment {
	var condition fragment
	if match := p.takeMatch(lookaroundSyntax); match != nil {
		// Without parentheses of its own, regexp2 would lose count of the groups that follow.
		condition = enclose("(", []fragment{p.lookaround("(" + match[0])})
	} else if match := p.takeMatch(conditionSyntax); match != nil {
		condition.text = fmt.Sprintf("(%d)", p.referTo(strings.Join(match[1:], ""), "(?("+match[0]))
	} else {
		return p.unsupported(fmt.Sprintf("the condition %.10q", "(?("+p.rest))
	}
	branches := p.body()
	if len(branches) > 2 {
		return p.fail("the condition (?(...) has more than two alternatives")
	}
	if len(branches) == 1 {
		branches = append(branches, fragment{})
	}
	return enclose("(?"+condition.text, branches)
}

// numberOf takes a name, a number, or a negative number that counts back. It returns 0 if there is no such group yet.
func (g captureGroups) numberOf(target string) int {
	number, err := strconv.Atoi(target)
	if err != nil {
		return 1 + slices.IndexFunc(g, func(group captureGroup) bool { return group.name == target })
	}
	if number < 0 {
		number += len(g) + 1
	}
	if number < 1 || number > len(g) {
		return 0
	}
	return number
}

// referTo returns the number of a group that has ended. PCRE also allows one that
// is open or yet to come, with rules for backtracking that regexp2 does not share.
func (p *parser) referTo(target, construct string) int {
	number := p.groups.numberOf(target)
	if number == 0 || !p.groups[number-1].closed {
		p.fail("%s must refer to a group that ends before it", construct)
	}
	return number
}

func (p *parser) backReference(target, construct string) fragment {
	format := `(?:\%d)`
	if p.caseless {
		format = `(?:(?i:\%d))` // regexp2 takes no option directly inside a conditional
	}
	return fragment{text: fmt.Sprintf(format, p.referTo(target, construct)), width: unbounded, size: 1}
}
