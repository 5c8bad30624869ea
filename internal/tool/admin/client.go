// Package admin carries out the admin commands. It knows the broker only
// through the HTTP API, and trusts nothing that it prints: names and bodies
// come from any client.
package admin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/trust"
)

// answerTimeout is for requests that a working broker answers at once.
const answerTimeout = time.Minute

// Options says which broker to call, and where to write.
type Options struct {
	URL, User, Password string
	// PasswordFile, unless empty, is read in place of Password.
	PasswordFile              string
	CAFile, CertFile, KeyFile string
	// VHost is what the commands act on. Empty means all, to those that can list or export all.
	VHost string
	JSON  bool
	In    io.Reader
	// Out gets results, and Err progress, warnings and prompts.
	Out, Err io.Writer
}

// Console runs commands against one broker.
type Console struct {
	Options
	client http.Client
}

// New checks the options and reads their files. It calls nothing yet.
func New(options Options) (*Console, error) {
	switch address, err := url.Parse(options.URL); {
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		return nil, errors.New("--api-url: expected http://HOST:PORT or https://HOST:PORT")
	case address.User != nil:
		return nil, errors.New("--api-url takes no login: use --user, and --password-file or CAIRNMQ_PASSWORD")
	}
	c := &Console{Options: options}
	c.URL = strings.TrimSuffix(strings.TrimRight(c.URL, "/"), "/api")
	transport := http.DefaultTransport.(*http.Transport).Clone()
	c.client = http.Client{
		Transport: transport,
		// Following a redirect would change a write into a GET, which would then seem to have succeeded.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	var err error
	transport.TLSClientConfig, err = options.tlsConfig()
	if err != nil {
		return nil, err
	}
	if c.PasswordFile != "" {
		c.Password, err = readPasswordFile(c.PasswordFile)
		if err != nil {
			return nil, fmt.Errorf("--password-file: %w", err)
		}
	}
	return c, nil
}

func (o Options) tlsConfig() (_ *tls.Config, err error) {
	config := &tls.Config{}
	if o.CAFile != "" {
		config.RootCAs, err = trust.Load(o.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-cert: %w", err)
		}
	}
	if o.CertFile != "" || o.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("--client-cert with --client-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// object is a JSON object on its way to the broker.
type object = map[string]any

type request struct {
	method string
	// path is what follows /api, a name to a segment.
	path  []string
	query url.Values
	// body is sent as it is if it is bytes, and else as JSON.
	body any
	// contentType is empty for JSON.
	contentType string
}

func route(method string, path ...string) request { return request{method: method, path: path} }

func (r request) with(body any) request {
	r.body = body
	return r
}

func (r request) where(name string, value any) request {
	query := url.Values{name: {fmt.Sprint(value)}}
	for other, values := range r.query {
		if other != name {
			query[other] = values
		}
	}
	r.query = query
	return r
}

// inScope is the route of a collection: in the console's vhost, or in all.
func (c *Console) inScope(method, collection string) request {
	if c.VHost == "" {
		return route(method, collection)
	}
	return route(method, collection, c.VHost)
}

func (c *Console) encode(ctx context.Context, r request) (_ *http.Request, err error) {
	// An unset variable in a script would otherwise address the whole collection.
	if slices.Contains(r.path, "") {
		return nil, errors.New("a name is empty")
	}
	address := c.URL + "/api"
	for _, name := range r.path {
		address += "/" + url.PathEscape(name)
	}
	if len(r.query) > 0 {
		address += "?" + r.query.Encode()
	}
	body, isBytes := r.body.([]byte)
	if r.body != nil && !isBytes {
		body, err = json.Marshal(r.body)
		if err != nil {
			return nil, err
		}
	}
	encoded, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	encoded.SetBasicAuth(c.User, c.Password)
	encoded.Header.Set("Content-Type", cmp.Or(r.contentType, "application/json"))
	return encoded, nil
}

// open waits for as long as the answer takes to begin. Any status but a success is a refusal.
func (c *Console) open(ctx context.Context, r request) (*http.Response, error) {
	encoded, err := c.encode(ctx, r)
	if err != nil {
		return nil, err
	}
	response, err := c.client.Do(encoded)
	if err != nil {
		return nil, c.unanswered(err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	var said struct{ Error, Reason string }
	_ = json.NewDecoder(response.Body).Decode(&said) // a proxy's error page is no JSON, and then the status is the reason
	return nil, &refusal{response.StatusCode, cmp.Or(said.Reason, said.Error, http.StatusText(response.StatusCode)), r, c.User}
}

// send is open, and reads the whole answer.
func (c *Console) send(ctx context.Context, r request) (body []byte, _ http.Header, _ error) {
	response, err := c.open(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err = io.ReadAll(response.Body)
	if err != nil {
		return nil, nil, c.unanswered(err)
	}
	return body, response.Header, nil
}

func (c *Console) unanswered(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	hint := ""
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		hint = " (--ca-cert names the authority to trust)"
	}
	return fmt.Errorf("no answer from %s: %s%s", c.URL, harmless(err.Error()), hint)
}

// call sends a request, and decodes the answer unless into is nil.
func (c *Console) call(ctx context.Context, r request, into any) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	body, _, err := c.send(ctx, r)
	if err != nil || into == nil {
		return err
	}
	return decode(body, into)
}

func decode(body []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber() // a float would round a large integer
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("the answer is not the management API's (check --api-url): %s", harmless(err.Error()))
	}
	return nil
}

type refusal struct {
	status  int
	reason  string
	request request
	user    string
}

func (r *refusal) Error() string {
	what := strings.Join(r.request.path, " ")
	if r.status == http.StatusUnauthorized {
		what += " as user '" + r.user + "'"
	}
	return harmless(fmt.Sprintf("%s: %s (HTTP %d)", what, r.reason, r.status))
}

func refusedWith(err error, status int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == status
}
