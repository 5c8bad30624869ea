package sigv4

import (
	"cmp"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	algorithm  = "AWS4-HMAC-SHA256"
	service    = "sqs"
	terminator = "aws4_request"

	timeLayout, dayLayout = "20060102T150405Z", "20060102"
	maxSkew               = 15 * time.Minute
	// maxLife is the most that a signature in a query may ask for.
	maxLife   = 7 * 24 * time.Hour
	maxRegion = 64

	signatureParameter = "X-Amz-Signature"
	targetHeader       = "X-Amz-Target"
)

// signature is what a request says of its own signature.
type signature struct {
	keyID, region string
	// scope is what the signing key is derived for: a day, the region, the service and the terminator, with slashes between.
	scope string
	// headers are the names of the signed ones, in order, with semicolons between.
	headers  string
	signedAt time.Time
	// life is how long after signedAt it may be used.
	life time.Duration
	// query is the signed part of the request's.
	query url.Values
	// bodyHash is in hex, and empty if the request does not state it.
	bodyHash string
	given    digest
}

// fields are the parts of a signature as text, from the headers or from the query.
type fields struct{ credential, headers, signature, date, expires string }

// parse reads a request's signature. Even with an error, the key's id and the region are set if they could be read.
func parse(r *http.Request) (s signature, err error) {
	s.bodyHash = r.Header.Get("X-Amz-Content-Sha256")
	if r.URL.RawQuery != "" {
		s.query, err = url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			return s, refuse(ErrIncomplete, "the query is malformed, so its signature cannot be checked")
		}
	}
	var f fields
	switch authorization, inQuery := r.Header.Get("Authorization"), s.query.Has(signatureParameter); {
	case authorization != "" && inQuery:
		err = refuse(ErrIncomplete, "the request has both an Authorization header and %s in its query: give one", signatureParameter)
	case authorization != "":
		f, err = headerFields(authorization, r.Header)
	case inQuery:
		f, err = queryFields(s.query)
		s.query.Del(signatureParameter)
	default:
		err = refuse(ErrMissing, "the request is not signed: give the client an access key from \"cairnmq users keys add USER\", "+
			"or for development start the broker with --sqs-anonymous-user NAME")
	}
	if err != nil {
		return s, err
	}
	err = cmp.Or(s.readCredential(f.credential), s.readTime(f.date, f.expires), s.readHeaders(f.headers, r.Header), s.readGiven(f.signature))
	return s, err
}

func headerFields(authorization string, header http.Header) (f fields, _ error) {
	parts, found := strings.CutPrefix(authorization, algorithm+" ")
	if !found {
		return f, refuse(ErrIncomplete, "the Authorization header must start with %s: SQS takes an access key, and no password", algorithm)
	}
	for part := range strings.SplitSeq(parts, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(part), "="); name {
		case "Credential":
			f.credential = value
		case "SignedHeaders":
			f.headers = value
		case "Signature":
			f.signature = value
		}
	}
	f.date = header.Get("X-Amz-Date")
	if f.date == "" {
		f.date = header.Get("Date")
		for _, layout := range []string{http.TimeFormat, time.RFC1123Z} {
			if date, err := time.Parse(layout, f.date); err == nil {
				f.date = date.UTC().Format(timeLayout)
			}
		}
	}
	return f, nil
}

func queryFields(query url.Values) (fields, error) {
	if query.Get("X-Amz-Algorithm") != algorithm {
		return fields{}, refuse(ErrIncomplete, "X-Amz-Algorithm must be %s", algorithm)
	}
	return fields{
		credential: query.Get("X-Amz-Credential"), headers: query.Get("X-Amz-SignedHeaders"), signature: query.Get(signatureParameter),
		date: query.Get("X-Amz-Date"), expires: query.Get("X-Amz-Expires"),
	}, nil
}

