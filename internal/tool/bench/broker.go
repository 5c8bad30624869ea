package bench

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"
)

// errBadURL quotes nothing: in a URL that does not parse, any part may be the password.
var errBadURL = errors.New("want amqp[s]://USER:PASSWORD@HOST:PORT/VHOST, with special characters percent-encoded")

// Broker says where a broker listens and how to log in to it.
type Broker struct {
	address        string
	tls            bool
	user, password string
	vhost          string
}

// ParseURL reads an amqp or amqps URL. What it leaves out has RabbitMQ's default.
func ParseURL(raw string) (Broker, error) {
	u, err := url.Parse(raw)
	if err != nil {
		return Broker{}, errBadURL
	}
	defaultPort := map[string]string{"amqp": "5672", "amqps": "5671"}[u.Scheme]
	// A bare / ? or # in a password makes the start of it parse as the address.
	splitPassword := strings.Contains(u.EscapedPath()+u.RawQuery+u.EscapedFragment(), "@")
	if defaultPort == "" || u.Hostname() == "" || splitPassword {
		return Broker{}, errBadURL
	}
	broker := Broker{
		address:  net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort)),
		tls:      u.Scheme == "amqps",
		user:     cmp.Or(u.User.Username(), "guest"),
		password: "guest",
		vhost:    cmp.Or(strings.TrimPrefix(u.Path, "/"), "/"),
	}
	if password, ok := u.User.Password(); ok {
		broker.password = password
	}
	return broker, nil
}
