package pattern

import (
	"regexp"
	"strconv"
	"strings"
)

// The engines' own \b knows other letters than Erlang's.
var (
	afterWord, notAfterWord   = "(?<=" + word.String() + ")", "(?<!" + word.String() + ")"
	beforeWord, notBeforeWord = "(?=" + word.String() + ")", "(?!" + word.String() + ")"

	wordStart, wordEnd = notAfterWord + beforeWord, afterWord + notBeforeWord
)

// escapedItems are the escapes that have a meaning only outside a class.
var escapedItems = map[byte]fragment{
	'A': anchor(`\A`),
	'G': anchor(`\A`), // a match starts at the first byte
	'Z': anchor(`$`),
	'z': anchor(`\z`),
	'b': anchor("(?:" + wordStart + "|" + wordEnd + ")"),
	'B': anchor("(?:" + afterWord + beforeWord + "|" + notAfterWord + notBeforeWord + ")"),
	'K': anchor(""), // it changes only which part of a name is reported as the match
	'C': oneOf(anyByte),
	'N': oneOf(notNewline),
}

var escapedBytes = map[byte]byte{'a': '\a', 'b': '\b', 'e': 0x1b, 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// These are matched against what follows a backslash.
var (
	numberSyntax    = regexp.MustCompile(`^[1-9]\d*`)
	referenceSyntax = regexp.MustCompile(`^(?:g(-?\d+)|g\{(-?\d+)\}|[gk]\{` + namePattern + `\}|k<` + namePattern + `>|k'` + namePattern + `')`)
	propertySyntax  = regexp.MustCompile(`^([pP])(?:\{(\^?)([^}]*)\}|([^{]))`)
	octalSyntax     = regexp.MustCompile(`^(?:([0-7]{1,3})|o\{([0-7]+)\})`)
	hexSyntax       = regexp.MustCompile(`^x(?:\{([[:xdigit:]]+)\}|([[:xdigit:]]{0,2}))`)
	controlSyntax   = regexp.MustCompile(`^c([[:ascii:]])`)
)

// escape reads what follows a backslash outside a class.
func (p *parser) escape() fragment {
	// From 8 on, a number that is too large for a group is a byte in octal, or just digits.
	if digits := numberSyntax.FindString(p.rest); len(digits) == 1 && digits < "8" || digits != "" && p.groups.numberOf(digits) != 0 {
		p.take(digits)
		return p.backReference(digits, `\`+digits)
	}
	if match := p.takeMatch(referenceSyntax); match != nil {
		return p.backReference(strings.Join(match[1:], ""), `\`+match[0])
	}
	switch {
	case p.take("g<"), p.take("g'"):
		return p.unsupported(`the recursion \g<...>`)
	case p.take("g"), p.take("k"):
		return p.fail(`\g and \k need the number or the name of a group, as in \g{1} and \k<name>`)
	case strings.HasPrefix(p.rest, "R"), strings.HasPrefix(p.rest, "X"):
		// After a repeat, what these match depends on how PCRE has optimized it.
		return p.unsupported(`\` + p.rest[:1])
	case strings.HasPrefix(p.rest, "N{") && !quantifierSyntax.MatchString(p.rest[1:]):
		return p.fail(`PCRE has no \N{name}`)
	case p.rest != "" && escapedItems[p.rest[0]] != fragment{}:
		return escapedItems[p.next()]
	}
	if set, found := p.escapedSet(); found {
		return oneOf(set)
	}
	return p.literal(p.escapedByte())
}

// escapedSet reads \d, \p{L} and the like, after the backslash. Letter case changes none of them.
func (p *parser) escapedSet() (_ byteSet, found bool) {
	if match := p.takeMatch(propertySyntax); match != nil {
		set, known := propertySet(match[3] + match[4])
		if !known {
			p.fail(`\%s is no property that a byte can have`, match[0])
		}
		return set.invertedIf((match[1] == "P") != (match[2] == "^")), true
	}
	for name, set := range escapedSets {
		if inverse := p.take(string(name - 'a' + 'A')); inverse || p.take(string(name)) {
			return set.invertedIf(inverse), true
		}
	}
	return byteSet{}, false
}

// escapedByte reads an escape that stands for one byte, after the backslash. A
// letter that has no meaning stands for itself.
func (p *parser) escapedByte() byte {
	if p.rest == "" {
		p.fail(`a \ ends the pattern`)
		return 0
	}
	if match := p.takeMatch(octalSyntax); match != nil {
		return p.numberedByte(match, 8)
	}
	if match := p.takeMatch(hexSyntax); match != nil {
		if match[0] == "x" && p.take("{") {
			p.fail(`\x{ needs hexadecimal digits, and then }`)
		}
		return p.numberedByte(match, 16)
	}
	if match := p.takeMatch(controlSyntax); match != nil {
		return strings.ToUpper(match[1])[0] ^ 0x40
	}
	b := p.next()
	switch b {
	case 'c', 'o', 'p', 'P':
		p.fail(`\%c is incomplete`, b)
	case 'l', 'L', 'u', 'U':
		p.fail(`PCRE has no \%c`, b)
	case 'N':
		p.fail(`\N cannot stand in a class`)
	}
	if meant, special := escapedBytes[b]; special {
		return meant
	}
	return b
}

func (p *parser) numberedByte(match []string, base int) byte {
	value, err := strconv.ParseUint("0"+match[1]+match[2], base, 8)
	if err != nil {
		p.fail(`\%s is above 255, and a pattern matches bytes`, match[0])
	}
	return byte(value)
}
