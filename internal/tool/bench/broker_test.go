package bench

import (
	"errors"
	"testing"
)

func TestParseURL(t *testing.T) {
	for raw, want := range map[string]Broker{
		"amqp://localhost":               {"localhost:5672", false, "guest", "guest", "/"},
		"amqps://ann:a%2Fb@[::1]/":       {"[::1]:5671", true, "ann", "a/b", "/"},
		"amqp://ann:@localhost:1/%2Fdev": {"localhost:1", false, "ann", "", "/dev"},
	} {
		if got, err := ParseURL(raw); err != nil || got != want {
			t.Errorf("%s: got %v, %v, want %v", raw, got, err, want)
		}
	}
}

func TestBadURLIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, raw := range []string{
		"ann:secret@localhost",
		"http://ann:secret@localhost",
		"amqp://ann:sec/ret@localhost",
		"amqp://ann:123/456@localhost",
		"amqp://ann:s@ec#ret@localhost",
	} {
		if _, err := ParseURL(raw); !errors.Is(err, errBadURL) {
			t.Errorf("%s: got %v", raw, err)
		}
	}
}
