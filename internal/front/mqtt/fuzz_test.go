package mqtt

import (
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/binding"
)

// FuzzParseFilter checks that an accepted filter matches the topic that has a word for each wildcard.
func FuzzParseFilter(f *testing.F) {
	f.Add("a/+/b.c/#")
	f.Add("$share/group/+")
	f.Fuzz(func(t *testing.T, text string) {
		s, refusal := parseFilter(text)
		if refusal != nil {
			return
		}
		if key := strings.NewReplacer("+", "w", "#", "w").Replace(s.Filter); !binding.FilterMatches(s.Filter, key) {
			t.Fatalf("%q does not match %q", s.Filter, key)
		}
	})
}
