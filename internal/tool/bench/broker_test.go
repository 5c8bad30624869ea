package bench

import (
	"errors"
	"testing"
)

func TestParseURL(t *testing.T) {
	for raw, want := range map[string]Broker{
		"amqp://localhost":               {address: "localhost:5672", user: "guest", password: "guest", vhost: "/"},
		"amqps://ann:a%2Fb@[::1]/":       {address: "[::1]:5671", tls: true, user: "ann", password: "a/b", vhost: "/"},
		"amqp://ann:@localhost:1/%2Fdev": {address: "localhost:1", user: "ann", vhost: "/dev"},
		"mqtt://localhost":               {address: "localhost:1883", mqtt: true, user: "guest", password: "guest", vhost: "/"},
		"mqtts://ann:b@localhost/":       {address: "localhost:8883", mqtt: true, tls: true, user: "ann", password: "b", vhost: "/"},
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
		"mqtt://ann:secret@localhost/dev",
		"amqp://ann:sec/ret@localhost",
		"amqp://ann:123/456@localhost",
		"amqp://ann:s@ec#ret@localhost",
	} {
		if _, err := ParseURL(raw); !errors.Is(err, errBadURL) {
			t.Errorf("%s: got %v", raw, err)
		}
	}
}
