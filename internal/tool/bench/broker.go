package bench

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"
)

// errBadURL quotes nothing: in a URL that does not parse, any part may be the password.
var errBadURL = errors.New("want amqp[s]://USER:PASSWORD@HOST:PORT/VHOST or mqtt[s]://USER:PASSWORD@HOST:PORT, with special characters percent-encoded")

var defaultPorts = map[string]string{"amqp": "5672", "amqps": "5671", "mqtt": "1883", "mqtts": "8883"}

// Broker says where a broker listens and how to log in to it.
type Broker struct {
	address        string
	tls            bool
	user, password string
	vhost          string
	mqtt           bool
	dialer         *net.Dialer // nil for the default
}

// As returns the same broker with another login.
func (b Broker) As(user, password string) Broker {
	b.user, b.password = user, password
	return b
}

// Through returns the same broker, reached by sockets that the dialer sets up.
func (b Broker) Through(dialer *net.Dialer) Broker {
	b.dialer = dialer
	return b
}

// SpeaksMQTT reports whether the URL named MQTT, and not AMQP.
func (b Broker) SpeaksMQTT() bool { return b.mqtt }

// ParseURL reads an amqp, amqps, mqtt or mqtts URL. What it leaves out has RabbitMQ's default.
func ParseURL(raw string) (Broker, error) {
	u, err := url.Parse(raw)
	if err != nil {
		return Broker{}, errBadURL
	}
	defaultPort := defaultPorts[u.Scheme]
	// A bare / ? or # in a password makes the start of it parse as the address.
	splitPassword := strings.Contains(u.EscapedPath()+u.RawQuery+u.EscapedFragment(), "@")
	if defaultPort == "" || u.Hostname() == "" || splitPassword {
		return Broker{}, errBadURL
	}
	broker := Broker{
		address:  net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort)),
		tls:      strings.HasSuffix(u.Scheme, "s"),
		mqtt:     strings.HasPrefix(u.Scheme, "mqtt"),
		user:     cmp.Or(u.User.Username(), "guest"),
		password: "guest",
		vhost:    cmp.Or(strings.TrimPrefix(u.Path, "/"), "/"),
	}
	if broker.mqtt && broker.vhost != "/" {
		return Broker{}, errBadURL // MQTT has no way to name one
	}
	if password, ok := u.User.Password(); ok {
		broker.password = password
	}
	return broker, nil
}
