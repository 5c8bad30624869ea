package harness

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Caller makes requests of a broker's HTTP listener.
type Caller struct {
	T      *testing.T
	Broker *Broker
	// Authorization is that header's value.
	Authorization string
}

func (b *Broker) As(t *testing.T, user, password string) Caller {
	return Caller{t, b, "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))}
}

func (b *Broker) AsGuest(t *testing.T) Caller { return b.As(t, "guest", "guest") }

// Try takes a method and a path, with a space between.
func (c Caller) Try(line, body string) (status int, answer string) {
	c.T.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(c.T.Context(), method, "http://"+c.Broker.Process.Addresses["http"]+path, strings.NewReader(body))
	Must(c.T, err)
	request.Close = true
	request.Header.Set("Authorization", c.Authorization)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	Must(c.T, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	Must(c.T, err)
	return response.StatusCode, string(text)
}

func (c Caller) Want(status int, line string, body ...string) (answer string) {
	c.T.Helper()
	got, answer := c.Try(line, strings.Join(body, ""))
	if got != status {
		c.T.Fatalf("%s answers %d, want %d: %s", line, got, status, answer)
	}
	return answer
}

// Await returns once a GET's answer has all of some texts.
func (c Caller) Await(path string, texts ...string) (answer string) {
	c.T.Helper()
	Eventually(c.T, func() error {
		_, answer = c.Try("GET "+path, "")
		for _, text := range texts {
			if !strings.Contains(answer, text) {
				return fmt.Errorf("%s has no %s: %s", path, text, answer)
			}
		}
		return nil
	})
	return answer
}

// AddUser gives a user the password "secret", and all rights in the vhost /.
func (c Caller) AddUser(name, tags string) Caller {
	c.T.Helper()
	c.Want(http.StatusCreated, "PUT /api/users/"+name, `{"password": "secret", "tags": "`+tags+`"}`)
	c.Want(http.StatusCreated, "PUT /api/permissions/%2F/"+name, `{"configure": ".*", "write": ".*", "read": ".*"}`)
	return c.Broker.As(c.T, name, "secret")
}
