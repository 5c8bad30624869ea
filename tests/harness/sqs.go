package harness

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// SQS is a small client of SQS's JSON protocol. Its signer shares no code with the broker's check.
type SQS struct {
	T                  *testing.T
	URL, KeyID, Secret string
	Region             string
	HTTP               *http.Client
}

// SQSError is a refusal. Type is the body's __type without its prefix, and Code is from the header x-amzn-query-error.
type SQSError struct {
	Status              int
	Type, Code, Message string
}

func (e *SQSError) Error() string {
	return fmt.Sprintf("%s (%s, HTTP %d): %s", e.Type, e.Code, e.Status, e.Message)
}

func NewSQS(t *testing.T, httpURL, keyID, secret string) *SQS {
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	t.Cleanup(transport.CloseIdleConnections)
	return &SQS{T: t, URL: httpURL, KeyID: keyID, Secret: secret, Region: "us-east-1", HTTP: &http.Client{Transport: transport, Timeout: Patience}}
}

// SQS returns a client with guest's key.
func (b *Broker) SQS(t *testing.T) *SQS {
	return NewSQS(t, "http://"+b.Process.Addresses["http"], "guest", "guest")
}

// AccessKey makes a key for a user in the default vhost, or in the one that the flags name.
func (c Console) AccessKey(user string, flags ...string) (id, secret string) {
	c.T.Helper()
	var key map[string]string
	Must(c.T, json.Unmarshal([]byte(c.Run("users keys add --json", append(flags, user)...)), &key))
	return key["access_key_id"], key["secret_access_key"]
}

// Call sends a request, which is JSON already if it is a string or bytes, and decodes the answer unless reply is nil.
// A refusal is an *SQSError. Any goroutine may call it.
func (s *SQS) Call(action string, request, reply any) error {
	body, err := encodeSQS(request)
	if err != nil {
		return err
	}
	r, err := http.NewRequest(http.MethodPost, s.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	r.Header.Set("Content-Type", "application/x-amz-json-1.0")
	r.Header.Set("X-Amz-Target", "AmazonSQS."+action)
	s.Sign(r, body)
	response, err := s.HTTP.Do(r)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode != http.StatusOK:
		return sqsRefusal(response, answer)
	case reply == nil:
		return nil
	default:
		return json.Unmarshal(answer, reply)
	}
}

// Must is Call for a request that has to succeed.
func (s *SQS) Must(action string, request any) (reply map[string]any) {
	s.T.Helper()
	if err := s.Call(action, request, &reply); err != nil {
		s.T.Fatalf("%s: %v", action, err)
	}
	return reply
}

func encodeSQS(request any) ([]byte, error) {
	switch request := request.(type) {
	case nil:
		return []byte("{}"), nil
	case string:
		return []byte(request), nil
	case []byte:
		return request, nil
	default:
		return json.Marshal(request)
	}
}

func sqsRefusal(response *http.Response, answer []byte) *SQSError {
	var said struct {
		Type    string `json:"__type"`
		Message string
	}
	if json.Unmarshal(answer, &said) != nil {
		said.Message = string(answer)
	}
	code, _, _ := strings.Cut(response.Header.Get("X-Amzn-Query-Error"), ";")
	return &SQSError{response.StatusCode, said.Type[strings.LastIndex(said.Type, "#")+1:], code, said.Message}
}

// Sign signs a request that has X-Amz-Target, no query, and a path that needs no escapes.
func (s *SQS) Sign(r *http.Request, body []byte) {
	const signed = "host;x-amz-date;x-amz-target"
	now := time.Now().UTC().Format("20060102T150405Z")
	canonical := fmt.Sprintf("%s\n%s\n\nhost:%s\nx-amz-date:%s\nx-amz-target:%s\n\n%s\n%x",
		r.Method, cmp.Or(r.URL.Path, "/"), r.Host, now, r.Header.Get("X-Amz-Target"), signed, sha256.Sum256(body))
	scope := now[:8] + "/" + s.Region + "/sqs/aws4_request"
	text := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", now, scope, sha256.Sum256([]byte(canonical)))
	// Each step's result is the key of the next, and the last one's is the signature.
	result := []byte("AWS4" + s.Secret)
	for _, step := range append(strings.Split(scope, "/"), text) {
		mac := hmac.New(sha256.New, result)
		mac.Write([]byte(step))
		result = mac.Sum(nil)
	}
	r.Header.Set("X-Amz-Date", now)
	r.Header.Set("Authorization", fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%x", s.KeyID, scope, signed, result))
}
