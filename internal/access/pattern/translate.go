package pattern

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	// These two limits are PCRE's.
	maxRepeat = 65535
	maxDepth  = 250

	unbounded = -1
	// tooLarge is where sizes and widths stop growing, so that they cannot overflow.
	tooLarge = 1 << 30
)

// fragment is a part of a pattern, translated.
type fragment struct {
	text string
	// width is how many bytes it matches, or unbounded if that varies. A lookbehind needs to know.
	width int64
	// size is how many parts it has with every counted repeat written out.
	size int64
	// consumes is set if it cannot match without taking a byte.
	consumes bool
	kind     fragmentKind
}

type fragmentKind byte

const (
	repeatable fragmentKind = iota
	singleByte
	lookaround
	// unrepeatable is an anchor, or a change of options.
	unrepeatable
)

func oneOf(s byteSet) fragment { return oneByte(s.String()) }

func oneByte(text string) fragment {
	return fragment{text: text, width: 1, size: 1, consumes: true, kind: singleByte}
}

func anchor(text string) fragment { return fragment{text: text, size: 1, kind: unrepeatable} }

// options are what (?imsxU) sets, up to the end of the group that it stands in.
type options struct{ caseless, multiline, dotAll, extended, ungreedy bool }

// parser reads PCRE's syntax by recursive descent. After the first error it acts as if the source had ended.
type parser struct {
	rest string
	err  error
	options
	// quoting is set between \Q and \E.
	quoting bool
	depth   int
	groups  captureGroups
}

// translate returns a pattern in the syntax that Go's regexp and regexp2 share,
// and regexp2's own for what needs backtracking.
func translate(source string) (fragment, error) {
	p := &parser{rest: source}
	if strings.Contains(source, "\x00") {
		p.fail(`a zero byte must be written as \x00`)
	}
	whole := either(p.branches())
	if p.rest != "" {
		p.fail("a ) has no ( before it")
	}
	return whole, p.err
}

func (p *parser) fail(format string, args ...any) fragment {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
	p.rest = ""
	return fragment{}
}

// unsupported refuses what is valid in PCRE, and has no exact translation.
func (p *parser) unsupported(construct string) fragment {
	return p.fail("%s is not supported", construct)
}