func (s *signature) readCredential(credential string) error {
	s.keyID, s.scope, _ = strings.Cut(credential, "/")
	_, rest, _ := strings.Cut(s.scope, "/")
	region, rest, _ := strings.Cut(rest, "/")
	signedFor, last, _ := strings.Cut(rest, "/")
	if s.keyID == "" || last != terminator {
		return refuse(ErrIncomplete, "the signature's Credential must be KEY/DAY/REGION/%s/%s", service, terminator)
	}
	if region == "" || len(region) > maxRegion || strings.ContainsFunc(region, func(r rune) bool { return r <= ' ' || r > '~' || r == ':' }) {
		return refuse(ErrIncomplete, "the signature's region must be 1 to %d visible ASCII characters with no colon, such as %s", maxRegion, defaultRegion)
	}
	s.region = region
	if signedFor != service {
		return refuse(ErrMismatch, "the request is signed for the service %.20q, and must be for %q", signedFor, service)
	}
	return nil
}

// readTime needs the scope.
func (s *signature) readTime(date, expires string) (err error) {
	s.signedAt, err = time.Parse(timeLayout, date)
	if err != nil || len(date) != len(timeLayout) {
		return refuse(ErrIncomplete, "the request needs X-Amz-Date, with a time such as 20300131T120000Z")
	}
	if day, _, _ := strings.Cut(s.scope, "/"); day != date[:len(dayLayout)] {
		return refuse(ErrMismatch, "the day in the signature's Credential is not that of the request's date, %s", date)
	}
	s.life = maxSkew
	if expires != "" {
		seconds, err := strconv.ParseUint(expires, 10, 32)
		s.life = time.Duration(seconds) * time.Second
		if err != nil || s.life == 0 || s.life > maxLife {
			return refuse(ErrIncomplete, "X-Amz-Expires must be from 1 to %d seconds", maxLife/time.Second)
		}
	}
	return nil
}

// readHeaders needs the query.
func (s *signature) readHeaders(names string, header http.Header) error {
	s.headers = names
	// The target names the action. If it could be left out, whoever saw one request could turn it into another.
	target := header.Values(targetHeader)
	hasHost, hasTarget, previous := false, slices.Equal(target, s.query[targetHeader]), ""
	for name := range strings.SplitSeq(names, ";") {
		// A name that could be repeated would let a small request have a large header hashed thousands of times.
		if name <= previous || name != strings.ToLower(name) {
			return refuse(ErrIncomplete, "the signature's SignedHeaders must be names in lower case and in order, each once, with semicolons between")
		}
		hasHost, hasTarget, previous = hasHost || name == "host", hasTarget || name == "x-amz-target", name
	}
	switch {
	case !hasHost:
		return refuse(ErrIncomplete, "the signature's SignedHeaders must include host")
	case !hasTarget && len(target) > 0:
		return refuse(ErrIncomplete, "the signature's SignedHeaders must include x-amz-target")
	default:
		return nil
	}
}

func (s *signature) readGiven(text string) error {
	given, err := hex.DecodeString(text)
	if err != nil || len(given) != len(s.given) {
		return refuse(ErrIncomplete, "the Signature must be %d hexadecimal digits", hex.EncodedLen(len(s.given)))
	}
	s.given = digest(given)
	return nil
}

// checkTime starts its refusals with Amazon's words, which some clients look for before they correct their clocks.
func (s *signature) checkTime(now time.Time) error {
	var state string
	switch age := now.Sub(s.signedAt); {
	case age > s.life:
		state = "Signature expired"
	case age < -maxSkew:
		state = "Signature not yet current"
	default:
		return nil
	}
	return refuse(ErrExpired, "%s: it is dated %s, and the broker's time is %s: check both clocks, and sign the request again",
		state, s.signedAt.Format(timeLayout), now.UTC().Format(timeLayout))
}

// KeyID returns the access key that a request claims to be signed with, or "". It checks nothing.
func KeyID(r *http.Request) string {
	s, _ := parse(r) // whoever checks the signature says what is wrong with it
	return s.keyID
}
