package pattern

import (
	"regexp"
	"strings"
)

// In a class these stand for their letters, except at the end of a range.
var notAByteSyntax = regexp.MustCompile(`^\\[ABCGKRXZkz]`)

// class reads what follows an opening bracket.
func (p *parser) class() fragment {
	switch {
	case p.take("[:<:]]"):
		return anchor(wordStart)
	case p.take("[:>:]]"):
		return anchor(wordEnd)
	case posixName(p.rest) != "":
		return p.fail("the POSIX name [%s must stand inside a class", posixName(p.rest))
	}
	p.skipQuoteMarks()
	negated := !p.quoting && p.take("^")
	// Letter case applies to the bytes that are listed, and not to the sets that are named.
	var listed, named byteSet
	for first := true; ; first = false {
		p.skipQuoteMarks()
		if p.rest == "" {
			return p.fail("a [ has no ] after it")
		}
		if !first && !p.quoting && p.take("]") {
			break
		}
		start := p.rest
		if set, found := p.namedSet(); found {
			named = named.union(set)
			continue
		}
		from := p.classByte()
		to := p.rangeEnd(from)
		if to < from {
			return p.fail("the range %q is out of order", strings.TrimSuffix(start, p.rest))
		}
		listed.addRange(from, to)
	}
	if p.caseless {
		listed = listed.inBothCases()
	}
	return oneOf(listed.union(named).invertedIf(negated))
}

// rangeEnd reads the rest of a range. If there is none, the range ends where it starts.
func (p *parser) rangeEnd(from byte) byte {
	p.skipQuoteMarks()
	atHyphen := p.rest
	if p.quoting || !p.take("-") {
		return from
	}
	p.skipQuoteMarks()
	if p.rest == "" || !p.quoting && p.rest[0] == ']' {
		p.rest, p.quoting = atHyphen, false // the hyphen is a byte like any other
		return from
	}
	end := p.rest
	if _, found := p.namedSet(); found || !p.quoting && p.takeMatch(notAByteSyntax) != nil {
		p.fail("a range cannot end in %s", strings.TrimSuffix(end, p.rest))
		return from
	}
	return p.classByte()
}

func (p *parser) classByte() byte {
	if !p.quoting && p.take(`\`) {
		return p.escapedByte()
	}
	return p.next()
}

// namedSet reads \d, [:alpha:] and the like, inside a class.
func (p *parser) namedSet() (set byteSet, found bool) {
	switch start := p.rest; {
	case p.quoting:
	case p.take(`\`):
		set, found = p.escapedSet()
		if !found {
			p.rest = start
		}
	case p.rest[0] == '[' && posixName(p.rest[1:]) != "":
		return p.posixSet("[" + posixName(p.rest[1:])), true
	}
	return set, found
}

func (p *parser) posixSet(construct string) byteSet {
	p.take(construct)
	name, inverse := strings.CutPrefix(construct[len("[:"):len(construct)-len(":]")], "^")
	if p.caseless && (name == "upper" || name == "lower") {
		name = "alpha"
	}
	set, known := posixSets[name]
	if !known || construct[1] != ':' {
		p.fail("PCRE has no POSIX class %s", construct)
	}
	return set.invertedIf(inverse)
}

// posixName returns the start of what follows a bracket, if it has the form
// ":name:]", ".name.]" or "=name=]". Otherwise the bracket opens no such name.
func posixName(rest string) string {
	if rest == "" || !strings.Contains(":.=", rest[:1]) {
		return ""
	}
	mark := rest[:1]
	for i := 1; i+1 < len(rest); i++ {
		switch pair := rest[i : i+2]; {
		case pair == `\]` || pair == `\\`:
			i++
		case pair == "["+mark || rest[i] == ']':
			return ""
		case pair == mark+"]":
			return rest[:i+2]
		}
	}
	return ""
}