// take consumes a prefix, if it is there.
func (p *parser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

// takeMatch consumes what an anchored expression matches, and returns that and its groups, or nil.
func (p *parser) takeMatch(syntax *regexp.Regexp) []string {
	match := syntax.FindStringSubmatch(p.rest)
	if match != nil {
		p.rest = p.rest[len(match[0]):]
	}
	return match
}

func (p *parser) next() byte {
	b := p.rest[0]
	p.rest = p.rest[1:]
	return b
}

// skipQuoteMarks consumes \Q and \E, which change only how the next bytes are read.
func (p *parser) skipQuoteMarks() {
	for {
		switch {
		case p.take(`\E`):
			p.quoting = false
		case !p.quoting && p.take(`\Q`):
			p.quoting = true
		default:
			return
		}
	}
}

// skipBlanks consumes the white space and the comments that (?x) allows.
func (p *parser) skipBlanks() {
	for p.extended && p.rest != "" {
		switch {
		case space[p.rest[0]]:
			p.next()
		case p.take("#"):
			_, p.rest, _ = strings.Cut(p.rest, "\n")
		default:
			return
		}
	}
}

// skipIgnored consumes all that may stand between two items, or between an item and its quantifier.
func (p *parser) skipIgnored() {
	for before := -1; before != len(p.rest); {
		before = len(p.rest)
		p.skipQuoteMarks()
		if p.quoting {
			return
		}
		p.skipBlanks()
		if p.take("(?#") {
			var closed bool
			_, p.rest, closed = strings.Cut(p.rest, ")")
			if !closed {
				p.fail("the comment (?# has no )")
			}
		}
	}
}

// branches reads alternatives, up to the end of the group or of the source.
func (p *parser) branches() []fragment {
	all := []fragment{p.sequence()}
	for p.take("|") {
		all = append(all, p.sequence())
	}
	return all
}

func either(branches []fragment) fragment {
	whole, texts := fragment{width: branches[0].width, consumes: true}, make([]string, len(branches))
	for i, branch := range branches {
		texts[i], whole.size = branch.text, min(whole.size+branch.size+1, tooLarge)
		whole.consumes = whole.consumes && branch.consumes
		if branch.width != whole.width {
			whole.width = unbounded
		}
	}
	whole.text = strings.Join(texts, "|")
	return whole
}

func (p *parser) sequence() (whole fragment) {
	var text strings.Builder
	p.skipIgnored()
	for ; p.rest != "" && (p.quoting || p.rest[0] != '|' && p.rest[0] != ')'); p.skipIgnored() {
		item := p.quantified(p.atom())
		text.WriteString(item.text)
		whole.size, whole.consumes = min(whole.size+item.size, tooLarge), whole.consumes || item.consumes
		if whole.width == unbounded || item.width == unbounded {
			whole.width = unbounded
		} else {
			whole.width = min(whole.width+item.width, tooLarge)
		}
	}
	whole.text = text.String()
	return whole
}

func (p *parser) atom() fragment {
	if p.quoting {
		return p.literal(p.next())
	}
	if quantifier := p.takeMatch(quantifierSyntax); quantifier != nil {
		return p.fail("the quantifier %s follows nothing that it could repeat", quantifier[0])
	}
	switch b := p.next(); {
	case b == '(':
		return p.group()
	case b == '[':
		return p.class()
	case b == '\\':
		return p.escape()
	case b == '.' && p.dotAll:
		return oneOf(anyByte)
	case b == '.':
		return oneOf(notNewline)
	case b == '^' && p.multiline:
		return anchor(`(?:\A|(?<=\n)(?!\z))`)
	case b == '^':
		return anchor(`\A`)
	case b == '$' && p.multiline:
		return anchor(`(?=\n|\z)`)
	case b == '$':
		return anchor(`$`)
	default:
		return p.literal(b)
	}
}

func (p *parser) literal(b byte) fragment {
	if b != '\n' && (!p.caseless || !letter[b]) {
		return oneByte(fmt.Sprintf(`\x%02x`, b))
	}
	var s byteSet
	s[b] = true
	return oneOf(s.inBothCases())
}

// A brace that starts none of these, as in {,3}, is an ordinary byte.
var quantifierSyntax = regexp.MustCompile(`^(?:[*+?]|\{(\d+)(,?)(\d*)\})`)

// quantified applies the quantifier that follows an item, if there is one.
func (p *parser) quantified(item fragment) fragment {
	p.skipIgnored()
	if p.quoting || item.kind == unrepeatable {
		return item
	}
	quantifier := p.takeMatch(quantifierSyntax)
	if quantifier == nil {
		return item
	}
	least, most := p.bounds(quantifier)
	p.skipBlanks()
	possessive := p.take("+")
	if possessive && item.kind != singleByte {
		// PCRE's optimizer changes the result: it takes a*(?:b)?+a not to match "aa".
		return p.unsupported("the possessive quantifier " + quantifier[0] + "+ on more than one byte")
	}
	lazy := !possessive && p.take("?") != p.ungreedy
	if item.kind == lookaround && most != 0 {
		least, most = min(least, 1), 1 // as in PCRE, since a second look would see the same
	}
	repeat := fragment{width: unbounded, size: min((item.size+1)*max(least, most, 1), tooLarge), consumes: item.consumes && least > 0}
	if least == most && most > 0 && item.width != unbounded {
		repeat.width = min(item.width*least, tooLarge)
	}
	repeat.text = fmt.Sprintf("(?:%s){%d,%d}", item.text, least, most)
	if most == unbounded {
		repeat.text = fmt.Sprintf("(?:%s){%d,}", item.text, least)
	}
	if lazy {
		repeat.text += "?"
	} else if possessive {
		repeat.text = "(?>" + repeat.text + ")"
	}
	return repeat
}

func (p *parser) bounds(quantifier []string) (least, most int64) {
	text, first, comma, second := quantifier[0], quantifier[1], quantifier[2], quantifier[3]
	switch text {
	case "*":
		return 0, unbounded
	case "+":
		return 1, unbounded
	case "?":
		return 0, 1
	}
	// A number that is too large is parsed as the largest.
	least, _ = strconv.ParseInt(first, 10, 32)
	most, _ = strconv.ParseInt(second, 10, 32)
	if comma == "" {
		most = least
	} else if second == "" {
		most = unbounded
	}
	if max(least, most) > maxRepeat {
		p.fail("the quantifier %s counts above %d", text, maxRepeat)
	} else if most != unbounded && most < least {
		p.fail("the quantifier %s has its numbers out of order", text)
	}
	return least, most
}
