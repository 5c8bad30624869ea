package pattern

import (
	"fmt"
	"strings"
	"unicode"
)

// noByte is a class that nothing in a subject is in.
const noByte = `[\x{100}]`

// byteSet is what one position of a name may hold.
type byteSet [256]bool

// spans returns the set of the ranges that are given as pairs of a first and a last byte.
func spans(pairs string) (s byteSet) {
	for i := 0; i < len(pairs); i += 2 {
		s.addRange(pairs[i], pairs[i+1])
	}
	return s
}

func setWhere(has func(r rune) bool) (s byteSet) {
	for b := range s {
		s[b] = has(rune(b))
	}
	return s
}

func (s *byteSet) addRange(first, last byte) {
	for b := int(first); b <= int(last); b++ {
		s[b] = true
	}
}

func (s byteSet) union(other byteSet) byteSet {
	return setWhere(func(r rune) bool { return s[r] || other[r] })
}

func (s byteSet) invertedIf(invert bool) byteSet {
	return setWhere(func(r rune) bool { return s[r] != invert })
}

// inBothCases adds the other case of each letter of Latin-1 that has one.
func (s byteSet) inBothCases() byteSet {
	const distance = 'a' - 'A'
	for b := range upper {
		if upper[b] && (s[b] || s[b+distance]) {
			s[b], s[b+distance] = true, true
		}
	}
	return s
}

// String returns the set as a class that both engines read alike.
func (s byteSet) String() string {
	var ranges strings.Builder
	for first := 0; first < len(s); first++ {
		if !s[first] {
			continue
		}
		last := first
		for last+1 < len(s) && s[last+1] {
			last++
		}
		fmt.Fprintf(&ranges, `\x%02x-\x%02x`, first, last)
		first = last
	}
	if s['\n'] {
		fmt.Fprintf(&ranges, `\x{%x}`, innerNewline)
	}
	if ranges.Len() == 0 {
		return noByte
	}
	return "[" + ranges.String() + "]"
}

// These are Erlang's tables. They take each byte for a character of Latin-1, so
// the first byte of é in UTF-8 is a letter, and the second is punctuation.
var (
	anyByte    = spans("\x00\xff")
	notNewline = spans("\n\n").invertedIf(true)
	digit      = spans("09")
	upper      = spans("AZ\xc0\xd6\xd8\xde")
	lower      = spans("az\xaa\xaa\xb5\xb5\xba\xba\xdf\xf6\xf8\xff")
	letter     = upper.union(lower)
	word       = letter.union(spans("09__"))
	space      = spans("\t\r  ")
	horizontal = spans("\t\t  \xa0\xa0")
	vertical   = spans("\n\r\x85\x85")
)

// escapedSets are by the letter after the backslash. Its capital is the inverse.
var escapedSets = map[byte]byteSet{'d': digit, 'w': word, 's': space, 'h': horizontal, 'v': vertical}

var posixSets = map[string]byteSet{
	"alpha": letter, "lower": lower, "upper": upper, "alnum": letter.union(digit), "word": word,
	"digit": digit, "xdigit": spans("09AFaf"), "space": space, "blank": spans("\t\t  "),
	"cntrl": spans("\x00\x1f\x7f\x9f"), "graph": spans("!~\xa0\xff"), "print": spans(" ~\xa0\xff"),
	"punct": spans("!/:@[`{~\xa0\xa9\xab\xb4\xb6\xb9\xbb\xbf\xd7\xd7\xf7\xf7"),
	"ascii": anyByte, // PCRE takes it for print and cntrl together
}

// propertySet returns the bytes that \p{name} matches. Of the scripts it knows the two
// that have any: a pattern that names another was written for characters, and could never match.
func propertySet(name string) (_ byteSet, known bool) {
	in := func(tables ...*unicode.RangeTable) byteSet {
		return setWhere(func(r rune) bool { return unicode.In(r, tables...) })
	}
	switch name {
	case "Any":
		return anyByte, true
	case "L&":
		return in(unicode.Lu, unicode.Ll, unicode.Lt), true
	case "Xan":
		return in(unicode.L, unicode.N), true
	case "Xwd":
		return in(unicode.L, unicode.N).union(spans("__")), true
	case "Xsp", "Xps":
		return horizontal.union(vertical), true
	case "Xuc":
		return spans("$$@@``\xa0\xff"), true
	case "Latin", "Common":
		return in(unicode.Scripts[name]), true
	}
	if category := unicode.Categories[name]; category != nil && name != "LC" {
		return in(category), true
	}
	return byteSet{}, false
}

func isAlphanumeric(b byte) bool { return b < 0x80 && (letter[b] || digit[b]) }
