package sigv4

// A signature is the HMAC of a short text, which ends in the hash of the canonical request. That is the request
// written in one way, so that client and broker get the same bytes whatever HTTP has done to it in between.

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/cairnmq/cairnmq/internal/access"
)

type digest = [sha256.Size]byte

// agreesWith reports whether the request states no other hash of its body.
func (s *signature) agreesWith(body digest) bool {
	return s.bodyHash == "" || s.bodyHash == hex.EncodeToString(body[:])
}

// compute returns the signature that the request should have.
func (s *signature) compute(r *http.Request, body digest, signingKey []byte) []byte {
	const usualSize = 512
	text := s.appendCanonical(make([]byte, 0, usualSize), r, body)
	canonical := sha256.Sum256(text)
	text = appendLines(text[:0], algorithm, s.signedAt.Format(timeLayout), s.scope)
	return mac(signingKey, hex.AppendEncode(text, canonical[:]))
}

func (s *signature) appendCanonical(text []byte, r *http.Request, body digest) []byte {
	text = appendLines(text, r.Method, canonicalPath(r.URL), canonicalQuery(s.query))
	for name := range strings.SplitSeq(s.headers, ";") {
		text = append(append(text, name...), ':')
		for i, value := range headerValues(r, name) {
			if i > 0 {
				text = append(text, ',')
			}
			text = appendWords(text, value)
		}
		text = append(text, '\n')
	}
	return hex.AppendEncode(appendLines(text, "", s.headers), body[:])
}

func appendLines(text []byte, lines ...string) []byte {
	for _, line := range lines {
		text = append(append(text, line...), '\n')
	}
	return text
}

// appendWords appends a value with one space between its words, and none around them.
func appendWords(text []byte, value string) []byte {
	separator := ""
	for word := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ' ' || r == '\t' }) {
		text = append(append(text, separator...), word...)
		separator = " "
	}
	return text
}

// headerValues also finds the headers that net/http takes out of the map.
func headerValues(r *http.Request, name string) []string {
	switch name {
	case "host":
		return []string{r.Host}
	case "transfer-encoding":
		return r.TransferEncoding
	default:
		return r.Header.Values(name)
	}
}

// canonicalPath escapes a path that is escaped already, as every service but S3 has it.
func canonicalPath(address *url.URL) string {
	sent := address.EscapedPath()
	cleaned := path.Clean("/" + sent)
	if cleaned != "/" && strings.HasSuffix(sent, "/") {
		cleaned += "/"
	}
	return strings.ReplaceAll(escape(cleaned), "%2F", "/")
}

// canonicalQuery sorts by name and then by value, both as they are once escaped.
func canonicalQuery(query url.Values) string {
	var pairs [][2]string
	for name, values := range query {
		for _, value := range values {
			pairs = append(pairs, [2]string{escape(name), escape(value)})
		}
	}
	slices.SortFunc(pairs, func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	joined := make([]string, len(pairs))
	for i, pair := range pairs {
		joined[i] = pair[0] + "=" + pair[1]
	}
	return strings.Join(joined, "&")
}

// escape leaves only letters, digits and -._~ as they are.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func mac(key, text []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(text)
	return h.Sum(nil)
}

// maxSigningKeys bounds the cache at about a megabyte.
const maxSigningKeys = 4096

// signingKeys remembers the keys that have been derived from secrets. Deriving one takes four HMACs, and it lasts for a day.
// Only those that have signed a request rightly are kept, so a stranger cannot push any out.
type signingKeys struct {
	mu   sync.RWMutex
	kept map[keyScope][]byte
}

// keyScope needs no secret, since an id never gets another one.
type keyScope struct{ id, scope string }

func (s *signingKeys) find(key access.Key, scope string) (signingKey []byte, cached bool) {
	s.mu.RLock()
	signingKey, cached = s.kept[keyScope{key.ID, scope}]
	s.mu.RUnlock()
	if cached {
		return signingKey, true
	}
	signingKey = []byte("AWS4" + key.Secret)
	for part := range strings.SplitSeq(scope, "/") {
		signingKey = mac(signingKey, []byte(part))
	}
	return signingKey, false
}

func (s *signingKeys) keep(key access.Key, scope string, signingKey []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kept == nil || len(s.kept) >= maxSigningKeys {
		s.kept = map[keyScope][]byte{}
	}
	s.kept[keyScope{key.ID, strings.Clone(scope)}] = signingKey // or it would keep a whole header in memory
}
