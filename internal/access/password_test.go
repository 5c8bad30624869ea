package access

import (
	"encoding/base64"
	"testing"
)

// The hashes were made with Python's hashlib, by RabbitMQ's recipe.
func TestRabbitMQsHashesVerify(t *testing.T) {
	for name, encoded := range map[string]string{
		SHA256: "kI3GCitOHbaf7+RNsPY9hWo6NJ/X7NThirAEPiRwaXkoPZjh",
		SHA512: "kI3GCjr38gryLdckfWEJWuk4hDOw5Z7v07LG3o1JYy9yERdOW2TP7TGGftNkHFx2Nq/kChSnDnbVi6LbtpAbJb4RRXg=",
		MD5:    "kI3GCqG4NwRNkfVdnyQZwG7XVg8=",
	} {
		hash, _ := base64.StdEncoding.DecodeString(encoded)
		if p := (Password{name, string(hash)}); !p.matches("tëst12") || p.matches("test12") || p.matches("") {
			t.Errorf("%s does not tell right from wrong", name)
		}
	}
}

func TestANewPasswordGetsASaltedSlowHash(t *testing.T) {
	p := NewPassword("secret")
	if p.Algorithm != Argon2id || p == NewPassword("secret") || !p.matches("secret") || p.matches("Secret") {
		t.Fatalf("%q", p)
	}
}

func TestAHashThatCouldNeverMatchIsRefused(t *testing.T) {
	for _, p := range []Password{{}, {"rot13", "x"}, {SHA256, "short"}, {SHA512, ann.Password.Hash}} {
		if p.Check() == nil || p.matches("") {
			t.Errorf("%q passes", p)
		}
	}
}

func TestHigherTagsIncludeLowerOnes(t *testing.T) {
	for held, want := range map[string]string{
		Administrator: "yyyy-", Monitoring: "-y-y-", Policymaker: "--yy-", Management: "---y-", Impersonator: "----y", "other": "-----",
	} {
		for i, tag := range []string{Administrator, Monitoring, Policymaker, Management, Impersonator} {
			if got := (User{Tags: []string{held}}).Is(tag); got != (want[i] == 'y') {
				t.Errorf("%s is %s: %t", held, tag, got)
			}
		}
	}
}
