package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	servicePath = "/cairnmq.v1.QueueService/"
	// callTimeout is how long an answer may take, beyond the wait that was asked for.
	callTimeout  = 30 * time.Second
	maxErrorSize = 4 << 10
)

// queueService calls the broker's QueueService and its management API. It speaks
// Connect's JSON, which spares importers the protobuf runtime.
type queueService struct {
	owner  *Client
	client *http.Client
}

// outageError is a failure that passes, as when the broker restarts or is short of memory.
type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

func newQueueService(c *Client) *queueService {
	// The connection's configuration includes what the URL's query says of TLS.
	conn := c.consuming.latest.Load()
	config := conn.tls.Clone()
	if config != nil && config.ServerName == c.nodes[conn.node].host {
		config.ServerName = "" // WithHTTPURL, or another node, may have another host
	}
	return &queueService{owner: c, client: &http.Client{
		Transport:     &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: maxInFlight, IdleConnTimeout: 30 * time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// baseURL goes by the latest handshake, since a restart may move the listener.
func (s *queueService) baseURL() (string, error) {
	conn := s.owner.consuming.latest.Load()
	if !conn.isCairnMQ() {
		return "", ErrNeedsCairnMQ
	}
	if s.owner.httpURL != "" {
		return strings.TrimSuffix(s.owner.httpURL, "/"), nil
	}
	schemes := []string{"http", "https"}
	if s.owner.uri.Scheme == "amqps" {
		schemes = []string{"https"}
	}
	for _, scheme := range schemes {
		if port, ok := conn.Properties["cairnmq_"+scheme+"_port"].(int64); ok {
			host := strings.Replace(s.owner.nodes[conn.node].host, "%", "%25", 1) // an IPv6 zone
			return scheme + "://" + net.JoinHostPort(host, strconv.FormatInt(port, 10)), nil
		}
	}
	return "", fmt.Errorf("the broker has no %s listener: start it with --%[1]s, or dial WithHTTPURL", schemes[0])
}

func (s *queueService) call(ctx context.Context, method string, wait time.Duration, request map[string]any, reply any) error {
	request["vhost"] = s.owner.uri.Vhost
	return s.try(ctx, http.MethodPost, servicePath+method, wait, request, reply)
}

// try makes one attempt. The broker may take up to wait before it answers. The request and the reply may be nil.
func (s *queueService) try(ctx context.Context, verb, path string, wait time.Duration, request map[string]any, reply any) error {
	open, stop := s.owner.whileOpen(ctx)
	defer stop()
	limited, cancel := context.WithTimeout(open, wait+callTimeout)
	defer cancel()
	err := s.send(limited, verb, path, request, reply)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case open.Err() != nil:
		return ErrClosed
	case limited.Err() != nil:
		return outageError{fmt.Errorf("no answer within %v", wait+callTimeout)}
	}
	_, network := errors.AsType[*net.OpError](err)
	if network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return outageError{err}
	}
	return err
}

func (s *queueService) send(ctx context.Context, verb, path string, request map[string]any, reply any) error {
	base, err := s.baseURL()
	if err != nil {
		return err
	}
	var body []byte
	if request != nil {
		body, err = json.Marshal(request)
		if err != nil {
			return err
		}
	}
	call, err := http.NewRequestWithContext(ctx, verb, base+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	call.Header.Set("Content-Type", "application/json")
	call.Header.Set("Accept-Encoding", "identity")
	call.SetBasicAuth(s.owner.uri.Username, s.owner.uri.Password)
	response, err := s.client.Do(call)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusMultipleChoices {
		return refusal(response)
	}
	// Reading to the end lets the connection be used again.
	body, err = io.ReadAll(response.Body)
	if err != nil || reply == nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(reply); err != nil {
		return fmt.Errorf("%s gave an answer that is not CairnMQ's: %s", base, err.Error())
	}
	return nil
}

func refusal(response *http.Response) error {
	var failure struct{ Code, Message, Error, Reason string }
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorSize)).Decode(&failure)
	if failure.Reason != "" { // the management API's form
		failure.Code, failure.Message = failure.Error, failure.Reason
	}
	err := fmt.Errorf("%s: %s", failure.Code, failure.Message)
	if failure.Code == "" { // from a proxy, or another server
		err = fmt.Errorf("%s answered %s", response.Request.URL, response.Status)
	}
	switch status := response.StatusCode; {
	case failure.Code == "not_found" || failure.Code == "Object Not Found":
		return fmt.Errorf("%w: %s", ErrNotFound, failure.Message)
	case status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout:
		return outageError{err}
	case status == http.StatusTooManyRequests && response.Header.Get("Retry-After") != "":
		return outageError{err} // the broker is short of memory; without the header the request is too large
	default:
		return err
	}
}

// jsonDuration is a google.protobuf.Duration: seconds, such as "1.5s".
type jsonDuration time.Duration

func (d jsonDuration) MarshalText() ([]byte, error) {
	return append(strconv.AppendFloat(nil, time.Duration(d).Seconds(), 'f', 9, 64), 's'), nil
}

func (d *jsonDuration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = jsonDuration(parsed)
	return err
}
