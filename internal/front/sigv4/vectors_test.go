package sigv4

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
)

// All vectors were signed with this key, at this time.
var (
	vectorKey  = access.Key{ID: "CMQVECTOR", Secret: "made/up+secret"}
	vectorTime = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
)

// vectors returns requests as they are on the wire, by name. A name starts with the SDK whose signer has signed it.
func vectors(t testing.TB) (requests map[string]string) {
	text, err := os.ReadFile("testdata/vectors.json")
	must(t, err)
	must(t, json.Unmarshal(text, &requests))
	return requests
}

// judge is the check of a request by vectorKey, without a broker.
func judge(wire string, now time.Time) (*Claim, []byte, error) {
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(wire)))
	if err != nil {
		return nil, nil, err
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, nil, err
	}
	claim := &Claim{checker: &Checker{}, request: r, key: vectorKey}
	claim.signature, err = parse(r)
	if err == nil {
		err = claim.signature.checkTime(now)
	}
	if err == nil {
		err = claim.compare(sha256.Sum256(body))
	}
	return claim, body, err
}

func TestWhatAmazonsSDKsSignIsAccepted(t *testing.T) {
	for name, wire := range vectors(t) {
		if claim, _, err := judge(wire, vectorTime); err != nil || claim.signature.keyID != vectorKey.ID {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestASignatureInAQueryLastsAsItSays(t *testing.T) {
	wire := vectors(t)["botocore: in the query, for an hour"]
	for _, c := range []struct {
		old, replacement string
		after            time.Duration
		want             error
	}{
		{"", "", time.Hour, nil},
		{"", "", time.Hour + time.Second, ErrExpired},
		{"Expires=3600", "Expires=7200", time.Hour + time.Second, ErrMismatch},
		{"Expires=3600", "Expires=604801", 0, ErrIncomplete},
		{"Expires=3600", "Expires=0", 0, ErrIncomplete},
		{"=AWS4-HMAC", "=AWS4-ECDSA-P256", 0, ErrIncomplete},
	} {
		if _, _, err := judge(strings.Replace(wire, c.old, c.replacement, 1), vectorTime.Add(c.after)); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

// FuzzSignature holds that a request is refused in one of the known ways, unless it asks what a vector with its signature asks.
func FuzzSignature(f *testing.F) {
	type original struct {
		*Claim
		body []byte
	}
	originals := map[digest]original{}
	for _, wire := range vectors(f) {
		claim, body, err := judge(wire, vectorTime)
		must(f, err)
		originals[claim.signature.given] = original{claim, body}
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, wire string) {
		claim, body, err := judge(wire, vectorTime)
		if claim == nil {
			return // net/http has refused it
		}
		if err != nil {
			if _, known := errors.AsType[refusal](err); !known || len(err.Error()) > 2000 || strings.ContainsAny(err.Error(), "\r\n") {
				t.Fatalf("the refusal is %q", err)
			}
			return
		}
		o, found := originals[claim.signature.given]
		if !found || !bytes.Equal(body, o.body) || claim.request.Method != o.request.Method || claim.signature.region != o.signature.region {
			t.Fatal("a request that nobody has signed is accepted")
		}
		if target := claim.request.Header.Get(targetHeader); target != "" && target != o.request.Header.Get(targetHeader) {
			t.Fatalf("the target could be changed to %q", target)
		}
	})
}
