// Package pattern matches the regular expressions of permissions, policies and
// searches. A pattern means what it does in RabbitMQ, or is refused.
//
// RabbitMQ uses Erlang's re, which is PCRE 8.45 with the character tables of
// Latin-1, and matches bytes. No Go engine reads that dialect: each takes some of
// its syntax to mean something else, and a pattern that denies would then allow.
// So no engine sees the source. It is parsed here, and written out again in a
// small subset on which the engines agree, with every set of bytes spelled out.
package pattern

import (
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

const (
	maxLength = 4096
	// timeLimit stops a backtracking match, which could otherwise take years.
	timeLimit = 100 * time.Millisecond
	// tries share the timeLimit. It is measured on the wall clock, so with one try
	// a pause of the whole process could make a quick match give up.
	tries = 2
	// trialLimit is for all the names of a Try, which may each stay below timeLimit.
	trialLimit = time.Second
	// maxLinearSize bounds what the linear engine, which has no time limit, may do for each byte of a name.
	maxLinearSize = 2 * maxLength
)

// By default regexp2 reads the clock too seldom for a try's share of timeLimit.
func init() { regexp2.SetTimeoutCheckPeriod(timeLimit / 10) }

// Pattern is a compiled expression. It matches anywhere in a name, unless it is anchored.
type Pattern struct {
	source string
	// At most one is set. With neither, every name matches.
	linear       *regexp.Regexp
	backtracking *regexp2.Regexp
	// onText is set by CompileLegacy, whose engines read a name as UTF-8.
	onText bool
}

// Nothing matches no name.
var Nothing = &Pattern{linear: regexp.MustCompile(noByte)}

// Compile prefers the engine whose time is linear, and needs no limit.
func Compile(source string) (*Pattern, error) {
	p := &Pattern{source: source}
	if source == ".*" {
		return p, nil
	}
	if len(source) > maxLength {
		return nil, fault.Precondition.Errorf("a regular expression may have %d bytes, and this has %d", maxLength, len(source))
	}
	translated, err := translate(source)
	if err != nil {
		return nil, fault.Precondition.Errorf("invalid regular expression: %v", err)
	}
	if translated.size <= maxLinearSize {
		// It refuses whatever needs backtracking. For (?m), see innerNewline.
		p.linear, err = regexp.Compile("(?m)" + translated.text)
		if err == nil {
			return p, nil
		}
	}
	return p.withBacktracking(translated.text, regexp2.None)
}

// CompileLegacy reads a pattern in Go's dialect, as the first release did. It is
// for one that was stored then, and that Compile refuses.
func CompileLegacy(source string) (_ *Pattern, err error) {
	p := &Pattern{source: source, onText: true}
	p.linear, err = regexp.Compile(source)
	if err == nil {
		return p, nil
	}
	return p.withBacktracking(source, regexp2.RE2)
}

func (p *Pattern) withBacktracking(text string, options regexp2.RegexOptions) (_ *Pattern, err error) {
	p.backtracking, err = regexp2.Compile(text, options)
	if err != nil {
		return nil, fault.Precondition.Errorf("invalid regular expression: %v", err)
	}
	p.backtracking.MatchTimeout = timeLimit / tries
	return p, nil
}

// Match reports false, with an error, if it runs out of time.
func (p *Pattern) Match(name string) (bool, error) {
	if p.linear == nil && p.backtracking == nil {
		return true, nil
	}
	subject := p.subject(name)
	if p.linear != nil {
		return p.linear.MatchString(subject), nil
	}
	for range tries {
		if matched, err := p.backtracking.MatchString(subject); err == nil {
			return matched, nil
		}
	}
	return false, fault.Precondition.Errorf("the regular expression '%s' takes more than %v on '%s'", p.source, timeLimit, name)
}

// innerNewline stands, for the linear engine, for a newline that is not a name's
// last byte. PCRE's $ matches at the end and before a final newline, which Go
// cannot say. Its multi-line $ does just that once it sees no other newline.
// Every set that has the newline has this character too.
const innerNewline = 0x10a

// subject returns a name with each byte as a character of its own, since both engines read characters.
func (p *Pattern) subject(name string) string {
	if p.onText || !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf || r == '\n' }) {
		return name
	}
	characters := make([]rune, len(name))
	for i := range characters {
		characters[i] = rune(name[i])
		if p.linear != nil && name[i] == '\n' && i < len(name)-1 {
			characters[i] = innerNewline
		}
	}
	return string(characters)
}

// Backtracks reports whether a match may take up to the time limit, and not just time linear in the name.
func (p *Pattern) Backtracks() bool { return p.backtracking != nil }

// Try refuses a pattern that is too slow on some names, alone or together.
func (p *Pattern) Try(names []string) error {
	if p.backtracking == nil {
		return nil
	}
	start := time.Now()
	for _, name := range names {
		if _, err := p.Match(name); err != nil {
			return err
		}
		if time.Since(start) > trialLimit {
			return fault.Precondition.Errorf("the regular expression '%s' takes more than %v on %d names", p.source, trialLimit, len(names))
		}
	}
	return nil
}

// Matches is Match for a caller to whom running out of time is no match.
func (p *Pattern) Matches(name string) bool {
	matched, _ := p.Match(name)
	return matched
}
