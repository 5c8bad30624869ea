package access

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestAWildcardMatchesAsARegularExpressionWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(alphabet string) (text string) {
		for range random.IntN(7) {
			text += string(alphabet[random.IntN(len(alphabet))])
		}
		return text
	}
	for range 5000 {
		pattern, text := draw("ab*"), draw("ab")
		w, _ := parseWildcard(pattern)
		if want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(text); w.matches(text) != want {
			t.Fatalf("%q on %q: want %t", pattern, text, want)
		}
	}
}

func TestScopesGiveOnlyWhatTheyName(t *testing.T) {
	for scope, allowed := range map[string]bool{
		"read:*/*": true, "read:a%2Fb/x-*": true, "read:{vhost}/x-{vhost}": true, "read:*/*/key": true,
		"write:*/*": false, "read:a/*": false, "read:*": false, "read:*/*/*/*": false, "read:*/x-%2A": false, "read:*/%zz*": false, "Read:*/*": false,
		"read:*/" + EscapeInScope("*"): false,
	} {
		p := TokenPrincipal(User{Token: &Token{Scopes: []string{scope}}}, "a/b")
		if p.Allows(Read, "x-a/b") != allowed {
			t.Errorf("%s: want %t", scope, allowed)
		}
	}
}
