package harness

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

var Impatient = http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Request calls the HTTP listener, with no login if the user is empty.
func (b *Broker) Request(t *testing.T, method, path, user, password string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+b.Process.Addresses["http"]+path, nil)
	Must(t, err)
	request.Close = true
	if user != "" {
		request.SetBasicAuth(user, password)
	}
	response, err := http.DefaultClient.Do(request)
	Must(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	Must(t, err)
	return response.StatusCode, string(text)
}

func (b *Broker) WantAlarms(t *testing.T, status int) {
	t.Helper()
	Eventually(t, func() error {
		if got, body := b.Request(t, http.MethodGet, "/api/health/checks/alarms", "guest", "guest"); got != status {
			return fmt.Errorf("the check of alarms answers %d %s", got, body)
		}
		return nil
	})
}

func (b *Broker) Scrape(t *testing.T) string {
	t.Helper()
	status, body := b.Request(t, http.MethodGet, "/metrics", "guest", "guest")
	Equal(t, "status", status, http.StatusOK)
	return body
}

func (b *Broker) WantSeries(t *testing.T, lines ...string) {
	t.Helper()
	Eventually(t, func() error {
		page := b.Scrape(t)
		for _, line := range lines {
			if !strings.Contains(page, "\n"+line+"\n") {
				return fmt.Errorf("no %s in:\n%s", line, page)
			}
		}
		return nil
	})
}

func (b *Broker) HasOnDisk(t *testing.T, text string) (found bool) {
	paths, err := filepath.Glob(filepath.Join(b.DataDir, "*"))
	Must(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		Must(t, err)
		found = found || strings.Contains(string(content), text)
	}
	return found
}

var SyncCount = regexp.MustCompile(`cairnmq_sync_duration_seconds_count (\d+)`)

func GroupSeries(metric, stream, group string, value int) string {
	return fmt.Sprintf(`cairnmq_stream_group_%s{group=%q,queue=%q,vhost="/"} %d`, metric, group, stream, value)
}
