package message

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func withFullKey(key string, full Value) Message {
	return New("x", key, Properties{}.WithHeaders(NewTable(Field{FullKeyHeader, full})), "")
}

func TestAnAbbreviatedKeyIsTextAndLeadsToTheFullOne(t *testing.T) {
	for shift := range utf8.UTFMax + 1 {
		full := strings.Repeat("a", shift) + strings.Repeat("🪨", 64)
		key := AbbreviateKey(full)
		if got := withFullKey(key, Bytes(full)).FullKey(); len(key) > maxKey || !utf8.ValidString(key) || got != full {
			t.Errorf("%q is abbreviated as %q, which leads to %q", full, key, got)
		}
	}
}

func TestTheHeaderCountsOnlyBesideItsAbbreviation(t *testing.T) {
	full := strings.Repeat("a", 300)
	for name, m := range map[string]Message{
		"a short key":     withFullKey("a"+ellipsis, Bytes(full)),
		"no ellipsis":     withFullKey(full[:maxKey], Bytes(full)),
		"another start":   withFullKey(AbbreviateKey("b"+full), Bytes(full)),
		"a user property": withFullKey(AbbreviateKey(full), String(full)),
		"a key that fits": withFullKey(AbbreviateKey(full), Bytes(full[:maxKey])),
	} {
		if m.FullKey() != m.Key() {
			t.Errorf("with %s, the full key is %q", name, m.FullKey())
		}
	}
}
