package shovel

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/trust"
	"github.com/cairnmq/cairnmq/internal/broker"
)

const defaultHeartbeat = 10 * time.Second

// address is an AMQP URI.
type address struct {
	scheme string
	// host has a port, and is empty for this broker.
	host           string
	user, password string
	vhost          string
	options        url.Values
}

var (
	// The URI is never quoted, since it may have a password.
	errBadURI = errors.New("expected amqp://USER:PASSWORD@HOST:PORT/VHOST, or amqp:///VHOST for this broker, with special characters percent-encoded")

	defaultPorts = map[string]string{"amqp": "5672", "amqps": "5671"}
	tlsOptions   = []string{"cacertfile", "certfile", "keyfile", "server_name_indication", "auth_mechanism"}
)

func parseAddress(text string) (a address, ignored []string, _ error) {
	u, err := url.Parse(text)
	if err != nil || defaultPorts[u.Scheme] == "" || u.Opaque != "" {
		return a, nil, errBadURI
	}
	// Such an @ most likely ends a password that has a slash, of which the rest would be shown as the vhost.
	if strings.Contains(u.EscapedPath()+u.RawQuery+u.Fragment, "@") {
		return a, nil, errBadURI
	}
	a = address{scheme: u.Scheme, user: "guest", password: "guest", vhost: cmp.Or(strings.TrimPrefix(u.Path, "/"), broker.DefaultVHost), options: u.Query()}
	if u.Host != "" {
		a.host = net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
	}
	if u.User != nil {
		a.user = u.User.Username()
		a.password, _ = u.User.Password()
	}
	if u.User != nil && a.isLocal() {
		ignored = append(ignored, "the login, since a side on this broker acts as the shovel's creator")
	}
	for _, option := range slices.Sorted(maps.Keys(a.options)) {
		works := option == "heartbeat" || a.scheme == "amqps" && (slices.Contains(tlsOptions, option) || option == "verify" && a.options.Get(option) == "verify_peer")
		if a.isLocal() || !works {
			ignored = append(ignored, fmt.Sprintf("the option '%.40s'", option))
		}
	}
	return a, ignored, nil
}

func (a address) isLocal() bool { return a.host == "" }

// String leaves out the login, and the options, which may have the password of a key.
func (a address) String() string { return a.scheme + "://" + a.host + "/" + url.PathEscape(a.vhost) }

func (a address) heartbeat() time.Duration {
	if seconds, err := strconv.ParseUint(a.options.Get("heartbeat"), 10, 16); err == nil {
		return time.Duration(seconds) * time.Second
	}
	return defaultHeartbeat
}

// tlsConfig reads the files anew for each connection. The peer's certificate is always checked.
func (a address) tlsConfig() (_ *tls.Config, err error) {
	host, _, _ := net.SplitHostPort(a.host)
	config := &tls.Config{ServerName: cmp.Or(a.options.Get("server_name_indication"), host)}
	if file := a.options.Get("cacertfile"); file != "" {
		config.RootCAs, err = trust.Load(file)
		if err != nil {
			return nil, err
		}
	}
	if file := a.options.Get("certfile"); file != "" {
		pair, err := tls.LoadX509KeyPair(file, cmp.Or(a.options.Get("keyfile"), file))
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// WithoutSecrets returns the value of a shovel or of a federation's upstream, with its URIs as a status shows them.
func WithoutSecrets(value string) string {
	p := newParameters(value)
	for _, key := range []string{"src-uri", "dest-uri", "uri"} {
		if uris, found := p.unread[key]; found {
			p.unread[key] = hideSecrets(uris)
		}
	}
	text, _ := json.Marshal(p.unread) // it came from JSON
	return string(text)
}

func hideSecrets(uris any) any {
	if list, isList := uris.([]any); isList {
		for i := range list {
			list[i] = hideSecrets(list[i])
		}
		return list
	}
	text, _ := uris.(string)
	if a, _, err := parseAddress(text); err == nil {
		return a.String()
	}
	return "(hidden)"
}
