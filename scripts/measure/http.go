//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// asGuest logs every request in.
type asGuest struct{ http.RoundTripper }

func (t asGuest) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.SetBasicAuth("guest", "guest")
	return t.RoundTripper.RoundTrip(r)
}

var (
	// Like curl, it does not ask for compression.
	apiTransport = &http.Transport{DisableCompression: true}
	apiClient    = &http.Client{Transport: asGuest{apiTransport}}
)

// object is JSON for the API.
type object = map[string]any

// statusError is an answer other than success.
type statusError struct {
	code int
	body string
}

func (e *statusError) Error() string { return fmt.Sprintf("HTTP %d %s", e.code, e.body) }

// open makes a request, with a body of JSON unless that is nil, and returns the answer unread.
func (b *broker) open(ctx context.Context, client *http.Client, method, path string, body any) (io.ReadCloser, error) {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+b.httpAddress+path, &encoded)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer func() { _ = response.Body.Close() }()
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // the code is the main thing
		return nil, &statusError{response.StatusCode, string(bytes.TrimSpace(reason))}
	}
	return response.Body, nil
}

// call returns the whole answer.
func (b *broker) call(ctx context.Context, method, path string, body any) ([]byte, error) {
	answer, err := b.open(ctx, apiClient, method, path, body)
	if err != nil {
		return nil, err
	}
	defer func() { _ = answer.Close() }()
	return io.ReadAll(answer)
}

func (b *broker) get(ctx context.Context, path string) ([]byte, error) {
	return b.call(ctx, http.MethodGet, path, nil)
}

func (b *broker) put(ctx context.Context, path string, body object) error {
	_, err := b.call(ctx, http.MethodPut, path, body)
	return err
}

func (b *broker) importDefinitions(ctx context.Context, definitions object) error {
	_, err := b.call(ctx, http.MethodPost, "/api/definitions", definitions)
	return err
}

// metricsPage is in Prometheus's text format.
type metricsPage string

func (b *broker) metrics(ctx context.Context) (metricsPage, error) {
	page, err := b.get(ctx, "/metrics")
	return metricsPage(page), err
}

// value returns that of a metric without labels.
func (p metricsPage) value(name string) (_ float64, found bool) {
	_, rest, _ := strings.Cut(string(p), "\n"+name+" ")
	line, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(line, 64)
	return value, err == nil
}
